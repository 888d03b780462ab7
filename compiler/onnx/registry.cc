#include "compiler/onnx/registry.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/onnx/operators/standard/grouped.h"
#include "compiler/onnx/operators/standard/packed/packed.h"
#include "compiler/onnx/operators/standard/stateful.h"
#include "compiler/onnx/operators/training/optimizers.h"

namespace rlx::compiler {
namespace {

constexpr std::array kFamilies = {
    activationOperators,    algebraOperators,
    arithmeticOperators,    assemblyOperators,
    attentionOperators,     batchNormalizationOperators,
    branchOperators,        castOperators,
    convolutionOperators,   determinantOperators,
    dropoutOperators,       einsumOperators,
    generatorOperators,     hostOperators,
    indexingOperators,      loopOperators,
    lossOperators,          matmulOperators,
    microsoftOperators,     mlEncoderOperators,
    mlModelOperators,       mlOperators,
    mlTreeOperators,        ngramOperators,
    normalizationOperators, numericOperators,
    optionalOperators,      orderingOperators,
    poolingOperators,       quantizationOperators,
    randomOperators,        recurrentOperators,
    reductionOperators,     regionOperators,
    resizeOperators,        roiOperators,
    samplingGridOperators,  scanOperators,
    selectionOperators,     sequenceOperators,
    shapeOperators,         signalOperators,
    slicingOperators,       groupedOperators,
    optimizerOperators,     packedOperators,
    statefulOperators,      textOperators,
};

std::pair<std::string_view, std::string_view> keyOf(const OperatorEntry& entry) {
  return {entry.domain, entry.name};
}

OperatorTable joinFamilies() {
  OperatorTable all;
  for (const auto family : kFamilies) {
    const OperatorTable table = family();
    all.insert(all.end(), table.begin(), table.end());
  }
  std::ranges::sort(all, {}, keyOf);
  return all;
}

}  // namespace

const OperatorTable& allOperators() {
  static const OperatorTable kAll = joinFamilies();
  return kAll;
}

const OperatorEntry* findOperator(std::string_view domain, std::string_view name) {
  const auto found = std::ranges::equal_range(allOperators(), std::pair(domain, name), {}, keyOf);
  return found.empty() ? nullptr : &found.front();
}

}  // namespace rlx::compiler
