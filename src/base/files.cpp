#include "src/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "src/base/errors.h"
#include "src/base/folders.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBufferBytes = size_t{1} << 18;
constexpr mode_t kPermissions = 0666;

std::string reason() { return std::generic_category().message(errno); }

void check_written(bool succeeded, const Path& path) {
  if (!succeeded) throw Error("cannot write {}: {}", path.string(), reason());
}

Descriptor open_file(const Path& path, int flags) {
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC, kPermissions));
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// A name beside `path` that no other writer uses, even on another machine.
Path partial_name(const Path& path) {
  return folder_of(path) / fmt::format(".{}.{}-{:x}.partial", path.filename().string(), ::getpid(),
                                       std::chrono::system_clock::now().time_since_epoch().count());
}

// Pipes, terminals and some file systems have nothing to wait for.
bool sync(const Descriptor& file) {
  return ::fsync(file.number()) == 0 || errno == EINVAL || errno == EROFS || errno == ENOTSUP;
}

}  // namespace

Descriptor::~Descriptor() {
  const int pending = errno;  // An error may be about to be reported.
  if (is_open()) ::close(number_);
  errno = pending;
}

Descriptor open_to_read(const Path& path) {
  Descriptor file = open_file(path, O_RDONLY);
  if (!file.is_open()) throw InputError("cannot read {}: {}", path.string(), reason());
  if (fs::is_directory(path)) throw InputError("{} is a folder, not a file", path.string());
  if (std::array<char, 128> start{};
      fs::is_regular_file(path) && ::pread(file.number(), start.data(), start.size(), 0) > 0)
    refuse_pointer_file({start.data(), start.size()}, path.string());
  return file;
}

void refuse_pointer_file(std::string_view start, std::string_view name) {
  if (start.starts_with("version https://git-lfs.") && start.find("\noid sha256:") != start.npos) {
    throw InputError(
        "{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository", name);
  }
  if (start.starts_with("/annex/objects/"))
    throw InputError("{} is a git-annex pointer, not the file itself; run `git annex get` on it",
                     name);
}

FileWriter::FileWriter(const Path& path, Mode mode) : path_(path) {
  std::error_code missing;
  const fs::file_status status = fs::symlink_status(path, missing);
  // Renaming over a link, a device or a pipe would destroy it rather than write to it.
  if (mode == Mode::kReplace && (!fs::exists(status) || fs::is_regular_file(status))) {
    partial_ = partial_name(path);
    file_ = open_file(partial_, O_CREAT | O_EXCL | O_RDWR);
  } else {
    file_ = open_file(path, O_WRONLY | O_CREAT | (mode == Mode::kAppend ? O_APPEND : O_TRUNC));
  }
  check_written(file_.is_open(), path_);
}

FileWriter FileWriter::standard_output() {
  Descriptor file(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  check_written(file.is_open(), "standard output");
  return {"standard output", std::move(file)};
}

FileWriter FileWriter::scratch(const Path& folder) {
  const Path description = "a temporary file in " + folder.string();
  FileWriter scratch(description, open_file(folder, O_TMPFILE | O_RDWR));
  // NFS and FUSE make no file without a name, and FUSE may not open one that has lost it.
  if (!scratch.file_.is_open()) {
    scratch.partial_ = partial_name(folder / "scratch");
    scratch.file_ = open_file(scratch.partial_, O_CREAT | O_EXCL | O_RDWR);
  }
  check_written(scratch.file_.is_open(), description);
  ::flock(scratch.file_.number(), LOCK_SH | LOCK_NB);  // against remove_partial_files
  return scratch;
}

FileWriter::FileWriter(FileWriter&& other) noexcept
    : path_(std::move(other.path_)),
      file_(std::move(other.file_)),
      partial_(std::exchange(other.partial_, {})),
      buffer_(std::move(other.buffer_)),
      bytes_written_(other.bytes_written_) {}

FileWriter::~FileWriter() {
  if (!partial_.empty()) ::unlink(partial_.c_str());
}

void FileWriter::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > kBufferBytes) flush();
  if (bytes.size() > kBufferBytes) {
    send(bytes);
  } else {
    buffer_ += bytes;
  }
  bytes_written_ += bytes.size();
}

void FileWriter::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file_.number(), bytes.data(), bytes.size());
    check_written(count >= 0 || errno == EINTR, path_);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void FileWriter::flush() {
  send(buffer_);
  buffer_.clear();
}

void FileWriter::commit() {
  flush();
  check_written(sync(file_), path_);
  if (partial_.empty()) return;
  rename_durably(partial_, path_);
  partial_.clear();
}

Path FileWriter::reading_path() const { return fmt::format("/proc/self/fd/{}", file_.number()); }

void write_file(const Path& path, std::string_view bytes) {
  FileWriter file(path);
  file.write(bytes);
  file.commit();
}

void create_folders(const Path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error("cannot create the folder {}: {}", folder.string(), error.message());
}

void rename_durably(const Path& from, const Path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    const bool unable = errno == ENOSYS || errno == ENOTSUP;
    throw Error("cannot write {}: {}{}", to.string(), reason(),
                unable ? "; its file system cannot rename files, so use a folder on another" : "");
  }
  sync_folder(folder_of(to));
}

void replace_link(const Path& link, const Path& target) {
  const Path partial = partial_name(link);
  check_written(::symlink(target.c_str(), partial.c_str()) == 0, link);
  try {
    rename_durably(partial, link);
  } catch (const Error&) {
    ::unlink(partial.c_str());
    throw;
  }
}

MappedFile::MappedFile(const Path& path) {
  std::error_code missing;
  if (fs::is_other(path, missing)) throw InputError("{} must be a regular file", path.string());
  const Descriptor file = open_to_read(path);
  const off_t size = ::lseek(file.number(), 0, SEEK_END);
  if (size == 0) return;
  const void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) throw InputError("cannot map {}: {}", path.string(), reason());
  bytes_ = {static_cast<const char*>(start), static_cast<size_t>(size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace nmt
