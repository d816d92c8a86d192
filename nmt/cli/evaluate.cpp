#include "nmt/cli/commands.h"
#include "nmt/evaluation/evaluation.h"

namespace nmt {

std::unique_ptr<Command> evaluate_command() {
  struct Evaluate final : Command {
    EvaluationConfig config;
    Option<Path> hypotheses_file, baseline_file;
    Option<std::vector<Path>> reference_files;

    Evaluate() {
      options = options_of(config);
      options.add(
          Section::kInputOutput,
          {{"hypotheses", hypotheses_file, kFile, "Translations, one a line; - is standard input",
            kRequired},
           {"references", reference_files, kFiles, "The reference for each, in one file or several",
            kRequired},
           {"baseline", baseline_file, kFile, "Other translations, to test the difference from"},
           format_option(),
           target_field_option(),
           columns_option(),
           encoding_option()});
      options.add(Section::kOutput, {json_option()});
    }

    int run() override {
      Sentences hypotheses = open_sentences(*hypotheses_file, Content::kHypothesis).read_all();
      std::vector<Sentences> references;
      for (const Path& file : *reference_files)
        std::ranges::move(open_sentences(file, Content::kReference).read_versions(),
                          std::back_inserter(references));
      std::optional<Sentences> baseline;
      if (baseline_file) baseline = open_sentences(*baseline_file, Content::kHypothesis).read_all();
      const Evaluation result =
          evaluate(config, std::move(hypotheses), std::move(references), std::move(baseline));
      print(*json ? result.json : result.text);
      return 0;
    }
  };
  return std::make_unique<Evaluate>();
}

}  // namespace nmt
