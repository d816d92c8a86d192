// gzip, xz, bzip2 and zstd, each by its makers' library. No library for all four will do:
// libarchive checks no gzip checksum, Boost.Iostreams misses a cut in zstd, and neither reads
// zstd's long windows.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace nmt {

// Of one member, of which a file may have several in a row.
class Decompressor {
 public:
  enum class Status : uint8_t { kGoesOn, kEnded, kDamaged };

  virtual ~Decompressor() = default;
  // Takes what it reads off `input`, and what it fills off `output`.
  virtual Status step(std::string_view& input, std::span<char>& output) = 0;
  // The memory that its window may come to take.
  [[nodiscard]] virtual int64_t window_bytes() const { return 0; }
};

constexpr size_t kMagicBytes = 10;  // enough to know any of them

using DecompressorFactory = std::unique_ptr<Decompressor> (*)();
// Null if a file that starts so is not compressed.
DecompressorFactory find_decompressor(std::string_view start);

}  // namespace nmt
