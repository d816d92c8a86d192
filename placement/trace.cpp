#include "placement/trace.h"

#include <fmt/ranges.h>

#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>

#include "src/base/errors.h"
#include "src/base/files.h"
#include "src/base/json.h"
#include "src/base/overwrite.h"

namespace nmt {
namespace {

// Neighbouring tasks of one layer and pass, as one bar. Its label and the title are the program's
// own words, so they need no escaping.
struct Bar {
  const Task* task;
  Interval time;
};

using Rows = std::map<int, std::vector<Bar>>;  // by stream

constexpr std::array kLaneNames = {"compute", "transfer", "exchange"};

Rows find_bars(const Program& program, const Timeline& timeline) {
  std::vector<Bar> all;
  all.reserve(timeline.size());
  for (size_t i = 0; i < timeline.size(); ++i) all.push_back({&program.tasks()[i], timeline[i]});
  std::sort(all.begin(), all.end(),
            [](const Bar& a, const Bar& b) { return a.time.start < b.time.start; });

  const double unseen_gap = duration(timeline) / 2000;
  Rows rows;
  for (const Bar& bar : all) {
    std::vector<Bar>& row = rows[bar.task->stream()];
    const auto kind = [](const Bar& of) {
      const TaskTraits& traits = of.task->traits;
      return std::tuple(std::string_view(traits.label), traits.backward, traits.micro_batch);
    };
    if (!row.empty() && kind(row.back()) == kind(bar) &&
        bar.time.start - row.back().time.end < unseen_gap) {
      row.back().time.end = bar.time.end;
    } else {
      row.push_back(bar);
    }
  }
  return rows;
}

std::string name_of(const Bar& bar) {
  return fmt::format("{}{}", bar.task->traits.label, bar.task->traits.backward ? " backward" : "");
}

std::string to_chrome_json(const std::string& title, const Rows& rows) {
  std::vector<std::string> events;
  for (const auto& [stream, bars] : rows) {
    const Task& first = *bars.front().task;
    const int lane = static_cast<int>(first.lane);
    const auto add = [&](OrderedJson event) {
      event.update({{"pid", first.device->index()}, {"tid", lane}});
      events.push_back(to_ordered_text(event));
    };
    add({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", first.device->name()}}}});
    add({{"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", kLaneNames[lane]}}}});
    for (const Bar& bar : bars) {
      add({{"ph", "X"},
           {"name", name_of(bar)},
           {"ts", 1e6 * bar.time.start},
           {"dur", 1e6 * (bar.time.end - bar.time.start)},
           {"args", {{"micro_batch", bar.task->traits.micro_batch}}}});
    }
  }
  return fmt::format("{{\"otherData\":{},\"traceEvents\":[\n{}\n]}}\n", to_text({{"title", title}}),
                     fmt::join(events, ",\n"));
}

struct Hue {
  std::string_view layers;  // the start of their labels
  const char* forward;
  const char* backward;
};

constexpr std::array kHues = {
    Hue{"encoder", "#8fc1ea", "#2f77b4"},   Hue{"decoder", "#97d5a6", "#2e8b57"},
    Hue{"attention", "#f3d37c", "#c79a14"}, Hue{"softmax", "#f4ab91", "#cf5a34"},
    Hue{"exchange", "#a678c9", "#a678c9"},  Hue{"update", "#d4699e", "#d4699e"},
    Hue{"", "#b5bbc2", "#79828c"}};

const char* color_of(const TaskTraits& traits) {
  const Hue& hue = *std::find_if(kHues.begin(), kHues.end(), [&](const Hue& candidate) {
    return std::string_view(traits.label).starts_with(candidate.layers);
  });
  return traits.backward ? hue.backward : hue.forward;
}

std::string to_svg(const std::string& title, const Rows& rows, double seconds) {
  constexpr int kLeft = 70, kPlot = 860, kTop = 34, kRow = 40, kCompute = 24, kOther = 5;
  const int bottom = kTop + kRow * (rows.rbegin()->first / kLanesPerDevice + 1);
  const auto x_of = [&](double time) { return kLeft + kPlot * time / seconds; };
  const auto text = [](double x, int y, std::string_view words, std::string_view anchor = "start") {
    return fmt::format(R"(<text x="{:.0f}" y="{}" text-anchor="{}">{}</text>)"
                       "\n",
                       x, y, anchor, words);
  };

  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" )"
      R"(font-size="12"><rect width="100%" height="100%" fill="white"/>)"
      "\n",
      kLeft + kPlot + 40, bottom + 50);
  svg += text(kLeft, 20, title);
  for (const auto& [stream, bars] : rows) {
    // Copies and collectives are thin strips under the device's computation.
    const int lane = stream % kLanesPerDevice;
    const int y = kTop + kRow * (stream / kLanesPerDevice) +
                  (lane > 0 ? kCompute + 1 + (lane - 1) * kOther : 0);
    if (lane == 0) svg += text(kLeft - 8, y + 16, bars.front().task->device->name(), "end");
    for (const Bar& bar : bars) {
      svg += fmt::format(
          R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}"><title>{}</title></rect>)"
          "\n",
          x_of(bar.time.start), y, x_of(bar.time.end) - x_of(bar.time.start),
          lane > 0 ? kOther - 1 : kCompute, color_of(bar.task->traits), name_of(bar));
    }
  }
  for (int quarter = 0; quarter <= 4; ++quarter) {
    const double time = seconds * quarter / 4;
    svg += text(x_of(time), bottom + 12, fmt::format("{:.1f} ms", 1e3 * time), "middle");
  }
  int x = kLeft;
  for (const Hue& hue : kHues) {
    svg += fmt::format(
        R"(<path d="M{} {}h10v12h-10z" fill="{}"/><path d="M{} {}h10v12h-10z" fill="{}"/>)", x,
        bottom + 26, hue.forward, x + 10, bottom + 26, hue.backward);
    svg += text(x + 25, bottom + 36, hue.layers.empty() ? "other" : hue.layers);
    x += 92;
  }
  return svg + text(kLeft + kPlot, bottom + 36, "light: forward; dark: backward", "end") +
         "</svg>\n";
}

}  // namespace

void check_trace_path(const std::filesystem::path& path) {
  if (path.extension() != ".svg" && path.extension() != ".json") {
    throw InputError("--trace {}: the name should end in .svg or .json", path.string());
  }
  if (path.has_parent_path() && !is_directory(path.parent_path())) {
    throw InputError("--trace {}: there is no folder {}; make it first", path.string(),
                     path.parent_path().string());
  }
  if (is_foreign_file(
          path, {R"("},"traceEvents":[)", R"("sans-serif" font-size="12"><rect width="100%")"})) {
    throw InputError("--trace {} would overwrite a file that is not a trace; name another",
                     path.string());
  }
}

std::string trace_svg(const std::string& title, const Program& program, const Timeline& timeline) {
  return to_svg(title, find_bars(program, timeline), duration(timeline));
}

void write_trace(const std::filesystem::path& path, const std::string& title,
                 const Program& program, const Timeline& timeline) {
  check_trace_path(path);
  write_file(path, path.extension() == ".svg"
                       ? trace_svg(title, program, timeline)
                       : to_chrome_json(title, find_bars(program, timeline)));
}

}  // namespace nmt
