#include "nmt/text/byte_source.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "src/base/errors.h"
#include "src/base/resources.h"
#include "src/base/units.h"

namespace nmt {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 16;
constexpr int64_t kWindowStep = 16 * kMiB;
constexpr size_t kMagicBytes = 16;           // Enough to recognise every compressor.
constexpr int kGzipWindow = MAX_WBITS + 16;  // Tells zlib to expect gzip's header.
constexpr std::array<std::string_view, 3> kTableMagic = {
    "PAR1\x15", std::string_view("ARROW1\0", 7), "\xff\xff\xff\xff"};

bool has_input(const Descriptor& file, int timeout_ms) {
  pollfd request{.fd = file.number(), .events = POLLIN};
  return ::poll(&request, 1, timeout_ms) > 0;
}

// pzstd starts with a frame that is to be skipped.
bool is_zstd(std::string_view start) {
  uint32_t magic = 0;
  std::memcpy(&magic, start.data(), std::min(start.size(), sizeof magic));
  return magic == ZSTD_MAGICNUMBER ||
         (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

bool is_archive(std::string_view start, int (*support_format)(archive*)) {
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  support_format(reader.get());
  archive_entry* entry = nullptr;
  if (archive_read_open_memory(reader.get(), start.data(), start.size()) < 0) return false;
  const int status = archive_read_next_header(reader.get(), &entry);
  return status == ARCHIVE_OK || status == ARCHIVE_WARN;
}

}  // namespace

ByteSource::ByteSource(const Path& path, std::string name)
    : name_(std::move(name)),
      file_(path == "-" ? Descriptor(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))
                        : open_to_read(path)),
      archive_(archive_read_new(), archive_read_free) {
  if (inflateInit2(&gzip_, kGzipWindow) != Z_OK) throw Error("cannot start zlib");
}

bool ByteSource::ready() const { return at_end_ || zstd_has_more_ || has_input(file_, 0); }

bool ByteSource::read_input() {
  if (at_end_) return false;  // A terminal reports its end only once.
  const size_t before = input_.size();
  input_.resize(before + kChunkBytes);
  ssize_t count = 0;
  while ((count = ::read(file_.number(), &input_[before], kChunkBytes)) < 0) {
    if (errno != EINTR && errno != EAGAIN) {
      throw InputError("cannot read {}: {}", name_, std::generic_category().message(errno));
    }
    has_input(file_, -1);
  }
  input_.resize(before + count);
  bytes_read_ += count;
  at_end_ = count == 0;
  return !at_end_;
}

bool ByteSource::read_some(std::string& bytes) {
  bool more = format_ == Format::kLibarchive || zstd_has_more_ || read_input();
  if (format_ == Format::kUnknown) {
    if (more && input_.size() < kMagicBytes && input_.find('\n') == std::string::npos) return true;
    format_ = open_format();
  }
  const size_t before = bytes.size();
  if (format_ == Format::kLibarchive) {
    more = read_libarchive(bytes);
  } else if (format_ == Format::kGzip) {
    read_gzip(bytes);
  } else if (format_ == Format::kZstd) {
    read_zstd(bytes);
    more |= zstd_has_more_;
  } else {
    bytes += input_;
  }
  if (!zstd_has_more_) input_.clear();
  if (bytes.size() == before || std::exchange(has_output_, true)) return more;
  refuse_pointer_file(bytes, name_);
  if (std::ranges::any_of(kTableMagic,
                          [&](std::string_view magic) { return bytes.starts_with(magic); })) {
    throw InputError(
        "{} is a Parquet or Arrow table; save it as JSON Lines, as Dataset.to_json() does", name_);
  }
  if (is_archive(bytes, archive_read_support_format_tar)) {
    throw InputError("{0} is a tar archive; unpack it with `tar -xf {0}` and give the files inside",
                     name_);
  }
  if (is_archive(bytes, archive_read_support_format_zip_streamable)) {
    throw InputError("{} is a zip archive or a spreadsheet; unzip it, or save it as text", name_);
  }
  return more;
}

ByteSource::Format ByteSource::open_format() {
  if (input_.starts_with("\x1f\x8b")) return Format::kGzip;
  if (is_zstd(input_)) {
    open_zstd();
    return Format::kZstd;
  }
  archive* reader = archive_.get();
  archive_read_support_filter_xz(reader);
  archive_read_support_filter_bzip2(reader);
  archive_read_support_format_raw(reader);
  archive_read_support_format_empty(reader);
  if (archive_read_open(reader, this, nullptr, supply, nullptr) < 0) {
    refuse(archive_error_string(reader));
  }
  if (archive_filter_count(reader) > 1) return Format::kLibarchive;
  // libarchive does not recognise a file that is cut off within its header.
  if (block_.starts_with("BZh91AY&SY") || block_.starts_with("\3757zXZ")) refuse(nullptr);
  input_ = block_;
  return Format::kPlain;
}

// Reads on only once a compressor is recognised, so that a short line of plain text never waits.
la_ssize_t ByteSource::supply(archive* reader, void* source, const void** block) try {
  ByteSource& self = *static_cast<ByteSource*>(source);
  if (self.input_.empty() && !(archive_filter_count(reader) > 1 && self.read_input())) return 0;
  self.block_ = std::exchange(self.input_, {});
  *block = self.block_.data();
  return std::ssize(self.block_);
} catch (const std::exception& error) {
  archive_set_error(reader, EIO, "%s", error.what());
  return ARCHIVE_FATAL;
}

bool ByteSource::read_libarchive(std::string& bytes) {
  archive_entry* entry = nullptr;
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  int status = has_output_ ? ARCHIVE_OK : archive_read_next_header(archive_.get(), &entry);
  if (status == ARCHIVE_OK)
    status = archive_read_data_block(archive_.get(), &block, &size, &offset);
  if (status < 0) refuse(archive_error_string(archive_.get()));
  bytes.append(static_cast<const char*>(block), size);
  // libarchive takes a damaged header between bzip2 streams for the end of the file.
  if (status == ARCHIVE_EOF && archive_filter_bytes(archive_.get(), -1) != bytes_read_) {
    refuse("unreadable data at the end");
  }
  return status == ARCHIVE_OK;
}

// Uses zlib, because libarchive checks neither the CRC nor the length of a gzip member.
void ByteSource::read_gzip(std::string& bytes) {
  if (at_end_ && !member_ended_) refuse(nullptr);
  gzip_.next_in = reinterpret_cast<Bytef*>(input_.data());
  gzip_.avail_in = input_.size();
  for (bool more = !input_.empty(); more;) {
    in_padding_ |= member_ended_ && *gzip_.next_in == 0;
    if (in_padding_) {
      if (input_.find_first_not_of('\0', input_.size() - gzip_.avail_in) == input_.npos) return;
      refuse("data after the padding");
    }
    if (member_ended_) inflateReset(&gzip_);
    bytes.resize(bytes.size() + kChunkBytes);
    gzip_.next_out = reinterpret_cast<Bytef*>(&bytes[bytes.size() - kChunkBytes]);
    gzip_.avail_out = kChunkBytes;
    const int status = inflate(&gzip_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) refuse(gzip_.msg);
    bytes.resize(bytes.size() - gzip_.avail_out);
    member_ended_ = status == Z_STREAM_END;
    more = gzip_.avail_in > 0 || (gzip_.avail_out == 0 && !member_ended_);
  }
}

// Uses libzstd, because libarchive takes the large window of `zstd --long` for damage.
void ByteSource::open_zstd() {
  zstd_.reset(ZSTD_createDCtx());
  if (!zstd_) throw std::bad_alloc();
  ZSTD_DCtx_setParameter(zstd_.get(), ZSTD_d_windowLogMax,
                         ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
}

// One chunk at a time, since a chunk of input may hold gigabytes.
void ByteSource::read_zstd(std::string& bytes) {
  ZSTD_inBuffer input{input_.data(), input_.size(), 0};
  bytes.resize(bytes.size() + kChunkBytes);
  ZSTD_outBuffer output{&bytes[bytes.size() - kChunkBytes], kChunkBytes, 0};
  const size_t status = ZSTD_decompressStream(zstd_.get(), &output, &input);
  if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  if (ZSTD_isError(status)) refuse(ZSTD_getErrorName(status));
  bytes.resize(bytes.size() - kChunkBytes + output.pos);
  input_.erase(0, input.pos);
  if (input.pos + output.pos > 0) member_ended_ = status == 0;
  zstd_has_more_ = !input_.empty() || output.pos == output.size;
  if (at_end_ && !zstd_has_more_ && !member_ended_) refuse(nullptr);
  zstd_bytes_ += static_cast<int64_t>(output.pos);
  if (std::cmp_less(zstd_bytes_ % kWindowStep, output.pos)) check_window_fits();
}

// A window takes memory only as it fills, and a small file never fills it.
void ByteSource::check_window_fits() const {
  const auto window = static_cast<int64_t>(ZSTD_sizeof_DCtx(zstd_.get()));
  if (zstd_bytes_ >= window || resources().free_memory > 3 * kWindowStep) return;
  throw OutOfMemory(
      "{} has a zstd window of {}, more than the free memory; allow more, or unpack it elsewhere "
      "with `zstd -d --long=31`",
      name_, format_bytes(window));
}

void ByteSource::refuse(const char* reason) const {
  throw InputError("{} is cut off or damaged ({}); copy or download it again", name_,
                   reason != nullptr ? reason : "unexpected end");
}

}  // namespace nmt
