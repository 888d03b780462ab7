// The compiler's front door: a model file in, a plan out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/ir/tensor.h"
#include "compiler/plan/plan_image.h"
#include "compiler/target.h"

namespace rlx::compiler {

struct DimBounds {
  int64_t min = 0;
  int64_t max = 0;
};

/// An extent, or the name of a dimension.
using ShapeEntry = std::variant<int64_t, std::string>;

struct StatePair {
  std::string output;
  std::string input;
};

/// What changes the model's signature.
struct ImportOptions {
  std::map<std::string, DimBounds> dims;                  ///< --dim
  std::map<std::string, std::vector<ShapeEntry>> shapes;  ///< --shape
  std::map<std::string, Tensor> constants;                ///< --const
  std::vector<std::string> outputs;                       ///< --output
  std::vector<std::string> keptInputs;                    ///< --keep-input
  std::vector<StatePair> state;                           ///< --state
  std::map<std::string, std::string> customCalls;         ///< --custom-call
};

/// How the compiler reports while it works. Any of these may be empty.
struct Reporter {
  /// Something that the user should know, though the model compiles.
  std::function<void(std::string_view message)> notice;
  /// A step (the import, a pass, lowering) is about to start, and the previous one has ended.
  std::function<void(std::string_view step)> step;
  /// The final IR as text. It is printed only where this is set.
  std::function<void(std::string_view ir)> finalIr;
};

/// No gradient is taken while `loss` is empty.
struct GradientOptions {
  std::string loss;
  std::vector<std::string> wrt;
  int64_t checkpoints = 0;  ///< 0: a loop saves its whole trajectory.
};

/// How constant matmul and embedding weights are stored.
enum class WeightFormat : uint8_t { Float32, Float16, Int8, Int4 };

/// Who computes the matmuls and convolutions of a CPU plan.
enum class KernelProvider : uint8_t { Native, OneDnn };

struct CompileOptions {
  ImportOptions import;
  bool optimize = true;  ///< False for -O0.
  int unrollTrips = 64;  ///< Loops of up to this many trips may be unrolled.
  bool winograd = true;
  bool verifyEachPass = false;
  Target target = Target::Cpu;
  Precision precision = Precision::Float32;
  CudaOptions cuda;
  KernelProvider kernels = KernelProvider::Native;
  WeightFormat weights = WeightFormat::Float32;
  bool generate = false;
  int64_t maxLength = 0;  ///< With `generate`: of the prompt and what follows. 0: not given.
  GradientOptions gradient;
  Reporter reporter;
};

/// Throws CompileError. Weights are packed only as the returned image is written.
PlanImage compile(const std::filesystem::path& model, const CompileOptions& options);

}  // namespace rlx::compiler
