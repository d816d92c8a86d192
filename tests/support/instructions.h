// Ends a program whose ONEDNN_MAX_CPU_ISA names instructions that this CPU lacks, as skipped.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>

#include "src/cpu/threads/instructions.h"

#ifdef __x86_64__
namespace nmt {

class NamedInstructions : public ::testing::Environment {
  void SetUp() override {
    const std::map<std::string, std::pair<bool, int>> sets = {
        {"SSE41", {__builtin_cpu_supports("sse4.1"), 4}},
        {"AVX2", {__builtin_cpu_supports("avx2"), 8}},
        {"AVX512_CORE", {__builtin_cpu_supports("avx512bw"), 16}},
        {"AVX512_CORE_VNNI", {__builtin_cpu_supports("avx512vnni"), 16}},
        {"AVX512_CORE_BF16", {__builtin_cpu_supports("avx512bf16"), 16}}};
    const char* name = std::getenv("ONEDNN_MAX_CPU_ISA");
    if (name == nullptr || !sets.contains(name)) return;
    const auto [present, lanes] = sets.at(name);
    if (!present) std::_Exit(77);
    ASSERT_EQ(cpu::instructions().lanes, lanes);
    ASSERT_EQ(cpu::instructions().bf16, std::string_view(name).ends_with("BF16"));
  }
};

inline const auto* const kNamedInstructions =
    ::testing::AddGlobalTestEnvironment(new NamedInstructions);

}  // namespace nmt
#endif
