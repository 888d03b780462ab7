#include "compiler/lower/lowering.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"
#include "compiler/lower/cuda/placement.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/native.h"
#include "compiler/lower/thunks/families.h"

namespace rlx::compiler {
namespace {

/// A result that is only a part of a part, and so on, further than this is copied instead.
constexpr int kMaxWishDepth = 64;

/// Whether the node does nothing, because all that it gives is empty.
bool givesNothing(const Node& node) {
  return !node.results.empty() && node.regions.empty() && node.op.effect() == Effect::None &&
         node.op.definedSymbols().empty() &&
         std::ranges::all_of(node.results, [](Value result) { return result.count() == 0; });
}

}  // namespace

Lowering::Lowering(const Graph& graph, const LoweringOptions& options)
    : graph_(graph),
      options_(options),
      native_(std::make_unique<NativeLowering>(*this)),
      values_(graph.valueCount()) {
  findLastUses(graph.body());
}

Lowering::~Lowering() = default;

void Lowering::findLastUses(const Region& region) {
  int64_t position = 0;
  const auto use = [&](Value value) {
    if (value.region() == &region) values_[value.id()].lastUse = position;
  };
  for (const auto& node : region.nodes) {
    forEachUsedValue(*node, use);
    std::ranges::for_each(node->results, use);
    for (const auto& nested : node->regions) findLastUses(*nested);
    ++position;
  }
  std::ranges::for_each(region.results, use);
}

void Lowering::findWishes(const Region& region,
                          const std::vector<std::optional<Destination>>& destinations) {
  const auto wish = [&](Value value, const Wish& where) {
    std::optional<Wish>& slot = values_[value.id()].wish;
    if (value.region() == &region && !slot && where.depth <= kMaxWishDepth) slot = where;
  };
  for (size_t index = 0; index < destinations.size(); ++index) {
    if (destinations[index]) wish(region.results[index], {.destination = destinations[index]});
  }
  for (auto next = region.nodes.rbegin(); next != region.nodes.rend(); ++next) {
    const Node& node = **next;
    const bool isConcat = node.as<Concat>() != nullptr;
    if (!isConcat && node.as<Reshape>() == nullptr) continue;
    const std::optional<Wish>& onward = values_[node.result().id()].wish;
    if (!isConcat && !onward) continue;
    const int depth = onward ? onward->depth + 1 : 0;
    Dim start = 0;
    for (const Value operand : node.operands) {
      wish(operand, {.user = &node, .start = start, .depth = depth});
      if (isConcat) start = start + operand.dim(node.as<Concat>()->axis);
    }
  }
}

Lowering::BufferState& Lowering::stateOf(BufferId buffer) {
  if (buffer >= bufferStates_.size()) bufferStates_.resize(buffer + 1);
  return bufferStates_[buffer];
}

void Lowering::define(Value value, const View& view) {
  ValueState& state = values_[value.id()];
  state.view = view;
  if (!isLocal(view.buffer)) return;
  int64_t& lastUse = stateOf(view.buffer).lastUse;
  lastUse = std::max(lastUse, state.lastUse);
}

void Lowering::allowOverwriting(BufferId window) {
  stateOf(window).isOverwritableWindow = true;
}

View Lowering::input(Value value, Layout layout) {
  std::optional<View>& known = values_[value.id()].view;
  // A constant becomes weights only here, since a thunk may prefer a packed form of it.
  if (!known) known = weights(*constantOf(value));
  if (satisfies(*known, layout)) return *known;
  const View dense = temporary(value.type());
  copy(*known, dense);
  // Later users may share the copy, unless they run outside the schedule that made it.
  if (isLocal(known->buffer) && constantOf(value) == nullptr) define(value, dense);
  return dense;
}

std::optional<View> Lowering::deadOperand(Value result, const std::vector<size_t>& overwritable) {
  for (const size_t candidate : overwritable) {
    const Value operand = node_->operand(candidate);
    if (!operand || !values_[operand.id()].view) continue;
    View view = *values_[operand.id()].view;
    const BufferState& state = stateOf(view.buffer);
    const bool isOurs = kindOf(view.buffer) == fb::BufferKind::Arena || state.isOverwritableWindow;
    if (!isOurs || !isLocal(view.buffer) || state.lastUse > position_ ||
        state.overwrittenAt == position_ || view.shape != result.shape() ||
        elementSize(view.element) != elementSize(result.element()) ||
        sizeOf(view.buffer) != bytesOf(result.type()) || !satisfies(view, Layout::Dense)) {
      continue;
    }
    // Every use of that buffer by this node must be one that tolerates being overwritten.
    int64_t otherUses = 0;
    const auto viewOf = [&](Value value) -> const View* {
      const std::optional<View>& known = values_[value.id()].view;
      return known && known->buffer == view.buffer ? &*known : nullptr;
    };
    forEachUsedValue(*node_, [&](Value used) { otherUses += viewOf(used) != nullptr ? 1 : 0; });
    for (const size_t position : overwritable) {
      const View* other = node_->operand(position) ? viewOf(node_->operand(position)) : nullptr;
      otherUses -= other != nullptr && showSameElements(*other, view) ? 1 : 0;
    }
    if (otherUses > 0) continue;
    view.element = result.element();
    return view;
  }
  return {};
}

bool Lowering::isKnownYet(const Shape& dims) const {
  return std::ranges::all_of(dims, [&](Dim dim) {
    return std::ranges::all_of(symbolsOf(dim),
                               [&](Dim symbol) { return knownSymbols_.contains(symbol); });
  });
}

std::optional<View> Lowering::wishedView(Value value) {
  const std::optional<Wish>& wish = values_[value.id()].wish;
  if (!wish) return {};
  if (const std::optional<Destination>& destination = wish->destination) {
    const std::optional<BufferId> old = destination->oldValue;
    if (old && stateOf(*old).lastUse < position_) return denseView(*old, value.type());
    return denseView(destination->buffer, value.type(), destination->offset);
  }
  const Value whole = wish->user->result();
  if (!isKnownYet(whole.shape()) || !isKnownYet({wish->start})) return {};
  if (const auto* concat = wish->user->as<Concat>()) {
    View part =
        output(whole, Layout::Any).sliced(concat->axis, wish->start, value.dim(concat->axis));
    if (part.shape != value.shape()) return {};
    return part;
  }
  if (whole.count() != value.count()) return {};
  std::optional<View> view = wishedView(whole);
  if (!view) return {};
  const std::optional<Shape> strides = reshapedStrides(view->shape, view->strides, value.shape());
  if (!strides) return {};
  return View{view->buffer, view->element, value.shape(), *strides, view->offset};
}

View Lowering::output(Value result, Layout layout, const std::vector<size_t>& overwritable) {
  // A Concat's result was placed when the first of its parts was.
  if (const std::optional<View>& placed = values_[result.id()].view) return *placed;
  std::optional<View> view = deadOperand(result, overwritable);
  const std::optional<Wish>& wish = values_[result.id()].wish;
  const bool updatesCarry =
      view && wish && wish->destination && wish->destination->oldValue == view->buffer;
  if (!updatesCarry) {
    const std::optional<View> wished = wishedView(result);
    if (wished && satisfies(*wished, layout)) view = wished;
  }
  if (!view) view = temporary(result.type());
  if (isLocal(view->buffer)) stateOf(view->buffer).overwrittenAt = position_;
  define(result, *view);
  return *view;
}

View Lowering::outputFrom(Value result, size_t source) {
  const View from = input(node_->operand(source));
  // Staying in place saves a copy now, which going to a wished place could at best save later.
  if (const std::optional<View> dead = deadOperand(result, {source})) {
    stateOf(dead->buffer).overwrittenAt = position_;
    define(result, *dead);
    return *dead;
  }
  View to = output(result, Layout::Dense);
  copy(from, to);
  return to;
}

void Lowering::lowerNode(const Node& node) {
  if (node.as<Constant>() != nullptr) return;
  setOrigin(*node.origin);
  if (givesNothing(node)) {
    for (const Value result : node.results) output(result, Layout::Any);
    return;
  }
  visitPrimitive(node.op, [&]<typename Primitive>(const Primitive& op) {
    if constexpr (ExpandedPrimitives::kHas<Primitive>) {
      fail("internal error: a {} was not expanded", node.op.name());
    } else {
      lowerPrimitive(node, op, *this);
    }
  });
}

void Lowering::lowerRegion(const Region& region,
                           const std::vector<std::optional<Destination>>& destinations) {
  const auto outer = std::tuple(node_, position_);
  position_ = 0;
  for (const Value parameter : region.parameters) {
    for (const Dim extent : parameter.shape()) {
      knownSymbols_.insert(symbolsOf(extent).begin(), symbolsOf(extent).end());
    }
  }
  findWishes(region, destinations);
  for (const auto& node : region.nodes) {
    node_ = node.get();
    try {
      lowerNode(*node);
    } catch (const CompileError& error) {
      if (error.located() || node->origin->text().empty()) throw;
      throw CompileError(node->origin->text() + ": " + error.what(), true);
    }
    const Shape defined = node->op.definedSymbols();
    noteDefined(defined);
    knownSymbols_.insert(defined.begin(), defined.end());
    ++position_;
  }
  std::tie(node_, position_) = outer;
}

PlanImage Lowering::lowerGraph() {
  const Region& body = graph_.body();
  std::vector<View> inputs;
  for (const Value parameter : body.parameters) {
    define(parameter,
           inputs.emplace_back(denseView(newBuffer(fb::BufferKind::Input), parameter.type())));
  }
  lowerRegion(body, {});
  std::vector<View> outputs;
  for (const Value result : body.results) {
    if (result.producer() != nullptr) setOrigin(*result.producer()->origin);
    View& view = outputs.emplace_back(input(result, Layout::Dense));
    if (kindOf(view.buffer) != fb::BufferKind::Input) continue;
    // An output must stay valid when the caller reuses the memory of an input.
    const View own = temporary(result.type());
    copy(std::exchange(view, own), own);
  }
  native_->finish();
  const bool usesOneDnn = target().kernels == KernelProvider::OneDnn;
  const DevicePlacer onCuda = [&](std::vector<ScheduleDraft>& schedules, const DraftReader& draft) {
    return placeOnCuda(schedules, draft, target());
  };
  return finish(graph_, inputs, outputs, usesOneDnn ? fb::Kernels::OneDnn : fb::Kernels::Native,
                target().isCuda() ? onCuda : nullptr);
}

PlanImage lower(const Graph& graph, const LoweringOptions& options) {
  return Lowering(graph, options).lowerGraph();
}

}  // namespace rlx::compiler
