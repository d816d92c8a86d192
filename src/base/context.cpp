#include "src/base/context.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "src/base/log.h"

namespace nmt {
namespace {

thread_local Context* current_context = nullptr;
std::atomic<int> stalled_calls = 0;  // that have not ended

// The destructors of oneDNN and CUDA would free the code that a stalled call is in, or wait for it.
void skip_destructors_if_stalled(int status, void*) {
  if (stalled_calls == 0) return;
  std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace

Context& Context::current() {
  static Context unwatched;
  return current_context ? *current_context : unwatched;
}

void Context::count_task() {
  if (abandoned_) throw Stalled("the call was given up");
  if (interruptible && stop_signal != 0) throw Interrupted("stopped by a signal");
  tasks_.fetch_add(1, std::memory_order_relaxed);
}

void Context::count_dry_run() {
  if (this != current_context) return;
  const auto now = std::chrono::steady_clock::now();
  if (dry_runs_++ == 0) std::tie(first_dry_run_, next_report_) = std::pair(now, 2);
  const auto seconds = static_cast<int>((now - first_dry_run_) / std::chrono::seconds(1));
  if (seconds < next_report_) return;
  inform("planning: {} dry runs in {} s", dry_runs_, seconds);
  next_report_ = seconds + std::min(seconds, 30);
}

void Context::in_caller(const std::function<void()>& callback) {
  if (this != current_context) return callback();
  std::packaged_task<void()> task(callback);
  std::future<void> done = task.get_future();
  {
    const std::lock_guard lock(mutex_);
    if (abandoned_) throw Stalled("the call was given up");
    callback_ = std::move(task);
  }
  changed_.notify_all();
  done.get();
}

bool Context::log(LogLevel level, std::string_view line) try {
  if (logger_ != nullptr) in_caller([&] { (*logger_)(level, line); });
  return logger_ != nullptr;
} catch (const Stalled&) {
  return true;
}

void Context::serve() {
  current_context = this;
  for (std::unique_lock lock(mutex_);;) {
    changed_.wait(lock, [&] { return has_work_ || quitting_; });
    if (!has_work_) return;
    lock.unlock();
    dry_runs_ = 0;
    std::exchange(work_, nullptr)();
    lock.lock();
    has_work_ = false;
    if (abandoned_.exchange(false)) --stalled_calls;
    changed_.notify_all();
  }
}

// Time is counted in ticks, so that a process that was suspended does not think itself stalled.
std::string Context::find_stall(double tick) {
  const bool moved = std::exchange(tasks_seen_, tasks_.load()) != tasks_;
  for (auto& [seconds, cause, quiet] : watched_) {
    quiet = moved ? 0 : quiet + tick;
    if (std::string found = quiet >= seconds ? cause(quiet) : ""; !found.empty()) return found;
  }
  return "";
}

Watch::Watch(double seconds, std::function<std::string(double)> cause) {
  const std::lock_guard lock(context_.mutex_);
  entry_ = context_.watched_.insert(context_.watched_.end(), {seconds, std::move(cause)});
}

Watch::~Watch() {
  const std::lock_guard lock(context_.mutex_);
  context_.watched_.erase(entry_);
}

CallThread::CallThread(double stall_seconds, Logger logger)
    : logger_(std::move(logger)), context_(std::make_shared<Context>(stall_seconds)) {
  if (logger_) context_->logger_ = &logger_;
  thread_ = std::thread(&Context::serve, context_);
}

CallThread::~CallThread() {
  std::unique_lock lock(context_->mutex_);
  context_->quitting_ = true;
  context_->changed_.notify_all();
  if (context_->has_work_) thread_.detach();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void CallThread::check_idle() const {
  if (context_->abandoned_)
    throw Stalled("an earlier call has stalled and not ended; wait, or start afresh");
}

void CallThread::run(std::function<void()> work) {
  constexpr std::chrono::duration<double> kTick(0.25);
  Context& context = *context_;
  std::unique_lock lock(context.mutex_);
  check_idle();
  context.work_ = std::move(work);
  context.has_work_ = true;
  context.changed_.notify_all();
  const auto is_wanted = [&] { return !context.has_work_ || context.callback_.valid(); };
  while (context.has_work_) {
    if (!context.changed_.wait_for(lock, kTick, is_wanted)) {
      const std::string cause = context.find_stall(kTick.count());
      if (cause.empty()) continue;
      context.abandoned_ = true;
      ++stalled_calls;
      on_exit(skip_destructors_if_stalled, nullptr);
      throw Stalled("{}", cause);
    }
    if (!context.callback_.valid()) continue;
    std::packaged_task<void()> callback = std::move(context.callback_);
    lock.unlock();
    callback();
    lock.lock();
  }
}

}  // namespace nmt
