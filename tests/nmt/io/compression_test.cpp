// Compressed files and archives.
#include <archive.h>
#include <archive_entry.h>

#include "nmt/io/line_reader.h"
#include "tests/support/text.h"

namespace nmt {
namespace {

using namespace std::string_literals;

Lines decompressed_lines(std::string_view bytes) {
  return read_lines(TempFolder().write("text", bytes));
}

std::string pack(std::string_view text, const char* filter, const char* format = "raw") {
  const TempFolder folder;
  archive* writer = archive_write_new();
  if (filter != nullptr) archive_write_add_filter_by_name(writer, filter);
  archive_write_set_format_by_name(writer, format);
  archive_write_open_filename(writer, (folder / "packed").c_str());
  archive_entry* entry = archive_entry_new();
  archive_entry_set_pathname(entry, "corpus.txt");
  archive_entry_set_filetype(entry, AE_IFREG);
  archive_entry_set_size(entry, std::ssize(text));
  archive_write_header(writer, entry);
  archive_write_data(writer, text.data(), text.size());
  archive_entry_free(entry);
  EXPECT_EQ(archive_write_free(writer), ARCHIVE_OK);
  return folder.read("packed");
}

std::string random_lines(int count) {
  Dice dice(count);
  std::string text;
  for (int i = 0; i < count; ++i) text += std::to_string(dice.below(1'000'000'000)) + '\n';
  return text;
}

class Compressor : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(All, Compressor, testing::Values("gzip", "xz", "zstd", "bzip2"),
                         [](const auto& test) { return test.param; });

TEST_P(Compressor, ReadsEmptyLargeAndConcatenatedFiles) {
  const std::string empty = pack("", GetParam());
  EXPECT_EQ(decompressed_lines(empty), Lines{});
  const std::string text = random_lines(50'000);
  EXPECT_TRUE(decompressed_lines(pack(text, GetParam()) + empty + pack("end", GetParam())) ==
              decompressed_lines(text + "end"));
}

TEST_P(Compressor, ReadsAPipeThatStartsWithOneByte) {
  const std::string packed = pack("a\nb\n", GetParam());
  Pipe pipe;
  LineReader reader(pipe.path());
  pipe.send(packed.substr(0, 1));
  EXPECT_FALSE(reader.ready());
  pipe.send(packed.substr(1));
  pipe.close();
  Lines lines;
  for (std::string line; reader.next(line);) lines.push_back(line);
  EXPECT_EQ(lines, (Lines{"a", "b"}));
}

TEST_P(Compressor, RefusesACutInEitherMember) {
  const std::string member = pack(random_lines(20), GetParam());
  for (size_t size = 10; size < 2 * member.size(); ++size) {
    if (size == member.size()) continue;
    EXPECT_THAT(error_of([&] { decompressed_lines((member + member).substr(0, size)); }),
                mentions("/text is cut off or damaged", "again"))
        << size;
  }
}

TEST_P(Compressor, NeverMisreadsADamagedMember) {
  const std::string text = "one\ntwo\n";
  // From the zstd program, since not every version of libarchive writes zstd's checksum.
  const std::string zstd = "\x28\xb5\x2f\xfd\x04\x58\x41\x00\x00"s + text + "\xe6\xa6\x0e\x40";
  const std::string member = GetParam() == "zstd"s ? zstd : pack(text, GetParam());
  const Lines expected = decompressed_lines(text + text);
  for (size_t at = member.size(); at < 2 * member.size(); ++at) {
    std::string damaged = member + member;
    damaged[at] ^= 4;
    try {
      EXPECT_EQ(decompressed_lines(damaged), expected) << at;  // Such as a changed time stamp.
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), mentions("damaged"));
    }
  }
}

TEST_P(Compressor, RefusesATarArchiveInside) {
  EXPECT_THAT(error_of([&] { decompressed_lines(pack("a\n", GetParam(), "pax")); }),
              mentions("/text is a tar archive", "tar -xf"));
}

TEST_P(Compressor, RefusesAFileThatIsCompressedTwice) {
  EXPECT_THAT(error_of([&] { decompressed_lines(pack(pack("a\n", "xz"), GetParam())); }),
              mentions("compressed twice"));
}

TEST(Xz, MayHaveZerosBetweenStreams) {
  const std::string zeros(100'000, '\0');
  EXPECT_EQ(decompressed_lines(pack("a\n", "xz") + zeros + pack("b\n", "xz") + zeros),
            (Lines{"a", "b"}));
}

TEST(Gzip, MayEndInZerosButHasNoneBetweenMembers) {
  const std::string padded = gzip("a\n") + std::string(100'000, '\0');
  EXPECT_EQ(decompressed_lines(padded), Lines{"a"});
  EXPECT_THAT(error_of([&] { decompressed_lines(padded + gzip("b\n")); }), mentions("damaged"));
}

TEST(Gzip, IsRefusedWithAWrongChecksum) {
  std::string damaged = gzip("a\n");
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_THAT(error_of([&] { decompressed_lines(damaged); }), mentions("damaged"));
}

TEST(Zstd, ReadsTheLargestWindowAndSkippableFrames) {
  const std::string frame = "\x28\xb5\x2f\xfd\x00\xa8\x21\x00\x00one\n"s;  // with a window of 2 GiB
  EXPECT_EQ(decompressed_lines(frame + frame), (Lines{"one", "one"}));
  EXPECT_EQ(decompressed_lines("\x50\x2a\x4d\x18\x01\0\0\0x"s + frame), Lines{"one"});
  // Ten bytes that hold 100,000.
  EXPECT_TRUE(decompressed_lines("\x28\xb5\x2f\xfd\x00\xa8\x03\x35\x0cx"s) ==
              Lines{std::string(100'000, 'x')});
}

TEST(Archive, IsRefusedWithTheCure) {
  const std::string text = random_lines(50'000);
  EXPECT_THAT(error_of([&] { decompressed_lines(pack(text, nullptr, "gnutar")); }),
              mentions("tar -xf"));
  EXPECT_THAT(error_of([&] { decompressed_lines(pack(text, nullptr, "zip")); }), mentions("unzip"));
}

TEST(PlainText, MayBeginLikeAMagicNumber) {
  for (const char* start : {"BZh", "BZh9 is how bzip2 starts", "PK", "PK00 is a part", "(", "7z"}) {
    const Lines lines = decompressed_lines(start + repeat("\nmore words", 100));
    EXPECT_EQ(lines.size(), 101);
    EXPECT_EQ(lines.at(0), start);
  }
}

}  // namespace
}  // namespace nmt
