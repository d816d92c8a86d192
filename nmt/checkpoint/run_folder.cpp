#include "nmt/checkpoint/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <functional>

#include "src/base/log.h"
#include "src/base/units.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kLockFile = ".lock";
constexpr std::string_view kStepPrefix = "step-";

// Relative to the run folder.
Path step_folder(int64_t step) {
  return Path(kCheckpoints) / fmt::format("{}{:08}", kStepPrefix, step);
}

// Where a checkpoint lies while it is being written or removed.
Path partial_folder(const Path& folder) {
  return folder.parent_path() / ("." + folder.filename().string() + ".partial");
}

std::vector<Path> entries_of(const Path& folder) {
  if (!fs::is_directory(folder)) return {};
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

// The newest first.
std::vector<int64_t> saved_steps(const Path& run) {
  std::vector<int64_t> steps;
  for (const Path& entry : entries_of(run / kCheckpoints)) {
    const std::string name = entry.filename();
    if (!name.starts_with(kStepPrefix)) continue;
    int64_t step = 0;
    std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
    if (step >= 0 && step_folder(step).filename() == name) steps.push_back(step);
  }
  std::sort(steps.begin(), steps.end(), std::greater());
  return steps;
}

template <class Open>
auto first_whole(const Path& run, const std::vector<Path>& folders, const Open& open) {
  for (const Path& folder : folders) {
    try {
      auto whole = open(folder);
      if (folder != folders.front()) warn("falling back to {}", folder.string());
      return whole;
    } catch (const NewerFormat&) {
      throw;
    } catch (const InputError& error) {
      warn("{}", error.what());
    }
  }
  throw InputError("no checkpoint in {} is whole", run.string());
}

// Copying a run may drop its links, or turn them into files or folders, so the newest state decides
// unless the link is there.
std::optional<Path> best_folder(const Path& run, const std::vector<Path>& newest_first) {
  const Path link = run / "best";
  // A run that is under way may move the link while its target is being read.
  if (fs::is_symlink(link) && fs::exists(link)) return run / fs::read_symlink(link);
  if (holds_model(link)) return link;
  for (const Path& folder : newest_first) {
    try {
      const std::optional<Progress::Best> best = read_state(folder).progress.best;
      if (!best) break;
      if (fs::exists(run / step_folder(best->step))) return run / step_folder(best->step);
      warn("the best checkpoint of {}, at step {}, is missing, so the last is used", run.string(),
           best->step);
      break;
    } catch (const InputError&) {
      continue;  // An older state may be whole.
    }
  }
  return std::nullopt;
}

void remove_partials(const Path& folder) {
  for (const Path& entry : entries_of(folder)) {
    const std::string name = entry.filename();
    if (name.starts_with('.') && name.ends_with(".partial")) fs::remove_all(entry);
  }
}

void move_aside(const Path& folder, std::string_view suffix) {
  Path aside = folder.string().append(suffix);
  for (int i = 2; fs::exists(aside); ++i) aside = fmt::format("{}{}{}", folder.string(), suffix, i);
  rename_durably(folder, aside);
  warn("moved {} to {}", folder.string(), aside.string());
}

}  // namespace

std::vector<Path> saved_folders(const Path& run) {
  std::vector<Path> folders;
  for (const int64_t step : saved_steps(run)) folders.push_back(run / step_folder(step));
  return folders;
}

void create_whole(const Path& folder, const std::function<void(const Path&)>& fill) {
  const Path partial = partial_folder(folder);
  try {
    fs::remove_all(partial);  // A kill may have left one.
    create_folders(partial);
    fill(partial);
    rename_durably(partial, folder);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
    throw;
  }
}

SavedModel open_model(const Path& path) {
  if (fs::is_regular_file(path)) {
    throw InputError("{} is a file; name the folder of a run, a checkpoint or an exported model",
                     path.string());
  }
  if (!fs::is_directory(path)) throw InputError("there is no model folder {}", path.string());
  if (holds_model(path)) return SavedModel::open(path);
  std::vector<Path> folders = saved_folders(path);
  if (const std::optional<Path> best = best_folder(path, folders)) {
    std::erase(folders, *best);
    folders.insert(folders.begin(), *best);
  }
  if (folders.empty()) {
    throw InputError("{} holds neither model.safetensors nor checkpoints", path.string());
  }
  return first_whole(path, folders, SavedModel::open);
}

std::optional<Checkpoint> newest_checkpoint(const Path& run) {
  const std::vector<Path> folders = saved_folders(run);
  if (folders.empty()) return std::nullopt;
  return first_whole(run, folders, [&](const Path& folder) {
    Checkpoint checkpoint(folder);
    const int64_t step = checkpoint.state().progress.step;
    if (folder != run / step_folder(step)) {
      throw InputError("{} holds the state of step {}", folder.string(), step);
    }
    return checkpoint;
  });
}

RunFolder::RunFolder(Path path) : path_(std::move(path)), created_(!fs::exists(path_)) {
  create_folders(path_);
  const Path lock = path_ / kLockFile;
  lock_ = Descriptor(::open(lock.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock_.is_open()) throw Error("cannot write {}: {}", lock.string(), std::strerror(errno));
  if (::flock(lock_.number(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) {
    throw InputError("another nmt_train is training in {}; stop it, or choose another --output-dir",
                     path_.string());
  }
  warn("cannot lock {}: {}; start no second trainer there", path_.string(), std::strerror(errno));
}

RunFolder::~RunFolder() {
  if (!created_) return;
  std::error_code not_empty;
  fs::remove(path_ / "cache", not_empty);
  const fs::directory_iterator entries(path_, not_empty);
  if (std::distance(entries, {}) != 1) return;
  fs::remove(path_ / kLockFile, not_empty);
  fs::remove(path_, not_empty);
}

void RunFolder::rewind(const Progress& progress, int keep) {
  keep_ = keep;
  create_folders(path_ / kCheckpoints);
  remove_partials(path_);
  remove_partials(path_ / kCheckpoints);
  remove_partials(path_ / step_folder(progress.step));
  for (const int64_t step : saved_steps(path_)) {
    if (step > progress.step) move_aside(path_ / step_folder(step), ".damaged");
  }
  link_and_prune(progress);
}

void RunFolder::check_room(int64_t bytes) const {
  const Path folder = path_ / kCheckpoints;
  FileWriter::scratch(folder);
  const auto free = static_cast<int64_t>(fs::space(folder).available);
  if (free < bytes) {
    throw Error("{} has {} free, but a checkpoint takes {}", folder.string(), format_bytes(free),
                format_bytes(bytes));
  }
  // At the worst moment there are the last ones, the best, and one being written.
  const int64_t more = keep_ + 2 - std::ssize(saved_steps(path_));
  if (free / bytes < more) {
    warn(
        "{} has room for {} more checkpoints of {}, and up to {} may be needed; free some space "
        "or lower --keep-checkpoints",
        folder.string(), free / bytes, format_bytes(bytes), more);
  }
}

Path RunFolder::save(const ModelInfo& model, const RunState& state, const ParameterVisitor& fill) {
  Path folder = path_ / step_folder(state.progress.step);
  if (fs::exists(folder)) {  // It has been validated since it was saved.
    write_state(folder, state);
  } else {
    create_whole(folder,
                 [&](const Path& partial) { write_checkpoint(partial, model, state, fill); });
  }
  link_and_prune(state.progress);
  return folder;
}

void RunFolder::link_and_prune(const Progress& progress) {
  const std::optional<int64_t> best =
      progress.best ? std::optional(progress.best->step) : std::nullopt;
  link("last", progress.step);
  link("best", best);
  if (keep_ == 0) return;
  const std::vector<int64_t> steps = saved_steps(path_);
  for (size_t i = keep_; i < steps.size(); ++i) {
    if (steps[i] == best) continue;
    const Path folder = path_ / step_folder(steps[i]);
    rename_durably(folder, partial_folder(folder));
    // On NFS, a file that a reader holds open lingers; the next start sweeps it up.
    std::error_code ignored;
    fs::remove_all(partial_folder(folder), ignored);
  }
}

void RunFolder::link(const char* name, std::optional<int64_t> step) {
  const Path link = path_ / name;
  // Some ways of copying a run turn its links into folders.
  if (fs::exists(link) && !fs::is_symlink(link)) move_aside(link, ".copy");
  if (!step || !fs::exists(path_ / step_folder(*step))) {
    fs::remove(link);
  } else if (!fs::is_symlink(link) || fs::read_symlink(link) != step_folder(*step)) {
    replace_link(link, step_folder(*step));
  }
}

}  // namespace nmt
