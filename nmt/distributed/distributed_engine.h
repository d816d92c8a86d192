// The engines of all a job's processes, driven from the leader as if they were one.
//
// Only the leader, rank 0, reads data and writes files. It sends each worker its share of every
// batch. With one process, this is just its engine.
#pragma once

#include "nmt/decoding/search.h"
#include "nmt/engine/engine.h"

namespace nmt {

// What the leader asks of a worker.
enum class Request : uint8_t {
  kFindDevices,
  kTry,
  kOpenEngine,
  kInitialize,
  kRead,
  kWrite,
  kSetLossScale,
  kPrepare,
  kStart,
  kFinish,
  kScore,
  kSearch,
  kCloseEngine,
  kExit
};

class Message;

// A request that names a placement, which the worker lays on its own devices.
Message placement_message(Request request, const Placement& placement);

// The methods are Engine's. Batches are global, and results cover all processes.
class DistributedEngine {
 public:
  DistributedEngine(Placement placement, const DeviceConfig& config);
  ~DistributedEngine();

  void initialize(uint64_t seed);
  void read(const std::string& name, ParameterState state, int64_t first, std::span<float> values);
  void write(const std::string& name, ParameterState state, int64_t first,
             std::span<const float> values);

  // Steps start in the order in which they were prepared.
  PreparedStep prepare(const Batch& batch, const StepSettings& settings);
  void start(PreparedStep& step, bool timed = false);
  StepResult finish(PreparedStep& step);
  void set_loss_scale(const LossScale& scale);

  // A stop signal in any process cuts these short, and then they have too few results.
  std::vector<double> score(const Batch& batch);
  // The best hypothesis for each source.
  std::vector<Ids> translate(const std::vector<Ids>& sources, const SearchOptions& options);

  int processes() const { return processes_; }
  const Engine& local() const { return *engine_; }

 private:
  void broadcast(const auto&... values) const;
  // Sends each worker its share of the items, followed by `values`; returns the leader's share.
  template <class Item>
  std::vector<Item> scatter(Request request, const std::vector<Item>& items,
                            const auto&... values) const;
  template <class Result>
  std::vector<Result> gather(std::vector<Result> own);  // and the workers' stop signals

  int processes_;
  std::unique_ptr<Engine> engine_;
};

// One process's share of `score` and of `translate`. Empty if a stop signal cut it short.
std::vector<double> score_share(Engine& engine, const Batch& batch);
std::vector<Ids> translate_share(Engine& engine, const std::vector<Ids>& sources,
                                 const SearchOptions& options);

}  // namespace nmt
