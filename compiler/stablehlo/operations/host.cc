// The operations that reach the application.

#include <string>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/host.h"
#include "compiler/stablehlo/importer.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

constexpr int64_t kStreamCapacity = 4;

Type storedType(const Call& call, size_t result) {
  Type type{call.resultType(result).element, call.resultShape(result)};
  if (call.resultType(result).isComplex) type.shape.emplace_back(2);
  return type;
}

Array fromStored(const Call& call, Builder& b, size_t result, Value value) {
  return call.resultType(result).isComplex ? deinterleaved(b, value) : value;
}

/// A string as it is, and a dictionary as it is written. JAX writes an empty one for none.
std::string configurationOf(const Call& call) {
  for (const std::string_view name : {"mhlo.backend_config", "backend_config"}) {
    if (const Attribute* given = call.find(name)) {
      if (given->word) return *given->word;
      if (given->source != "{}") return std::string(given->source);
    }
  }
  return {};
}

Arrays importCustomCall(const Call& call, Builder& b) {
  const Attribute* called = call.find("called_computations");
  if (called != nullptr && called->entries && !called->entries->empty()) {
    fail("the application's function can't be given a computation");
  }
  call.importer().noteEffect();
  CustomCall op{std::string(call.word("call_target_name")), configurationOf(call)};
  for (size_t index = 0; index < call.resultCount(); ++index) {
    op.results.push_back(storedType(call, index));
  }
  Values operands;
  for (const Array& operand : call.operands()) operands.push_back(interleaved(b, operand));
  Arrays results;
  for (const Value value : b.addNode(op, operands)) {
    results.push_back(fromStored(call, b, results.size(), value));
  }
  return results;
}

/// Each tensor of a feed has a stream of its own.
std::string streamName(std::string_view stem, size_t index, size_t count) {
  return count == 1 ? std::string(stem) : text("{}.{}", stem, index);
}

Arrays importInfeed(const Call& call, Builder& b) {
  call.importer().noteEffect();
  Arrays results;
  for (size_t index = 0; index < call.resultCount(); ++index) {
    const Type type = storedType(call, index);
    const std::optional<Extents> shape = constantsOf(type.shape);
    if (!shape) fail("a stream's chunks must have a fixed shape");
    const std::string name = streamName("infeed", index, call.resultCount());
    const Values read = b.addNode(Infeed{name, kStreamCapacity, type.element, *shape}, {});
    b.require(readDims(b, read.back()).front(), text("the stream \"{}\" has ended", name));
    results.push_back(fromStored(call, b, index, read.front()));
  }
  return results;
}

Arrays importOutfeed(const Call& call, Builder& b) {
  call.importer().noteEffect();
  for (size_t index = 0; index < call.operandCount(); ++index) {
    b.addNode(Outfeed{streamName("outfeed", index, call.operandCount()), kStreamCapacity},
              {interleaved(b, call.operand(index))});
  }
  return {};
}

}  // namespace

OperationTable hostOperations() {
  return {
      {"stablehlo.custom_call", importCustomCall},
      {"stablehlo.infeed", importInfeed},
      {"stablehlo.outfeed", importOutfeed},
  };
}

}  // namespace rlx::compiler::stablehlo
