// The bytes of a file or a pipe, decompressed if they are compressed.
#pragma once

#include <optional>
#include <string>

#include "nmt/io/decompressor.h"
#include "src/base/files.h"
#include "src/base/progress.h"

namespace nmt {

class ByteSource {
 public:
  // The path "-" is standard input. Messages call the file `name`.
  ByteSource(const Path& path, std::string name);

  // Appends some bytes, possibly none. False at the end. Refuses archives and damaged files.
  bool read_some(std::string& bytes);
  [[nodiscard]] bool ready() const;  // Whether that would return without waiting.

 private:
  void read_input();
  void decompress(std::string& bytes);
  [[noreturn]] void refuse_damage(std::string_view sign) const;
  void refuse_container(std::string_view start) const;

  std::string name_;
  Descriptor file_;
  std::string input_;                           // Read, but not yet decompressed.
  std::optional<DecompressorFactory> factory_;  // once the file's start is known
  std::unique_ptr<Decompressor> member_;        // null between members
  std::optional<ProgressBar> progress_;         // of a regular file, until its end
  int64_t input_bytes_ = 0, output_bytes_ = 0;
  bool at_end_ = false;
  bool has_more_ = false;  // without further input
  bool in_padding_ = false;
};

}  // namespace nmt
