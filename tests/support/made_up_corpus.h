#pragma once

#include <array>
#include <random>

#include "nmt/data/training_data.h"
#include "tests/support/data.h"
#include "tests/support/temp_folder.h"

namespace nmt {

// Pairs of log-normal lengths, with words by Zipf's law.
inline TrainingData made_up_corpus(int pairs, double log_mean, double deviation, int words) {
  constexpr double kLongest = 75;
  const TempFolder folder;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  std::array<std::string, 2> sides;
  for (int pair = 0; pair < pairs; ++pair) {
    const double length = std::lognormal_distribution(log_mean, deviation)(random);
    for (std::string& text : sides) {
      for (double left = std::min(kLongest, length * std::lognormal_distribution(0.0, 0.1)(random));
           left > 0; --left)
        text += std::to_string(
                    static_cast<int>(std::pow(words, std::uniform_real_distribution()(random)))) +
                ' ';
      text += '\n';
    }
  }
  DataOptions options{.tokenizer = {.vocab_size = 8000}};
  options.tokenizer.settings = kWords;
  options.train = {.source = {folder.write("source", sides[0])},
                   .target = {folder.write("target", sides[1])}};
  return prepare_data(options);
}

}  // namespace nmt
