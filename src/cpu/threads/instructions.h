// The instructions that this CPU has. ONEDNN_MAX_CPU_ISA hides later ones from the project's
// kernels as it does from oneDNN's.
#pragma once

namespace nmt::cpu {

struct Instructions {
  int lanes = 4;        // the floats in a vector: 16 with AVX-512, and 8 with AVX2
  bool onednn = false;  // Whether oneDNN has fast products, which it has from AVX on.
  bool bf16 = false;    // AVX512-BF16, which CPUs with AMX have too
  bool amx = false;
};

Instructions find_instructions();

inline const Instructions& instructions() {
  static const Instructions found = find_instructions();
  return found;
}

}  // namespace nmt::cpu
