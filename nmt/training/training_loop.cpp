#include "nmt/training/training_loop.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "nmt/config/settings.h"
#include "nmt/io/names.h"
#include "nmt/training/curves.h"
#include "placement/trace.h"
#include "src/base/context.h"
#include "src/base/log.h"
#include "src/base/overwrite.h"

namespace nmt {
namespace {

constexpr int kMaxSkippedInARow = 5;
constexpr double kDivergedLoss = 3;  // times that of guessing
constexpr int64_t kTracedStep = 3;   // of each start; the first ones are slow

// Each metric's name in the metrics and in the log, in the order of BestMetric.
constexpr std::pair<const char*, const char*> kMetricNames[] = {{},
                                                                {"perplexity", "perplexity"},
                                                                {"bleu", "BLEU"},
                                                                {"chrf", "chrF"},
                                                                {"accuracy", "accuracy"},
                                                                {"wer", "WER"},
                                                                {"cer", "CER"}};

MetricsLog::Fields fields_of(const Scores& scores) {
  MetricsLog::Fields fields;
  for (const auto& [metric, score] : scores)
    fields.emplace_back(kMetricNames[static_cast<int>(metric)].first, score);
  return fields;
}

std::string format_score(double score) {
  return score < 1e6 ? fmt::format("{:.2f}", score) : fmt::format("{:.1e}", score);
}

std::string format_scores(const Scores& scores) {
  std::string text;
  for (const auto& [metric, score] : scores)
    text +=
        fmt::format("  {} {}", kMetricNames[static_cast<int>(metric)].second, format_score(score));
  return text.substr(2);
}

}  // namespace

bool TrainingLoop::Timer::due(const Step& step) const {
  return (period.steps > 0 && step.settings.step % period.steps == 0) ||
         (period.seconds > 0 && seconds_since(since) >= period.seconds) ||
         (period.epoch && step.ends_epoch());
}

TrainingLoop::TrainingLoop(Run& run, Batcher& batcher, DistributedEngine& engine, RunFolder& folder,
                           Clock::time_point started,
                           std::function<void(const Metrics&)> on_metrics)
    : run_(run),
      progress_(run.state.progress),
      batcher_(batcher),
      engine_(engine),
      folder_(folder),
      metrics_(folder.path() / "metrics.jsonl", progress_),
      on_metrics_(std::move(on_metrics)),
      started_(started),
      steps_before_(progress_.step),
      last_step_(last_step_of(run, batcher)),
      log_timer_{*run.config.log_every},
      valid_timer_{*run.config.valid_every},
      save_timer_{run.config.save_every.value_or(kSaveEvery)} {
  if (progress_.loss_scale) engine.set_loss_scale(*progress_.loss_scale);
}

TrainResult TrainingLoop::train() {
  inform("training to step {}, with {} steps an epoch", last_step_, batcher_.batches_per_epoch());
  check_schedule(run_, batcher_);
  try {
    return run_to_end();
  } catch (const std::exception& error) {
    // Other processes may be waiting in an exchange, and cannot then hand over their state.
    if (exit_status(error) == exit_status(OutOfMemory("")) && !step_under_way_ &&
        engine_.processes() == 1 && !diverged_ && !log_diverged_) {
      next_.reset();
      save();
    }
    throw;
  }
}

TrainResult TrainingLoop::run_to_end() {
  const TrainConfig& config = run_.config;
  using enum TrainResult::Reason;
  while (true) {
    if (progress_.validation_due) validate();
    const bool finished = is_finished(run_, batcher_);
    if (finished) {
      save_or_throw();
    } else if (save_due_) {
      save_unless_diverged();
    }

    if (const int signal = Context::current().stop_signal) {
      save_or_throw();
      inform("stopped by signal {} after step {}; the same command continues", signal,
             progress_.step);
      return {kStopped, progress_.step, signal};
    }
    if (finished) {
      report_end();
      return {kFinished, progress_.step};
    }
    // However short the limit, every start gets somewhere.
    if (config.time_limit && Clock::now() - started_ >= *config.time_limit &&
        progress_.step > steps_before_) {
      save_or_throw();
      inform("reached --time-limit after step {}; the same command continues", progress_.step);
      return {kTimeLimit, progress_.step};
    }
    take_step();
  }
}

TrainingLoop::Step TrainingLoop::prepare(int64_t number, DataPosition position) {
  Step step{.batch = batcher_.next(position), .settings = step_settings(run_.config)};
  step.position = position;
  step.settings.step = number;
  step.settings.learning_rate = static_cast<float>(learning_rate(run_.config, number, last_step_));
  step.prepared = engine_.prepare(step.batch, step.settings);
  return step;
}

void TrainingLoop::take_step() {
  const Clock::time_point start = Clock::now();
  Step step = next_ ? *std::exchange(next_, {}) : prepare(progress_.step + 1, progress_.position);
  const bool last = step.settings.step == last_step_;
  const bool logged = last || log_timer_.due(step);
  const bool traced =
      run_.config.trace && step.settings.step == std::min(last_step_, steps_before_ + kTracedStep);

  try {
    step_under_way_ = true;
    engine_.start(step.prepared, /*timed=*/logged || traced);
  } catch (const OutOfMemory&) {  // The workspaces are taken before anything runs.
    step_under_way_ = false;
    throw;
  }
  std::exception_ptr failure;  // It waits until the running step has ended and is counted.
  try {
    if (!last) next_ = prepare(step.settings.step + 1, step.position);
  } catch (...) {
    failure = std::current_exception();
  }
  const StepResult result = engine_.finish(step.prepared);
  throughput_.seconds += seconds_since(start);
  if (step.settings.step >= steps_before_ + kTracedStep && result.overflows == 0)
    step_times_.add(*step.prepared.schedule, seconds_since(start));

  count(step, result);
  step_under_way_ = false;
  bar_.set(static_cast<double>(progress_.step),
           fmt::format("step {}/{}  loss {:.3f}", progress_.step, last_step_,
                       result.loss_sum / static_cast<double>(result.target_tokens)));
  if (logged) log(step, result);
  if (traced) draw(step, result);
  progress_.validation_due =
      !run_.data.validation.pairs.empty() && (last || valid_timer_.due(step));
  save_due_ = save_timer_.due(step);
  if (failure) std::rethrow_exception(failure);
}

void TrainingLoop::count(const Step& step, const StepResult& result) {
  progress_.step = step.settings.step;
  progress_.position = step.position;
  unsaved_ = true;
  throughput_.source_tokens += result.source_tokens;
  throughput_.target_tokens += result.target_tokens;
  ++throughput_.steps;
  throughput_.replays += result.replayed ? 1 : 0;
  if (const auto& scale = engine_.local().loss_scale()) {
    progress_.loss_scale = scale;
    if (result.overflows > 0) {
      inform("step {}: fp16 overflowed, so the step was taken again with a loss scale of {}",
             progress_.step, scale->value);
    }
  }
  if (std::isfinite(result.gradient_norm)) {
    progress_.skipped_in_a_row = 0;
    updated_ = true;
    if (!std::isfinite(result.loss_sum)) return;
    progress_.loss_sum += result.loss_sum;
    progress_.loss_tokens += result.target_tokens;
    return;
  }
  warn("step {}: the gradient is not finite, so the update was skipped", progress_.step);
  if (++progress_.skipped_in_a_row >= kMaxSkippedInARow) {
    throw Error(
        "training has diverged: {} gradients in a row were not finite. Saved checkpoints "
        "are intact; lower --learning-rate or raise --warmup-steps{}",
        progress_.skipped_in_a_row,
        engine_.local().loss_scale() ? ", or give --precision fp32" : "");
  }
}

void TrainingLoop::log(const Step& step, const StepResult& result) {
  const double loss = progress_.loss_sum / static_cast<double>(progress_.loss_tokens);
  const double target_speed = throughput_.target_tokens / throughput_.seconds;
  const double speed = target_speed + throughput_.source_tokens / throughput_.seconds;
  const double epoch =
      step.position.epoch + static_cast<double>(step.position.index) / batcher_.batches_per_epoch();
  const double seconds_left = seconds_since(first_step_time_) / (progress_.step - steps_before_) *
                              (last_step_ - progress_.step);
  record("train", {{"loss", loss},
                   {"grad_norm", result.gradient_norm},
                   {"tokens_per_sec", speed},
                   {"target_tokens_per_sec", target_speed},
                   {"learning_rate", step.settings.learning_rate},
                   {"epoch", epoch}});
  const std::string replayed =
      engine_.local().placement().plan.kernels.graphs
          ? fmt::format("  {}% replayed", 100 * throughput_.replays / throughput_.steps)
          : "";
  inform("step {}/{}  epoch {:.2f}  loss {:.3f}  rate {:.2e}  {:.0f} tokens/s{}  {} left  |  {}",
         progress_.step, last_step_, epoch, loss, step.settings.learning_rate, speed, replayed,
         format_time(seconds_left), engine_.local().describe_load(step.prepared, result));
  // An early spike can dominate a long interval, so this step's own loss must be as bad.
  const double latest = result.loss_sum / static_cast<double>(result.target_tokens);
  log_diverged_ = is_diverged(loss) && is_diverged(latest);
  if (log_diverged_) warn_of_divergence(loss);
  progress_.loss_sum = 0;
  progress_.loss_tokens = 0;
  throughput_ = {};
  log_timer_.since = Clock::now();
}

double TrainingLoop::guessing_loss() const { return std::log(run_.model.config.target_vocab_size); }

bool TrainingLoop::is_diverged(double loss) const {
  return !(loss < kDivergedLoss * guessing_loss());
}

void TrainingLoop::warn_of_divergence(double loss) {
  if (std::exchange(warned_of_divergence_, true)) return;
  warn(
      "training has diverged: the loss is {:.3g}, where guessing gives {:.1f}; lower "
      "--learning-rate, or raise --warmup-steps",
      loss, guessing_loss());
}

void TrainingLoop::record(const char* event, const MetricsLog::Fields& fields,
                          const std::string& set) {
  metrics_.write(event, progress_.step, fields, set);
  on_metrics_({event, progress_.step, {fields.begin(), fields.end()}, set});
}

// A failure to write the trace does not end the run.
void TrainingLoop::draw(const Step& step, const StepResult& result) const {
  try {
    write_trace(*run_.config.trace,
                "Measured step: " + describe_layout(engine_.local().model().plan()),
                step.prepared.schedule->program, result.timeline);
  } catch (const Error& error) {
    warn("--trace was not written: {}", error.what());
  }
}

// Nor does a failure to draw. A picture that the program did not make stays.
void TrainingLoop::draw_curves() {
  constexpr double kLeastSeconds = 5;  // between pictures, where steps are saved or validated often
  if (drawn_ && seconds_since(*drawn_) < kLeastSeconds && !is_finished(run_, batcher_)) return;
  drawn_ = Clock::now();
  const Path picture = folder_.path() / kCurvesFile;
  try {
    const Path log = folder_.path() / kMetricsFile;
    if (!std::filesystem::is_regular_file(log) || is_foreign_file(picture, {kCurvesTitle})) return;
    write_file(picture, curves_svg(MappedFile(log).bytes()));
  } catch (const Error& error) {
    warn("{} was not written: {}", picture.string(), error.what());
  }
}

void TrainingLoop::validate() {
  const BestMetric metric = *run_.config.best_metric;
  const std::optional<Validation> result = nmt::validate(engine_, run_);
  if (!result) return;

  const double perplexity = result->scores.at(BestMetric::kPerplexity);
  const bool gain = !is_diverged(std::log(perplexity)) &&
                    (!progress_.best || is_better(result->scores, *progress_.best, metric));
  if (gain) progress_.best = {progress_.step, result->scores.at(metric), perplexity};
  progress_.validations_without_gain = gain ? 0 : progress_.validations_without_gain + 1;
  progress_.validation_due = false;
  unsaved_ = true;
  save_due_ |= gain;

  report(*result, gain);
  draw_curves();
  valid_timer_.since = Clock::now();
}

void TrainingLoop::report(const Validation& result, bool gain) {
  const bool several = result.sets.size() > 1;  // The scores of a single set are the totals.
  for (const SetResult& set : result.sets) {
    if (several) record("valid_set", fields_of(set.scores), set.name);
    metrics_.write_samples(set.name, progress_.step, set.samples);
  }
  record("valid", fields_of(result.scores));

  inform("validation at step {}: {}{}", progress_.step, format_scores(result.scores),
         gain ? "  (best)" : "");
  for (const SetResult& set : result.sets) {
    inform("  {}:{}", set.name, several ? ' ' + format_scores(set.scores) : "");
    for (const std::string_view line : split_words(set.samples, "\n")) log_line(line);
  }
  // A finite perplexity may be as high from overfitting, and then only the training loss can tell.
  const double perplexity = result.scores.at(BestMetric::kPerplexity);
  if (!std::isfinite(perplexity)) warn_of_divergence(std::log(perplexity));
}

// A step's loss is that of the weights before its update, so it cannot vouch for those after it.
bool TrainingLoop::weights_have_diverged() {
  if (!updated_ || (progress_.best && progress_.best->step == progress_.step)) return false;
  // A run of one step has nothing to lose, and with a huge rate it serves to read off a gradient.
  if (last_step_ == 1) return false;
  Batch probe;
  double tokens = 0;
  for (const size_t slot : probe_slots(batcher_.mixture())) {
    probe.push_back(batcher_.mixture().pair(slot));
    tokens += std::ssize(probe.back().target);
  }
  Context& context = Context::current();
  const int signal = context.stop_signal.exchange(0);  // It is what asks for this save.
  const std::vector<double> scores = engine_.score(probe);
  if (signal != 0) context.stop_signal = signal;
  // A signal may have stopped another process.
  if (scores.size() < probe.size()) return diverged_ || log_diverged_;
  const double loss = -std::accumulate(scores.begin(), scores.end(), 0.0) / tokens;
  diverged_ = is_diverged(loss) || (diverged_ && loss >= guessing_loss());
  if (diverged_) warn_of_divergence(loss);
  return diverged_;
}

// Training goes on, since it may recover.
void TrainingLoop::save_unless_diverged() {
  save_due_ = false;
  if (weights_have_diverged()) {
    inform("step {} is not saved, since training has diverged", progress_.step);
  } else {
    save();
  }
}

void TrainingLoop::save_or_throw() {
  if (weights_have_diverged()) {
    throw Error(
        "training has diverged, so step {} is not saved. Give a lower --learning-rate or more "
        "--warmup-steps, and the run goes on from step {}",
        progress_.step, saved_step_);
  }
  save();
}

void TrainingLoop::save() {
  if (!unsaved_) return;
  metrics_.commit();
  draw_curves();
  const Path saved =
      folder_.save(run_.model, run_.state, std::bind_front(&DistributedEngine::read, &engine_));
  inform("saved {}", saved.string());
  unsaved_ = updated_ = false;
  saved_step_ = progress_.step;
  if (engine_.processes() == 1) step_times_.correct(engine_.local().placement().devices);
  save_timer_.since = Clock::now();
}

void TrainingLoop::report_end() const {
  if (progress_.step < last_step_) {
    inform("stopping early, after {} validations without gain", progress_.validations_without_gain);
  }
  std::string best;
  if (progress_.best) {
    best = fmt::format("; the best {} was {}, at step {}", name_of(*run_.config.best_metric),
                       format_score(progress_.best->score), progress_.best->step);
  }
  inform("finished at step {} in {}{}", progress_.step, format_time(seconds_since(started_)), best);
}

}  // namespace nmt
