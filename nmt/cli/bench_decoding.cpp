// `bench --decode`: the speed of a trained model on real sentences.
#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "nmt/cli/commands.h"
#include "nmt/io/unicode.h"
#include "nmt/translator.h"
#include "src/base/errors.h"
#include "src/base/json.h"

namespace nmt {
namespace {

constexpr size_t kMostTimedAlone = 200;  // sentences

double seconds_for(Translator& translator, const Translator::Lines& lines) {
  const auto start = std::chrono::steady_clock::now();
  translator.translate(lines);
  return Duration(std::chrono::steady_clock::now() - start).count();
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[std::lround(share * static_cast<double>(values.size() - 1))];
}

struct BenchDecoding final : Command {
  DecodeConfig config;
  Option<Path> input;
  Option<int> rounds = Default{3};

  BenchDecoding() {
    options = OptionTable(config);
    options.erase("attention-output");
    options.add(Section::kInputOutput,
                {{"input", input, kFile, "One sentence a line; - is standard input", kRequired},
                 format_option(),
                 source_field_option(),
                 columns_option(),
                 encoding_option()});
    options.add(Section::kWorkload,
                {{"rounds", rounds, integer(1, 1000), "Times to translate the whole input"}});
    options.add(Section::kOutput, {json_option()});
  }

  int run() override {
    Translator translator(config);
    auto [name, lines] = read_input();
    translator.search({lines.front()}, {name});  // Loads the model, and packs its weights.

    std::vector<double> whole(*rounds);
    for (double& seconds : whole) seconds = seconds_for(translator, lines);
    std::vector<double> alone(std::min(lines.size(), kMostTimedAlone));
    for (size_t i = 0; i < alone.size(); ++i)
      alone[i] = seconds_for(translator, {lines[i * lines.size() / alone.size()]});

    const auto rate = [&, count = static_cast<double>(lines.size())](double share) {
      return count / quantile(whole, share);
    };
    const OrderedJson figures{{"sentences", lines.size()},
                              {"sentences_per_sec", rate(0.5)},
                              {"slowest_sentences_per_sec", rate(1)},
                              {"fastest_sentences_per_sec", rate(0)},
                              {"latency_seconds", quantile(alone, 0.5)},
                              {"p90_latency_seconds", quantile(alone, 0.9)}};
    print(*json ? to_ordered_text(figures, 2) + '\n'
                : fmt::format("{} sentences together: {:.1f} sentences/s, from {:.1f} to {:.1f}\n"
                              "one at a time: median {:.2f} ms, 90th percentile {:.2f} ms\n",
                              lines.size(), rate(0.5), rate(1), rate(0), 1e3 * quantile(alone, 0.5),
                              1e3 * quantile(alone, 0.9)));
    return 0;
  }

  // Blank lines take no time, and would flatter the speed.
  [[nodiscard]] std::pair<std::string, Translator::Lines> read_input() const {
    Sentences sentences = open_sentences(*input, Content::kSource).read_all();
    std::erase_if(sentences.lines, is_blank);
    if (sentences.lines.empty())
      throw InputError("{} has no text; give --input some sentences to translate", sentences.name);
    return {sentences.name, std::move(sentences.lines)};
  }
};

}  // namespace

std::unique_ptr<Command> bench_decoding_command() { return std::make_unique<BenchDecoding>(); }

}  // namespace nmt
