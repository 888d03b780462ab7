// Chains of convolutions, whose inner results get no buffer.
#include "compiler/ir/chain.h"

#include <algorithm>

#include "compiler/ir/ops/constants.h"
#include "compiler/lower/thunks/dense.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

void lowerPrimitive(const Node& node, const ConvChain& /*op*/, Lowering& lowering) {
  std::vector<const Node*> links;
  for (const auto& inner : node.regions.front()->nodes) {
    if (inner->as<Conv>() != nullptr) links.push_back(inner.get());
    if (const auto* check = inner->as<Check>()) lowering.check(check->requirement);
  }
  const Value image = links.front()->operand(0);
  const View x = lowering.input(image, imageLayout(image));
  std::vector<flatbuffers::Offset<fb::ChainLink>> tables;
  for (const Node* link : links) {
    const Conv& conv = *link->as<Conv>();
    const Value residual = link->operand(Epilogue::kResidual);
    const auto source = std::ranges::find(links, residual ? residual.producer() : nullptr);
    const bool isInner = source != links.end();
    const auto epilogue = epilogueTable(*link, lowering, !isInner);
    const OperandOffset weights = lowering.read(filterPanels(*link, lowering));
    const auto window = windowTables(link->operand(1).shape(), conv.sliding, lowering);
    const uint32_t height = lowering.expression(link->result().dim(1));
    const uint32_t width = lowering.expression(link->result().dim(2));
    const uint32_t channels = lowering.expression(link->result().dim(3));
    tables.push_back(fb::CreateChainLinkDirect(
        lowering.flatBuffer(), weights, &window, conv.groups, height, width, channels, epilogue,
        isInner ? static_cast<int32_t>(source - links.begin()) : -1));
  }
  const View y = lowering.output(node.result(), Layout::Rows);
  const OperandOffset source = lowering.read(x);
  lowering.emit(
      fb::CreateConvolutionChainDirect(lowering.flatBuffer(), source, lowering.write(y), &tables));
}

}  // namespace rlx::compiler
