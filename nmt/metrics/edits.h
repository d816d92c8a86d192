// Edit distances, with text divided as jiwer divides it.
#pragma once

#include <string_view>

#include "nmt/metrics/metrics.h"

namespace nmt {

Errors word_errors(std::string_view hypothesis, std::string_view reference);
Errors character_errors(std::string_view hypothesis, std::string_view reference);  // Spaces count.

}  // namespace nmt
