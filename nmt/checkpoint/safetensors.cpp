#include "nmt/checkpoint/safetensors.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "src/base/checksum.h"
#include "src/base/errors.h"
#include "src/base/json.h"
#include "src/base/range.h"

namespace nmt {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr int64_t kSlice = int64_t{1} << 20;  // elements
constexpr int64_t kLengthBytes = 8;           // The header's length opens the file.
constexpr const char* kMetadata = "__metadata__";
constexpr const char* kChecksumKey = "nmt_train.crc32";

int64_t bytes_of(const StoredTensor& tensor) { return tensor.size() * (tensor.int8 ? 1 : 4); }
const char* dtype_of(const StoredTensor& tensor) { return tensor.int8 ? "I8" : "F32"; }
std::string hex(uint32_t crc) { return fmt::format("{:08x}", crc); }

template <class Action>
void for_each_slice(const StoredTensor& tensor, const Action& action) {
  std::vector<float> buffer(std::min(kSlice, tensor.size()));
  for (int64_t first = 0; first < tensor.size(); first += kSlice) {
    action(first, std::span(buffer).first(std::min(kSlice, tensor.size() - first)));
  }
}

bool all_finite(std::span<const float> values) {
  return std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); });
}

// As the file holds them. The result may lie in `buffer`.
std::string_view stored_bytes(const StoredTensor& tensor, std::span<const float> values,
                              std::vector<int8_t>& buffer) {
  if (!tensor.int8) return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
  buffer.assign(values.begin(), values.end());
  return {reinterpret_cast<const char*>(buffer.data()), buffer.size()};
}

// With its length in front. That length does not depend on `crc`.
std::string make_header(const std::vector<StoredTensor>& tensors, uint32_t crc) {
  Json header = {{kMetadata, {{"format", "pt"}, {kChecksumKey, hex(crc)}}}};
  int64_t offset = 0;
  for (const StoredTensor& tensor : tensors) {
    const int64_t end = offset + bytes_of(tensor);
    header[tensor.name] = {
        {"dtype", dtype_of(tensor)}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = to_text(header);
  text.resize(round_up(text.size(), kLengthBytes), ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
}

void overwrite_start(const Path& path, std::string_view bytes) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file.is_open() || ::write(file.number(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    throw Error("cannot write {}: {}", path.string(), std::strerror(errno));
  }
}

// Where the tensor starts in the data, which has `data_bytes` in all.
int64_t checked_offset(const Json& header, const StoredTensor& tensor, int64_t data_bytes) {
  const Json& entry = object_at(header, tensor.name);
  if (const std::string dtype = text_at(entry, "dtype"); dtype != dtype_of(tensor)) {
    throw InputError("{} is {:.20}; convert it to {}", tensor.name, dtype, dtype_of(tensor));
  }
  if (const Json shape = entry.value("shape", Json()); shape != Json(tensor.shape)) {
    throw InputError("{} has the shape {:.60}, but config.json implies [{}]", tensor.name,
                     to_text(shape), fmt::join(tensor.shape, ","));
  }
  const Json range = entry.value("data_offsets", Json());
  if (!range.is_array() || range.size() != 2 || !range[0].is_number_unsigned()) {
    throw InputError("{} has no proper data_offsets", tensor.name);
  }
  const int64_t begin = std::min<uint64_t>(range[0].get<uint64_t>(), data_bytes);
  if (begin + bytes_of(tensor) > data_bytes)
    throw InputError("it ends before {} does", tensor.name);
  if (range[1] != begin + bytes_of(tensor)) {
    throw InputError("the data_offsets of {} do not match its shape", tensor.name);
  }
  return begin;
}

}  // namespace

void write_safetensors(const Path& path, const std::vector<StoredTensor>& tensors,
                       const SliceVisitor& fill) {
  FileWriter file(path, FileWriter::Mode::kTruncate);
  file.write(make_header(tensors, 0));
  uint32_t crc = 0;
  std::vector<int8_t> buffer;
  for (size_t i = 0; i < tensors.size(); ++i) {
    for_each_slice(tensors[i], [&](int64_t first, std::span<float> values) {
      fill(i, first, values);
      if (!all_finite(values)) {
        throw Error("{} is no longer finite, so it was not saved; lower --learning-rate",
                    tensors[i].name);
      }
      const std::string_view bytes = stored_bytes(tensors[i], values, buffer);
      crc = checksum(bytes, crc);
      file.write(bytes);
    });
  }
  file.flush();
  overwrite_start(path, make_header(tensors, crc));
  file.commit();
}

SafetensorsFile::SafetensorsFile(Path path, std::vector<StoredTensor> tensors)
    : path_(std::move(path)), tensors_(std::move(tensors)) {
  // Opening a pipe would wait for a writer.
  if (std::filesystem::is_other(path_)) throw InputError("{} is not a file", path_.string());
  file_ = open_to_read(path_);
  try {
    const std::optional<std::string> expected = read_header();
    std::optional<size_t> not_finite;
    std::vector<int8_t> buffer;
    read([&](size_t tensor, int64_t, std::span<float> values) {
      checksum_ = checksum(stored_bytes(tensors_[tensor], values, buffer), checksum_);
      if (!all_finite(values)) not_finite = tensor;
    });
    if (expected && *expected != hex(checksum_)) throw InputError("its data fail their checksum");
    if (not_finite) throw InputError("{} is not finite", tensors_[*not_finite].name);
  } catch (const InputError& error) {
    throw InputError("{} is damaged, or not this model's: {}", path_.string(), error.what());
  }
}

std::optional<std::string> SafetensorsFile::read_header() {
  uint64_t length = 0;
  read_bytes(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kMaxJsonBytes) throw InputError("its header is over {} bytes long", kMaxJsonBytes);
  std::string text(length, ' ');
  read_bytes(kLengthBytes, std::as_writable_bytes(std::span(text)));
  Json header = parse_json_object(text);

  const int64_t start = kLengthBytes + length;
  const int64_t file_bytes = ::lseek(file_.number(), 0, SEEK_END);
  for (size_t i = 0; i < tensors_.size(); ++i) {
    entries_.push_back({i, start + checked_offset(header, tensors_[i], file_bytes - start)});
    header.erase(tensors_[i].name);
  }
  for (const auto& other : header.items()) {
    if (other.key() != kMetadata) throw InputError("{:.100} is a tensor too many", other.key());
  }

  std::sort(entries_.begin(), entries_.end(), [](Entry a, Entry b) { return a.offset < b.offset; });
  int64_t end = start;
  for (const Entry& entry : entries_) {
    if (entry.offset != end) throw InputError("its tensors overlap or leave gaps");
    end += bytes_of(tensors_[entry.tensor]);
  }
  if (end != file_bytes) throw InputError("it goes on after its last tensor");

  const Json metadata = header.value(kMetadata, Json());
  if (!metadata.contains(kChecksumKey)) return std::nullopt;
  return text_at(metadata, kChecksumKey);
}

void SafetensorsFile::read(const SliceVisitor& take) const {
  for (const Entry& entry : entries_) {
    for_each_slice(tensors_[entry.tensor], [&](int64_t first, std::span<float> values) {
      read_values(entry, first, values);
      take(entry.tensor, first, values);
    });
  }
}

void SafetensorsFile::read(const std::string& name, int64_t first, std::span<float> values) const {
  const auto entry =
      std::ranges::find(entries_, name, [&](Entry one) { return tensors_[one.tensor].name; });
  read_values(*entry, first, values);
}

void SafetensorsFile::read_values(const Entry& entry, int64_t first,
                                  std::span<float> values) const {
  if (!tensors_[entry.tensor].int8)
    return read_bytes(entry.offset + first * int64_t{sizeof(float)},
                      std::as_writable_bytes(values));
  std::vector<int8_t> bytes(values.size());
  read_bytes(entry.offset + first, std::as_writable_bytes(std::span(bytes)));
  std::ranges::copy(bytes, values.begin());
}

void SafetensorsFile::read_bytes(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(file_.number(), bytes.data(), bytes.size(), offset);
    if (count == 0) throw InputError("it ends too soon");
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error("cannot read {}: {}", path_.string(), std::strerror(errno));
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace nmt
