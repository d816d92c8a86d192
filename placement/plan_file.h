// Plans as JSON, which people may edit.
#pragma once

#include <filesystem>

#include "placement/problem.h"

namespace nmt {

// What a run's trials chose, which holds only for that hardware.
struct SavedKernels {
  std::string hardware;
  bool cudnn = false;
  bool graphs = false;
};

struct SavedPlan {
  Plan plan;                         // as it is read, with the problem's kernels
  std::vector<std::string> devices;  // by name, idle ones too
  std::vector<Speeds> speeds;        // by which a run ordered its steps; of each device, or none
  std::optional<SavedKernels> kernels;
};

std::string plan_to_json(const SavedPlan& saved);

// Throws InputError, with the file's name and the fault, unless the plan can run this problem.
SavedPlan read_plan(const std::filesystem::path& path, const Problem& problem);

// What a plan shows of the model that it was made for.
struct PlanOutline {
  std::vector<std::string> layers;
  int vocabulary = 0;  // of the target
};

// Nothing if it is no plan, for read_plan to say why.
std::optional<PlanOutline> read_outline(const std::filesystem::path& path);

}  // namespace nmt
