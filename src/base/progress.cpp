#include "src/base/progress.h"

#include <algorithm>
#include <mutex>
#include <vector>

namespace nmt {
namespace {

constexpr double kQuietSeconds = 0.5;
constexpr size_t kBarWidth = 20;

// Never destroyed, since a stalled call may outlive the program's end.
struct Bars {
  std::mutex mutex;
  std::vector<ProgressBar*> all;
};
Bars& bars = *new Bars;

}  // namespace

ProgressBar::ProgressBar(std::string activity, double total, double done)
    : activity_(std::move(activity)), total_(total), first_(done), done_(done), next_(done) {
  const std::lock_guard lock(bars.mutex);
  bars.all.push_back(this);
}

ProgressBar::ProgressBar(std::string activity, std::chrono::duration<double> expected)
    : ProgressBar(std::move(activity), expected.count()) {
  const std::lock_guard lock(bars.mutex);
  by_clock_ = true;
}

ProgressBar::~ProgressBar() {
  const std::lock_guard lock(bars.mutex);
  std::erase(bars.all, this);
}

void ProgressBar::set(double done, std::string detail) {
  const std::lock_guard lock(bars.mutex);
  done_ = next_ = done;
  share_of_next_ = 0;
  detail_ = std::move(detail);
}

void ProgressBar::expect(double next) {
  const std::lock_guard lock(bars.mutex);
  next_ = next;
}

void ProgressBar::advance_latest(double share) {
  const std::lock_guard lock(bars.mutex);
  if (!bars.all.empty()) bars.all.back()->share_of_next_ = share;
}

std::string ProgressBar::line(size_t width, Clock::time_point now) {
  const std::lock_guard lock(bars.mutex);
  for (auto bar = bars.all.rbegin(); bar != bars.all.rend(); ++bar) {
    if ((*bar)->activity_.empty()) break;
    const double seconds = std::chrono::duration<double>(now - (*bar)->started_).count();
    if (seconds >= kQuietSeconds) return (*bar)->describe(width, seconds);
  }
  return "";
}

// In a narrow window the bar goes first, then the detail, and then the end of the activity.
std::string ProgressBar::describe(size_t width, double seconds) const {
  const double done = by_clock_ ? seconds : done_ + share_of_next_ * (next_ - done_);
  std::string figures = fmt::format("  {} so far", format_time(seconds));
  std::string bar;
  if (done > first_ && done <= total_) {
    figures = fmt::format("  {:3.0f}%  {}{} left", std::floor(100 * done / total_),
                          by_clock_ ? "about " : "",
                          format_time(seconds * (total_ - done) / (done - first_)));
    bar = fmt::format("  [{:{}}]", std::string(static_cast<size_t>(kBarWidth * done / total_), '#'),
                      kBarWidth);
  }
  const std::string detail = detail_.empty() ? "" : "  " + detail_;
  std::string text = activity_ + bar + figures + detail;
  if (text.size() > width) text = activity_ + figures + detail;
  if (text.size() > width)
    text = activity_.substr(0, width - std::min(width, figures.size())) + figures;
  text.resize(std::min(text.size(), width));
  std::ranges::replace_if(
      text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return text;
}

}  // namespace nmt
