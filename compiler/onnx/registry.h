// The operators that have an importer. Each file in operators/ holds one family and its table.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "compiler/onnx/graph/node.h"

namespace rlx::compiler {

inline constexpr std::string_view kOnnxDomain;
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kRlxDomain = "ai.rlx";

struct Item;
using Items = std::vector<Item>;

/// Gives the node's only output, all of its outputs, or outputs that may not be tensors.
using Importer =
    std::variant<Value (*)(const OnnxNode&, Builder&), Values (*)(const OnnxNode&, Builder&),
                 Items (*)(const OnnxNode&, Builder&)>;

/// One row serves every opset: the importer asks `node.opset()` where the meaning changed.
struct OperatorEntry {
  std::string_view domain;
  std::string_view name;
  Importer importer;
};

using OperatorTable = std::vector<OperatorEntry>;

/// Sorted by domain and name.
const OperatorTable& allOperators();
/// Null where there is none.
const OperatorEntry* findOperator(std::string_view domain, std::string_view name);

OperatorTable activationOperators();
OperatorTable algebraOperators();
OperatorTable arithmeticOperators();
OperatorTable assemblyOperators();
OperatorTable attentionOperators();
OperatorTable batchNormalizationOperators();
OperatorTable branchOperators();
OperatorTable castOperators();
OperatorTable convolutionOperators();
OperatorTable determinantOperators();
OperatorTable dropoutOperators();
OperatorTable einsumOperators();
OperatorTable generatorOperators();
OperatorTable hostOperators();
OperatorTable indexingOperators();
OperatorTable loopOperators();
OperatorTable lossOperators();
OperatorTable matmulOperators();
OperatorTable microsoftOperators();
OperatorTable mlEncoderOperators();
OperatorTable mlModelOperators();
OperatorTable mlOperators();
OperatorTable mlTreeOperators();
OperatorTable ngramOperators();
OperatorTable normalizationOperators();
OperatorTable numericOperators();
OperatorTable optionalOperators();
OperatorTable orderingOperators();
OperatorTable poolingOperators();
OperatorTable quantizationOperators();
OperatorTable randomOperators();
OperatorTable recurrentOperators();
OperatorTable reductionOperators();
OperatorTable regionOperators();
OperatorTable resizeOperators();
OperatorTable roiOperators();
OperatorTable samplingGridOperators();
OperatorTable scanOperators();
OperatorTable selectionOperators();
OperatorTable sequenceOperators();
OperatorTable shapeOperators();
OperatorTable signalOperators();
OperatorTable slicingOperators();
OperatorTable textOperators();

}  // namespace rlx::compiler
