// A run's loss and validation scores against its steps, as a picture.
#pragma once

#include <string>

namespace nmt {

constexpr std::string_view kCurvesTitle = "<title>The curves of a run of nmt_train</title>";

// `metrics` is the text of metrics.jsonl. There is a panel for each figure that it has.
std::string curves_svg(std::string_view metrics);

}  // namespace nmt
