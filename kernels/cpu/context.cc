#include "kernels/cpu/context.h"

#include <cstdlib>
#include <cstring>

namespace rlx::cpu {
namespace {

Isa detectIsa() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("x86-64-v3")) return Isa::Baseline;
  return __builtin_cpu_supports("x86-64-v4") ? Isa::Avx512 : Isa::Avx2;
#else
  return Isa::Baseline;
#endif
}

Isa cappedIsa() {
  const Isa detected = detectIsa();
  const char* cap = std::getenv("RLX_ISA");
  for (int level = 0; cap != nullptr && level < static_cast<int>(detected); ++level) {
    const auto isa = static_cast<Isa>(level);
    if (std::strcmp(cap, nameOf(isa)) == 0) return isa;
  }
  return detected;
}

}  // namespace

Isa bestIsa() {
  static const Isa best = cappedIsa();
  return best;
}

const char* nameOf(Isa isa) {
  switch (isa) {
    case Isa::Baseline: return "baseline";
    case Isa::Avx2: return "avx2";
    case Isa::Avx512: return "avx512";
  }
  return "unknown";
}

}  // namespace rlx::cpu
