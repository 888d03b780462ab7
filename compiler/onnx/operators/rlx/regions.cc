#include "compiler/onnx/operators/rlx/regions/importers.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {

OperatorTable regionOperators() {
  return {
      {kRlxDomain, "DynamicSlice", importDynamicSlice},
      {kRlxDomain, "DynamicUpdateSlice", importDynamicUpdateSlice},
      {kRlxDomain, "Map", importMap},
      {kRlxDomain, "Pad", importInteriorPad},
      {kRlxDomain, "Reduce", importCustomReduce},
      {kRlxDomain, "ReduceWindow", importReduceWindow},
      {kRlxDomain, "Scatter", importSliceScatter},
      {kRlxDomain, "SelectAndScatter", importSelectAndScatter},
      {kRlxDomain, "Sort", importSort},
  };
}

}  // namespace rlx::compiler
