#include "compiler/ir/ops/random.h"

#include "compiler/lower/thunks/dense_operands.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {

bool lowerRandom(const Node& node, Lowering& lowering) {
  flatbuffers::FlatBufferBuilder& tables = lowering.flatBuffer();
  if (const auto* random = node.as<Random>()) {
    const fb::RandomStream stream(random->stream.seed, random->stream.number);
    const auto [reads, writes] = DenseOperands(node, lowering);
    lowering.emit(fb::CreateRandom(tables, writes[0], &stream, random->normal));
  } else if (const auto* sample = node.as<Sample>()) {
    const fb::RandomStream stream(sample->stream.seed, sample->stream.number);
    const auto [reads, writes] = DenseOperands(node, lowering);
    lowering.emit(
        fb::CreateSample(tables, reads[0], reads[1], reads[2], reads[3], writes[0], &stream));
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler
