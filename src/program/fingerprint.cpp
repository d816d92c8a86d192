#include "src/program/fingerprint.h"

#include <cstring>
#include <unordered_map>

#include "src/base/fields.h"
#include "src/base/random.h"

namespace nmt {
namespace {

struct Hash {
  template <class... Values>
  void add_all(const Values&... values) {
    (add(values), ...);
  }

  void add(const void* /*host memory*/) {}
  void add(void* /*host memory*/) {}

  void add(const Tensor& tensor) {
    add(static_cast<bool>(tensor));
    if (!tensor) return;
    const Buffer& buffer = *tensor.buffer;
    add_all(buffer.temporary, tensor.offset, tensor.rows, tensor.cols, tensor.stride, tensor.type,
            tensor.layout);
    if (buffer.temporary >= 0) return;
    // Only a GPU's graphs depend on addresses, which differ with each batch that is decoded.
    if (buffer.device->spec().kind != DeviceKind::kCpu) return add_all(buffer.address);
    add(numbers.try_emplace(&buffer, numbers.size()).first->second);
  }

  template <class T>
  void add(const T& value) {
    if constexpr (std::ranges::range<T>) {
      add(std::size(value));
      for (const auto& item : value) add(item);
    } else if constexpr (PlainStruct<T>) {
      std::apply([this](const auto&... fields) { this->add_all(fields...); }, fields_of(value));
    } else {
      static_assert(std::is_scalar_v<T>);
      uint64_t bits = 0;
      std::memcpy(&bits, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression): pointers too
      key = derive_key(key, bits);
    }
  }

  uint64_t key = 0;
  std::unordered_map<const Buffer*, size_t> numbers;  // in order of appearance
};

}  // namespace

uint64_t fingerprint(const Program& program) {
  Hash hash;
  hash.add_all(program.max_in_flight, program.defer);
  for (const Buffer& buffer : program.temporaries()) hash.add_all(buffer.device, buffer.bytes);
  for (const Task& task : program.tasks()) {
    hash.add_all(task.stream(), task.traits.micro_batch, task.traits.deferrable,
                 task.operation.index());
    std::visit([&](const auto& op) { hash.add(op); }, task.operation);
  }
  return hash.key;
}

}  // namespace nmt
