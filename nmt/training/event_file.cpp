// The file is a series of records: a length, its checksum, an Event protocol buffer, its checksum.
//
//   Event      { 1: double wall_time, 2: int64 step, 3: string file_version or 5: Summary }
//   Summary    { 1: repeated Value }
//   Value      { 1: string tag, 2: float simple_value or 8: Tensor and 9: Metadata }
//   Tensor     { 1: enum dtype, 8: bytes string_val }
//   Metadata   { 1: PluginData }
//   PluginData { 1: string plugin_name }
#include "nmt/training/event_file.h"

#include <fmt/format.h>

#include <bit>
#include <boost/crc.hpp>
#include <chrono>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace nmt {
namespace {

enum Field : uint8_t {
  kWallTime = 1,
  kStep = 2,
  kFileVersion = 3,
  kSummary = 5,
  kValue = 1,
  kTag = 1,
  kSimpleValue = 2,
  kTensor = 8,
  kMetadata = 9,
  kDtype = 1,
  kStringValue = 8,
  kPluginData = 1,
  kPluginName = 1
};

constexpr int kStringDtype = 7;
constexpr size_t kHeaderBytes = sizeof(uint64_t) + sizeof(uint32_t);
constexpr size_t kFrameBytes = kHeaderBytes + sizeof(uint32_t);

template <class T>
std::string bytes_of(T value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Followed by their CRC-32C, masked as TensorFlow does.
std::string checked(std::string_view bytes) {
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return std::string(bytes) + bytes_of(std::rotr<uint32_t>(crc.checksum(), 15) + 0xa282ead8U);
}

std::string record_of(std::string_view event) {
  return checked(bytes_of<uint64_t>(event.size())) + checked(event);
}

// An event that is well framed but not ours counts as stale.
bool is_stale(std::string_view bytes, const EventFile::Filter& stale) try {
  protozero::pbf_reader event(bytes.data(), bytes.size());
  const int64_t step = event.next(kStep, protozero::pbf_wire_type::varint) ? event.get_int64() : 0;
  for (const Field field : {kSummary, kValue}) {
    if (!event.next(field, protozero::pbf_wire_type::length_delimited)) return false;
    event = event.get_message();
  }
  if (!event.next(kTag, protozero::pbf_wire_type::length_delimited)) return false;
  const std::string tag = event.get_string();
  return stale(tag.substr(0, tag.find('/')), step);
} catch (const protozero::exception&) {
  return true;
}

size_t bytes_to_keep(std::string_view file, const EventFile::Filter& stale) {
  std::string_view rest = file;
  while (rest.size() >= kFrameBytes) {
    uint64_t size = 0;
    std::memcpy(&size, rest.data(), sizeof size);
    const std::string_view event = rest.substr(kHeaderBytes, size);
    if (!rest.starts_with(record_of(event)) || is_stale(event, stale)) break;
    rest.remove_prefix(kFrameBytes + size);
  }
  return file.size() - rest.size();
}

}  // namespace

EventFile::EventFile(const Path& path, const Filter& stale)
    : file_(path, FileWriter::Mode::kAppend) {
  const size_t bytes = bytes_to_keep(MappedFile(path).bytes(), stale);
  std::filesystem::resize_file(path, bytes);
  if (bytes == 0) write_event(0, kFileVersion, "brain.Event:2");
}

void EventFile::write(std::string_view group, int64_t step, const Fields& fields) {
  std::string summary;
  protozero::pbf_writer writer(summary);
  for (const auto& [name, value] : fields) {
    protozero::pbf_writer entry(writer, kValue);
    entry.add_string(kTag, fmt::format("{}/{}", group, name));
    entry.add_float(kSimpleValue, static_cast<float>(value));
  }
  write_event(step, kSummary, summary);
}

void EventFile::write_text(std::string_view tag, int64_t step, std::string_view markdown) {
  std::string summary;
  protozero::pbf_writer writer(summary);
  protozero::pbf_writer entry(writer, kValue);
  entry.add_string(kTag, tag.data(), tag.size());
  protozero::pbf_writer tensor(entry, kTensor);
  tensor.add_enum(kDtype, kStringDtype);
  tensor.add_bytes(kStringValue, markdown.data(), markdown.size());
  tensor.commit();
  protozero::pbf_writer metadata(entry, kMetadata);
  protozero::pbf_writer(metadata, kPluginData).add_string(kPluginName, "text");
  metadata.commit();
  entry.commit();
  write_event(step, kSummary, summary);
}

void EventFile::write_event(int64_t step, int field, const std::string& content) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  std::string event;
  protozero::pbf_writer writer(event);
  writer.add_double(kWallTime, now.count());
  writer.add_int64(kStep, step);
  writer.add_string(field, content);
  file_.write(record_of(event));
  file_.flush();
}

}  // namespace nmt
