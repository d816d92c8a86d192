#include <deque>

#include "nmt/distributed/distributed_engine.h"
#include "nmt/distributed/message.h"
#include "nmt/distributed/process_group.h"
#include "nmt/engine/trial.h"
#include "src/base/context.h"

namespace nmt {
namespace {

// It has not been dry-run.
Placement placement_in(Message& message, std::vector<DeviceSpec> devices, const Cluster& cluster) {
  Placement placement{.workload = message.take<Workload>(), .plan = message.take<Plan>()};
  placement.workload.cluster = cluster;
  const auto links = message.take<std::vector<std::pair<Speeds, int>>>();
  devices.resize(links.size());
  for (size_t i = 0; i < links.size(); ++i)
    std::tie(devices[i].speeds, devices[i].island) = links[i];
  placement.devices = std::move(devices);
  return placement;
}

void answer(Request request, Message& message, Engine& engine, std::deque<PreparedStep>& steps,
            const ProcessGroup& group) {
  const auto reply = [&](const auto&... values) {
    Message(values..., Context::current().stop_signal.load()).send_to(0);
  };
  switch (request) {
    case Request::kInitialize:
      return engine.initialize(message.take<uint64_t>());
    case Request::kRead: {
      const auto name = message.take<std::string>();
      const auto state = message.take<ParameterState>();
      std::vector<std::pair<int64_t, std::vector<float>>> owned;
      for (const auto& [memory, elements, is_copy] :
           engine.model().locate(name, state, message.take<Range>())) {
        if (!is_copy)
          engine.read(name, state, elements.begin,
                      owned.emplace_back(elements.begin, elements.size()).second);
      }
      return reply(owned);
    }
    case Request::kWrite: {
      const auto name = message.take<std::string>();
      const auto state = message.take<ParameterState>();
      const auto first = message.take<int64_t>();
      return engine.write(name, state, first, message.take<std::vector<float>>());
    }
    case Request::kSetLossScale:
      return engine.set_loss_scale(message.take<LossScale>());
    case Request::kPrepare: {
      const auto share = message.take<Batch>();
      const auto settings = message.take<StepSettings>();
      auto place = message.take<BatchPlace>();
      const Cluster& cluster = group.membership.cluster;
      place.first_sentence =
          Range{0, place.all_sentences}.part(cluster.process, cluster.processes).begin;
      return steps.push_back(engine.prepare(share, settings, place));
    }
    case Request::kStart:
      return engine.start(steps.front());
    case Request::kFinish: {
      const StepResult result = engine.finish(steps.front());
      steps.pop_front();
      return reply(result.loss_sum, result.source_tokens, result.target_tokens);
    }
    case Request::kScore:
      return reply(score_share(engine, message.take<Batch>()));
    case Request::kSearch: {
      const auto sources = message.take<std::vector<Ids>>();
      return reply(translate_share(engine, sources, message.take<SearchOptions>()));
    }
    default:
      throw Error("the leader sent a request out of turn");
  }
}

}  // namespace

void ProcessGroup::serve(Request request, Message& opening, std::vector<DeviceSpec> devices) const {
  const Placement wanted = placement_in(opening, std::move(devices), membership.cluster);
  if (request == Request::kTry) return Message(run_trial(wanted)).send_to(0);

  std::deque<PreparedStep> steps;  // The engine must go first, since it waits for what is running.
  Engine engine(dry_run(wanted.workload, wanted.devices, wanted.plan), *config.gpu_allow_growth);
  try {
    if (on_start) std::exchange(on_start, {})();  // A benchmark opens several engines.
    for (;;) {
      Message message = Message::from(0);
      request = message.take<Request>();
      if (request == Request::kCloseEngine) return;
      answer(request, message, engine, steps, *this);
    }
  } catch (...) {
    mpi::abandon_job(std::current_exception());  // Closing the engine could wait for the others.
  }
}

}  // namespace nmt
