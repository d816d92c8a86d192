#pragma once

#include <gmock/gmock.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <string>
#include <vector>

#include "src/base/random.h"
#include "tests/support/lines.h"
#include "tests/support/messages.h"
#include "tests/support/temp_folder.h"

namespace nmt {

using Lines = std::vector<std::string>;

// Matches a message that has all of `parts`.
template <class... Parts>
auto mentions(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(parts)...);
}

inline std::string gzip(std::string_view text) {
  const TempFolder folder;
  gzFile file = gzopen((folder / "packed").c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return folder.read("packed");
}

inline std::string repeat(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

// Holds a few kilobytes without a reader.
class Pipe {
 public:
  Pipe() {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    out_ = Descriptor(ends[0]);
    in_ = Descriptor(ends[1]);
  }

  [[nodiscard]] Path path() const { return "/dev/fd/" + std::to_string(out_.number()); }
  void send(std::string_view bytes) const {
    EXPECT_EQ(write(in_.number(), bytes.data(), bytes.size()), std::ssize(bytes));
  }
  void close() { in_ = Descriptor(); }

 private:
  Descriptor out_;
  Descriptor in_;
};

class Dice {
 public:
  explicit Dice(uint64_t seed) : key_(derive_key(seed, "dice")) {}
  size_t below(size_t count) { return derive_key(key_, rolls_++) % count; }

 private:
  uint64_t key_;
  uint64_t rolls_ = 0;
};

}  // namespace nmt
