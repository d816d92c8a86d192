#include "src/base/folders.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "src/base/errors.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMarker = ".unfinished";

bool is_hidden(const Path& entry) { return entry.filename().string().starts_with('.'); }

bool is_locked(const Path& file) {
  const Descriptor opened(::open(file.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
  return opened.is_open() && ::flock(opened.number(), LOCK_EX | LOCK_NB) != 0 &&
         errno == EWOULDBLOCK;
}

// The marker goes last, and only once nothing is left that could be taken for content.
void empty_unfinished(const Path& folder) {
  std::error_code ignored;
  for (const Path& entry : entries_of(folder)) {
    if (entry.filename() != kMarker) fs::remove_all(entry, ignored);
  }
  if (std::ranges::all_of(entries_of(folder), is_hidden)) fs::remove(folder / kMarker, ignored);
}

}  // namespace

std::vector<Path> entries_of(const Path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error && error != std::errc::no_such_file_or_directory && error != std::errc::not_a_directory)
    throw InputError("cannot read {}: {}", folder.string(), error.message());
  return {entries, fs::directory_iterator()};
}

void sync_folder(const Path& folder) {
  const Descriptor file(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some file systems have nothing to wait for.
  if (file.is_open() &&
      (::fsync(file.number()) == 0 || errno == EINVAL || errno == EROFS || errno == ENOTSUP))
    return;
  throw Error("cannot write {}: {}", folder.string(), std::strerror(errno));
}

bool is_unfinished(const Path& folder) { return fs::exists(folder / kMarker); }

// In this order, a folder that is just being made is never taken for whole.
bool is_whole(const Path& folder) {
  return !std::ranges::all_of(entries_of(folder), is_hidden) && !is_unfinished(folder);
}

void create_whole(const Path& folder, const std::function<void()>& fill) {
  const bool existed = fs::exists(folder);
  create_folders(folder);
  remove_partial_files(folder);
  try {
    write_file(folder / kMarker, "");
    fill();
    mark_whole(folder);
  } catch (...) {
    empty_unfinished(folder);
    std::error_code not_empty;
    if (!existed) fs::remove(folder, not_empty);
    throw;
  }
  sync_folder(folder);
  if (!existed) sync_folder(folder / "..");
}

void mark_whole(const Path& folder) {
  sync_folder(folder);
  fs::remove(folder / kMarker);
}

void remove_whole(const Path& folder) {
  if (!fs::is_symlink(folder)) {  // What a link points to belongs to someone else.
    if (is_whole(folder)) write_file(folder / kMarker, "");
    empty_unfinished(folder);
  }
  std::error_code not_empty;
  fs::remove(folder, not_empty);
}

void move_folder(const Path& from, const Path& to) {
  if (!fs::is_directory(fs::symlink_status(from))) {
    rename_durably(from, to);
    return;
  }
  create_folders(to);
  for (const Path& entry : entries_of(from)) {
    // NFS refuses to move what stands for an open file that has been removed.
    if (!entry.filename().string().starts_with(".nfs")) move_folder(entry, to / entry.filename());
  }
  std::error_code not_empty;
  fs::remove(from, not_empty);
}

void remove_partial_files(const Path& folder, std::chrono::seconds idle) {
  std::error_code gone;
  for (const Path& entry : entries_of(folder)) {
    if (::fnmatch(".*.[0-9]*-[0-9a-f]*.partial", entry.filename().c_str(), 0) != 0) continue;
    if (is_locked(entry)) continue;
    if (idle.count() == 0 ||
        fs::last_write_time(entry, gone) < fs::file_time_type::clock::now() - idle)
      fs::remove(entry, gone);
  }
}

}  // namespace nmt
