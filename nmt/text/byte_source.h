// The bytes of a file or a pipe, decompressed if they are gzip, xz, zstd or bzip2.
#pragma once

#include <archive.h>
#include <zlib.h>
#include <zstd.h>

#include <memory>
#include <string>

#include "src/base/files.h"

namespace nmt {

class ByteSource {
 public:
  // The path "-" is standard input. Messages call the file `name`.
  ByteSource(const Path& path, std::string name);
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  ~ByteSource() { inflateEnd(&gzip_); }

  // Appends some bytes, possibly none. False at the end. Refuses tar, zip and damaged files.
  bool read_some(std::string& bytes);
  // Whether input has arrived. With xz and bzip2, read_some() may still wait for a block.
  [[nodiscard]] bool ready() const;

 private:
  enum class Format { kUnknown, kPlain, kGzip, kZstd, kLibarchive };

  bool read_input();
  Format open_format();
  static la_ssize_t supply(archive* reader, void* source, const void** block);
  void read_gzip(std::string& bytes);
  void open_zstd();
  void check_window_fits() const;
  void read_zstd(std::string& bytes);
  bool read_libarchive(std::string& bytes);
  [[noreturn]] void refuse(const char* reason) const;

  std::string name_;
  Descriptor file_;
  std::string input_;  // Read, but not yet decompressed.
  std::string block_;  // The input that libarchive holds.
  int64_t bytes_read_ = 0;
  bool at_end_ = false;
  bool has_output_ = false;
  Format format_ = Format::kUnknown;
  std::unique_ptr<archive, decltype(&archive_read_free)> archive_;
  z_stream gzip_{};
  bool member_ended_ = false;  // Or zstd's frame.
  bool in_padding_ = false;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{nullptr, ZSTD_freeDCtx};
  bool zstd_has_more_ = false;  // Without further input.
  int64_t zstd_bytes_ = 0;      // Decompressed so far.
};

}  // namespace nmt
