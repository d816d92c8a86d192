// Folders that count as whole or as absent, whenever their writer is killed. None is ever renamed,
// since some file systems cannot do that: one that is being filled or emptied holds a marker file.
#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "src/base/files.h"

namespace nmt {

// None if it is absent or no folder.
std::vector<Path> entries_of(const Path& folder);
// Waits until the folder's list of entries is on the disk.
void sync_folder(const Path& folder);

// Whether create_whole or remove_whole has begun on it, and not ended.
bool is_unfinished(const Path& folder);
// Whether it is not unfinished, and holds something that is not hidden.
bool is_whole(const Path& folder);

// `folder` must be absent, empty or unfinished. If `fill` throws, it is left absent or empty.
void create_whole(const Path& folder, const std::function<void()>& fill);
// Makes an unfinished folder whole.
void mark_whole(const Path& folder);
// What cannot be removed yet, as an open file on NFS, stays in a folder that is not whole.
void remove_whole(const Path& folder);
// A file at a time. `to` must be absent.
void move_folder(const Path& from, const Path& to);

// Removes the hidden files that killed FileWriters left there, if they have been idle for so long.
// A scratch file that is still in use stays.
void remove_partial_files(const Path& folder, std::chrono::seconds idle = {});

}  // namespace nmt
