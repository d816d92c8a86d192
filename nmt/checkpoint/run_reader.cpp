// Finds and opens a run's checkpoints.
#include <algorithm>
#include <charconv>

#include "nmt/checkpoint/run_layout.h"
#include "src/base/folders.h"
#include "src/base/log.h"
#include "src/base/overwrite.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepPrefix = "step-";
constexpr int kMaxReadings = 1000;

// Calls `read` with the run's checkpoints, and again if it fails while a trainer changes them.
template <class Read>
auto read_run(const Path& run, const Read& read) {
  for (int reading = 1;; ++reading) {
    const std::vector<Path> folders = saved_folders(run);
    try {
      return read(folders);
    } catch (const std::runtime_error&) {
      if (reading == kMaxReadings || saved_folders(run) == folders) throw;
    }
  }
}

// Empty if all are damaged. One that has been removed meanwhile is not damaged, and throws.
template <class Open>
auto first_intact(const std::vector<Path>& folders, const Open& open)
    -> std::optional<std::invoke_result_t<Open, Path>> {
  for (const Path& folder : folders) {
    try {
      auto intact = open(folder);
      if (folder != folders.front()) warn("falling back to {}", folder.string());
      return intact;
    } catch (const NewerFormat&) {
      throw;
    } catch (const InputError& error) {
      if (!is_whole(folder)) throw;
      warn("{}", error.what());
    }
  }
  return std::nullopt;
}

// Where a link to a checkpoint leads now, since a trainer may move it between two reads. Copying a
// run may drop its links, or turn them into files or folders.
std::optional<Path> linked_folder(const Path& link) {
  std::error_code no_link;
  const Path target = fs::read_symlink(link, no_link);
  const Path folder = no_link ? link : link.parent_path() / target;
  return holds_model(folder) ? std::optional(folder) : std::nullopt;
}

// As the newest intact state has it.
std::optional<int64_t> best_step(const std::vector<Path>& newest_first) {
  for (const Path& folder : newest_first) {
    try {
      const std::optional<Progress::Best> best = read_state(folder).progress.best;
      return best ? std::optional(best->step) : std::nullopt;
    } catch (const InputError&) {
      if (!is_whole(folder)) throw;
    }
  }
  return std::nullopt;
}

std::optional<Path> best_folder(const Path& run, const std::vector<Path>& newest_first) {
  if (std::optional<Path> linked = linked_folder(run / kBestLink)) return linked;
  const std::optional<int64_t> step = best_step(newest_first);
  if (!step) return std::nullopt;
  const Path folder = checkpoint_folder(run, *step);
  if (std::ranges::count(newest_first, folder) > 0) return folder;
  warn("the best checkpoint of {}, at step {}, is missing, so the last is used", run.string(),
       *step);
  return std::nullopt;
}

SavedModel open_best_or_last(const Path& run, std::vector<Path> folders) {
  if (const std::optional<Path> best = best_folder(run, folders)) {
    std::erase(folders, *best);
    folders.insert(folders.begin(), *best);
  }
  if (folders.empty())
    throw InputError("{} holds neither model.safetensors nor checkpoints", run.string());
  if (std::optional<SavedModel> model = first_intact(folders, SavedModel::open))
    return std::move(*model);
  throw InputError("no checkpoint in {} is whole", run.string());
}

// `link` is RUN/best or RUN/last.
SavedModel open_link(const Path& link, const std::vector<Path>& folders) {
  if (const std::optional<Path> linked = linked_folder(link)) return SavedModel::open(*linked);
  if (link.filename() == kLastLink) return SavedModel::open(folders.at(0));
  if (const std::optional<int64_t> step = best_step(folders))
    return SavedModel::open(checkpoint_folder(link.parent_path(), *step));
  throw InputError("there is no {}, since no validation has chosen one; name {}", link.string(),
                   (link.parent_path() / kLastLink).string());
}

[[noreturn]] void refuse_damaged_run(const Path& run, const std::vector<Path>& folders) {
  for (const Path& folder : folders) {
    try {
      SavedModel::open(folder);
    } catch (const InputError&) {
      continue;
    }
    throw InputError(
        "no checkpoint in {} is whole, but the weights in {} are. To train on from them with a new "
        "optimiser state, give --init-from {} and another --output-dir",
        run.string(), folder.string(), folder.string());
  }
  throw InputError(
      "no checkpoint in {} is whole; restore one from a copy, or choose another --output-dir to "
      "start again",
      run.string());
}

// The corpus without which a checkpoint's run cannot go on.
std::vector<Path> corpus_files(const Path& folder) try {
  const TrainConfig c = read_state(folder).config;
  std::vector<Path> files;
  for (const auto* given :
       {&c.train_source, &c.train_target, &c.train_tsv, &c.train_jsonl, &c.train_dialogues,
        &c.valid_source, &c.valid_target, &c.valid_tsv, &c.valid_jsonl, &c.valid_dialogues})
    std::ranges::copy(given->value_or(std::vector<Path>()), std::back_inserter(files));
  std::erase_if(files, [](const Path& file) {
    return !fs::is_regular_file(file) || file.string().starts_with("/dev/");
  });
  return files;
} catch (const std::runtime_error&) {
  return {};  // An exported model has no state, and an unreadable file cannot be meant.
}

// The files that it has, or will have, as a model or a run.
std::vector<Path> own_files(const Path& folder) {
  if (holds_model(folder)) {
    std::vector<Path> files = corpus_files(folder);
    std::ranges::copy(checkpoint_files(folder), std::back_inserter(files));
    return files;
  }
  if (listed_steps(folder).empty()) return {};
  return {folder / kMetricsFile, folder / kEventFile, folder / kPlanFile};
}

}  // namespace

Path checkpoint_folder(const Path& run, int64_t step) {
  return run / kCheckpoints / fmt::format("{}{:08}", kStepPrefix, step);
}

std::vector<int64_t> listed_steps(const Path& run) {
  std::vector<int64_t> steps;
  for (const Path& entry : entries_of(run / kCheckpoints)) {
    const std::string name = entry.filename();
    if (!name.starts_with(kStepPrefix)) continue;
    int64_t step = 0;
    std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
    if (step >= 0 && checkpoint_folder(run, step).filename() == name) steps.push_back(step);
  }
  std::ranges::sort(steps);
  return steps;
}

// A trainer finishes a checkpoint before it removes an older one. So if they are looked at from the
// oldest on, either one is whole or the list has changed.
std::vector<int64_t> saved_steps(const Path& run) {
  for (;;) {
    const std::vector<int64_t> listed = listed_steps(run);
    std::vector<int64_t> steps;
    for (const int64_t step : listed) {
      if (is_whole(checkpoint_folder(run, step))) steps.push_back(step);
    }
    if (!steps.empty() || listed_steps(run) == listed) return {steps.rbegin(), steps.rend()};
  }
}

std::vector<Path> saved_folders(const Path& run) {
  std::vector<Path> folders;
  for (const int64_t step : saved_steps(run)) folders.push_back(checkpoint_folder(run, step));
  return folders;
}

SavedModel open_model(const Path& path) {
  const Path name = path.has_filename() ? path : path.parent_path();
  if ((name.filename() == kBestLink || name.filename() == kLastLink) &&
      !saved_steps(name.parent_path()).empty() && listed_steps(name).empty()) {
    return read_run(name.parent_path(), std::bind_front(open_link, name));
  }
  if (fs::is_regular_file(path)) {
    throw InputError("{} is a file; name the folder of a run, a checkpoint or an exported model",
                     path.string());
  }
  if (!fs::is_directory(path)) throw InputError("there is no model folder {}", path.string());
  if (is_unfinished(path)) {
    throw InputError("{} has not been written to the end; name its run, or export it again",
                     path.string());
  }
  if (holds_model(path)) return SavedModel::open(path);
  return read_run(path, std::bind_front(open_best_or_last, path));
}

std::vector<SavedModel> open_last_models(const Path& run, int count) {
  return read_run(run, [&](const std::vector<Path>& folders) {
    std::vector<SavedModel> models;
    for (size_t left = std::min<size_t>(count, folders.size()); left > 0; --left)
      models.push_back(SavedModel::open(folders[left - 1]));
    return models;
  });
}

std::optional<Checkpoint> newest_checkpoint(const Path& run) {
  const auto open = [&](const Path& folder) {
    Checkpoint checkpoint(folder);
    const int64_t step = checkpoint.state().progress.step;
    if (folder != checkpoint_folder(run, step))
      throw InputError("{} holds the state of step {}", folder.string(), step);
    return checkpoint;
  };
  return read_run(run, [&](const std::vector<Path>& folders) {
    std::optional<Checkpoint> newest = first_intact(folders, open);
    if (!newest && !folders.empty()) refuse_damaged_run(run, folders);
    return newest;
  });
}

bool belongs_to_model_or_run(const Path& file, const std::vector<Path>& folders) {
  std::error_code unresolved;
  std::vector<Path> owners = {fs::absolute(file).parent_path(),
                              fs::weakly_canonical(fs::absolute(file), unresolved).parent_path()};
  for (const Path& folder : folders) {
    owners.push_back(folder);
    std::ranges::copy(saved_folders(folder), std::back_inserter(owners));
  }
  return std::ranges::any_of(owners, [&](const Path& owner) {
    return std::ranges::any_of(own_files(owner), std::bind_front(is_same_path, file));
  });
}

}  // namespace nmt
