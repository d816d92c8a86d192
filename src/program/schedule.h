// A program made ready to run: a fixed list of tasks for each stream, the events between them and
// an address for every temporary. Making one touches no device, so it is also the dry run: the
// memory that it reports is the memory that running it takes.
#pragma once

#include <unordered_map>
#include <vector>

#include "src/program/program.h"

namespace nmt {

struct Interval {
  double start = 0;  // seconds from the program's launch
  double end = 0;
};

// When each task ran, or is predicted to, by its index in the program.
using Timeline = std::vector<Interval>;

// What scheduling adds to a program.
struct ScheduleData {
  std::vector<int> order;               // all tasks; each stream runs its own in this order
  std::vector<std::vector<int>> waits;  // by task: the tasks of other streams that it waits for
  std::vector<int64_t> offsets;         // by temporary: where it lies in its device's workspace
  std::vector<int64_t> workspaces;      // bytes, by device index
  Timeline predicted;
};

struct Schedule : ScheduleData {
  explicit Schedule(Program recorded);
  Schedule(Program recorded, ScheduleData known)
      : ScheduleData(std::move(known)), program(std::move(recorded)) {}

  Program program;
  uint64_t key = 0;  // the program's fingerprint, if this came from a ScheduleCache

  int64_t workspace_bytes(const Device& device) const;
};

// Schedules each shape of program once. It starts afresh when it holds about 8 MB.
class ScheduleCache {
 public:
  Schedule schedule(Program program);

 private:
  std::unordered_map<uint64_t, ScheduleData> known_;  // by fingerprint
  size_t tasks_ = 0;
};

double duration(const Timeline& timeline);

// The share of the timeline in which the device's compute lane works.
double busy_share(const Program& program, const Timeline& timeline, const Device& device);

}  // namespace nmt
