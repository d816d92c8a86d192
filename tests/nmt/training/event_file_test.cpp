#include <gmock/gmock.h>

#include <cstring>

#include "nmt/training/metrics_log.h"
#include "tests/support/temp_folder.h"

namespace nmt {
namespace {

using namespace std::string_literals;
using testing::_;
using testing::ElementsAre;

constexpr const char* kFile = "events.out.tfevents.nmt_train";

// CRC-32C from its definition, masked as TensorFlow does.
uint32_t masked_crc(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82f63b78U);
  }
  return ((~crc >> 15) | (~crc << 17)) + 0xa282ead8U;
}

// Checks each record's frame, and gives its event without the time.
std::vector<std::string> events_in(const std::string& file) {
  const auto number_at = [&](size_t offset) {
    uint32_t number = 0;
    std::memcpy(&number, file.substr(offset, 4).data(), 4);
    return number;
  };
  std::vector<std::string> events;
  for (size_t at = 0; at < file.size(); at += 16 + number_at(at)) {
    const std::string event = file.substr(at + 12, number_at(at));
    EXPECT_EQ(number_at(at + 8), masked_crc(file.substr(at, 8)));
    EXPECT_EQ(number_at(at + 12 + event.size()), masked_crc(event));
    EXPECT_EQ(event.at(0), '\x09');
    events.push_back(event.substr(9));
  }
  return events;
}

TEST(EventFile, HoldsTheLogsFiguresAndIsRewoundWithIt) {
  const std::string version = "\x10\0\x1a\x0d"s + "brain.Event:2";
  const std::string train = "\x10\xac\x02\x2a\x13\x0a\x11\x0a\x0atrain/loss\x15\0\0\xc0\x3f"s;
  const std::string valid = "\x10\xac\x02\x2a\x13\x0a\x11\x0a\x0avalid/bleu\x15\0\0\0\x40"s;
  const TempFolder folder;
  const auto kept = [&](const Progress& progress) {
    const MetricsLog log(folder / "log", progress);
    return events_in(folder.read(kFile));
  };
  {
    MetricsLog log(folder / "log", {});
    log.write("train", 300, {{"loss", 1.5}});
    log.write("valid", 300, {{"bleu", 2}});
    log.write("train", 301, {{"loss", 1}});
  }
  const std::string whole = folder.read(kFile);
  EXPECT_THAT(kept({.step = 300}), ElementsAre(version, train, valid));
  EXPECT_THAT(kept({.step = 300, .validation_due = true}), ElementsAre(version, train));
  MetricsLog(folder / "log", {.step = 300}).write("valid", 300, {{"bleu", 2}});
  EXPECT_THAT(kept({.step = 300}), ElementsAre(version, train, valid));
  EXPECT_THAT(kept({.step = 299}), ElementsAre(version));

  folder.write(kFile, whole.substr(0, whole.size() - 3));  // as a kill may leave it
  EXPECT_THAT(kept({.step = 301}), ElementsAre(version, train, valid));
  folder.write(kFile, std::string(50, '\xff'));
  EXPECT_THAT(kept({.step = 301}), ElementsAre(version));
}

TEST(EventFile, HoldsEachSetsFiguresAndSamplesAndDropsThemWithTheirValidation) {
  const std::string bleu = "\x10\x07\x2a\x1c\x0a\x1a\x0a\x13valid_set/news/bleu\x15\0\0\0\x40"s;
  const std::string samples =
      "\x10\x07\x2a\x22\x0a\x20\x0a\x0csamples/news\x42\x06\x08\x07\x42\x02hi"
      "\x4a\x08\x0a\x06\x0a\x04text"s;
  const TempFolder folder;
  {
    MetricsLog log(folder / "log", {});
    log.write("valid_set", 7, {{"bleu", 2}}, "news");
    log.write_samples("news", 7, "hi");
    log.write("valid_set", 7, {}, "\"train\"");
  }
  const std::string lines = R"({"event":"valid_set","step":7,"set":"news","bleu":2.0})"
                            "\n"
                            R"({"event":"valid_set","step":7,"set":"\"train\""})"
                            "\n";
  const MetricsLog validated(folder / "log", {.step = 7});
  EXPECT_THAT(events_in(folder.read(kFile)), ElementsAre(_, bleu, samples, _));
  EXPECT_EQ(folder.read("log"), lines);
  const MetricsLog interrupted(folder / "log", {.step = 7, .validation_due = true});
  EXPECT_THAT(events_in(folder.read(kFile)), ElementsAre(_));
  EXPECT_EQ(folder.read("log"), "");
}

}  // namespace
}  // namespace nmt
