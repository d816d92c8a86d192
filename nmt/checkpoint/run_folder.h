// The folder of a run: its checkpoints, the links to them, and the lock on it.
#pragma once

#include <optional>

#include "nmt/checkpoint/checkpoint.h"

namespace nmt {

constexpr const char* kMetricsFile = "metrics.jsonl";
constexpr const char* kEventFile = "events.out.tfevents.nmt_train";
constexpr const char* kCurvesFile = "curves.svg";
constexpr const char* kPlanFile = "plan.json";

// Reading. A trainer may be saving and removing checkpoints meanwhile.

Path checkpoint_folder(const Path& run, int64_t step);
// The run's checkpoints, the newest first.
std::vector<Path> saved_folders(const Path& run);

// `path` is a checkpoint, or a run: then its best checkpoint, else its newest that is whole.
// RUN/best and RUN/last need no links.
SavedModel open_model(const Path& path);
// The run's `count` newest, or all if it has fewer; the oldest first.
std::vector<SavedModel> open_last_models(const Path& run, int count);

// Warns of each damaged checkpoint that it passes over, and throws if all are damaged. Empty if
// the run has saved none.
std::optional<Checkpoint> newest_checkpoint(const Path& run);

// Whether writing to `file` would damage a model or a run. Hard links count only if they are to a
// file of a model or run among `folders`.
bool belongs_to_model_or_run(const Path& file, const std::vector<Path>& folders);

// Throws InputError if a run in this folder would replace something that no run wrote. `plan` is
// the file of --plan, or empty.
void check_run_folder(const Path& run, const Path& plan);

// A run folder to write to. A kill at any moment leaves it fit to continue.
class RunFolder {
 public:
  // Creates and locks the folder; throws InputError if another process has it.
  explicit RunFolder(Path path);
  RunFolder(const RunFolder&) = delete;
  ~RunFolder();  // Removes a new folder in which nothing came to be written.

  const Path& path() const { return path_; }

  // Makes the folder as it was when `progress` was saved, and keeps the last `keep` checkpoints
  // (0: all), the best and the pinned ones from here on. Later ones, which must be damaged, are
  // moved aside.
  void rewind(const Progress& progress, int keep);

  // Throws unless a checkpoint of this size can be written, and warns if not all those to be kept.
  void check_room(int64_t bytes) const;

  // Returns the checkpoint's folder.
  Path save(const ModelInfo& model, const RunState& state, const ParameterVisitor& fill);

 private:
  void link_and_prune(const Progress& progress);
  void link(const char* name, std::optional<int64_t> step);

  Path path_;
  bool created_;
  Descriptor lock_;
  int keep_ = 0;
  int pinned_ = 0;
  bool told_of_links_ = false;
};

}  // namespace nmt
