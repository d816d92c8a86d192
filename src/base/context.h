// What the work of one Trainer or Translator shares: its log, its stop signal and its watchdog.
//
// Each call runs on a thread of its own, while the caller serves its callbacks and watches it. A
// device cannot be cancelled, so a stalled call is left behind with all that it holds, and ends if
// the device ever answers.
#pragma once

#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "src/base/errors.h"

namespace nmt {

enum class LogLevel : uint8_t;  // as in nmt/types.h
using Logger = std::function<void(LogLevel, std::string_view)>;

class Context {
 public:
  explicit Context(double stall_timeout = INFINITY) : stall_seconds(stall_timeout) {}

  // That of the call on this thread. Outside any, one that nobody watches.
  static Context& current();

  // The first signal stands. Safe in a signal handler.
  void request_stop(int signal) noexcept {
    int none = 0;
    stop_signal.compare_exchange_strong(none, signal);
  }

  // Devices call this before each task, on any thread. It throws Stalled once the call is left
  // behind, and Interrupted after a stop signal while `interruptible`.
  void count_task();

  // Logs how far planning has come, after two seconds and then at growing intervals.
  void count_dry_run();

  // Has the caller run it, and throws what it throws.
  void in_caller(const std::function<void()>& callback);
  // Returns false if the call has no logger.
  bool log(LogLevel level, std::string_view line);

  const double stall_seconds;
  std::atomic<int> stop_signal = 0;
  std::atomic<bool> interruptible = false;

 private:
  friend class CallThread;
  friend class Watch;

  struct Watched {
    double seconds;
    std::function<std::string(double quiet)> cause;
    double quiet = 0;
  };

  void serve();
  std::string find_stall(double tick);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> work_;  // until it has ended
  std::packaged_task<void()> callback_;
  Logger* logger_ = nullptr;  // the caller's
  bool has_work_ = false, quitting_ = false;
  std::atomic<bool> abandoned_ = false;
  std::atomic<int64_t> tasks_ = 0;
  int64_t tasks_seen_ = 0;
  std::list<Watched> watched_;
  int dry_runs_ = 0, next_report_ = 0;  // in this call; the second is in seconds from the first
  std::chrono::steady_clock::time_point first_dry_run_;
};

// While this lives, the current call stalls if no task starts for `seconds`. `cause` is called on
// the caller's thread with the seconds so far, and may return nothing to wait on.
class Watch {
 public:
  Watch(double seconds, std::function<std::string(double quiet)> cause);
  Watch(double seconds, const std::string& cause) : Watch(seconds, [=](double) { return cause; }) {}
  ~Watch();
  Watch(const Watch&) = delete;

 private:
  Context& context_ = Context::current();
  std::list<Context::Watched>::iterator entry_;
};

// While this lives, a stop signal ends the current call's work at its next task. Only for work that
// has no collectives and changes no weights.
struct Interruptible {
  Interruptible() { Context::current().interruptible = true; }
  ~Interruptible() { Context::current().interruptible = false; }
  Interruptible(const Interruptible&) = delete;
};

// The caller's side. Without a logger, lines go to the process's handler.
class CallThread {
 public:
  explicit CallThread(double stall_seconds, Logger logger = {});
  ~CallThread();
  CallThread(const CallThread&) = delete;

  Context& context() const { return *context_; }
  void check_idle() const;  // Throws Stalled while a call that was left behind goes on.

  // Returns what `work` does, or throws what it throws, or Stalled. So it must own all that it
  // uses.
  template <class Work>
  auto call(Work work) {
    const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto outcome = task->get_future();
    run([task] { (*task)(); });
    return outcome.get();
  }

 private:
  void run(std::function<void()> work);

  Logger logger_;
  std::shared_ptr<Context> context_;
  std::thread thread_;
};

}  // namespace nmt
