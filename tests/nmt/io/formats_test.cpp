// Each format gives the pairs of the plain file, or a message with the cause and the cure.
#include <nlohmann/json.hpp>

#include "nmt/data/training_data.h"
#include "nmt/io/quoting.h"
#include "nmt/io/sentence_reader.h"
#include "nmt/text/word_list.h"
#include "tests/support/data.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Formats : public testing::Test {
 protected:
  std::vector<Path> file(std::string_view text) {
    return {folder.write(fmt::format("f{}", ++files), text)};
  }

  // As "source > target".
  Lines pairs(const CorpusFiles& corpus) {
    Lines found;
    log = log_of([&] {
      ParallelText(corpus, "train", {})
          .for_each([&](std::string_view source, std::string_view target) {
            found.push_back(fmt::format("{} > {}", last_turn(source), target));
          });
    });
    return found;
  }
  std::string refusal(const CorpusFiles& corpus) {
    return error_of([&] { pairs(corpus); });
  }
  Lines replies(std::string_view text) { return pairs({.dialogues = file(text)}); }
  Lines words(std::string_view text) { return read_word_list(file(text)[0]); }
  SentenceReader open(std::string_view text, Content content, const std::string& field = "") {
    return {file(text)[0], {.content = content, .field = field}};
  }

  TempFolder folder;
  int files = 0;
  std::string log;
};

constexpr const char* kDataset = R"(<?xml version="1.0" encoding="utf-8"?>
<dataset id="t"><doc id="d">
  <src lang="en"><p><seg id="1">one</seg><seg id="2"><![CDATA[a<b]]></seg></p></src>
  <ref lang="de" translator="A"><p><seg id="1">eins</seg><seg id="2">x</seg></p></ref>
  <ref lang="de" translator="B"><p><seg id="1">ein
s</seg><seg id="2"/></p></ref>
</doc></dataset>)";

TEST_F(Formats, SgmlGivesItsSegments) {
  const auto source = file(
      "\n<srcset setid=\"t\">\n<DOC docid=\"d\">\n<seg id=\"1\"> R&D &amp; 1 < 2 </seg>\n"
      "<seg id=\"2\">an <unk> &#228;</seg>\n</DOC>\n</srcset>\n");
  EXPECT_THAT(pairs({.source = source, .target = file("x\ny\n")}),
              ElementsAre("R&D & 1 < 2 > x", "an <unk> ä > y"));
  EXPECT_THAT(log, mentions("2 <seg> elements"));
  EXPECT_THAT(refusal({.tsv = source}), mentions("SGML", "--train-source"));
}

TEST_F(Formats, XmlHoldsASourceAndSeveralReferences) {
  EXPECT_THAT(open(kDataset, Content::kSource).read_all().lines, ElementsAre("one", "a<b"));
  const std::vector<Sentences> references = open(kDataset, Content::kReference).read_versions();
  ASSERT_EQ(references.size(), 2);
  EXPECT_THAT(references[1].lines, ElementsAre("ein s", ""));
  EXPECT_THAT(refusal({.source = file(kDataset), .target = file(kDataset)}),
              mentions("2 translators"));
  EXPECT_THAT(error_of([&] { open(kDataset, Content::kHypothesis).read_all(); }),
              mentions("no <seg> of a hypothesis"));
}

TEST_F(Formats, MarkupThatCannotBeReadIsNamed) {
  const std::pair<std::string, const char*> cases[] = {
      {"<srcset>\n<seg>a</seg>\n<seg>b", ":3: the markup is broken or cut off"},
      {"<srcset>\n" + repeat("<p>", 100'000) + repeat("</p>", 100'000) + "</srcset>",
       "nested over"},
      {"<?xml version=\"1.0\"?>\n<tmx><tu><seg>a</seg><seg>b</seg></tu></tmx>", "is tmx"},
      {"<tmx version=\"1.4\">\n", "TMX"},
      {"<!DOCTYPE html>\n<html>\n", "a web page"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT(refusal({.source = file(text), .target = file("x\ny\n")}), mentions(message));
}

TEST_F(Formats, DocumentsInAnotherOrderAreRefused) {
  const std::string a = R"(<doc docid="a"><seg id="1">x</seg></doc>)";
  const std::string b = R"(<doc docid="b"><seg id="1">y</seg></doc>)";
  EXPECT_THAT(refusal({.source = file("<srcset>" + a + b + "</srcset>"),
                       .target = file("<refset>" + b + a + "</refset>")}),
              mentions("segment a/1 where", "has b/1"));
}

TEST_F(Formats, TextThatMerelyHasATagOrABraceIsText) {
  for (const std::string first : {"<seg> marks a segment", "<b>Save</b>", "<srcset> is the root",
                                  "{name} left", "[1, 2", R"({"a": 1})", "[laughs]", "text:a"}) {
    EXPECT_THAT(pairs({.source = file(first + "\nb\nc\n"), .target = file("x\ny\nz\n")}),
                ElementsAre(first + " > x", "b > y", "c > z"));
    EXPECT_THAT(log, IsEmpty()) << first;
    EXPECT_THAT(pairs({.tsv = file(first + "\tx\n")}), ElementsAre(first + " > x"));
  }
}

TEST_F(Formats, JsonPairsNeedADirection) {
  const auto records = file(R"({"id": 1, "translation": {"de": "gr\u00fcn", "en": "gr\neen"}})");
  EXPECT_THAT(pairs({.jsonl = records, .fields = {"translation.en", "translation.de"}}),
              ElementsAre("gr een > grün"));
  for (const CorpusFiles& corpus :
       {CorpusFiles{.jsonl = records}, CorpusFiles{.tsv = records},
        CorpusFiles{.dialogues = records}, CorpusFiles{.source = records, .target = records}}) {
    EXPECT_THAT(refusal(corpus), mentions("translation.de, translation.en", "--source-field"));
  }
  EXPECT_THAT(refusal({.jsonl = records, .fields = {"id", "translation.de"}}),
              mentions(":1: there is no text under id"));
  EXPECT_THAT(pairs({.jsonl = file(R"({"tgt": "b", "src": "a"})"
                                   "\n"
                                   R"({"src": null, "tgt": "c"})")}),
              ElementsAre("a > b"));
  EXPECT_THAT(
      pairs({.jsonl = file(R"({"a.b": "x", "c": {"d": ["y", "z"]}})"), .fields = {"a.b", "c.d.1"}}),
      ElementsAre("x > z"));
}

TEST_F(Formats, JsonThatExplainsItselfNeedsNoField) {
  const char* pair = R"({"source": "a", "target": "b"})";
  EXPECT_THAT(open(pair, Content::kSource).read_all().lines, ElementsAre("a"));
  EXPECT_THAT(open(pair, Content::kReference).read_all().lines, ElementsAre("b"));
  EXPECT_THAT(
      open(R"({"index": 0, "score": -1, "text": "c"})", Content::kHypothesis).read_all().lines,
      ElementsAre("c"));
  EXPECT_THAT(open("[\n \"a\",\n \"b\"\n]", Content::kSource).read_all().lines,
              ElementsAre("a", "b"));
}

TEST_F(Formats, LookalikesAreNamed) {
  EXPECT_THAT(refusal({.dialogues = file("a __eou__ __eot__ ,b __eou__,0\n")}),
              mentions("CSV file of the Ubuntu"));
  EXPECT_THAT(pairs({.tsv = file("#separator:tab\n#html:false\na\tb\n")}), ElementsAre("a > b"));
  pairs({.source = file("a\n"), .target = file("<srcset><seg>a</seg></srcset>")});
  EXPECT_THAT(log, mentions("only a test set's source"));
  const auto partial =
      file("<dataset><src><seg>a</seg><seg>b</seg></src><ref><seg>c</seg></ref></dataset>");
  pairs({.source = partial, .target = file("x\ny\n")});
  EXPECT_THAT(log, mentions("2 source segments, but a reference has 1"));
}

TEST_F(Formats, AStreamedArrayHasLimits) {
  const auto refused = [&](const std::string& text) {
    return refusal({.jsonl = file(text), .fields = {"a", "b"}});
  };
  EXPECT_THAT(refused("[\n" + repeat("[", 1000)), mentions(":2: JSON is nested over 64 deep"));
  EXPECT_THAT(refused("[\n[" + repeat("1,", 200'000)), mentions("a record has over"));
  EXPECT_THAT(refused("[\n{\"a\": \"x\", \"b\": \"y\"},\n"),
              mentions(":2: the file must be one JSON array"));
  EXPECT_THAT(refused("a\tb\n"), mentions("plain text", "--train-tsv"));
  const std::string long_line =
      '[' + repeat(R"({"a": "x", "b": "y"},)", 60'000) + R"({"a": "x", "b": "y"}])";
  EXPECT_EQ(pairs({.jsonl = file(long_line), .fields = {"a", "b"}}).size(), 60'001);
}

TEST_F(Formats, OtherColumnsAreChosenOrKnown) {
  const auto table = file("id\ttarget\tsource\n7\tb\ta\n8\td\tc\t\n");
  EXPECT_THAT(pairs({.tsv = table}), ElementsAre("a > b", "c > d"));
  EXPECT_THAT(refusal({.tsv = file("7\ta\tb\n")}), mentions("found 3", "--tsv-columns 2,3"));
  EXPECT_THAT(pairs({.tsv = table, .columns = {{3, 2}}}), ElementsAre("a > b", "c > d"));
  EXPECT_THAT(refusal({.tsv = file("1\ta\tb\n2\ta\ttab\tb\n"), .columns = {{2, 3}}}),
              mentions(":2: found 4"));
  EXPECT_THAT(pairs({.tsv = file("a\tb\tCC-BY 2.0 (France) Attribution: tatoeba.org #1\n")}),
              ElementsAre("a > b"));
  EXPECT_THAT(log, mentions("attribution column is ignored"));
}

TEST_F(Formats, AHeaderNamesColumnsInAnyDialect) {
  const Lines expected = {"Oui, \"là\". > Yes; there.", "Deux lignes. > Two lines."};
  for (const char* text :
       {"id\ten\tfr\n1\tYes; there.\t\"Oui, \"\"là\"\".\"\n2\tTwo lines.\t\"Deux\nlignes.\"\n",
        "id,en,fr\r\n1,Yes; there.,\"Oui, \"\"là\"\".\"\r\n2,Two "
        "lines.,\"Deux\r\nlignes.\"\r\n,,\r\n",
        "Report;;\n\nid;EN;fr\n1;\"Yes; there.\";\"Oui, \"\"là\"\".\"\n2;Two lines.;Deux lignes.\n",
        "sep=;\nid;en;fr\n1;\"Yes; there.\";\"Oui, \"\"là\"\".\"\n2;Two lines.;Deux lignes."}) {
    const auto table = file(text);
    EXPECT_EQ(pairs({.tsv = table, .fields = {"fr", "en"}}), expected) << text;
    EXPECT_EQ(pairs({.tsv = table, .columns = {{3, 2}}}), expected) << text;
    EXPECT_EQ(pairs({.source = table, .target = table, .fields = {"fr", "en"}}), expected) << text;
    EXPECT_THAT(refusal({.tsv = table, .fields = {"fr", "de"}}),
                mentions("--target-field", "3 \"fr\""));
  }
}

TEST_F(Formats, AHeaderIsToldFromAFirstPair) {
  const std::string rows =
      "Go home.\tGeh heim.\nIt is late.\tEs ist spät.\nWho knows?\tWer weiß?\n";
  for (const char* header :
       {"en\tde\n", "English\tDeutsch\n", "input_text\ttarget_text\n", "Frage\tAntwort\n"}) {
    EXPECT_EQ(pairs({.tsv = file(header + rows)}).size(), 3) << header;
    EXPECT_THAT(log, mentions("skipping the header"));
  }
  EXPECT_EQ(pairs({.tsv = file("Hi.\tHallo.\n" + rows)}).size(), 4);
  EXPECT_EQ(pairs({.tsv = file("cat\tKatze\ndog\tHund\nfox\tFuchs\nowl\tEule\n")}).size(), 4);
  EXPECT_EQ(pairs({.tsv = file("en\tde\n" + rows), .by_early_rules = true}).size(), 4);
}

TEST_F(Formats, ExportsAndCommentsAreReadByOldRunsAndNew) {
  const auto quoted = file("# by: me, 2021\n1\t\"a\"\t\"b\"\n2\t\"c\"\t\"d\"\n");
  const auto headed = file("source\ttarget\n\"a\"\t\"b\"\n\"c\"\t\"d\"\n");
  for (const bool early : {false, true}) {
    EXPECT_THAT(pairs({.tsv = quoted, .columns = {{2, 3}}, .by_early_rules = early}),
                ElementsAre("a > b", "c > d"));
    EXPECT_THAT(pairs({.tsv = headed, .by_early_rules = early}), ElementsAre("a > b", "c > d"));
  }
  EXPECT_THAT(open("text\n\"a, b\"\nc\n", Content::kSource, "text").read_all().lines,
              ElementsAre("a, b", "c"));
  EXPECT_EQ(open("Choose \"source\" or \"target\".\n", Content::kSource).read_all().lines.size(),
            1);
  EXPECT_THAT(log_of([&] { open("en,de\na,b\n", Content::kSource).read_all(); }),
              mentions("a table's header"));
}

TEST_F(Formats, SeveralColumnsOrFieldsAreJoined) {
  const auto table = file("blick\tblicked\tV;PST\n");
  EXPECT_THAT(refusal({.tsv = table}), mentions("3 \"V;PST\"", "--tsv-columns 1+3,2"));
  EXPECT_THAT(pairs({.tsv = table, .columns = Columns({1, 3}, std::vector{2})}),
              ElementsAre("blick V;PST > blicked"));
  const auto records = file(R"([{"instruction": "a", "input": "b", "output": "c"},
                                {"instruction": "d", "input": "", "output": "e"}])");
  EXPECT_THAT(pairs({.jsonl = records}), ElementsAre("a b > c", "d > e"));
  EXPECT_THAT(pairs({.jsonl = records, .fields = {"input+output", "instruction"}}),
              ElementsAre("b c > a", "e > d"));
  EXPECT_THAT(refusal({.jsonl = records, .fields = {"instruction+inptu", "output"}}),
              mentions("inptu"));
}

TEST_F(Formats, TablesThatAreInDoubtAreRefusedWithTheCure) {
  EXPECT_THAT(refusal({.tsv = file("a;b,c\nd;e,f\n")}), mentions("--format csv", "sep=;"));
  EXPECT_THAT(refusal({.tsv = file("a,b\nc,d\n\"e,f\ng,h\n")}), mentions(":3: a quote"));
  EXPECT_THAT(refusal({.tsv = file("a,b\nc,d\nYes, sir,f\n")}), mentions(":3:", "in quotes"));
  EXPECT_THAT(refusal({.tsv = file("a,b\nc,d\n\"" + repeat("word\n", 500'000)),
                       .format = NamedFormat::kCsv}),
              mentions(":3: a quote"));
}

TEST_F(Formats, RandomCellsComeBackFromEveryDialect) {
  const Lines parts = {"a", "ß", ",", ";", "\"", " ", "\t", "\n", "語"};
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    const char delimiter = "\t,;"[seed % 3];
    std::string text = fmt::format("x{0}y\n\"a\"\"\"{0}b\n", delimiter);
    Lines expected = {"a\" > b"};
    for (size_t row = dice.below(8); row > 0; --row) {
      std::array<std::string, 2> cells = {"s", "t"};
      for (std::string& cell : cells) {
        for (size_t i = dice.below(6); i > 0; --i) cell += parts[dice.below(parts.size())] + "z";
        const bool needs_quotes = cell.find_first_of({delimiter, '"', '\n'}) != cell.npos;
        (text += needs_quotes || dice.below(2) == 0 ? quote(cell) : cell) +=
            &cell == cells.data() ? delimiter : '\n';
      }
      expected.push_back(one_line(cells[0] + " > " + cells[1]));
    }
    ASSERT_EQ(pairs({.tsv = file(text), .fields = {"x", "y"}}), expected) << text;
  }
}

TEST_F(Formats, PersonaChatAndCornellAreConversations) {
  const std::string numbered = "1 your persona: i row .\n2 a\tb\t\tx|b\n3 c\td\n1 e\tf\n";
  EXPECT_THAT(replies(numbered), ElementsAre("a > b", "b > c", "c > d", "e > f"));
  EXPECT_THAT(refusal({.tsv = file("1 a\tb\n2 c\td\n")}), mentions("--train-dialogues"));
  EXPECT_EQ(pairs({.tsv = file("1 egg\t1 Ei\n2 eggs\t2 Eier\n")}).size(), 2);

  const std::string between = " +++$+++ u +++$+++ m +++$+++ ";
  const Path lines = file("L2" + between + "B +++$+++ b\nL1" + between + "A +++$+++ a\n")[0];
  const Path talks = file("u" + between + "['L1', 'L2']\n")[0];
  EXPECT_THAT(pairs({.dialogues = {lines, talks}}), ElementsAre("a > b"));
  EXPECT_THAT(refusal({.dialogues = {talks}}), mentions("movie_lines.txt"));
  EXPECT_THAT(refusal({.dialogues = {file("u" + between + "['L7']\n")[0], lines}}),
              mentions(":1:", "L7"));
}

TEST_F(Formats, EveryFormatOfAConversationGivesTheSameReplies) {
  const std::string messages =
      R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "image_url"},)"
      R"({"type": "text", "text": "b"}]}, {"role": "assistant", "content": null, "tool_calls": []},)"
      R"({"role": "function", "content": "x"}, {"role": "assistant", "content": "c|d"}, {"role": "user", "content": "e"}]})";
  const std::string share_gpt =
      R"({"conversations": [{"from": "system", "value": "x"}, {"from": "human", "value": "a b"},)"
      R"({"from": "gpt", "value": "c|d"}, {"from": "human", "value": "e"}]})";
  for (const std::string& text :
       Lines{"a __eou__ b __eou__ __eot__ c|d __eou__ __eot__ e __eou__\n",
             "text:a\\nb\tlabels:c__PIPE__d|other\ntext:e\tepisode_done:True\n", messages,
             share_gpt, '[' + share_gpt + ']', Json::parse('[' + share_gpt + ']').dump(2),
             Json::parse(messages).dump(2)}) {
    EXPECT_THAT(replies(text), ElementsAre("a b > c|d", "c|d > e")) << text;
  }
}

TEST_F(Formats, ParlAisEpisodesStayApart) {
  const std::string text = "text:a\tlabels:b\tepisode_done:True\ntext:c\tlabels:d\n";
  EXPECT_THAT(replies(text), ElementsAre("a > b", "c > d"));
  EXPECT_THAT(refusal({.tsv = file(text)}), mentions("ParlAI", "--train-dialogues"));
  EXPECT_THAT(refusal({.dialogues = file(text + "oops\n")}),
              mentions(":3: expected ParlAI's fields"));
}

TEST_F(Formats, AReplyOfWeightZeroIsOnlyContext) {
  const auto talk =
      file(R"([{"content": "a"}, {"content": "b", "weight": 0}, {"content": "c", "weight": 1}])");
  EXPECT_THAT(pairs({.dialogues = talk}), ElementsAre("b > c"));
  EXPECT_THAT(refusal({.dialogues = file(R"([{"content": "a", "weight": "0"}])")}),
              mentions("must be the number 0 or 1"));
  EXPECT_THAT(log_of([&] {
                prepare_data({.train = {.dialogues = talk}, .tokenizer = {.settings = kWords}});
              }),
              mentions("1 replies have weight 0"));
}

TEST_F(Formats, FilesThatAreNotTheDataAreNamed) {
  const auto pointer = file("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n");
  EXPECT_THAT(refusal({.tsv = pointer}), mentions("git lfs pull"));
  EXPECT_THAT(error_of([&] { Tokenizer::create({.sentencepiece_model = pointer[0]}, {}); }),
              mentions("git lfs pull"));
  EXPECT_THAT(refusal({.tsv = file("/annex/objects/SHA256E-s1--00\n")}), mentions("git annex get"));
  EXPECT_THAT(refusal({.jsonl = file("PAR1\x15\x04 and so on\n")}), mentions("Parquet"));
}

TEST_F(Formats, OtherToolkitsVocabulariesGiveTheSameWords) {
  for (const char* text :
       {"</s>: 0\nnull: 3\nthe: 2\n<unk>: 1\n\",\": 4\n",
        R"({"null": 2, ",": 3, "the": 1, "<s>": 0, "two words": 4})",
        "{\n \",\": 5,\n \"the\": 900,\n \"null\": 40\n}", R"(["the", "null", ","])",
        "<unk> 1 #fairseq:overwrite\nthe 3\nnull 2\n, 1\n",
        "the\t-1\n\r\t-2.5\nnull\t-3\n,\t-4\n"}) {
    EXPECT_THAT(words(text), ElementsAre("the", "null", ",")) << text;
  }
  EXPECT_THAT(words("{\n\"\nnote: 3\na\n"), ElementsAre("{", "\"", "note:", "a"));
  EXPECT_THAT(error_of([&] { words(R"({"model": {"vocab": {}}})"); }),
              mentions("\"model\" has no number"));
  EXPECT_THAT(error_of([&] { words("a: 1\nb: 2\na: 3\n"); }), mentions("twice"));
}

std::string random_sentence(Dice& dice) {
  const Lines parts = {"a",     "grün",   "猫", "\"", "<",  ">",    "&",
                       "&amp;", "</seg>", "{",  "]",  "\\", "null", "'"};
  std::string text = parts[dice.below(parts.size())];
  for (size_t left = dice.below(4); left > 0; --left) text += ' ' + parts[dice.below(parts.size())];
  return text;
}

std::string as_segment(const std::string& text) {
  std::string escaped = "<seg>";
  for (const char c : text) escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : std::string(1, c);
  return escaped + "</seg>";
}

TEST_F(Formats, RandomPairsSurviveEveryFormat) {
  for (int seed = 0; seed < 50; ++seed) {
    Dice dice(seed);
    Lines expected;
    Json records = Json::array();
    std::string lines;
    std::string xml[] = {"<dataset><src>\n", "</src><ref>"};
    for (size_t left = 1 + dice.below(8); left > 0; --left) {
      const std::string source = random_sentence(dice);
      const std::string target = random_sentence(dice);
      expected.push_back(fmt::format("{} > {}", source, target));
      records.push_back({{"turns", Json::array({source, target})}});
      lines += records.back().dump(-1, ' ', dice.below(2) == 0) +
               Lines{"\n", "\r\n", "\n\n"}[dice.below(3)];
      xml[0] += as_segment(source) + Lines{"", "\r\n"}[dice.below(2)];
      xml[1] += as_segment(target);
    }
    const Fields fields{"turns.0", "turns.1"};
    for (const std::string& text :
         {lines, records.dump(), "\ufeff" + records.dump(1), gzip(lines)}) {
      EXPECT_EQ(pairs({.jsonl = file(text), .fields = fields}), expected);
      EXPECT_EQ(pairs({.source = file(text), .target = file(text), .fields = fields}), expected);
      EXPECT_EQ(replies(text), expected);
    }
    const auto dataset = file(xml[0] + xml[1] + "</ref></dataset>");
    EXPECT_EQ(pairs({.source = dataset, .target = dataset}), expected);
  }
}

TEST_F(Formats, TextThatIsNotRawBringsAWarning) {
  const std::pair<const char*, const char*> cases[] = {
      {"▁D er ▁Hund", "SentencePiece"}, {"Hun@@ de", "--bpe-marker @@"},
      {"Hun ##de", "WordPiece"},        {"it &apos;s", "escapes"},
      {"Hund \uffed.", "OpenNMT"},      {"\"Hund\"", "in quotes"},
      {"0 ||| a ||| -1", "n-best"},     {"7\tHund", "columns"},
      {"<url>x</url>", "markup"},       {R"({"text": "Hund"})", "--source-field"}};
  for (const auto& [line, message] : cases) {
    pairs({.source = file("a\nb\nc\n"), .target = file(repeat(std::string(line) + '\n', 3))});
    EXPECT_THAT(log, mentions(fmt::format("f{}: 3 of the first 3 sentences", files), message));
  }
}

}  // namespace
}  // namespace nmt
