// Safetensors files of fp32 or int8 tensors, streamed a slice at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/base/files.h"

namespace nmt {

struct StoredTensor {
  std::string name;
  std::vector<int64_t> shape;
  bool int8 = false;  // Its values are whole numbers, and pass as floats all the same.

  int64_t size() const { return shape.size() == 1 ? shape[0] : shape[0] * shape[1]; }
};

// Fills or takes elements `first` onward of the tensor with this index.
using SliceVisitor = std::function<void(size_t tensor, int64_t first, std::span<float> values)>;

// Writes in place and waits for the disk. Throws at a value that is not finite.
void write_safetensors(const Path& path, const std::vector<StoredTensor>& tensors,
                       const SliceVisitor& fill);

class SafetensorsFile {
 public:
  // Reads the file through, and throws InputError unless it holds just these tensors, all finite,
  // and matches its checksum if it has one. It stays readable even if it is then removed.
  SafetensorsFile(Path path, std::vector<StoredTensor> tensors);

  void read(const SliceVisitor& take) const;
  void read(const std::string& name, int64_t first, std::span<float> values) const;
  uint32_t data_checksum() const { return checksum_; }

 private:
  struct Entry {
    size_t tensor;
    int64_t offset;  // from the start of the file
  };

  std::optional<std::string> read_header();  // Returns the checksum.
  void read_values(const Entry& entry, int64_t first, std::span<float> values) const;
  void read_bytes(int64_t offset, std::span<std::byte> bytes) const;

  Path path_;
  Descriptor file_;
  std::vector<StoredTensor> tensors_;
  std::vector<Entry> entries_;  // in the file's order
  uint32_t checksum_ = 0;
};

}  // namespace nmt
