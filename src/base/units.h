#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>

namespace nmt {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;
constexpr int64_t kGiB = 1024 * kMiB;

inline std::string format_bytes(int64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (bytes >= kGiB) return fmt::format("{:.2f} GiB", value / kGiB);
  if (bytes >= kMiB) return fmt::format("{:.1f} MiB", value / kMiB);
  return fmt::format("{:.0f} KiB", value / kKiB);
}

}  // namespace nmt
