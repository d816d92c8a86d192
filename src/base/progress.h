// How far long work has come. The work only keeps figures, and a front end with a terminal asks for
// the line. There is one for the process, as there is one terminal.
#pragma once

#include <string>

#include "src/base/durations.h"

namespace nmt {

// Of those that exist, the latest is shown. Any thread may use one.
class ProgressBar {
 public:
  // `done` of `total` were done before. A total of 0 is unknown. With no `activity`, it only hides
  // the earlier ones.
  ProgressBar(std::string activity, double total, double done = 0);
  // For work that reports nothing, and is expected to take about so long.
  ProgressBar(std::string activity, std::chrono::duration<double> expected);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;

  void set(double done, std::string detail = {});
  // The next piece of work ends at `next`, and reports its own share through `advance_latest`.
  void expect(double next);
  static void advance_latest(double share);

  // In ASCII, and of at most `width` characters. Empty if no work has taken half a second.
  static std::string line(size_t width, Clock::time_point now = Clock::now());

 private:
  std::string describe(size_t width, double seconds) const;

  std::string activity_, detail_;
  double total_, first_;
  double done_, next_;
  double share_of_next_ = 0;
  bool by_clock_ = false;
  Clock::time_point started_ = Clock::now();
};

}  // namespace nmt
