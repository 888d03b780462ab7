// What users may change of a model's inputs and outputs.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/tensor.h"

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

struct SignatureOptions {
  std::map<std::string, DimBounds> dims;                  ///< --dim
  std::map<std::string, std::vector<ShapeEntry>> shapes;  ///< --shape
  std::map<std::string, Tensor> constants;                ///< --const
  std::vector<std::string> outputs;                       ///< --output
  std::vector<std::string> keptInputs;                    ///< --keep-input
  std::vector<StatePair> state;                           ///< --state
  std::map<std::string, std::string> customCalls;         ///< --custom-call
  /// The constants that came as void arrays, and hold bits of a type that NumPy lacks.
  std::set<std::string> untypedConstants;
  /// For each constant that came by `--const FILE`, that file. The model may have no such input.
  std::map<std::string, std::string> offeredConstants;
};

/// No gradient is taken while `loss` is empty.
struct GradientOptions {
  std::string loss;
  std::vector<std::string> wrt;
  int64_t checkpoints = 0;  ///< 0: a loop saves its whole trajectory.
};

}  // namespace rlx::compiler
