#include "src/cpu/threads/instructions.h"

#include <dnnl.h>

namespace nmt::cpu {

Instructions find_instructions() {
#ifdef __x86_64__
  // A set's number has the bits of all that it includes.
  const auto has = [](unsigned set) { return (dnnl_get_effective_cpu_isa() & set) == set; };
  const bool avx2 = has(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma");
  return {.lanes = has(dnnl_cpu_isa_avx512_core) ? 16 : (avx2 ? 8 : 4),
          .onednn = has(dnnl_cpu_isa_avx),
          .bf16 = has(dnnl_cpu_isa_avx512_core_bf16),
          .amx = has(dnnl_cpu_isa_avx512_core_amx)};
#else
  return {};
#endif
}

}  // namespace nmt::cpu
