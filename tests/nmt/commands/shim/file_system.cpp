// Preloaded into nmt_train, this makes every file system behave like a poorer or a busier one.
//   SHIM_FAULTS       any of: no-links no-folder-renames no-file-renames no-size no-nameless
//   SHIM_MEANWHILE    a shell command, run once, just before the first opening of...
//   SHIM_BEFORE       ...a file of this name
// As on NFS, a file named .nfs* can be neither removed nor renamed.
#undef _FORTIFY_SOURCE  // It would define open() inline.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

namespace {

bool has_fault(const char* fault) {
  const char* faults = std::getenv("SHIM_FAULTS");
  return faults != nullptr && std::strstr(faults, fault) != nullptr;
}

bool is_held_open(const char* path) { return std::strncmp(basename(path), ".nfs", 4) == 0; }

int fail(int error) {
  errno = error;
  return -1;
}

template <class... Args>
int real(const char* name, Args... args) {
  return reinterpret_cast<int (*)(Args...)>(dlsym(RTLD_NEXT, name))(args...);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int symlink(const char* target, const char* path) {
  return has_fault("no-links") ? fail(ENOTSUP) : real("symlink", target, path);
}

int link(const char* from, const char* to) {
  return has_fault("no-links") ? fail(EPERM) : real("link", from, to);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return has_fault("no-links") ? fail(EPERM)
                               : real("linkat", from_folder, from, to_folder, to, flags);
}

int rename(const char* from, const char* to) {
  struct stat status {};
  const bool folder = lstat(from, &status) == 0 && S_ISDIR(status.st_mode);
  if (has_fault(folder ? "no-folder-renames" : "no-file-renames")) return fail(ENOSYS);
  return is_held_open(from) ? fail(EBUSY) : real("rename", from, to);
}

int remove(const char* path) { return is_held_open(path) ? fail(EBUSY) : real("remove", path); }

int unlink(const char* path) { return is_held_open(path) ? fail(EBUSY) : real("unlink", path); }

int unlinkat(int folder, const char* path, int flags) {
  return is_held_open(path) ? fail(EBUSY) : real("unlinkat", folder, path, flags);
}

int statvfs(const char* path, struct statvfs* space) noexcept {
  const int result = real("statvfs", path, space);
  if (has_fault("no-size")) space->f_blocks = space->f_bfree = space->f_bavail = 0;
  return result;
}

int statvfs64(const char* path, struct statvfs64* space) noexcept {
  return statvfs(path, reinterpret_cast<struct statvfs*>(space));
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode =
      (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
  va_end(rest);
  struct stat status {};
  if (has_fault("no-nameless")) {
    if ((flags & O_TMPFILE) == O_TMPFILE) return fail(ENOTSUP);
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0)
      return fail(ENOENT);
  }
  const char* before = std::getenv("SHIM_BEFORE");
  if (before != nullptr && std::strcmp(basename(path), before) == 0) {
    unsetenv("SHIM_BEFORE");
    if (std::system(std::getenv("SHIM_MEANWHILE")) != 0) std::abort();
  }
  return real("open", path, flags, mode);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
