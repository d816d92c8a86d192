#include "nmt/distributed/distributed_engine.h"

#include "nmt/distributed/message.h"
#include "src/base/context.h"

namespace nmt {
namespace {

auto unless_stopped(Engine& engine, const auto& work) -> decltype(work()) {
  const Interruptible interruptible;
  try {
    return work();
  } catch (const Interrupted&) {
    engine.reset_workspaces();
    return {};
  }
}

}  // namespace

std::vector<double> score_share(Engine& engine, const Batch& batch) {
  return unless_stopped(engine, [&] { return engine.score(batch); });
}

std::vector<Ids> translate_share(Engine& engine, const std::vector<Ids>& sources,
                                 const SearchOptions& options) {
  std::vector<Ids> best;
  for (auto& found : unless_stopped(engine, [&] { return search(engine, sources, options); }))
    best.push_back(found.empty() ? Ids{} : std::move(found.front().ids));
  return best;
}

void DistributedEngine::broadcast(const auto&... values) const {
  if (processes_ == 1) return;
  const std::string bytes = Message(values...).encode();
  for (int process = 1; process < processes_; ++process) mpi::send(process, bytes);
}

template <class Item>
std::vector<Item> DistributedEngine::scatter(Request request, const std::vector<Item>& items,
                                             const auto&... values) const {
  const auto share = [&](int process) {
    const Range range = Range{0, std::ssize(items)}.part(process, processes_);
    return std::vector(items.begin() + range.begin, items.begin() + range.end);
  };
  for (int process = 1; process < processes_; ++process)
    Message(request, share(process), values...).send_to(process);
  return share(0);
}

template <class Result>
std::vector<Result> DistributedEngine::gather(std::vector<Result> own) {
  for (int process = 1; process < processes_; ++process) {
    Message reply = Message::from(process);
    const auto theirs = reply.take<std::vector<Result>>();
    Context::current().request_stop(reply.take<int>());
    own.insert(own.end(), theirs.begin(), theirs.end());
  }
  return own;
}

Message placement_message(Request request, const Placement& placement) {
  // Routes depend on speeds and islands, so all must use the leader's.
  std::vector<std::pair<Speeds, int>> links(placement.devices.size());
  std::ranges::transform(placement.devices, links.begin(), [](const DeviceSpec& device) {
    return std::pair(device.speeds, device.island);
  });
  return Message(request, placement.workload, placement.plan, links);
}

DistributedEngine::DistributedEngine(Placement placement, const DeviceConfig& config)
    : processes_(placement.plan.processes) {
  for (int process = 1; process < processes_; ++process)
    placement_message(Request::kOpenEngine, placement).send_to(process);
  engine_ = std::make_unique<Engine>(std::move(placement), *config.gpu_allow_growth);
}

// After a failure the whole job is about to be abandoned, and closing could wait for the workers.
DistributedEngine::~DistributedEngine() {
  if (std::uncaught_exceptions() == 0) {
    broadcast(Request::kCloseEngine);
  } else if (processes_ > 1) {
    std::ignore = engine_.release();
  }
}

void DistributedEngine::initialize(uint64_t seed) {
  broadcast(Request::kInitialize, seed);
  engine_->initialize(seed);
}

void DistributedEngine::read(const std::string& name, ParameterState state, int64_t first,
                             std::span<float> values) {
  engine_->read(name, state, first, values);
  // Every replica has all the weights, unless the exact ones are master weights.
  if (state == ParameterState::kWeights && !engine_->model().has_master_weights(name)) return;
  broadcast(Request::kRead, name, state, Range{first, first + std::ssize(values)});
  for (const auto& [begin, slice] : gather<std::pair<int64_t, std::vector<float>>>({}))
    std::ranges::copy(slice, values.begin() + (begin - first));
}

void DistributedEngine::write(const std::string& name, ParameterState state, int64_t first,
                              std::span<const float> values) {
  if (processes_ > 1)
    broadcast(Request::kWrite, name, state, first, std::vector(values.begin(), values.end()));
  engine_->write(name, state, first, values);
}

void DistributedEngine::set_loss_scale(const LossScale& scale) {
  broadcast(Request::kSetLossScale, scale);
  engine_->set_loss_scale(scale);
}

PreparedStep DistributedEngine::prepare(const Batch& batch, const StepSettings& settings) {
  BatchPlace place{.all_sentences = std::ssize(batch)};
  for (const SentencePair& pair : batch) place.all_target_tokens += std::ssize(pair.target);
  return engine_->prepare(scatter(Request::kPrepare, batch, settings, place), settings, place);
}

void DistributedEngine::start(PreparedStep& step, bool timed) {
  broadcast(Request::kStart);
  engine_->start(step, timed);
}

StepResult DistributedEngine::finish(PreparedStep& step) {
  broadcast(Request::kFinish);
  StepResult result = engine_->finish(step);
  for (int process = 1; process < processes_; ++process) {
    Message reply = Message::from(process);
    result.loss_sum += reply.take<double>();
    result.source_tokens += reply.take<int64_t>();
    result.target_tokens += reply.take<int64_t>();
    Context::current().request_stop(reply.take<int>());
  }
  return result;
}

std::vector<double> DistributedEngine::score(const Batch& batch) {
  return gather(score_share(*engine_, scatter(Request::kScore, batch)));
}

std::vector<Ids> DistributedEngine::translate(const std::vector<Ids>& sources,
                                              const SearchOptions& options) {
  return gather(translate_share(*engine_, scatter(Request::kSearch, sources, options), options));
}

}  // namespace nmt
