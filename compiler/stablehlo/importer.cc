#include "compiler/stablehlo/importer.h"

#include <algorithm>

#include "compiler/ir/ops/views.h"
#include "compiler/stablehlo/registry.h"
#include "compiler/stablehlo/repeated_calls.h"

namespace rlx::compiler::stablehlo {
namespace {

/// Inlining may make this many operations, and this many more for each that is written.
constexpr int64_t kMaxInlined = 250'000;
constexpr int64_t kMaxInlinedPerWritten = 32;

std::string typeText(const Array& x) {
  if (!x.isComplex()) return x.real.type().text();
  return text("complex{}{}", 2 * traitsOf(x.element()).bits, shapeText(x.shape()));
}

/// x with the extents that `type` fixes.
Array conformed(Builder& b, const Array& x, const TensorType& type, std::string_view what) {
  bool fits =
      x.element() == type.element && x.isComplex() == type.isComplex && x.rank() == type.rank();
  Shape shape = x.shape();
  for (int axis = 0; fits && axis < x.rank(); ++axis) {
    const int64_t extent = type.shape[axis];
    if (extent == TensorType::kDynamic || shape[axis] == extent) continue;
    fits = !shape[axis].isConstant();
    if (fits) {
      b.require(isEqual(shape[axis], extent), "an extent is {}, but is declared as {}",
                {shape[axis], extent});
    }
    shape[axis] = extent;
  }
  if (!fits) fail("{} is {}, but is declared as {}", what, typeText(x), type.text());
  return eachPart(x, [&](Value part) { return reshape(b, part, shape); });
}

/// Whether its results have no elements, and it does nothing else. So no importer meets the many
/// ways in which a window, a slice or an index means nothing for an empty tensor.
bool computesNothing(const Call& call) {
  for (size_t index = 0; index < call.resultCount(); ++index) {
    const TensorType& type = call.resultType(index);
    if (!type.isStatic() || elementCount(type.shape) > 0) return false;
  }
  for (const std::string_view end : {"call", "case", "composite", "feed", ".if", "while"}) {
    if (call.operation().name.ends_with(end)) return false;
  }
  return call.resultCount() > 0;
}

}  // namespace

Arrays Frame::read(const Slots& slots) const {
  Arrays arrays;
  arrays.reserve(slots.size());
  for (const Slot slot : slots) arrays.push_back(values[slot]);
  return arrays;
}

Importer::Importer(const CallGraph& calls, Builder& b) : calls_(calls), b_(b) {}

void Importer::bind(Frame& frame, const Slots& slots, const Arrays& arrays, std::string_view what) {
  if (arrays.size() != slots.size()) {
    fail("it has {} {}s, but {} are declared", arrays.size(), what, slots.size());
  }
  for (size_t index = 0; index < slots.size(); ++index) {
    const Slot slot = slots[index];
    frame.values[slot] =
        conformed(b_, arrays[index], frame.function.types[slot], text("{} {}", what, index));
  }
}

Arrays Importer::call(const FunctionSpec& function, const Arrays& arguments) {
  CallKey key{&function, {}};
  for (const Value part : partsOf(arguments)) key.second.push_back(part.id());
  for (const auto& calls : earlierCalls_) {
    if (const auto found = calls.find(key); found != calls.end()) return found->second;
  }
  const int64_t earlierEffects = effectCount_;
  Frame frame(function);
  Arrays results = importBlock(frame, function.body, arguments);
  if (effectCount_ == earlierEffects) earlierCalls_.back().emplace(std::move(key), results);
  return results;
}

// An error ends the whole import, so nothing here is restored after one.
Arrays Importer::inRegion(const std::function<Arrays()>& import) {
  earlierCalls_.emplace_back();
  Arrays results = import();
  earlierCalls_.pop_back();
  return results;
}

uint32_t Importer::newRandomStream() {
  noteEffect();
  return randomStreams_++;
}

Arrays Importer::importBlock(Frame& frame, const Block& block, const Arrays& arguments) {
  if (++depth_ > kMaxCallDepth) fail("calls and regions nest over {} deep", kMaxCallDepth);
  bind(frame, block.parameters, arguments, "argument");
  const std::vector<size_t> repeated = findRepeatedCalls(calls_, block);
  for (size_t index = 0; index < block.operations.size(); ++index) {
    if (repeated.empty() || index != repeated.front()) {
      importOperation(frame, block.operations[index]);
    } else {
      importAsLoop(*this, frame, block, repeated);
      index = repeated.back();
    }
  }
  --depth_;
  return frame.read(block.results);
}

Arrays Importer::resultsOf(Frame& frame, const Operation& operation) {
  const int64_t limit = kMaxInlined + kMaxInlinedPerWritten * calls_.writtenSize();
  importedCount_ += 1 + std::ssize(operation.operands) / 8;
  if (importedCount_ > limit) {
    fail(
        "with its calls inlined, the program has over {} operations\n"
        "  write the repetition as a loop, such as lax.scan",
        limit);
  }
  const Call call(*this, frame, operation, frame.read(operation.operands));
  if (computesNothing(call)) {
    Arrays results;
    for (size_t index = 0; index < call.resultCount(); ++index) {
      results.push_back(zeros(b_, call.resultType(index), call.resultShape(index)));
    }
    return results;
  }
  const OperationEntry* entry = findOperation(registeredName(operation));
  return (entry != nullptr ? entry : findOperation(operation.name))->import(call, b_);
}

void Importer::importOperation(Frame& frame, const Operation& operation) {
  const std::shared_ptr<const Origin> outer = b_.origin();
  const auto origin = std::make_shared<Origin>(operation.position.text(), operation.name);
  try {
    b_.setOrigin(origin);
    bind(frame, operation.results, resultsOf(frame, operation), "result");
  } catch (const CompileError& error) {
    if (error.located()) throw;
    const std::string name = registeredName(operation);
    throw CompileError(text("{}: {}{}: {}", origin->name,
                            name.starts_with('@') ? "custom call " : "", name, error.what()),
                       true);
  }
  b_.setOrigin(outer);
}

}  // namespace rlx::compiler::stablehlo
