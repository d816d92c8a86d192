#include "nmt/data/training_data.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <unordered_map>

#include "nmt/data/hold_out.h"
#include "nmt/data/mixture.h"
#include "nmt/data/set_names.h"
#include "nmt/text/input_check.h"
#include "src/base/checksum.h"
#include "src/base/durations.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr size_t kEncodedAtOnce = size_t{1} << 17;
constexpr auto kProgressInterval = std::chrono::seconds(10);
constexpr uint64_t kMaxPairs = UINT32_MAX;
constexpr double kLargeDroppedShare = 0.1;
constexpr double kNotableUnknownPieces = 0.001;
constexpr size_t kLengthSample = 100'000;

// The options that set the two sides' limits, with their values.
std::string length_options(const DataOptions& options) {
  const auto option = [&](const char* name, std::optional<int> own) {
    return fmt::format("{} {}", own ? name : "--max-length", own.value_or(options.max_length));
  };
  const std::string source = option("--max-source-length", options.max_source_length);
  const std::string target = option("--max-target-length", options.max_target_length);
  return source == target ? source : source + " or " + target;
}

void check_options(const DataOptions& options) {
  for (const int limit : {options.source_limit(), options.target_limit()}) {
    if (limit < 1 || limit > kMaxSentenceLength) {
      throw InputError("{}: a length must be from 1 to {}", length_options(options),
                       kMaxSentenceLength);
    }
  }
  if (options.valid_size < 0 || options.valid_size > kMaxValidationPairs) {
    throw InputError("--valid-size must be from 0 to {}, not {}", kMaxValidationPairs,
                     options.valid_size);
  }
  if (options.valid_size > 0 && !options.valid.empty()) {
    throw InputError("give either --valid-size or validation files, not both");
  }
}

void check_weights(const std::vector<double>& weights, const ParallelText& text) {
  if (weights.empty() || weights.size() == text.file_count()) return;
  throw InputError(
      "--corpus-weights needs one number for each training file or pair of files: {}, not {}",
      text.file_count(), weights.size());
}

// Encodes chunks of pairs on several threads, and passes the results on in input order.
class ParallelEncoder {
 public:
  ParallelEncoder(const Tokenizer& tokenizer, int threads,
                  std::function<void(SentencePair&)> receive)
      : tokenizer_(tokenizer), threads_(std::max(threads, 1)), receive_(std::move(receive)) {}

  void add(std::string_view source, std::string_view target) {
    chunk_.push_back({std::string(source), std::string(target)});
    chunk_bytes_ += source.size() + target.size();
    if (chunk_bytes_ >= kEncodedAtOnce) start_chunk();
  }

  void finish() {
    start_chunk();
    while (!running_.empty()) receive_oldest();
  }

 private:
  void start_chunk() {
    if (running_.size() == threads_) receive_oldest();
    running_.push_back(std::async(std::launch::async, [this, chunk = std::exchange(chunk_, {})] {
      Batch pairs;
      pairs.reserve(chunk.size());
      for (const TextPair& text : chunk) {
        pairs.push_back({tokenizer_.encode(Side::kSource, text.source),
                         tokenizer_.encode(Side::kTarget, text.target)});
      }
      return pairs;
    }));
    chunk_bytes_ = 0;
  }

  void receive_oldest() {
    for (SentencePair& pair : running_.front().get()) receive_(pair);
    running_.pop_front();
  }

  const Tokenizer& tokenizer_;
  size_t threads_;
  std::function<void(SentencePair&)> receive_;
  std::vector<TextPair> chunk_;
  size_t chunk_bytes_ = 0;
  std::deque<std::future<Batch>> running_;
};

Corpus tokenize(ParallelText& text, const HoldOut& hold_out, const Tokenizer& tokenizer,
                const DataOptions& options, const std::string& key, FileWriter& file) {
  const uint64_t pairs = text.survey().pairs;
  if (pairs > kMaxPairs) throw InputError("{} pairs is over the limit of {}", pairs, kMaxPairs);
  CorpusSummary summary{.key = key,
                        .blank_pairs = text.survey().blank_pairs,
                        .context_only = text.survey().context_only};
  CorpusWriter writer(file, pairs);
  ParallelEncoder encoder(tokenizer, options.threads, [&](SentencePair& pair) {
    if (text.context_turns() > 0) crop_from_left(pair.source, options.source_limit());
    if (std::ssize(pair.source) - 1 > options.source_limit() ||
        std::ssize(pair.target) - 1 > options.target_limit()) {
      ++summary.long_pairs;
      return;
    }
    tokenizer.count_unknowns(pair, summary.unknowns);
    writer.add(pair);
  });

  uint32_t source_sum = 0;
  uint32_t target_sum = 0;
  uint64_t done = 0;
  Clock::time_point last_report = Clock::now();
  const auto add_pair = [&](std::string_view source, std::string_view target) {
    source_sum = checksum("\n", checksum(source, source_sum));
    target_sum = checksum("\n", checksum(target, target_sum));
    if (hold_out.takes(done)) {
      summary.held_out.push_back({std::string(source), std::string(target)});
    } else {
      encoder.add(source, target);
    }
    if (++done % 1024 == 0 && Clock::now() - last_report > kProgressInterval) {
      inform("Tokenising: {}% of {} pairs", 100 * done / pairs, pairs);
      last_report = Clock::now();
    }
  };
  // Weights make the files' boundaries a part of the corpus.
  std::string boundaries;
  size_t written = 0;
  text.for_each(add_pair, /*after_file=*/[&] {
    if (options.corpus_weights.empty()) return;
    encoder.finish();
    summary.file_sizes.push_back(writer.size() - written);
    written = writer.size();
    boundaries += fmt::format("-{}", done);
  });
  encoder.finish();
  summary.fingerprint =
      fmt::format("{}-{:08x}-{:08x}{}", pairs, source_sum, target_sum, boundaries);
  return writer.finish(summary);
}

// The folder for temporary files: the cache's, if there is one.
Path scratch_folder(const Path& cache_dir) {
  if (!cache_dir.empty()) return cache_dir;
  std::error_code unusable;
  const Path folder = std::filesystem::temp_directory_path(unusable);
  return unusable ? "/tmp" : folder;
}

ParallelText opened(const DataOptions& options, const CorpusFiles& files, std::string_view role) {
  check_options(options);
  if (!options.cache_dir.empty()) create_folders(options.cache_dir);
  return {files, role, scratch_folder(options.cache_dir),
          expected_artifacts(options.tokenizer.settings)};
}

// The text without held-out pairs, and with only the last turn of each context.
TrainingText text_to_learn_from(ParallelText& text, const HoldOut& hold_out) {
  const auto for_each = [&](const PairVisitor& visit) {
    uint64_t pair = 0;
    text.for_each([&](std::string_view source, std::string_view target) {
      if (!hold_out.takes(pair++)) visit(last_turn(source), target);
    });
  };
  return {.bytes = text.survey().bytes, .for_each = for_each};
}

// Uses the cache, if the files, the tokenizer and the options are unchanged.
Corpus build_corpus(ParallelText& text, const std::function<const HoldOut&()>& hold_out,
                    const Tokenizer& tokenizer, const DataOptions& options) {
  const std::optional<std::string> stamp = text.stamp();
  if (options.cache_dir.empty() || !stamp) {
    FileWriter file = FileWriter::scratch(scratch_folder(options.cache_dir));
    Corpus corpus = tokenize(text, hold_out(), tokenizer, options, "", file);
    corpus.own(std::move(file));
    return corpus;
  }

  // Runs that differ in these keep a file each, while changed text replaces its old file.
  std::string settings = fmt::format("{} {} {} {}", tokenizer.fingerprint(), options.source_limit(),
                                     options.valid_size, text.settings());
  if (options.target_limit() != options.source_limit()) {
    settings += fmt::format(" target {}", options.target_limit());
  }
  if (!options.corpus_weights.empty()) settings += " weighted";
  const Path path =
      options.cache_dir / fmt::format("corpus-{:08x}.ids", checksum(settings + text.locations()));
  const std::string key = settings + ' ' + *stamp;
  if (std::optional<Corpus> cached = Corpus::open(path); cached && cached->summary().key == key) {
    inform("Using the tokenised corpus in {}", path.string());
    return std::move(*cached);
  }
  FileWriter file(path);
  Corpus corpus = tokenize(text, hold_out(), tokenizer, options, key, file);
  file.commit();
  return corpus;
}

struct ValidationText {
  std::vector<TextPair> pairs;
  std::vector<ValidationSet> sets;
  uint64_t blank_pairs = 0;
};

void report_shared_conversations(ParallelText& validation, ParallelText& training) {
  const auto normalized = [](const Turns& turns) {
    std::string text;
    for (const std::string& turn : turns) text += normalize(turn, Normalization::kNfc) + kTurnBreak;
    return text;
  };
  std::unordered_map<std::string, int> unseen;
  int all = 0;
  validation.for_each_conversation([&](const Turns& turns) {
    ++unseen[normalized(turns)];
    ++all;
  });
  if (all == 0) return;
  int shared = 0;
  training.for_each_conversation([&](const Turns& turns) {
    if (const auto found = unseen.extract(normalized(turns))) shared += found.mapped();
  });
  if (shared == 0) return;
  warn("{} of the {} validation conversations also occur in training, which flatters validation",
       shared, all);
}

ValidationText read_validation(DataFiles& files, const DataOptions& options) {
  if (!files.valid) return {};
  ParallelText& text = *files.valid;
  if (text.survey().pairs > kMaxValidationPairs) {
    throw InputError("{}: {} validation pairs is over the limit of {}", text.names(),
                     text.survey().pairs, kMaxValidationPairs);
  }
  report_shared_conversations(text, files.train);
  ValidationText result{.blank_pairs = text.survey().blank_pairs};
  const auto add_pair = [&](std::string_view source, std::string_view target) {
    result.pairs.push_back({std::string(source), std::string(target)});
  };
  const std::vector<std::string> names = set_names(options.valid);
  size_t file = 0;
  size_t first = 0;
  text.for_each(add_pair, /*after_file=*/[&] {
    if (const size_t size = result.pairs.size() - first; size > 0) {
      result.sets.push_back({.name = names[file], .first = first, .size = size});
    } else {
      warn("{} has no pairs, so it is left out of validation", text.file_name(file));
    }
    first = result.pairs.size();
    ++file;
  });
  return result;
}

void report_pairs(const Corpus& corpus, const DataOptions& options) {
  const CorpusSummary& summary = corpus.summary();
  const uint64_t dropped = summary.blank_pairs + summary.long_pairs;
  const std::string reasons =
      fmt::format("{} with an empty side, {} longer than {}", summary.blank_pairs,
                  summary.long_pairs, length_options(options));
  if (corpus.size() == 0) throw InputError("no training pairs are left; dropped: {}", reasons);
  inform("Training pairs: {} kept; dropped: {}", corpus.size(), reasons);
  if (summary.context_only > 0)
    inform("  {} replies have weight 0, and are only context", summary.context_only);
  const double lost = static_cast<double>(dropped) / static_cast<double>(dropped + corpus.size());
  if (lost > kLargeDroppedShare) {
    warn("{:.0f}% of the training pairs were dropped; {}", 100 * lost,
         summary.long_pairs > summary.blank_pairs ? "consider raising " + length_options(options)
         : options.train.dialogues.empty()        ? "check that the two sides are aligned"
                                           : "many conversations have blank turns, or only one");
  }
}

void report_weights(const TrainingData& data, const ParallelText& text) {
  if (data.corpus_weights.empty()) return;
  uint64_t total = 0;
  for (size_t i = 0; i < text.file_count(); ++i) {
    const uint64_t pairs = data.corpus.summary().file_sizes.at(i);
    const uint64_t taken = weighted_size(pairs, data.corpus_weights[i]);
    inform("  {}: {} pairs, weight {}, {} in each epoch", text.file_name(i), pairs,
           data.corpus_weights[i], taken);
    total += taken;
  }
  if (total == 0) {
    throw InputError(
        "--corpus-weights leaves no pairs to train on; give a weight above 0 to a file that has "
        "some");
  }
  if (total > kMaxPairs) {
    throw InputError("an epoch of {} pairs is over the limit of {}; lower --corpus-weights", total,
                     kMaxPairs);
  }
}

// `histogram[n]` counts the sentences of n tokens.
size_t percentile(const std::vector<uint64_t>& histogram, uint64_t total, uint64_t percent) {
  size_t length = 0;
  for (uint64_t seen = histogram[0]; seen * 100 < total * percent;) seen += histogram[++length];
  return length;
}

void report_side(const TrainingData& data, Side side, double max_unknown_rate) {
  std::vector<uint64_t> histogram(kMaxSentenceLength + 1);
  for (size_t i = 0; i < data.corpus.size(); ++i) {
    const PairLengths lengths = data.corpus.lengths(i);
    ++histogram.at((side == Side::kSource ? lengths.source : lengths.target) - 1);
  }
  const auto length = [&](int percent) {
    return percentile(histogram, data.corpus.size(), percent);
  };
  const double rate = data.corpus.summary().unknowns[static_cast<int>(side)].rate();
  inform("  {}: vocabulary {}, {:.2f}% unknown; tokens: median {}, 90% {}, 99% {}, longest {}",
         side_name(side), data.tokenizer.size(side), 100 * rate, length(50), length(90), length(99),
         length(100));
  if (rate > max_unknown_rate) {
    throw InputError(
        "{:.1f}% of the {} tokens are unknown, so the vocabulary does not fit the text. Check that "
        "it is this side's and that the text is split as it expects, or raise --vocab-size, or "
        "allow it with --max-unknown-rate 1 (now {})",
        100 * rate, side_name(side), max_unknown_rate);
  }
}

Tokenizer grown(const Tokenizer& old, const TrainingText& text) {
  Tokenizer tokenizer = old.grown(text);
  for (const Side side : kSides) {
    if (tokenizer.size(side) == old.size(side)) continue;
    inform("The {} vocabulary grows from {} to {} tokens, for what is new in this text",
           side_name(side), old.size(side), tokenizer.size(side));
  }
  return tokenizer;
}

ValidationData encode_validation(const ValidationText& text, const TrainingData& data,
                                 const DataOptions& options) {
  const Tokenizer& tokenizer = data.tokenizer;
  ValidationData result{.sets = text.sets};
  UnknownCounts unknowns;
  int cropped = 0;
  const bool contexts = !(options.valid.empty() ? options.train : options.valid).dialogues.empty();
  for (const auto& [source, target] : text.pairs) {
    SentencePair pair{tokenizer.encode(Side::kSource, source),
                      tokenizer.encode(Side::kTarget, target)};
    if (contexts) crop_from_left(pair.source, options.source_limit());  // As in training.
    const bool source_cropped = crop_from_right(pair.source, options.source_limit());
    cropped += crop_from_right(pair.target, options.target_limit()) || source_cropped ? 1 : 0;
    tokenizer.count_unknowns(pair, unknowns);
    result.pairs.push_back(std::move(pair));
    result.sources.push_back(source);
    result.references.push_back(undo_bpe(target, tokenizer.marker(Side::kTarget)));
  }
  const Corpus::Shared shared = data.corpus.count_shared(result.pairs);
  inform("Validation pairs: {} {}; {} dropped with an empty side, {} cropped, {} also in training",
         result.pairs.size(), options.valid_size > 0 ? "held out" : "kept", text.blank_pairs,
         cropped, shared.pairs);
  if (shared.sources > 0)
    inform("  {} have a source that is also in training, with any target", shared.sources);
  inform("  unknown: source {:.2f}%, target {:.2f}%", 100 * unknowns[0].rate(),
         100 * unknowns[1].rate());
  if (std::max(unknowns[0].rate(), unknowns[1].rate()) > options.max_unknown_rate) {
    warn("much of the validation text is unknown; check that its sides are not swapped");
  }
  return result;
}

}  // namespace

TrainingLengths TrainingData::lengths() const {
  TrainingLengths result;
  std::vector<double> ratios;
  const size_t stride = corpus.size() / kLengthSample + 1;
  for (size_t i = 0; i < corpus.size(); ++i) {
    const int source = corpus.lengths(i).source - 1;
    const int target = corpus.lengths(i).target - 1;
    result.longest_source = std::max(result.longest_source, source);
    result.longest_target = std::max(result.longest_target, target);
    if (i % stride == 0)
      ratios.push_back(static_cast<double>(target - kOutputSlack) / std::max(source, 1));
  }
  std::ranges::sort(ratios, std::greater());
  result.ratio = std::max(ratios[ratios.size() / 1000], 0.0);
  return result;
}

DataFiles::DataFiles(const DataOptions& options) : train(opened(options, options.train, "train")) {
  check_weights(options.corpus_weights, train);
  if (!options.valid.empty()) valid.emplace(opened(options, options.valid, "valid"));
}

TrainingData prepare_data(DataFiles& files, const DataOptions& options,
                          std::optional<Tokenizer> tokenizer) {
  ParallelText& text = files.train;
  ValidationText validation = read_validation(files, options);
  std::optional<HoldOut> chosen;  // Choosing reads the text, which a cached corpus spares.
  const auto hold_out = [&]() -> const HoldOut& {
    return chosen ? *chosen : chosen.emplace(text, options.valid_size);
  };
  const bool given_pieces = !tokenizer && !options.tokenizer.sentencepiece_model.empty();
  if (!tokenizer) {
    tokenizer = Tokenizer::create(options.tokenizer, text_to_learn_from(text, hold_out()));
  } else if (options.grows_tokenizer) {
    tokenizer = grown(*tokenizer, text_to_learn_from(text, hold_out()));
  }
  TrainingData data{.tokenizer = *tokenizer,
                    .corpus = build_corpus(text, hold_out, *tokenizer, options),
                    .corpus_weights = options.corpus_weights};
  report_pairs(data.corpus, options);
  report_weights(data, text);
  const UnknownCounts& unknowns = data.corpus.summary().unknowns;
  if (given_pieces && std::max(unknowns[0].rate(), unknowns[1].rate()) > kNotableUnknownPieces)
    report_missing_characters(data.tokenizer, options.tokenizer.sentencepiece_model.string(), text);
  report_side(data, Side::kSource, options.max_unknown_rate);
  report_side(data, Side::kTarget, options.max_unknown_rate);

  if (options.valid_size > 0) {
    validation.pairs = data.corpus.summary().held_out;
    validation.sets = {{.name = "held-out", .size = validation.pairs.size()}};
  }
  if (!validation.pairs.empty()) data.validation = encode_validation(validation, data, options);
  return data;
}

}  // namespace nmt
