#include <atomic>

#include "nmt/cli/commands.h"
#include "nmt/parser/parser.h"
#include "nmt/trainer.h"

namespace nmt {
namespace {

constexpr int kTimeLimitStatus = 75;  // EX_TEMPFAIL: try again.
constexpr int kSignalStatus = 128;

std::atomic<Trainer*> current_trainer;

// Until this is called there is nothing to save, and a signal ends the process.
void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = [](int signal) {
    if (Trainer* trainer = current_trainer) trainer->request_stop(signal);
  };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT, SIGUSR1}) sigaction(signal, &action, nullptr);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // as it is under nohup
}

struct Train final : Command {
  TrainConfig config;
  Option<bool> dry_run = Default{false};
  std::optional<Trainer> trainer;

  Train() {
    options = OptionTable(config);
    options.add(Section::kOutput,
                {{"dry-run", dry_run, kFlag, "Check the data, print the plan and write nothing"}});
  }
  ~Train() override { current_trainer = nullptr; }

  int run() override {
    if (!*dry_run) ignore_described_hardware(config, command_line);
    current_trainer = &trainer.emplace(config);
    if (*dry_run) {
      print(trainer->dry_run().text);
      return 0;
    }
    const TrainResult result = trainer->train({.on_start = catch_stop_signals});
    if (result.reason == TrainResult::Reason::kStopped) return kSignalStatus + result.signal;
    return result.reason == TrainResult::Reason::kTimeLimit ? kTimeLimitStatus : 0;
  }
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace nmt
