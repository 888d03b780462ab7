// The loop is run once on what its values mean, where i is the trip and j is swaps[..., i].
#include "compiler/stablehlo/algebra/pivot_loop.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "compiler/ir/ops/algebra.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/stablehlo/importer.h"
#include "compiler/stablehlo/operations/shape.h"

namespace rlx::compiler::stablehlo {
namespace {

enum class Meaning : uint8_t {
  Unknown,
  // The same in every element.
  Number,
  False,
  Trip,
  NextTrip,
  HasTripsLeft,
  // One element for each matrix, in order.
  Partner,    ///< j
  AtTrip,     ///< order[i]
  AtPartner,  ///< order[j]
  // A vector for each matrix.
  Swaps,
  Order,
  HalfSwapped,  ///< order[i] = order[j]
  Swapped,      ///< And order[j] = the old order[i].
};
using enum Meaning;

struct Fact {
  Meaning meaning = Unknown;
  Dim number;

  bool is(Dim wanted) const { return meaning == Number && number == wanted; }
};
using Facts = std::vector<Fact>;

bool isIndexType(ElementType element) {
  return element == ElementType::Int32 || element == ElementType::Int64;
}

Fact factOf(const Array& x) {
  if (!x.real || x.rank() != 0 || !isIndexType(x.element())) return {};
  const std::optional<Shape> dims = knownDims(x.real);
  return dims ? Fact{Number, dims->front()} : Fact{};
}

Extents withoutOnes(Extents shape) {
  std::erase(shape, 1);
  return shape;
}

class Tracer {
 public:
  /// `outer` has the values that the blocks capture, unless they are a function's.
  Tracer(const Call& loop, const FunctionSpec& function, const Frame* outer, Dim trips,
         Extents batch)
      : loop_(loop), function_(function), outer_(outer), trips_(trips), batch_(std::move(batch)) {}

  /// Nothing if the block has an operation that a pivot loop doesn't.
  std::optional<Facts> run(const Block& block, const Facts& arguments) {
    if (block.parameters.size() != arguments.size()) return {};
    define(block.parameters, arguments);
    for (const Operation& operation : block.operations) {
      const std::optional<Facts> results = resultsOf(operation, read(operation.operands));
      if (!results || results->size() != operation.results.size()) return {};
      define(operation.results, *results);
    }
    return read(block.results);
  }

 private:
  void define(const Slots& slots, const Facts& facts) {
    for (size_t index = 0; index < slots.size(); ++index) facts_[slots[index]] = facts[index];
  }

  Facts read(const Slots& slots) const {
    Facts facts;
    for (const Slot slot : slots) {
      const auto found = facts_.find(slot);
      const bool isCaptured = found == facts_.end() && outer_ != nullptr;
      facts.push_back(isCaptured              ? factOf(outer_->values[slot])
                      : found != facts_.end() ? found->second
                                              : Fact());
    }
    return facts;
  }

  std::optional<Facts> resultsOf(const Operation& operation, Facts operands) {
    const FunctionSpec* callee = loop_.importer().calls().calleeOf(operation);
    if (callee != nullptr && outer_ != nullptr) {
      return Tracer(loop_, *callee, nullptr, trips_, batch_).run(callee->body, operands);
    }
    if (operation.results.size() != 1 || !operation.name.starts_with("stablehlo.")) return {};
    const Call call(loop_.importer(), loop_.frame(), operation, {});  // For its attributes.
    operands.resize(std::max<size_t>(operands.size(), 3));
    const std::optional<Fact> fact = apply(call, operands[0], operands[1], operands[2]);
    return fact ? std::optional(Facts{*fact}) : std::nullopt;
  }

  std::optional<Fact> apply(const Call& call, Fact x, Fact y, Fact z) const {
    const Operation& operation = call.operation();
    const std::string_view name = std::string_view(operation.name).substr(sizeof "stablehlo");
    const TensorType& result = function_.types[operation.results.front()];
    if (name == "constant") {
      const Attribute& value = call.attribute("value");
      if (!value.dense || result.rank() != 0 || !isIndexType(value.dense->tensor.type())) return {};
      return Fact{Number, value.dense->tensor.integers().front()};
    }
    if (operation.operands.empty()) return {};
    const Extents& shape = shapeOf(operation, 0);
    if (name == "convert") return isIndexType(result.element) && x.meaning != Number ? x : Fact();
    if (name == "reshape" || name == "broadcast_in_dim") {
      const bool keepsOrder = withoutOnes(shape) == withoutOnes(result.shape) &&
                              std::ranges::is_sorted(call.integers("broadcast_dimensions"));
      return x.meaning < Partner || (x.meaning < Swaps && keepsOrder) ? x : Fact();
    }
    if (name == "add") return Fact{x.meaning == Trip && y.is(1) ? NextTrip : Unknown};
    if (name == "select") return x.meaning == False ? z : Fact();
    if (name == "compare" && call.word("comparison_direction") == "LT") {
      if ((x.meaning == Trip || x.meaning == Partner) && y.is(0)) return Fact{False};
      return Fact{x.meaning == Trip && y.is(trips_) ? HasTripsLeft : Unknown};
    }
    if (name == "scatter" && operation.operands.size() == 3 && writesOneOfEach(call, y)) {
      if (x.meaning == Order && y.meaning == Trip && z.meaning == AtPartner)
        return Fact{HalfSwapped};
      if (x.meaning == HalfSwapped && y.meaning == Partner && z.meaning == AtTrip)
        return Fact{Swapped};
    }
    const bool slices = name == "dynamic_slice" && batch_.empty() && result.shape == Extents{1};
    if (slices || (name == "gather" && operation.operands.size() == 2 && readsOneOfEach(call, y))) {
      if (x.meaning == Swaps && y.meaning == Trip) return Fact{Partner};
      if (x.meaning == Order && y.meaning == Trip) return Fact{AtTrip};
      if (x.meaning == Order && y.meaning == Partner) return Fact{AtPartner};
    }
    return {};
  }

  const Extents& shapeOf(const Operation& operation, size_t operand) const {
    return function_.types[operation.operands[operand]].shape;
  }

  Extents batchAxes() const {
    Extents axes(batch_.size());
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }
  Extents lastAxis() const { return {std::ssize(batch_)}; }

  /// Whether the indices are the trip alone, or a partner for each matrix.
  bool indexesLastAxis(const Call& call, Fact index, std::string_view ofOperand,
                       std::string_view ofIndices) const {
    const bool isShared = index.meaning == Trip;
    Extents shape = isShared ? Extents() : batch_;
    const Extents axes = isShared ? Extents() : batchAxes();
    shape.push_back(1);
    return shapeOf(call.operation(), 1) == shape &&
           call.integer("index_vector_dim", 0) == std::ssize(axes) &&
           call.integers(ofOperand) == axes && call.integers(ofIndices) == axes;
  }

  bool readsOneOfEach(const Call& call, Fact index) const {
    Extents sizes = index.meaning == Trip ? batch_ : Extents(batch_.size(), 1);
    sizes.push_back(1);
    return indexesLastAxis(call, index, "operand_batching_dims", "start_indices_batching_dims") &&
           call.integers("start_index_map") == lastAxis() && call.integers("slice_sizes") == sizes;
  }

  bool writesOneOfEach(const Call& call, Fact index) const {
    const std::vector<Block>& regions = call.operation().regions;
    const bool replaces = regions.size() == 1 && regions[0].operations.empty() &&
                          regions[0].parameters.size() == 2 &&
                          regions[0].results == Slots{regions[0].parameters[1]};
    return replaces && shapeOf(call.operation(), 2) == batch_ &&
           indexesLastAxis(call, index, "input_batching_dims", "scatter_indices_batching_dims") &&
           call.integers("scatter_dims_to_operand_dims") == lastAxis() &&
           call.integers("inserted_window_dims") == lastAxis();
  }

  const Call& loop_;
  const FunctionSpec& function_;
  const Frame* outer_;
  Dim trips_;
  Extents batch_;
  std::unordered_map<Slot, Fact> facts_;
};

/// The operand of `function`(operand, 1), or null.
Value withoutOne(Value value, Function function) {
  const Node* node = appliedBy(value, function);
  const bool matches = node != nullptr && splatOf(node->operand(1)) == 1 &&
                       node->operand(0).shape() == value.shape();
  return matches ? node->operand(0) : Value();
}

/// The LU node whose swaps these are, once they have been counted from 1 and from 0 again.
const Node* factorizationOf(Value swaps) {
  Value value = withoutOne(withoutOne(swaps, Function::Subtract), Function::Add);
  if (!value || !isIndexType(value.element())) return nullptr;
  if (const Node* node = appliedBy(value, Function::Cast)) value = node->operand(0);
  if (producedBy<Reshape>(value) != nullptr) value = value.producer()->operand(0);
  const auto* op = producedBy<Factorize>(value);
  const bool matches = op != nullptr && op->factorization == Factorization::Lu &&
                       value.position() == 2 && swaps.rank() > 0 && swaps.dim(-1) == value.dim(-1);
  return matches ? value.producer() : nullptr;
}

}  // namespace

std::optional<Arrays> resultsOfPivotLoop(const Call& call, Builder& b) {
  const Operation& loop = call.operation();
  const Arrays& operands = call.operands();
  const auto found = std::ranges::find_if(
      operands, [](const Array& x) { return factorizationOf(x.real) != nullptr; });
  if (found == operands.end() || loop.regions.size() != 2) return {};
  const Value rows = factorizationOf(found->real)->results[1];
  const Dim trips = found->dim(-1);
  Shape shape = found->shape();
  shape.pop_back();
  const std::optional<Extents> batch = constantsOf(shape);
  const Block& body = loop.regions.back();
  if (!batch || body.results.size() != operands.size() ||
      body.parameters.size() != operands.size()) {
    return {};
  }
  shape.push_back(rows.dim(-1));
  const Value identity = countAlong(b, shape, found->rank() - 1, ElementType::Int32);

  Facts state;
  std::vector<Meaning> wanted;
  Arrays results = operands;
  for (size_t index = 0; index < operands.size(); ++index) {
    const Array& operand = operands[index];
    if (body.results[index] == body.parameters[index]) {
      state.push_back(operand == *found ? Fact{Swaps} : factOf(operand));
      wanted.push_back(state.back().meaning);
    } else if (factOf(operand).is(0)) {
      state.push_back({Trip});
      wanted.push_back(NextTrip);
      results[index] = dimScalar(b, trips, operand.element());
    } else if (operand == Array(identity)) {
      state.push_back({Order});
      wanted.push_back(Swapped);
      results[index] = cast(b, reshape(b, rows, shape), ElementType::Int32);
    } else {
      return {};
    }
  }
  Tracer tracer(call, call.frame().function, &call.frame(), trips, *batch);
  const std::optional<Facts> condition = tracer.run(loop.regions.front(), state);
  const std::optional<Facts> next = tracer.run(body, state);
  const bool matches = condition && condition->size() == 1 &&
                       condition->front().meaning == HasTripsLeft && next &&
                       std::ranges::equal(*next, wanted, {}, &Fact::meaning);
  return matches ? std::optional(results) : std::nullopt;
}

}  // namespace rlx::compiler::stablehlo
