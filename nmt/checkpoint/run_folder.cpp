// Writes a run's checkpoints and links, and removes old ones.
#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstring>

#include "nmt/checkpoint/run_layout.h"
#include "src/base/folders.h"
#include "src/base/log.h"
#include "src/base/overwrite.h"
#include "src/base/units.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLockFile = ".lock";
constexpr const char* kTrialFile = ".trial";
constexpr const char* kCache = "cache";

void move_aside(const Path& folder, std::string_view suffix) {
  Path aside = folder.string().append(suffix);
  for (int i = 2; fs::exists(aside); ++i) aside = fmt::format("{}{}{}", folder.string(), suffix, i);
  move_folder(folder, aside);
  warn("moved {} to {}", folder.string(), aside.string());
}

// A copy that was synced during a save, and never loses files, keeps that save's marker for good.
void adopt_complete_checkpoints(const Path& run) {
  for (const int64_t step : listed_steps(run)) {
    const Path folder = checkpoint_folder(run, step);
    try {
      if (is_unfinished(folder) && Checkpoint(folder).state().progress.step == step)
        mark_whole(folder);
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it is unfinished indeed.
    }
  }
}

}  // namespace

void check_run_folder(const Path& run, const Path& plan) {
  const auto refuse_if = [&](bool foreign, const char* name) {
    if (!foreign) return;
    throw InputError(
        "{} is not from a run of nmt_train, and training would replace it; move it away, or choose "
        "another --output-dir",
        (run / name).string());
  };
  // A power cut may leave zeros in place of the first lines.
  refuse_if(
      is_foreign_file(run / kMetricsFile, {R"({"event":"train","step":)", R"({"event":"valid)",
                                           std::string_view("\0\0\0\0\0\0\0\0", 8)}),
      kMetricsFile);
  if (!listed_steps(run).empty()) return;

  // A run that ended before its first checkpoint has left its plan, and the folder for them.
  const bool begun = fs::is_directory(run / kCheckpoints);
  if (plan.empty() || !is_same_path(plan, run / kPlanFile)) {
    refuse_if(begun ? is_foreign_file(run / kPlanFile, {R"("devices_per_replica")"})
                    : is_foreign_file(run / kPlanFile, {}),
              kPlanFile);
  }
  for (const char* link : {kLastLink, kBestLink}) refuse_if(fs::exists(run / link), link);
}

RunFolder::RunFolder(Path path) : path_(std::move(path)), created_(!fs::exists(path_)) {
  create_folders(path_);
  const Path lock = path_ / kLockFile;
  lock_ = Descriptor(::open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock_.is_open()) throw Error("cannot write {}: {}", lock.string(), std::strerror(errno));
  if (::flock(lock_.number(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) {
      throw InputError(
          "another nmt_train is training in {}; stop it, or choose another --output-dir",
          path_.string());
    }
    warn("cannot lock {}: {}; start no second trainer there", path_.string(), std::strerror(errno));
  }
  remove_partial_files(path_ / kCache);
  adopt_complete_checkpoints(path_);
}

RunFolder::~RunFolder() {
  if (!created_) return;
  std::error_code not_empty;
  fs::remove(path_ / kCache, not_empty);
  const fs::directory_iterator entries(path_, not_empty);
  if (std::distance(entries, {}) != 1) return;
  lock_ = Descriptor();  // On NFS and FUSE, an open file keeps its folder.
  fs::remove(path_ / kLockFile, not_empty);
  fs::remove(path_, not_empty);
}

void RunFolder::rewind(const Progress& progress, int keep) {
  keep_ = keep;
  pinned_ = static_cast<int>(progress.pinned.size());
  create_folders(path_ / kCheckpoints);
  remove_partial_files(path_);
  remove_partial_files(checkpoint_folder(path_, progress.step));
  for (const int64_t step : listed_steps(path_)) {
    const Path folder = checkpoint_folder(path_, step);
    if (!is_whole(folder)) {
      remove_whole(folder);
    } else if (step > progress.step) {
      move_aside(folder, ".damaged");
    }
  }
  link_and_prune(progress);
}

void RunFolder::check_room(int64_t bytes) const {
  const Path folder = path_ / kCheckpoints;
  // Some mounts take new files, but not the return to the header with which a tensor file ends.
  write_safetensors(folder / kTrialFile, {}, {});
  fs::remove(folder / kTrialFile);
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  if (unknown || space.capacity == 0) return;  // Many FUSE mounts report no size.
  const auto free = static_cast<int64_t>(std::min<uintmax_t>(space.available, INT64_MAX));
  if (free < bytes) {
    throw Error("{} has {} free, but a checkpoint takes {}", folder.string(), format_bytes(free),
                format_bytes(bytes));
  }
  // At the worst moment there are the last ones, the pinned ones, the best, and one being written.
  const int64_t more = keep_ + pinned_ + 2 - std::ssize(saved_steps(path_));
  if (free / bytes < more) {
    warn(
        "{} has room for {} more checkpoints of {}, and up to {} may be needed; free some space "
        "or lower --keep-checkpoints",
        folder.string(), free / bytes, format_bytes(bytes), more);
  }
}

Path RunFolder::save(const ModelInfo& model, const RunState& state, const ParameterVisitor& fill) {
  Path folder = checkpoint_folder(path_, state.progress.step);
  if (is_whole(folder)) {  // It has been validated since it was saved.
    write_state(folder, state);
  } else {
    create_whole(folder, [&] { write_checkpoint(folder, model, state, fill); });
  }
  link_and_prune(state.progress);
  return folder;
}

void RunFolder::link_and_prune(const Progress& progress) {
  const std::optional<int64_t> best =
      progress.best ? std::optional(progress.best->step) : std::nullopt;
  link(kLastLink, progress.step);
  link(kBestLink, best);
  if (keep_ == 0) return;
  const std::vector<int64_t> saved = saved_steps(path_);
  if (std::ssize(saved) < keep_) return;
  for (const int64_t step : listed_steps(path_)) {
    if (step >= saved[keep_ - 1] || step == best || progress.pinned.contains(step)) continue;
    try {
      remove_whole(checkpoint_folder(path_, step));
    } catch (const Error& error) {
      warn("an old checkpoint stays: {}", error.what());
    }
  }
}

// The links are for people and other programs; readers here can do without them.
void RunFolder::link(const char* name, std::optional<int64_t> step) {
  const Path link = path_ / name;
  // Some ways of copying a run turn its links into folders.
  if (fs::exists(link) && !fs::is_symlink(link)) move_aside(link, ".copy");
  if (!step || !fs::exists(checkpoint_folder(path_, *step))) {
    fs::remove(link);
    return;
  }
  const Path target = checkpoint_folder("", *step);
  if (fs::is_symlink(link) && fs::read_symlink(link) == target) return;
  try {
    replace_link(link, target);
  } catch (const Error& error) {
    fs::remove(link);
    if (std::exchange(told_of_links_, true)) return;
    inform("note: the run has no links last and best, but nmt_train still takes those names ({})",
           error.what());
  }
}

}  // namespace nmt
