#include "nmt/evaluation/evaluation.h"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "nmt/io/names.h"
#include "nmt/io/sentence_reader.h"
#include "nmt/metrics/metrics.h"
#include "nmt/text/tokenizer.h"
#include "src/base/errors.h"
#include "src/base/json.h"
#include "src/base/log.h"

namespace nmt {
namespace {

double bleu_score(const Statistics& statistics) { return bleu_of(statistics).score; }

void compare_normalization(const Sentences& hypotheses, const Sentences& references) {
  for (size_t i = 0; i < hypotheses.lines.size(); ++i) {
    const auto are_equal = [&](Normalization form) {
      return normalize(hypotheses.lines[i], form) == normalize(references.lines[i], form);
    };
    if (are_equal(Normalization::kNone) || !are_equal(Normalization::kNfc)) continue;
    return warn(
        "line {} of {} differs from its reference only in how accents are encoded, which counts as "
        "an error; save both in NFC",
        i + 1, hypotheses.name);
  }
}

struct Evaluator {
  EvaluationConfig config;
  bool has_baseline = false;

  // Joins subwords and folds case.
  Sentences prepared(Sentences text) const {
    const TextCheck check(text.lines);
    const std::string_view found = check.shows(Artifact::kPieces) ? kPieceMarker
                                   : check.shows(Artifact::kBpe)  ? "@@"
                                                                  : "";
    if (!found.empty() && found != trim(config.bpe_marker.value_or("")))
      inform("note: {} is split into subwords with {}, which are joined first", text.name, found);
    Artifacts known = {Artifact::kPieces, Artifact::kBpe,
                       Artifact::kEscapes};  // For escapes both texts matter.
    check.report(text.name, known);
    for (std::string& line : text.lines) {
      line = undo_bpe(undo_bpe(line, found), config.bpe_marker.value_or(""));
      if (*config.lowercase) line = lower_case(line);
    }
    return text;
  }

  std::vector<Statistics> compare_all(const Sentences& hypotheses,
                                      const std::vector<Sentences>& references) const {
    for (const Sentences& reference : references) {
      if (hypotheses.lines.size() != reference.lines.size()) {
        throw InputError("{} has {} lines, but {} has {}", hypotheses.name, hypotheses.lines.size(),
                         reference.name, reference.lines.size());
      }
      if (reference.lines.empty()) throw InputError("{} is empty", reference.name);
      check_same_order(hypotheses, reference);
      check_same_order(references.front(), reference);
    }
    compare_tokenizing(hypotheses.name, hypotheses.lines, references[0].name, references[0].lines);
    compare_normalization(hypotheses, references[0]);
    std::vector<Statistics> sentences;
    std::vector<std::string> own(references.size());
    for (size_t i = 0; i < hypotheses.lines.size(); ++i) {
      for (size_t r = 0; r < own.size(); ++r) own[r] = references[r].lines[i];
      sentences.push_back(compare(hypotheses.lines[i], own, *config.bleu_tokenizer));
    }
    return sentences;
  }

  // As sacreBLEU's, with `own` for the metric's own settings.
  std::string signature(size_t references, std::string_view own) const {
    return fmt::format("nrefs:{}|{}case:{}|{}|version:nmt_train-" NMT_VERSION, references,
                       has_baseline ? fmt::format("bs:{}|", kBootstrapSamples) : "",
                       *config.lowercase ? "lc" : "mixed", own);
  }

  // As training does.
  void choose_tokenizer(const Sentences& references) {
    const std::optional<BleuTokenizer> better =
        better_tokenizer(references.lines, *config.bleu_tokenizer);
    if (better && config.bleu_tokenizer.given()) {
      warn(
          "{} has no spaces between its words, so this BLEU means nothing; give --bleu-tokenizer "
          "{}",
          references.name, name_of(*better));
    } else if (better) {
      inform("note: {} has no spaces between its words, so BLEU uses --bleu-tokenizer {}",
             references.name, name_of(*better));
      config.bleu_tokenizer = *better;
    }
  }
};

}  // namespace

OptionTable options_of(EvaluationConfig& config) {
  OptionTable options;
  options.add(Section::kTokens,
              {{"bpe-marker", config.bpe_marker, kText,
                "Join subwords that end in this, such as @@, first"},
               {"bleu-tokenizer", config.bleu_tokenizer, kChoiceOf<BleuTokenizer>,
                "How BLEU finds words, as in sacreBLEU; unless given, zh or char for text without "
                "spaces"},
               {"lowercase", config.lowercase, kFlag, "Ignore case"}});
  return options;
}

Evaluation evaluate(const EvaluationConfig& config, Sentences hypotheses,
                    std::vector<Sentences> references, std::optional<Sentences> baseline) {
  Evaluator evaluator{config, baseline.has_value()};
  hypotheses = evaluator.prepared(std::move(hypotheses));
  for (Sentences& text : references) text = evaluator.prepared(std::move(text));
  evaluator.choose_tokenizer(references.at(0));
  const BleuTokenizer tokenizer = *evaluator.config.bleu_tokenizer;
  const std::vector<Statistics> sentences = evaluator.compare_all(hypotheses, references);
  const auto has_4grams = [&](const Sentences& text) { return suits_bleu(text.lines, tokenizer); };
  if (std::ranges::none_of(references, has_4grams)) {
    inform(
        "note: BLEU means nothing here: it counts runs of four words, and no reference has so "
        "many. Go by accuracy and CER");
  }

  const Statistics total = sum(sentences);
  const Bleu bleu = bleu_of(total);
  const double chrf = chrf_of(total);
  const double wer = total.word_errors.percent();
  const double cer = total.character_errors.percent();
  if (std::isnan(wer + cer))
    inform("note: some lines are too long for an error rate; put one sentence on each line");
  const double distinct_1 = distinct_ngrams(hypotheses.lines, 1, tokenizer);
  const double distinct_2 = distinct_ngrams(hypotheses.lines, 2, tokenizer);
  const std::string bleu_signature = evaluator.signature(
      references.size(), fmt::format("eff:no|tok:{}|smooth:exp", name_of(tokenizer)));
  const std::string chrf_signature =
      evaluator.signature(references.size(), "eff:yes|nc:6|nw:0|space:no");
  OrderedJson fields = {{"bleu", bleu.score},
                        {"chrf", chrf},
                        {"accuracy", accuracy_of(total)},
                        {"wer", wer},
                        {"cer", cer},
                        {"distinct_1", distinct_1},
                        {"distinct_2", distinct_2},
                        {"precisions", bleu.precisions},
                        {"brevity_penalty", bleu.brevity_penalty},
                        {"hypothesis_length", bleu.hypothesis_length},
                        {"reference_length", bleu.reference_length},
                        {"signature", bleu_signature},
                        {"chrf_signature", chrf_signature}};
  std::string lines = fmt::format(
      "BLEU        {:.2f}  (precisions {:.1f}, brevity penalty {:.3f}, {} words for {})\n"
      "chrF        {:.2f}\n"
      "accuracy    {:.2f}\n"
      "WER         {:.2f}\n"
      "CER         {:.2f}\n"
      "distinct-1  {:.4f}\n"
      "distinct-2  {:.4f}\n",
      bleu.score, fmt::join(bleu.precisions, "/"), bleu.brevity_penalty, bleu.hypothesis_length,
      bleu.reference_length, chrf, accuracy_of(total), wer, cer, distinct_1, distinct_2);

  if (baseline) {
    const std::vector<Statistics> others =
        evaluator.compare_all(evaluator.prepared(*std::move(baseline)), references);
    const std::array figures = {bleu_score(sum(others)), p_value(sentences, others, bleu_score),
                                chrf_of(sum(others)), p_value(sentences, others, chrf_of)};
    fields.update({{"baseline_bleu", figures[0]},
                   {"p_value", figures[1]},
                   {"baseline_chrf", figures[2]},
                   {"chrf_p_value", figures[3]}});
    lines += fmt::format("baseline    BLEU {:.2f} (p = {:.4f}), chrF {:.2f} (p = {:.4f})\n",
                         figures[0], figures[1], figures[2], figures[3]);
  }
  // Without the metrics' names, so that a search for one still finds one line.
  lines += fmt::format("signatures  {}\n            {}\n", bleu_signature, chrf_signature);
  return {lines, to_ordered_text(fields) + '\n'};
}

}  // namespace nmt
