#include "nmt/text/tokenizer.h"

#include <sentencepiece_trainer.h>

#include "nmt/text/vocabulary.h"
#include "src/base/units.h"
#include "tests/support/data.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using testing::Contains;
using testing::Each;
using testing::Gt;

constexpr Side kSource = Side::kSource;
constexpr Side kTarget = Side::kTarget;

const TrainingText kText = text_of({{"the dog runs", "der Hund läuft"},
                                    {"the cat runs", "die Katze läuft"},
                                    {"write </s> or <s> or <pad>", "猫 schreibt </s> <s> <pad>"}});

Tokenizer with_vocabulary(std::string_view file, std::optional<int> size = {}) {
  const TempFolder folder;
  const Path path = folder.write("vocab", file);
  return Tokenizer::create(
      {.settings = kWords, .vocab_size = size, .source_vocab = path, .target_vocab = path}, {});
}

TEST(Tokenizer, BothKindsRoundTripThroughACheckpointWithSpecialsAsText) {
  for (const TokenizerSettings& settings : {TokenizerSettings{}, kWords}) {
    const Tokenizer learnt = Tokenizer::create({.settings = settings}, kText);
    const TempFolder folder;
    learnt.save(folder.path());
    const Tokenizer loaded = Tokenizer::load(folder.path(), settings);
    EXPECT_EQ(loaded.fingerprint(), learnt.fingerprint());

    const char* text = "die </s> Katze <pad> läuft <s> 猫";
    Ids ids = loaded.encode(kTarget, text);
    EXPECT_EQ(ids, learnt.encode(kTarget, " die\t</s>  Katze <pad>\u2028la\u0308uft <s>\r猫 "));
    EXPECT_EQ(loaded.decode(ids), text);
    EXPECT_EQ(ids.back(), kEndId);
    ids.pop_back();
    EXPECT_THAT(ids, Each(Gt(kEndId)));
    EXPECT_EQ(loaded.encode(kSource, " \t"), Ids{kEndId});

    const Lines tokens = loaded.split(kSource, "the Ж runs");
    EXPECT_EQ(tokens.size() + 1, loaded.encode(kSource, "the Ж runs").size());
    EXPECT_EQ(loaded.join(tokens), "the Ж runs");
  }
}

TEST(Tokenizer, ReservedTokensAreLearntWholeWithinTheSize) {
  const Lines reserved = {"<2de>", "a,\"b\"", "la\u0308uft", "Ж", "<2de>"};
  for (const TokenizerSettings& settings : {TokenizerSettings{}, kWords}) {
    const int size = settings == kWords ? 10 : 30;
    const Tokenizer tokenizer = Tokenizer::create(
        {.settings = settings, .vocab_size = size, .reserved_tokens = reserved}, kText);
    const char* text = "<2de> a,\"b\" läuft Ж";
    for (const Side side : {kSource, kTarget}) {
      EXPECT_LE(tokenizer.size(side), size);
      EXPECT_THAT(tokenizer.split(side, text), testing::IsSupersetOf(split_words(text)));
      EXPECT_THAT(tokenizer.encode(side, text), Each(Gt(kUnknownId)));
    }
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(kTarget, text)), text);
  }
  EXPECT_THAT(Tokenizer::create({.reserved_tokens = reserved}, kText).split(kSource, "the<2de>dog"),
              Contains("<2de>"));
}

TEST(Tokenizer, ReservedTokensThatCannotBeKeptAreRefused) {
  const auto refusal = [](TokenizerOptions options, const char* token) {
    options.reserved_tokens = {"<2de>", token};
    return error_of([&] { Tokenizer::create(options, kText); });
  };
  EXPECT_THAT(refusal({}, "a b"), mentions("without spaces"));
  EXPECT_THAT(refusal({}, "</s>"), mentions("</s> is a special token"));
  EXPECT_THAT(refusal({.vocab_size = 7}, "<2fr>"), mentions("--vocab-size to at least 8"));

  const TempFolder folder;
  Tokenizer::create({.reserved_tokens = {"<2de>"}}, kText).save(folder.path());
  // The model knows each letter of this word.
  EXPECT_THAT(refusal({.sentencepiece_model = folder / "sentencepiece.model"}, "god"),
              mentions("sentencepiece.model lacks the reserved token god", "omit"));
  EXPECT_THAT(
      refusal({.settings = kWords, .target_vocab = folder.write("words", "<2de>\n")}, "<2fr>"),
      mentions("words lacks the reserved token <2fr>", "add it"));
}

TEST(Pieces, ASmallCorpusGivesASmallerVocabularyQuietlyAndRepeatably) {
  std::optional<Tokenizer> tokenizer;
  const std::string log = log_of([&] { tokenizer = Tokenizer::create({}, kText); });
  EXPECT_THAT(log, mentions("too small for --vocab-size 8000"));
  EXPECT_EQ(std::count(log.begin(), log.end(), '\n'), 2);
  EXPECT_LT(tokenizer->size(kSource), 100);
  EXPECT_TRUE(tokenizer->is_joint());
  EXPECT_EQ(tokenizer->fingerprint(), Tokenizer::create({}, kText).fingerprint());
}

TEST(Pieces, TooManyCharactersCostTheRarest) {
  std::optional<Tokenizer> tokenizer;
  EXPECT_THAT(log_of([&] { tokenizer = Tokenizer::create({.vocab_size = 20}, kText); }),
              mentions("too many for --vocab-size 20"));
  EXPECT_LE(tokenizer->size(kSource), 20);
  EXPECT_THAT(tokenizer->encode(kSource, "猫"), Contains(kUnknownId));
  EXPECT_THAT(tokenizer->encode(kSource, "t"), Each(Gt(kUnknownId)));
}

TEST(Pieces, ALargeCorpusIsSampledYetEveryCharacterIsCovered) {
  std::vector<TextPair> pairs(2'000, {"ab ba", "cd dc"});
  pairs.push_back({"ab Ж", repeat("cd ", 3'000) + "猫"});
  std::optional<Tokenizer> tokenizer;
  const std::string log =
      log_of([&] { tokenizer = Tokenizer::create({}, text_of(pairs, 1'000'000'000)); });
  EXPECT_THAT(log, testing::ContainsRegex("from [0-9][0-9] sentences"));
  EXPECT_THAT(tokenizer->encode(kSource, "Ж猫"), Each(Gt(kUnknownId)));
}

TEST(Pieces, LittleMemoryGivesASmallerSample) {
  std::vector<TextPair> pairs(1'000, {"the dog", "der Hund"});
  pairs.push_back({"猫", "Ж"});
  const auto learn = [&](int64_t memory) {
    return learn_pieces({text_of(pairs, 20'000'000), {}}, 100, {}, memory);
  };
  EXPECT_THAT(log_of([&] { learn(kGiB); }), testing::Not(mentions("memory")));
  EXPECT_THAT(log_of([&] { EXPECT_THAT(learn(100 * kMiB)->encode("猫Ж"), Each(Gt(kEndId))); }),
              mentions("only 100.0 MiB of memory", "from 1.4 MiB"));
  EXPECT_THAT(error_of<OutOfMemory>([&] { learn(kMiB); }), mentions("--sentencepiece-model"));
}

TEST(Pieces, OnlyAWordOfOver32KiBIsCut) {
  const Tokenizer tokenizer = Tokenizer::create({}, kText);
  const std::string words = repeat("läuft ", 10'000) + repeat("Ж", 16'384);
  EXPECT_TRUE(tokenizer.join(tokenizer.split(kSource, words)) == words);
  EXPECT_TRUE(tokenizer.join(tokenizer.split(kSource, words + "Ж")) == words + " Ж");
  EXPECT_EQ(std::ranges::count(tokenizer.encode(kSource, words + "Ж"), kUnknownId), 2);
}

TEST(Pieces, NoSentenceIsSkipped) {
  const std::string grows = repeat("\ufdfa", 1'000);  // elevenfold, by NFKC
  for (const std::string& text : Lines{"a\u2585Ж b", grows + " Ж"}) {
    for (const Lines& reserved : {Lines{}, Lines{"\u2585"}, Lines{"<\u2585>"}}) {
      const Tokenizer tokenizer =
          Tokenizer::create({.settings = {{.normalization = Normalization::kNfkc},
                                          {.normalization = Normalization::kNfkc}},
                             .reserved_tokens = reserved},
                            text_of({{"a b", "b a"}, {"a", text}}));
      EXPECT_TRUE(tokenizer.decode(tokenizer.encode(kTarget, text)) ==
                  normalize(text, Normalization::kNfkc));
    }
  }
}

TEST(Pieces, ATextOfOnlyTheTrainersSignsIsRefused) {
  for (const char* text : {"▁", "▁▁ ▁", "\u2585", "▁\u2585"}) {
    EXPECT_THAT(error_of([&] {
                  Tokenizer::create({}, text_of({{text, text}}));
                }),
                mentions("no subwords to learn", "--tokenizer whitespace"));
  }
}

TEST(PiecesProperty, AnyTinyTextIsLearntWholeOrRefused) {
  const Lines atoms = {"▁", "\u2585", "\u2047", " ", "\u00a0", "a", "<2de>", "<unk>", "\ufffd"};
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    std::string text;
    for (size_t left = 1 + dice.below(3); left > 0; --left) text += atoms[dice.below(atoms.size())];
    const TokenizerOptions options{.vocab_size = 7 + dice.below(2) * 20,
                                   .reserved_tokens = Lines(dice.below(2), "<2de>")};
    try {
      const Ids ids = Tokenizer::create(options, text_of({{text, text}})).encode(kSource, text);
      EXPECT_TRUE(options.vocab_size == 7 || std::ranges::count(ids, kUnknownId) == 0) << text;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), mentions("no subwords to learn")) << text;
    }
  }
}

TEST(Pieces, AGivenModelMayNumberItsSpecialsAnyhow) {
  const TempFolder folder;
  const std::string common = "--minloglevel=2 --hard_vocab_limit=false --vocab_size=300 --input=" +
                             folder.write("text", "the dog runs\nthe cat runs\n").string() +
                             " --model_prefix=" + (folder / "own").string();
  for (const char* flags : {"", " --bos_id=-1 --eos_id=-1 --unk_id=7 --model_type=bpe",
                            " --eos_id=0 --unk_id=2 --pad_id=5 --byte_fallback=true"}) {
    ASSERT_TRUE(sentencepiece::SentencePieceTrainer::Train(common + flags).ok());
    const Tokenizer tokenizer =
        Tokenizer::create({.sentencepiece_model = folder / "own.model"}, {});
    Ids ids = tokenizer.encode(kTarget, "the cat runs");
    EXPECT_EQ(tokenizer.decode(ids), "the cat runs");
    ids.pop_back();
    EXPECT_THAT(ids, Each(Gt(kEndId)));
    EXPECT_EQ(tokenizer.join({"t", "<0x0A>", "t"}).find('\n'), std::string::npos);
  }
  EXPECT_THAT(
      error_of([&] { Tokenizer::create({.sentencepiece_model = folder / "own.vocab"}, {}); }),
      mentions("own.vocab", "not a SentencePiece model"));
}

TEST(PiecesProperty, DamageToAModelsRulesIsRefusedOrHarmless) {
  const TempFolder folder;
  const std::string text = "the ﬁrst ｄｏｇ ㍿ runs";
  const std::string flags = fmt::format(
      "--minloglevel=2 --hard_vocab_limit=false --input={} --model_prefix={} "
      "--normalization_rule_name=",
      folder.write("text", text).c_str(), (folder / "own").c_str());
  const auto round_trip = [&] {
    const Tokenizer given = Tokenizer::create({.sentencepiece_model = folder / "own.model"}, {});
    return given.decode(given.encode(kSource, text));
  };
  for (const char* rules : {"nfkc", "nfkc_cf", "nmt_nfkc_cf", "nmt_nfkc"}) {
    ASSERT_TRUE(sentencepiece::SentencePieceTrainer::Train(flags + rules).ok());
    EXPECT_EQ(round_trip(), "the first dog 株式会社 runs");
  }

  const std::string whole = folder.read("own.model");
  const size_t name = whole.find("nmt_nfkc");  // The rules follow, with the trie's root first.
  int refused = 0;
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    std::string bytes = whole;
    const size_t at = name + dice.below(seed % 2 == 0 ? 20 : 2'000);
    for (size_t i = at; i < at + 4; ++i) bytes[i] = static_cast<char>(dice.below(256));
    folder.write("own.model", bytes);
    refused += error_of(round_trip).ends_with("is damaged") ? 1 : 0;
  }
  EXPECT_GT(refused, 30);
}

TEST(Words, AreLearntByFrequencyForEachSideOrJointly) {
  const Tokenizer apart = Tokenizer::create({.settings = kWords, .vocab_size = 7}, kText);
  EXPECT_EQ(apart.files()[0].bytes, "<pad>\n<unk>\n<s>\n</s>\nor\nruns\nthe\n");
  EXPECT_EQ(apart.encode(kSource, "the <unk> dog"), (Ids{6, kUnknownId, kUnknownId, kEndId}));
  EXPECT_FALSE(apart.is_joint());
  const Tokenizer joint = Tokenizer::create({.settings = kWords, .joint = true}, kText);
  EXPECT_TRUE(joint.is_joint());
  EXPECT_EQ(joint.decode(joint.encode(kSource, "the Hund")), "the Hund");
}

TEST(Words, ReadOtherToolkitsVocabularies) {
  for (const char* file : {
           "the\n17\n\"\nü\n",
           "the\t90\n \t50\n17\t8\n\"\t3\nü\t1\n",                       // tf-seq2seq
           "<unk>\n<s>\n</s>\nthe\n17\n\"\nü\n",                         // tensorflow/nmt
           "<blank> 1\n<unk> 2\n<s> 3\n</s> 4\nthe 5\n17 6\n\" 7\nü 8",  // OpenNMT
           "the\t-1.5\n</s>\t0\n17\t-2e-3\n\"\t-3\n<pad>\t0\nü\t-4\n",
           "\ufeffthe \r\n17\r\n\"\r\nu\u0308\r\n\r\n",
           "the\t9\n17\t8\n\"\"\"\"\t3\nü\t1\n",  // Through a spreadsheet.
       }) {
    const Tokenizer tokenizer = with_vocabulary(file);
    EXPECT_EQ(tokenizer.encode(kSource, "the 17 \" ü </s>"), (Ids{4, 5, 6, 7, kUnknownId, kEndId}))
        << file;
    EXPECT_EQ(tokenizer.size(kTarget), 8) << file;
  }
  EXPECT_EQ(with_vocabulary("a\nb\nc\n", 6).encode(kSource, "b c"), (Ids{5, kUnknownId, kEndId}));
}

TEST(Words, RefuseFaultyVocabularies) {
  EXPECT_THAT(error_of([] { with_vocabulary("a 3\nb 2\n\na 1\n"); }),
              mentions("vocab", "\"a\"", "line 1 and line 4"));
  EXPECT_THAT(error_of([] { with_vocabulary("a\nwhole sentence\n"); }), mentions("vocab:2:"));
  EXPECT_THAT(error_of([] { with_vocabulary("<unk>\n"); }), mentions("no words"));
  EXPECT_THAT(error_of([] { with_vocabulary("a,3\n\",\",2\n"); }), mentions("comma", "tabs"));
  EXPECT_THAT(error_of([] { with_vocabulary("a;3\nb;2\n"); }), mentions("semicolon", "tabs"));
  EXPECT_EQ(with_vocabulary("1,000\n2,5\n,\n").size(kSource), 7);
}

TEST(Words, WithZeroBytesSurviveSaving) {
  using namespace std::string_literals;
  const Tokenizer given = with_vocabulary("word\na\0\0 30000\nb\0\0 20000\nc\0\0 10000\n"s);
  EXPECT_EQ(with_vocabulary(given.files()[0].bytes).fingerprint(), given.fingerprint());
}

TEST(WordsProperty, AnyVocabularyThatLoadsSurvivesSaving) {
  const Lines atoms = {"a",  "b",  "7",  "\"",   "\"",    " ",      "\t",    "\r",
                       "\n", "\n", "\n", "</s>", "<unk>", "\u0308", "\u00a0"};
  int loaded = 0;
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    std::string file;
    for (size_t left = dice.below(12); left > 0; --left) file += atoms[dice.below(atoms.size())];
    std::optional<Tokenizer> first;
    try {
      first = with_vocabulary(file);
    } catch (const InputError&) {
      continue;
    }
    ++loaded;
    const Tokenizer second = with_vocabulary(first->files()[0].bytes);
    ASSERT_EQ(second.fingerprint(), first->fingerprint()) << file;
    ASSERT_EQ(second.encode(kSource, file), first->encode(kSource, file)) << file;
  }
  EXPECT_GT(loaded, 100);
}

TEST(Tokenizer, UndoesBpeOnOutput) {
  const Tokenizer tokenizer = Tokenizer::create({.settings = {kWords.source, kWords.target, "@@ "}},
                                                text_of({{"x", "un@@ do a@@b"}}));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode(kTarget, "un@@ un@@ do a@@b un@@")),
            "unundo a@@b un");
}

TEST(Tokenizer, RefusesOptionsThatContradict) {
  EXPECT_THAT(error_of([] { Tokenizer::create({.source_vocab = "v"}, kText); }),
              mentions("--tokenizer whitespace"));
  EXPECT_THAT(error_of([] { Tokenizer::create({.vocab_size = 4}, kText); }),
              mentions("--vocab-size"));
}

}  // namespace
}  // namespace nmt
