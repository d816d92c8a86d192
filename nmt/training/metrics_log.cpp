#include "nmt/training/metrics_log.h"

#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "nmt/checkpoint/run_folder.h"
#include "src/base/json.h"

namespace nmt {
namespace {

// A step logs "train"; all else comes from the validation after it.
bool came_later(int64_t step, bool training, const Progress& progress) {
  return step != progress.step ? step > progress.step : !training && progress.validation_due;
}

bool came_later(std::string_view line, const Progress& progress) {
  constexpr std::string_view kStepKey = R"("step":)";
  const size_t key = line.find(kStepKey);
  if (key == std::string_view::npos) return true;
  int64_t step = 0;
  std::from_chars(line.begin() + key + kStepKey.size(), line.end(), step);
  return came_later(step, line.starts_with(R"({"event":"train")"), progress);
}

// A kill may also have left the last line unfinished.
size_t bytes_to_keep(std::string_view log, const Progress& progress) {
  size_t start = 0;
  for (size_t end = 0; (end = log.find('\n', start)) != std::string_view::npos; start = end + 1) {
    if (came_later(log.substr(start, end - start), progress)) break;
  }
  return start;
}

}  // namespace

MetricsLog::MetricsLog(const Path& path, const Progress& progress)
    : file_(path, FileWriter::Mode::kAppend) {
  if (!std::filesystem::is_regular_file(path)) return;
  const size_t bytes = bytes_to_keep(MappedFile(path).bytes(), progress);
  std::filesystem::resize_file(path, bytes);
  events_.emplace(path.parent_path() / kEventFile, [&](std::string_view event, int64_t step) {
    return came_later(step, event == "train", progress);
  });
}

void MetricsLog::write(std::string_view event, int64_t step, const Fields& fields,
                       std::string_view set) {
  OrderedJson line = {{"event", event}, {"step", step}};
  if (!set.empty()) line["set"] = set;
  for (const auto& [name, value] : fields) line[std::string(name)] = value;  // null unless finite
  file_.write(to_ordered_text(line) + '\n');
  file_.flush();
  if (!events_) return;
  events_->write(set.empty() ? std::string(event) : fmt::format("{}/{}", event, set), step, fields);
}

void MetricsLog::write_samples(std::string_view set, int64_t step, std::string_view lines) {
  if (events_) events_->write_text(fmt::format("samples/{}", set), step, lines);
}

void MetricsLog::commit() {
  file_.commit();
  if (events_) events_->commit();
}

}  // namespace nmt
