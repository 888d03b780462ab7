// Compiles one Highway source for each instruction set, and picks among the results by Isa.
// Highway's own dispatch is not used: it needs its library, and can't differ between sessions.
//
//   #include "kernels/cpu/dispatch.h"  // before any Highway header
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "kernels/cpu/example.cc"
//   #include <hwy/foreach_target.h>
//   #include <hwy/highway.h>
//
//   HWY_BEFORE_NAMESPACE();
//   namespace rlx::cpu::HWY_NAMESPACE { void scaleBlock(...) {...} }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace rlx::cpu { void scale(const Context& c, ...) { RLX_FOR_ISA(c.isa, scaleBlock)(...); }
//   } #endif
#pragma once

#include <array>
#include <cstddef>

#include "kernels/cpu/context.h"

#define HWY_HEADER_ONLY
#define HWY_DISABLE_PCLMUL_AES

// HWY_COMPILE_ONLY_STATIC is also set for static analysis, which needs to see one target only.
#if defined(__x86_64__) && !defined(HWY_COMPILE_ONLY_STATIC)
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3))
#define RLX_ISA_TABLE(...)                                           \
  std::array {                                                       \
    &N_SSE2::__VA_ARGS__, &N_AVX2::__VA_ARGS__, &N_AVX3::__VA_ARGS__ \
  }
#else
#ifndef HWY_COMPILE_ONLY_STATIC
#define HWY_COMPILE_ONLY_STATIC
#endif
#define RLX_ISA_TABLE(...)                                                  \
  std::array {                                                              \
    &HWY_STATIC_NAMESPACE::__VA_ARGS__, &HWY_STATIC_NAMESPACE::__VA_ARGS__, \
        &HWY_STATIC_NAMESPACE::__VA_ARGS__                                  \
  }
#endif

/// The address of the per-target function or table, as built for `isa`.
#define RLX_FOR_ISA(isa, ...)                                  \
  ([](size_t level) {                                          \
    static constexpr auto kTable = RLX_ISA_TABLE(__VA_ARGS__); \
    return kTable[level];                                      \
  }(static_cast<size_t>(isa)))
