// From files to batches.
#include "nmt/data/training_data.h"

#include <map>
#include <set>

#include "nmt/data/batches.h"
#include "nmt/data/set_names.h"
#include "tests/support/data.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using testing::Not;

class Data : public testing::Test {
 protected:
  CorpusFiles two_files(std::string_view source, std::string_view target,
                        const std::string& name = "train") const {
    return {{folder.write(name + ".en", source)}, {folder.write(name + ".de", target)}};
  }
  CorpusFiles tsv(std::string_view text) const {
    return {.tsv = {folder.write("train.tsv", text)}};
  }

  TrainingData prepare(const CorpusFiles& train, const std::optional<Tokenizer>& tokenizer = {}) {
    options.train = train;
    std::optional<TrainingData> data;
    log = log_of([&] { data = prepare_data(options, tokenizer); });
    return std::move(*data);
  }
  std::string refusal(const CorpusFiles& train) {
    return error_of([&] { prepare(train); });
  }

  // Each source starts with the number of its pair; the two lengths go roughly together.
  CorpusFiles numbered_pairs(int count) const { return tsv(numbered_lines(0, count)); }
  // The same in two files.
  CorpusFiles numbered_files(int first, int second) const {
    return {.tsv = {folder.write("first.tsv", numbered_lines(0, first)),
                    folder.write("second.tsv", numbered_lines(first, first + second))}};
  }
  static std::string numbered_lines(int first, int end) {
    Dice dice(end);
    std::string text;
    for (int i = first; i < end; ++i) {
      const int length = static_cast<int>(dice.below(30));
      text += std::to_string(i) + repeat(" s", length) + "\tt" +
              repeat(" t", length + static_cast<int>(dice.below(5))) + "\n";
    }
    return text;
  }

  TempFolder folder;
  DataOptions options{.tokenizer = {.settings = kWords, .joint = true}};
  std::string log;
};

Lines pairs_of(const TrainingData& data) {
  Lines lines;
  for (size_t i = 0; i < data.corpus.size(); ++i) {
    const SentencePair pair = data.corpus.pair(i);
    lines.push_back(data.tokenizer.decode(pair.source) + "|" + data.tokenizer.decode(pair.target));
  }
  return lines;
}

TEST_F(Data, EveryFormOfACorpusGivesTheSamePairsAndFingerprint) {
  const Lines expected = {"a b|x", "c|say \"y\""};
  const std::string fingerprint =
      prepare(two_files("a b\nc\n", "x\nsay \"y\"\n")).corpus.fingerprint();
  const auto expect_same = [&](const CorpusFiles& files) {
    const TrainingData data = prepare(files);
    EXPECT_EQ(pairs_of(data), expected);
    EXPECT_EQ(data.corpus.fingerprint(), fingerprint);
  };
  expect_same(two_files("\ufeffa b  \r\n\ufeffc", gzip("x\t\nsay \"y\"\n")));
  expect_same(two_files("a b\nc\n\n \n", "x\nsay \"y\""));
  expect_same(tsv("a b\tx\nc\tsay \"y\"\n"));
  expect_same(tsv("Source\tTarget\t\r\na b\tx\t\r\n\t\t\r\nc\t\"say \"\"y\"\"\"\t\r\n\r\n"));
  expect_same({{folder.write("1", "a b"), folder.write("2", "c")},
               {folder.write("3", "x"), folder.write("4", "say \"y\"")}});

  options.cache_dir = folder / "cache";
  Pipe pipe;
  pipe.send(gzip("a b\nc\n"));
  pipe.close();
  expect_same({{pipe.path()}, {folder.write("5", "x\nsay \"y\"\n")}});
  EXPECT_TRUE(std::filesystem::is_empty(options.cache_dir));

  EXPECT_NE(prepare(tsv("a b\tx\nc\tsay \"z\"\n")).corpus.fingerprint(), fingerprint);
}

TEST_F(Data, QuotesThatMayBeTextAreKept) {
  EXPECT_EQ(pairs_of(prepare(tsv("\"a\"\t\"x\" y\n"))), Lines{"\"a\"|\"x\" y"});
  EXPECT_THAT(log, Not(mentions("spreadsheet")));
  EXPECT_EQ(pairs_of(prepare(tsv("\"a, b\"\tx\n"))), Lines{"\"a, b\"|x"});
  EXPECT_THAT(log, mentions("warning", "spreadsheet"));
  EXPECT_EQ(pairs_of(prepare(tsv("\"a\"\t\"x\"\n\"\"\t\"y\"\n"))), Lines{"a|x"});
}

TEST_F(Data, OddCharactersAndBlankLinesShiftNothing) {
  options.valid = two_files("\na\nb\n", "x\n \ny\n", "valid");
  const TrainingData data =
      prepare(two_files("a\tb\rc\n\nd\ne\u2028f\n\u3000\n", "x\ny\n \t\nz\nw\n"));
  EXPECT_EQ(pairs_of(data), (Lines{"a b c|x", "e f|z"}));
  EXPECT_EQ(data.validation.references, Lines{"y"});
  EXPECT_THAT(log, mentions("2 kept; dropped: 3 with an empty side", "1 kept; 2 dropped"));
}

TEST_F(Data, FaultyFilesAreRefusedByName) {
  EXPECT_THAT(refusal(two_files("a\nb\nc\n", "x\ny\n")),
              mentions("train.en has 3 lines", "train.de has 2"));
  EXPECT_THAT(refusal(two_files("a\n", "x\ny\nz\n")), mentions("has 1 lines", "train.de has 3"));
  EXPECT_THAT(refusal(tsv("a\tx\nb\tc\ty\n")), mentions("train.tsv:2:", "found 3"));
  EXPECT_THAT(refusal(tsv("a\tx\n\nb y\n")), mentions("train.tsv:3:", "found 1"));
  EXPECT_THAT(refusal(two_files("", "")), mentions("no pair", "train.en"));
  EXPECT_THAT(refusal({{"a", "b"}, {"c"}}), mentions("--train-source", "2 and 1"));
  EXPECT_THAT(refusal({}), mentions("--train-source", "--train-tsv"));
}

TEST_F(Data, LongPairsAreDroppedFromTrainingAndCroppedInValidation) {
  options.max_length = 2;
  options.tokenizer.settings.bpe_marker = "@@";
  options.valid = two_files("a b\n" + repeat("a ", 5'000), "x\nx@@ x x", "valid");
  const TrainingData data = prepare(tsv("a b\tx\na b c\tx\na\tx y z\n"));
  EXPECT_EQ(pairs_of(data), Lines{"a b|x"});
  EXPECT_THAT(log, mentions("2 longer than --max-length 2", "warning: 67%", "1 cropped",
                            "1 also in training"));
  EXPECT_EQ(data.validation.pairs[1].source, data.tokenizer.encode(Side::kSource, "a a"));
  EXPECT_EQ(data.validation.references[1], "xx x");
  EXPECT_THAT(refusal(tsv("a b c\tx\n")), mentions("no training pairs", "1 longer"));
}

TEST_F(Data, EachSideHasItsOwnLimitAndTheCacheFollowsBoth) {
  options.cache_dir = folder / "cache";
  options.max_length = 2;
  options.valid = two_files("a b c\n", "x y z\n", "valid");
  const CorpusFiles files = tsv("a\tx\na b c\tx\na\tx y z\n");
  EXPECT_EQ(pairs_of(prepare(files)), Lines{"a|x"});
  options.max_target_length = 3;
  const TrainingData data = prepare(files);
  EXPECT_EQ(pairs_of(data), (Lines{"a|x", "a|x y z"}));
  EXPECT_THAT(log, mentions("1 longer than --max-length 2 or --max-target-length 3"));
  EXPECT_EQ(data.tokenizer.decode(data.validation.pairs[0].source), "a b");
  EXPECT_EQ(data.tokenizer.decode(data.validation.pairs[0].target), "x y z");
  options.max_source_length = 3;
  options.max_target_length.reset();
  EXPECT_EQ(pairs_of(prepare(files)), (Lines{"a|x", "a b c|x"}));
}

TEST_F(Data, AVocabularyThatDoesNotFitIsRefusedUnlessAllowed) {
  options.tokenizer.target_vocab = folder.write("vocab", "x\n");
  const CorpusFiles files = tsv("a b\tx y z w\n");
  EXPECT_THAT(refusal(files), mentions("75.0% of the target", "--max-unknown-rate"));
  options.max_unknown_rate = 1;
  prepare(files);
  EXPECT_THAT(log, mentions("source: vocabulary 6, 0.00% unknown", "5, 75.00% unknown"));
}

TEST_F(Data, SubwordsOfAnotherScriptAreRefused) {
  options.tokenizer = {};
  const Tokenizer latin = prepare(tsv("the dog .\tder Hund .\n")).tokenizer;
  EXPECT_THAT(error_of([&] { prepare(tsv("the dog .\tэто моя собака .\n"), latin); }),
              mentions("of the target tokens are unknown"));
}

TEST_F(Data, NoHeldOutSourceOrConversationStaysInTraining) {
  std::string pairs;
  std::string talks;
  for (int i = 0; i < 60; ++i) {
    pairs += fmt::format("s{}{}\tt{}\n", i % 20, i < 20 ? "" : "  ", i);
    talks += fmt::format("a{0} __eou__ b{0} __eou__ c{0} __eou__ d{0} __eou__\n", i % 30);
  }
  options.valid_size = 7;
  for (const CorpusFiles& files :
       {tsv(pairs), CorpusFiles{.dialogues = {folder.write("talks", talks)}}}) {
    const TrainingData data = prepare(files);
    EXPECT_THAT(data.validation.pairs.size(), testing::AnyOf(9, 12));
    EXPECT_EQ(data.corpus.size() + data.validation.pairs.size(), files.tsv.empty() ? 180 : 60);
    for (const SentencePair& pair : data.validation.pairs) EXPECT_EQ(pair.source[0], kUnknownId);
  }
  CorpusFiles early = tsv(pairs);
  early.by_early_rules = true;
  EXPECT_EQ(prepare(early).validation.pairs.size(), 7);
  EXPECT_THAT(log, mentions("7 have a source that is also in training"));
}

TEST_F(Data, HeldOutPairsAreSpreadOutAndNeverLearntFrom) {
  options.valid_size = 10;
  const TrainingData data = prepare(numbered_pairs(100));
  EXPECT_EQ(data.corpus.size(), 90);
  ASSERT_EQ(data.validation.pairs.size(), 10);
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(std::stoi(data.corpus.summary().held_out[i].source) / 10, i);
    EXPECT_EQ(data.validation.pairs[i].source[0], kUnknownId);
  }
  EXPECT_THAT(refusal(numbered_pairs(10)), mentions("--valid-size 10"));
}

TEST_F(Data, EachValidationFileWithPairsIsASet) {
  options.valid.tsv = {folder.write("news.tsv", "a\tx\n\nb\tx\n"), folder.write("none.tsv", "\n"),
                       folder.write("talks.tsv", "c\tx\n")};
  EXPECT_THAT(
      prepare(tsv("a b c\tx\n")).validation.sets,
      testing::ElementsAre(testing::FieldsAre("news", 0, 2), testing::FieldsAre("talks", 2, 1)));
  EXPECT_THAT(log, mentions("none.tsv has no pairs"));
}

TEST(SetNames, AreAsShortAsTellsTheSetsApart) {
  EXPECT_EQ(set_names({.tsv = {"a/news.tsv.gz", "a/talks\xff"}}), (Lines{"news", "talks\ufffd"}));
  EXPECT_EQ(set_names({.dialogues = {"/x/a/dev", "b/./dev"}}), (Lines{"a/dev", "b/dev"}));
  EXPECT_EQ(set_names({{"dev.de", "dev.fr"}, {"dev.en", "dev.en"}}), (Lines{"dev.de", "dev.fr"}));
  EXPECT_EQ(set_names({{"dev.en", "dev.en"}, {"dev.de", "dev.fr"}}), (Lines{"dev.de", "dev.fr"}));
  EXPECT_EQ(set_names({.tsv = {"dev", "dev"}}), (Lines{"dev-1", "dev-2"}));
}

TEST_F(Data, TheCacheIsUsedUntilItsInputsChangeOrItIsDamaged) {
  options.cache_dir = folder / "cache";
  options.valid_size = 1;
  const CorpusFiles files = numbered_pairs(20);
  const TrainingData first = prepare(files);
  const Lines pairs = pairs_of(first);
  const auto cached = mentions("Using the tokenised corpus");
  EXPECT_THAT(log, Not(cached));
  EXPECT_EQ(prepare(files, first.tokenizer).validation.references, first.validation.references);
  EXPECT_THAT(log, cached);

  const Path file = *std::filesystem::directory_iterator(options.cache_dir);
  const std::string whole = folder.read(file);
  for (size_t at = 0; at < whole.size(); at += whole.size() / 20) {
    std::string damaged = whole;
    damaged[at] ^= 0x40;
    write_file(file, damaged);
    try {
      EXPECT_EQ(pairs_of(prepare(files, first.tokenizer)), pairs) << at;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), mentions("damaged", "--cache-dir"));
    }
  }
  write_file(file, whole.substr(0, whole.size() / 2));
  EXPECT_EQ(pairs_of(prepare(files, first.tokenizer)), pairs);

  EXPECT_EQ(prepare(numbered_pairs(15), first.tokenizer).corpus.size(), 14);
  options.max_length = 20;
  EXPECT_LT(prepare(files, first.tokenizer).corpus.size(), 14);
}

TEST_F(Data, TheCacheFollowsTheEncodingAndTheFingerprintTheDecodedText) {
  options.cache_dir = folder / "cache";
  options.max_unknown_rate = 1;
  const TrainingData utf8 = prepare(tsv("grün\t€\n"));
  CorpusFiles files = tsv("gr\xfcn\t\xa4\n");
  files.encoding = "iso-8859-15";
  EXPECT_EQ(prepare(files, utf8.tokenizer).corpus.fingerprint(), utf8.corpus.fingerprint());
  files.encoding = "iso-8859-1";
  EXPECT_NE(prepare(files, utf8.tokenizer).corpus.fingerprint(), utf8.corpus.fingerprint());
}

TEST_F(Data, ThreadsChangeNothing) {
  const CorpusFiles files = numbered_pairs(10'000);
  const Lines alone = pairs_of(prepare(files));
  options.threads = 3;
  EXPECT_TRUE(pairs_of(prepare(files)) == alone);
}

BatchShape shape_of(const Batch& batch) {
  BatchShape shape{.sentences = static_cast<int>(batch.size())};
  for (const SentencePair& pair : batch) {
    shape.source_length = std::max<int>(shape.source_length, pair.source.size());
    shape.target_length = std::max<int>(shape.target_length, pair.target.size());
  }
  return shape;
}

bool is_bounded(const BatchShape& shape, const std::vector<BatchShape>& worst) {
  return std::any_of(worst.begin(), worst.end(), [&](const BatchShape& corner) {
    return shape.sentences <= corner.sentences && shape.source_length <= corner.source_length &&
           shape.target_length <= corner.target_length;
  });
}

// The first id of each source tells the pairs apart.
Ids members(const Batch& batch) {
  Ids ids;
  for (const SentencePair& pair : batch) ids.push_back(pair.source[0]);
  return ids;
}

TEST_F(Data, AnEpochShowsEveryPairOnceInTightBatchesWithinTheWorstShapes) {
  const TrainingData data = prepare(numbered_pairs(3'001));
  for (const BatchSize size : {BatchSize{.size = 16}, BatchSize{BatchType::kTokens, 300},
                               BatchSize{BatchType::kTokens, 20}}) {
    Batcher batcher(data.corpus, size, 1);
    const std::vector<BatchShape> worst = batcher.worst_shapes();
    EXPECT_LE(worst.size(), size.type == BatchType::kSentences ? 1 : 12);
    for (DataPosition position; position.epoch < 2;) {
      std::map<int32_t, int> seen;
      size_t real = 0;
      size_t padded = 0;
      for (int64_t i = 0; i < batcher.batches_per_epoch(); ++i) {
        const Batch batch = batcher.next(position);
        const BatchShape shape = shape_of(batch);
        const int width = size.type == BatchType::kTokens
                              ? std::max(shape.source_length, shape.target_length)
                              : 1;
        ASSERT_TRUE(shape.sentences * width <= size.size || shape.sentences == 1);
        ASSERT_TRUE(is_bounded(shape, worst));
        padded += batch.size() * (shape.source_length + shape.target_length);
        for (const SentencePair& pair : batch) {
          ASSERT_EQ(++seen[pair.source[0]], 1);
          real += pair.source.size() + pair.target.size();
        }
      }
      EXPECT_EQ(position.index, 0);
      EXPECT_EQ(seen.size(), data.corpus.size());
      EXPECT_GT(real, padded * 95 / 100);
    }
  }
}

TEST_F(Data, ABatchDependsOnTheSeedAndThePositionAlone) {
  const TrainingData data = prepare(numbered_pairs(2'000));
  const BatchSize size{.size = 50};
  Batcher running(data.corpus, size, 1);
  std::set<std::set<int32_t>> different;
  for (DataPosition position; position.epoch < 3;) {
    DataPosition resumed = position;
    DataPosition reseeded = position;
    const Ids batch = members(running.next(position));
    different.emplace(batch.begin(), batch.end());
    ASSERT_EQ(members(Batcher(data.corpus, size, 1).next(resumed)), batch);
    ASSERT_EQ(resumed, position);
    ASSERT_NE(members(Batcher(data.corpus, size, 2).next(reseeded)), batch);
  }
  EXPECT_GT(different.size(), 110);  // Of 120: epochs do not repeat their batches.

  DataPosition beyond{.epoch = 4, .index = 1'000};
  running.next(beyond);
  EXPECT_EQ(beyond, (DataPosition{.epoch = 5, .index = 1}));
}

TEST_F(Data, WeightsSayHowOftenEachPairIsTakenWithinTheWorstShapes) {
  options.corpus_weights = {1, 1};
  const TrainingData data = prepare(numbered_files(200, 400));
  const struct {
    std::vector<double> weights;
    std::array<int, 2> in_four_epochs;
  } cases[] = {{{2, 0.25}, {8, 1}}, {{0, 1}, {0, 4}}, {{0.5, 3}, {2, 12}}};
  for (const auto& [weights, in_four_epochs] : cases) {
    for (const BatchSize size : {BatchSize{.size = 16}, BatchSize{BatchType::kTokens, 100}}) {
      Batcher batcher(data.corpus, size, 1, weights);
      const std::vector<BatchShape> worst = batcher.worst_shapes();
      std::vector<int> seen(600);
      for (DataPosition position; position.epoch < 4;) {
        const Batch batch = batcher.next(position);
        ASSERT_TRUE(is_bounded(shape_of(batch), worst));
        for (const int32_t id : members(batch))
          ++seen[std::stoi(data.tokenizer.token(Side::kSource, id))];
      }
      for (int i = 0; i < 600; ++i) ASSERT_EQ(seen[i], in_four_epochs[i < 200 ? 0 : 1]) << i;
    }
  }
}

TEST_F(Data, AWeightedEpochDependsOnTheSeedAndItsNumberAlone) {
  options.corpus_weights = {0.3, 0.75};
  const TrainingData data = prepare(numbered_files(200, 100));
  EXPECT_THAT(log, mentions("second.tsv: 100 pairs, weight 0.75, 75 in each epoch"));
  const auto batcher = [&](uint64_t seed) {
    return Batcher(data.corpus, {.size = 1'000}, seed, data.corpus_weights);
  };
  Batcher running = batcher(1);
  std::set<std::set<int32_t>> samples;
  for (DataPosition position; position.epoch < 9;) {
    DataPosition resumed = position;
    DataPosition reseeded = position;
    const Ids epoch = members(running.next(position));
    EXPECT_EQ(members(batcher(1).next(resumed)), epoch);
    for (const Ids& ids : {epoch, members(batcher(2).next(reseeded))}) {
      const auto [sample, is_new] = samples.emplace(ids.begin(), ids.end());
      EXPECT_TRUE(is_new);
      EXPECT_EQ(sample->size(), 135);
    }
  }
}

TEST_F(Data, WeightsCountThePairsKeptAndMakeTheFilesBoundariesMatter) {
  options.cache_dir = folder / "cache";
  options.max_length = 2;
  const CorpusFiles files{
      .tsv = {folder.write("1", "a\tx\n\na b c\tx\n"), folder.write("2", "b\tx\nc\tx\n")}};
  prepare(files);
  options.corpus_weights = {2, 1};
  const std::string fingerprint = prepare(files).corpus.fingerprint();
  EXPECT_THAT(prepare(files).corpus.summary().file_sizes, testing::ElementsAre(1, 2));
  EXPECT_THAT(log, mentions("Using the tokenised corpus"));
  const CorpusFiles moved{
      .tsv = {folder.write("3", "a\tx\na b c\tx\nb\tx\n"), folder.write("4", "c\tx\n")}};
  EXPECT_NE(prepare(moved).corpus.fingerprint(), fingerprint);

  EXPECT_THAT(refusal(two_files("a\n", "x\n")), mentions("--corpus-weights", "1, not 2"));
  options.corpus_weights = {0, 0};
  EXPECT_THAT(refusal(files), mentions("--corpus-weights leaves no pairs"));
}

TEST_F(Data, PairsAreGroupedByLengthWithinTheBatchSize) {
  const Batch valid = {{Ids(90), Ids(2)}, {Ids(3), Ids(2)}, {Ids(2), Ids(40)}, {Ids(2), Ids(2)}};
  const BatchSize size{BatchType::kTokens, 50};
  EXPECT_EQ(group_by_length(valid, size), (std::vector<std::vector<size_t>>{{3, 1}, {2}, {0}}));
}

}  // namespace
}  // namespace nmt
