#include "compiler/generation/counted_positions.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// Follows the numbers that are counted from the length.
class Tracer {
 public:
  explicit Tracer(Dim length) : symbols_{length} {}

  void trace(const Region& region) {
    for (const auto& node : region.nodes) {
      bool isCounted = startsCounting(*node) || passesOn(*node);
      for (const auto& nested : node->regions) {
        if (isCounted) std::ranges::for_each(nested->parameters, [&](Value one) { mark(one); });
        trace(*nested);
      }
      for (const auto& nested : node->regions) isCounted = isCounted || hasAny(nested->results);
      if (!isCounted) continue;
      for (const Value result : node->results) mark(result);
      for (const Dim symbol : node->op.definedSymbols()) symbols_.insert(symbol);
    }
  }

  bool hasAny(const Values& values) const {
    return std::ranges::any_of(values, [&](Value value) { return has(value); });
  }

 private:
  bool has(Value value) const { return value && values_.contains(value.id()); }

  void mark(Value value) {
    if (value.element() != ElementType::Bool) values_.insert(value.id());
  }

  bool varies(const Shape& dims) const {
    return std::ranges::any_of(dims, [&](Dim dim) {
      return std::ranges::any_of(symbolsOf(dim), [&](Dim one) { return symbols_.contains(one); });
    });
  }

  /// Whether it has a fixed content, so that reading it at a position gives that position away.
  static bool isTable(Value value) {
    while (value.producer() != nullptr && isView(*value.producer())) {
      value = value.producer()->operand(0);
    }
    return constantOf(value) != nullptr && !splatOf(value);
  }

  bool startsCounting(const Node& node) const {
    if (const auto* dims = node.as<DimValues>()) return varies(dims->values);
    if (const auto* iota = node.as<Iota>()) return varies({iota->length});
    const auto* slice = node.as<Slice>();
    return slice != nullptr && isTable(node.operand(0)) &&
           (varies(slice->starts) || varies(slice->shape));
  }

  bool passesOn(const Node& node) const {
    // The mask and the caches are padded too, so indices into them are right as they are.
    const bool gathers = node.as<Gather>() != nullptr || node.as<GatherTuples>() != nullptr ||
                         node.as<GatherElements>() != nullptr;
    if (gathers && !isTable(node.operand(0))) return has(node.operand(0));
    if (node.as<ScatterTuples>() != nullptr || node.as<ScatterElements>() != nullptr) {
      return has(node.operand(0)) || has(node.operand(2));
    }
    return hasAny(node.operands);
  }

  std::unordered_set<Dim, DimHash> symbols_;
  std::unordered_set<uint32_t> values_;
};

}  // namespace

bool usesLengthAsPosition(const Region& step, Dim length) {
  Tracer tracer(length);
  tracer.trace(step);
  return tracer.hasAny(step.results);
}

}  // namespace rlx::compiler
