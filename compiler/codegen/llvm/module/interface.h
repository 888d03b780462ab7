// All that rlxc knows of librlx_llvm.so. The two come from one build.
#pragma once

#include <cstddef>

namespace rlx::compiler::codegen {

struct LlvmJob {
  const char* text;  ///< A module of LLVM IR.
  const char* triple;
  const char* cpu;
  /// Receives an ELF object or, where `failed` is set, a message. It must not throw.
  void (*receive)(void* user, const char* bytes, size_t size, bool failed);
  void* user;
  bool keepsOrder;  ///< Of the instructions, which LLVM would otherwise schedule.
};

/// A process calls it once.
using LlvmEntry = void (*)(const LlvmJob* job);

inline constexpr const char* kLlvmModule = "librlx_llvm.so";
inline constexpr const char* kLlvmEntry = "rlx_llvm_compile";

}  // namespace rlx::compiler::codegen
