#include "nmt/training/curves.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "nmt/io/unicode.h"
#include "src/base/json.h"

namespace nmt {
namespace {

constexpr int kWidth = 380, kHeight = 240;  // of a panel
constexpr int kLeft = 56, kRight = 24, kTop = 36, kBottom = 36;
constexpr size_t kMostPoints = 600, kMostDots = 40;

struct Point {
  double step, value;
};

struct Curve {
  const char *event, *field, *title;
  std::vector<Point> points;
};

// Neighbours are averaged, and the last point stays.
std::vector<Point> thinned(const std::vector<Point>& points) {
  const size_t group = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<Point> fewer;
  for (size_t first = 0; first < points.size(); first += group) {
    const size_t end = std::min(first + group, points.size());
    Point& mean = fewer.emplace_back(Point{points[end - 1].step, 0});
    for (size_t i = first; i < end; ++i)
      mean.value += points[i].value / static_cast<double>(end - first);
  }
  return fewer;
}

// From a round number to a round number, in about four steps of 1, 2 or 5 times a power of ten.
struct Axis {
  Axis(double least, double most) {
    const double span = std::max({most - least, 1e-3 * std::abs(most), 1e-6});
    const double power = std::pow(10, std::floor(std::log10(span / 4)));
    tick = power * (span > 20 * power ? 10 : span > 8 * power ? 5 : 2);
    first = std::floor(least / tick) * tick;
    ticks = std::max(1, static_cast<int>(std::ceil((most - first) / tick)));
  }
  double share(double value) const { return (value - first) / (ticks * tick); }

  double first, tick;
  int ticks;
};

std::string panel(const Curve& curve, double last_step) {
  const std::vector<Point> points = thinned(curve.points);
  const auto [least, most] = std::ranges::minmax(points, {}, &Point::value);
  const Axis steps(0, std::max(last_step, 4.0)), values(least.value, most.value);
  const auto x = [&](double step) { return kLeft + steps.share(step) * (kWidth - kLeft - kRight); };
  const auto y = [&](double value) {
    return kHeight - kBottom - values.share(value) * (kHeight - kTop - kBottom);
  };
  std::string svg =
      fmt::format(R"(<text x="{}" y="22" font-size="13">{}: {:.4g} at step {:.0f}</text>)", kLeft,
                  curve.title, curve.points.back().value, curve.points.back().step);
  for (int i = 0; i <= values.ticks; ++i) {
    const double value = values.first + i * values.tick;
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)"
                       R"(<text x="{}" y="{:.1f}" text-anchor="end">{:.5g}</text>)",
                       kLeft, y(value), kWidth - kRight, kLeft - 6, y(value) + 4, value);
  }
  for (int i = 0; i <= steps.ticks; ++i) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)",
                       x(i * steps.tick), kHeight - kBottom + 16, i * steps.tick);
  }
  std::string line;
  for (const auto [step, value] : points) {
    line += fmt::format("{:.1f},{:.1f} ", x(step), y(value));
    if (points.size() <= kMostDots)
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="#2f77b4"/>)", x(step),
                         y(value));
  }
  return svg +
         fmt::format(R"(<polyline points="{}" fill="none" stroke="#2f77b4" stroke-width="1.5"/>)",
                     line);
}

}  // namespace

std::string curves_svg(std::string_view metrics) {
  std::vector<Curve> curves = {{"train", "loss", "Training loss"},
                               {"valid", "perplexity", "Validation perplexity"},
                               {"valid", "bleu", "Validation BLEU"},
                               {"valid", "chrf", "Validation chrF"},
                               {"valid", "accuracy", "Validation accuracy"},
                               {"valid", "cer", "Validation CER"}};
  double last_step = 0;
  for (const std::string_view text : split_words(metrics, "\n")) {
    Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!line.is_object() || !line["step"].is_number()) continue;
    last_step = line["step"].get<double>();
    for (Curve& curve : curves) {
      if (line["event"] == curve.event && line[curve.field].is_number())
        curve.points.push_back({last_step, line[curve.field].get<double>()});
    }
  }
  std::erase_if(curves, [](const Curve& curve) { return curve.points.empty(); });

  const size_t across = std::clamp<size_t>(curves.size(), 1, 3);
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" style="max-width:{0}px" )"
      R"(font-family="sans-serif" font-size="11">{2}<rect width="100%" height="100%" fill="white"/>)",
      across * kWidth, (curves.size() > across ? 2 : 1) * kHeight, kCurvesTitle);
  for (size_t i = 0; i < curves.size(); ++i) {
    svg += fmt::format("\n<g transform=\"translate({} {})\">{}</g>", i % across * kWidth,
                       i / across * kHeight, panel(curves[i], last_step));
  }
  return svg + "\n</svg>\n";
}

}  // namespace nmt
