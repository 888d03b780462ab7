// Compiles ONNX text in memory, verifying the IR after every pass.
#pragma once

#include <string>
#include <string_view>

#include "compiler/compile.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/pipeline.h"

namespace rlx::testing {

inline compiler::Graph optimize(std::string_view onnxText, compiler::CompileOptions options = {}) {
  options.verifyEachPass = true;
  return compiler::runPasses(compiler::importText(onnxText, options.signature), options);
}

/// A plan's bytes, which must outlive whatever is loaded from them.
struct PlanBytes {
  explicit PlanBytes(const compiler::PlanImage& image)
      : memory(image.toMemory()), size(static_cast<size_t>(image.size())) {}
  explicit PlanBytes(std::string_view onnxText)
      : PlanBytes(compiler::planOf(optimize(onnxText), {})) {}

  std::span<std::byte> bytes() const { return {memory.get(), size}; }

  compiler::AlignedBytes memory;
  size_t size;
};

}  // namespace rlx::testing
