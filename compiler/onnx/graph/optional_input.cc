#include "compiler/onnx/graph/optional_input.h"

#include <utility>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {

Item addOptionalInput(Builder& b, const std::string& name, const Type& type) {
  const Dim presence = b.graph().dims()->symbol("has_" + name, {0, 1});
  const Value given = b.addInput({.name = name, .presence = presence}, type);
  const Value isPresent = dimScalar(b, presence, ElementType::Bool);
  // Loops and branches pass an empty optional on as a tensor, so zeros must stand in for it.
  Regions branches;
  branches.push_back(b.buildRegion({}, [&](const Values& /*parameters*/) {
    return Values{broadcastTo(b, scalarLike(b, 0, given), type.shape)};
  }));
  branches.push_back(
      b.buildRegion({}, [&](const Values& /*parameters*/) { return Values{given}; }));
  Item item = buildCase(b, isPresent, std::move(branches)).front();
  item.isPresent = isPresent;
  return item;
}

}  // namespace rlx::compiler
