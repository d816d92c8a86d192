// Files in and out: the line reader, normalisation and the writer.
#include "nmt/io/line_reader.h"
#include "nmt/io/unicode.h"
#include "src/base/checksum.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using namespace std::string_literals;

Lines lines_of(std::string_view bytes, const std::string& encoding = {}) {
  return read_lines(TempFolder().write("text", bytes), encoding);
}

TEST(LineReader, GivesTheSameLinesHoweverTheFileWasSaved) {
  for (const std::string& bytes :
       Lines{"ä b\n\nc\n", "ä b\r\n\r\nc\r\n", "ä b\r\r\n\nc", "\ufeffä b\n\n\ufeffc\n\ufeff",
             gzip("ä b\n\nc\n"), gzip("ä b\n") + gzip("") + gzip("\nc")}) {
    EXPECT_EQ(lines_of(bytes), (Lines{"ä b", "", "c"})) << bytes;
  }
  EXPECT_EQ(lines_of(""), Lines{});
}

TEST(LineReader, OnlyLineFeedEndsALine) {
  const std::string odd = "a\rb\u2028c\u0085d\fe\vf\0g\x1a"s;
  EXPECT_EQ(lines_of(odd + "\nz\n"), (Lines{odd, "z"}));
  EXPECT_EQ(lines_of("a\rb\rc\n\0\0\nz\n"s), (Lines{"a\rb\rc", "\0\0"s, "z"}));
}

TEST(LineReader, NamesTheCauseAndTheCure) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"one\rtwo\rthree\r", "CR alone", "tr '"},
      {"one\rtwo\rthree\r\n", "CR alone", "tr '"},
      {repeat("one\r", kMaxLineBytes / 2), "CR alone", "tr '"},
      {"\xff\xfeh\0i\0\n\0"s, "text:1:", "--encoding"},
      {"\xfe\xff\x73\x2b\0\n"s, "text:1:", "--encoding"},
      {"h\0i\0\n\0"s, "text:1:", "--encoding"},
      {"hi\n\xff\xfe" + repeat("a\0 \0b\0\r\0\n\0"s, 3), "text:2:", "--encoding"},
      {"plain\ngr\xfcn\nsch\xf6n\n", "text:2: too many bytes", "--encoding"},
      {repeat("grün\n", 500) + repeat("gr\xfcn\n", 200), "text:501:", "--encoding"},
      {repeat("\x34\x04\x30\x04\n\0"s, 200), "text:2:", "--encoding"},  // Russian in UTF-16.
      {"a\n" + std::string(kMaxLineBytes + 1, 'x'), "text:2:", "limit"},
  };
  for (const auto& row : cases) {
    EXPECT_THAT(error_of([&] { lines_of(row[0]); }), mentions("/text", row[1], row[2]));
  }
  const TempFolder folder;
  EXPECT_THAT(error_of([&] { read_lines(folder / "absent"); }), mentions("absent", "No such file"));
  EXPECT_THAT(error_of([&] { read_lines(folder.path()); }), mentions("is a folder"));
}

TEST(LineReader, ReplacesAndCountsAFewBrokenBytes) {
  Lines lines;
  const std::string log = log_of([&] { lines = lines_of("ä\nx\xffy\nö\nü\ncut \xc3\n"); });
  EXPECT_EQ(lines, (Lines{"ä", "x\ufffdy", "ö", "ü", "cut \ufffd"}));
  EXPECT_THAT(log, mentions("text:2:", "file: 2"));
}

TEST(LineReader, CountsAFewNulBytes) {
  EXPECT_THAT(log_of([&] { lines_of("a\nb\0c\nd\0\0\n"s); }), mentions("text:2:", "file: 3"));
}

TEST(LineReader, DecodesANamedEncoding) {
  EXPECT_EQ(lines_of("gr\xfcn\r\n\x80", "windows-1252"), (Lines{"grün", "€"}));
  EXPECT_EQ(lines_of("\xfe\xff\x4e\x0a\0\n\0b"s, "utf-16"), (Lines{"上", "b"}));
  EXPECT_EQ(lines_of("\xe0", "cp1255"), Lines{"א"});  // Held back in case an accent follows.
  EXPECT_TRUE(lines_of(gzip(repeat("\x94\x4c\n", 100'000)), "shift_jis") == Lines(100'000, "猫"));
  EXPECT_THAT(error_of([&] { lines_of("", "klingon"); }), mentions("--encoding klingon", "iconv"));
  EXPECT_THAT(error_of([&] { lines_of("a\nü\nö\n", "ascii"); }), mentions("text:2:", "not ascii"));
}

TEST(LineReader, ReplacesWholeCodeUnitsOfANamedEncoding) {
  Lines lines;
  const std::string log = log_of([&] { lines = lines_of("a\0\0\xd8z\0\n\0b\0"s, "utf-16le"); });
  EXPECT_EQ(lines, (Lines{"a\ufffdz", "b"}));
  EXPECT_THAT(log, mentions("text:1:", "utf-16le", "file: 1"));
  log_of([&] { lines = lines_of("a\0\n\0b\0c"s, "utf-16le"); });
  EXPECT_EQ(lines, (Lines{"a", "b\ufffd"}));
}

TEST(LineReader, AnswersAPipedLineOfANamedEncoding) {
  Pipe pipe;
  LineReader reader(pipe.path(), {.encoding = "utf-16le"});
  pipe.send("a\0\n"s);
  EXPECT_FALSE(reader.ready());
  pipe.send("\0"s);
  ASSERT_TRUE(reader.ready());
  std::string line;
  EXPECT_TRUE(reader.next(line));
  EXPECT_EQ(line, "a");
}

TEST(LineReader, AnswersAPipedLineWithoutWaitingForMore) {
  Pipe pipe;
  LineReader reader(pipe.path());
  std::string line;
  EXPECT_FALSE(reader.ready());
  pipe.send("\nunfini");
  ASSERT_TRUE(reader.ready());
  EXPECT_TRUE(reader.next(line));
  EXPECT_FALSE(reader.ready());
  pipe.send("shed\n");
  EXPECT_TRUE(reader.next(line));
  EXPECT_EQ(line, "unfinished");
  pipe.close();
  EXPECT_TRUE(reader.ready());
  EXPECT_FALSE(reader.next(line));
}

TEST(LineReader, ReadsAConfigSavedOnWindowsUpToALimit) {
  const TempFolder folder;
  const Path path = folder.write("config", "\ufeffa: 1\r\nb: 2");
  const auto read = [&](size_t limit) {
    LineReader reader(path);
    return read_text(reader, limit);
  };
  EXPECT_EQ(read(100), "a: 1\nb: 2\n");
  EXPECT_THAT(error_of([&] { read(9); }), mentions("config", "limit of 9"));
}

// Random lines, and a random way of saving them.
std::pair<Lines, std::string> random_file(Dice& dice, size_t max_lines) {
  const Lines atoms = {"a", "word", " ", "\t", "\r.", "ü", "猫", "😀", "\u2028", "</s>"};
  Lines lines(2 + dice.below(max_lines));
  std::string bytes;
  for (std::string& line : lines) {
    for (size_t left = dice.below(20); left > 0; --left) line += atoms[dice.below(atoms.size())];
    bytes += (dice.below(9) == 0 ? "\ufeff" : "") + line + (dice.below(2) == 0 ? "\r\n" : "\n");
  }
  const size_t seam = dice.below(bytes.size());
  return {lines,
          dice.below(2) == 0 ? bytes : gzip(bytes.substr(0, seam)) + gzip(bytes.substr(seam))};
}

TEST(LineReaderProperty, ReadsBackWhatWasWritten) {
  for (int seed = 0; seed < 10; ++seed) {
    Dice dice(seed);
    const auto [lines, bytes] = random_file(dice, 10'000);
    ASSERT_TRUE(lines_of(bytes) == lines) << "seed " << seed;
  }
}

TEST(LineReaderProperty, DoesNotCareHowAPipeDividesTheBytes) {
  for (int seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    const auto [expected, bytes] = random_file(dice, 10);
    Pipe pipe;
    LineReader reader(pipe.path());
    Lines lines;
    for (size_t sent = 0, count = 0; sent < bytes.size(); sent += count) {
      count = 1 + dice.below(4);
      pipe.send(bytes.substr(sent, count));
      for (std::string line; reader.ready() && reader.next(line);) lines.push_back(line);
    }
    ASSERT_EQ(lines, expected) << "seed " << seed;
  }
}

TEST(LineReaderProperty, GivesValidUtf8OrRefusesDamagedFiles) {
  int refused = 0;
  for (int seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    std::string bytes = random_file(dice, 30).second;
    for (int i = 0; i < 3; ++i)
      bytes[dice.below(bytes.size())] = static_cast<char>(dice.below(256));
    Lines lines;
    try {
      log_of([&] { lines = lines_of(bytes); });
    } catch (const InputError&) {
      ++refused;
    }
    for (std::string_view rest : lines) {
      while (!rest.empty()) ASSERT_NE(take_character(rest), kBrokenByte) << "seed " << seed;
    }
  }
  EXPECT_GT(refused, 50);
  EXPECT_LT(refused, 250);
}

TEST(Normalize, TidiesSpacesAndComposes) {
  const char* text = " \tu\u0308\r\u2028ﬁ\u00a0１ กำ  ";
  EXPECT_EQ(normalize(text, Normalization::kNone), "u\u0308 ﬁ\u00a0１ กำ");
  EXPECT_EQ(normalize(text, Normalization::kNfc), "\u00fc ﬁ\u00a0１ กำ");
  EXPECT_EQ(normalize(text, Normalization::kNfkc), "\u00fc fi 1 ก\u0e4d\u0e32");
  EXPECT_EQ(normalize("\u3000 \u00a0", Normalization::kNfc), "");
}

TEST(FileWriter, ReplacesAFileWholeOrNotAtAll) {
  const TempFolder folder;
  const Path path = folder.write("file", "old");
  const std::string large(1 << 20, 'x');
  for (const bool commit : {false, true}) {
    FileWriter file(path);
    file.write("new");
    file.write(large);
    file.flush();
    EXPECT_EQ(folder.read("file"), "old");
    if (commit) file.commit();
  }
  EXPECT_TRUE(folder.read("file") == "new" + large);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(FileWriter, AppendsAndWritesThroughLinks) {
  const TempFolder folder;
  replace_link(folder / "link", "elsewhere");
  replace_link(folder / "link", "file");
  write_file(folder / "link", "a");
  FileWriter file(folder / "file", FileWriter::Mode::kAppend);
  file.write("b");
  file.commit();
  EXPECT_EQ(folder.read("link"), "ab");
}

TEST(FileWriter, NamesThePathAndTheReason) {
  const TempFolder folder;
  EXPECT_THAT(error_of<Error>([] { write_file("/dev/full", "a"); }),
              mentions("/dev/full", "No space left"));
  EXPECT_THAT(error_of<Error>([&] { write_file(folder / "absent/file", "a"); }),
              mentions("absent/file", "No such file"));
  EXPECT_THAT(error_of<Error>([&] { create_folders(folder.write("file", "") / "below"); }),
              mentions("file/below", "Not a directory"));
}

TEST(Checksum, IsTheStandardCrc32InAnyPieces) {
  EXPECT_EQ(checksum("6789", checksum({}, checksum("12345"))), 0xcbf43926);
}

}  // namespace
}  // namespace nmt
