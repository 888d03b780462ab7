// Elementwise programs as CUDA C, in the terms of kernels/cuda/generated.cuh.
#pragma once

#include <optional>
#include <string>

#include "kernels/program.h"

namespace rlx::compiler {

/// A kernel without its name, so that equal ones can be compiled once.
struct KernelSource {
  std::string parameter;  ///< The type of `arguments`.
  int threads = 0;        ///< The most in a block.
  std::string body;

  auto operator<=>(const KernelSource&) const = default;
};

/// Empty for a type that generated code can't compute in.
std::string_view deviceTypeName(ElementType type);
/// What in the program has no device form, if anything.
std::optional<std::string> obstacleIn(const Program& program);

/// Declares the lambda `compute(inputs..., outputs&...)`, which reports to `reporter`.
std::string programLambda(const Program& program);

KernelSource elementwiseKernel(const Program& program);
/// The program's inputs are the carries, the scanned rows and the invariants.
KernelSource recurrenceKernel(const Program& program, int carries, int scanned);

}  // namespace rlx::compiler
