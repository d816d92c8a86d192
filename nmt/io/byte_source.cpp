#include "nmt/io/byte_source.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "src/base/errors.h"
#include "src/base/resources.h"
#include "src/base/units.h"

namespace nmt {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 16;
constexpr int64_t kWindowStep = 16 * kMiB;

bool has_input(const Descriptor& file, int timeout_ms) {
  pollfd request{.fd = file.number(), .events = POLLIN};
  return ::poll(&request, 1, timeout_ms) > 0;
}

}  // namespace

ByteSource::ByteSource(const Path& path, std::string name)
    : name_(std::move(name)),
      file_(path == "-" ? Descriptor(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))
                        : open_to_read(path)) {
  struct stat status {};
  if (fstat(file_.number(), &status) == 0 && S_ISREG(status.st_mode))
    progress_.emplace("reading " + Path(name_).filename().string(),
                      static_cast<double>(status.st_size));
}

bool ByteSource::ready() const { return at_end_ || has_more_ || has_input(file_, 0); }

void ByteSource::read_input() {
  if (at_end_) return;  // A terminal reports its end only once.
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
  at_end_ = count == 0;
  input_bytes_ += count;
  if (at_end_) progress_.reset();
  if (progress_) progress_->set(static_cast<double>(input_bytes_));
}

bool ByteSource::read_some(std::string& bytes) {
  if (!has_more_) read_input();
  if (!factory_) {
    if (!at_end_ && input_.size() < kMagicBytes && input_.find('\n') == std::string::npos)
      return true;
    factory_ = find_decompressor(input_);
  }
  const size_t before = bytes.size();
  if (*factory_) {
    decompress(bytes);
  } else {
    bytes += std::exchange(input_, {});
  }
  if (output_bytes_ == 0) refuse_container(std::string_view(bytes).substr(before));
  output_bytes_ += static_cast<int64_t>(bytes.size() - before);
  return !at_end_ || has_more_;
}

// One chunk at a time, since a chunk of input may hold gigabytes.
void ByteSource::decompress(std::string& bytes) {
  using enum Decompressor::Status;
  if (!member_ && input_.starts_with('\0')) {
    in_padding_ = true;
    input_.erase(0, input_.find_first_not_of('\0'));
  }
  // Zeros may end any file. Only xz's streams may follow them: elsewhere they are a hole.
  if (!input_.empty() && std::exchange(in_padding_, false) && !input_.starts_with('\xfd'))
    refuse_damage("it has zeros between its parts");
  if (!member_ && !input_.empty()) member_ = (*factory_)();

  bytes.resize(bytes.size() + kChunkBytes);
  std::span<char> output = std::span(bytes).last(kChunkBytes);
  std::string_view rest = input_;
  const auto status = member_ ? member_->step(rest, output) : kEnded;
  bytes.resize(bytes.size() - output.size());
  input_.erase(0, input_.size() - rest.size());
  has_more_ = !input_.empty() || output.empty();
  if (status == kDamaged) refuse_damage("it fails a check");
  if (status == kGoesOn && at_end_ && !has_more_) refuse_damage("it ends too soon");
  if (status == kEnded) member_.reset();

  // A window takes memory only as it fills, and a small file never fills it.
  if (member_ && output_bytes_ >= kWindowStep &&
      output_bytes_ % kWindowStep < int64_t{kChunkBytes} &&
      output_bytes_ < member_->window_bytes() && resources().free_memory <= 3 * kWindowStep) {
    throw OutOfMemory(
        "{} has a zstd window of {}, more than the free memory; allow more, or unpack it elsewhere "
        "with `zstd -d --long=31`",
        name_, format_bytes(member_->window_bytes()));
  }
}

void ByteSource::refuse_damage(std::string_view sign) const {
  throw InputError("{} is cut off or damaged ({}); copy or download it again", name_, sign);
}

void ByteSource::refuse_container(std::string_view start) const {
  using namespace std::string_view_literals;
  constexpr size_t kTarMagic = 257;  // where it lies
  refuse_pointer_file(start, name_);
  if (find_decompressor(start))
    throw InputError("{} has been compressed twice; unpack it once", name_);
  if (start.starts_with("PAR1\x15") || start.starts_with("ARROW1\0"sv) ||
      start.starts_with("\xff\xff\xff\xff")) {
    throw InputError(
        "{} is a Parquet or Arrow table; save it as JSON Lines, as Dataset.to_json() does", name_);
  }
  if (start.size() > kTarMagic && start.substr(kTarMagic - 1).starts_with("\0ustar"sv)) {
    throw InputError("{0} is a tar archive; unpack it with `tar -xf {0}` and give the files inside",
                     name_);
  }
  if (start.starts_with("PK\3\4"))
    throw InputError("{} is a zip archive or a spreadsheet; unzip it, or save it as text", name_);
}

}  // namespace nmt
