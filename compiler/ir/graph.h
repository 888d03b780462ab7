// The IR: SSA nodes in nested regions. A region may use any value defined before its owner.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/primitive.h"

namespace rlx::compiler {

/// The ONNX node that an IR node came from.
struct Origin {
  std::string name;
  std::string opType;

  /// As `node "/head/Squeeze" (Squeeze)`.
  std::string text() const;
};

using Regions = std::vector<std::unique_ptr<Region>>;

struct Node {
  Op op;
  Values operands;  ///< An optional one that is absent is null.
  Values results;
  Regions regions;
  std::shared_ptr<const Origin> origin;  ///< Never null.
  Region* parent;

  template <typename Primitive>
  const Primitive* as() const {
    return op.as<Primitive>();
  }
  Value result() const { return results.front(); }
  /// Null where it is absent.
  Value operand(size_t index) const { return index < operands.size() ? operands[index] : Value(); }
};

struct Region {
  Values parameters;
  std::vector<std::unique_ptr<Node>> nodes;  ///< In order of execution.
  Values results;
  Region* parent = nullptr;
  /// Not empty for a branch that could not be typed. It has no nodes or results, and a run that
  /// enters it fails with this message.
  std::string failure;
};

struct GraphInput {
  std::string name;
  std::optional<Tensor> defaultValue;
  /// Of an input that may be left out with no default: a symbol that is 1 if it is given, else 0.
  std::optional<Dim> presence;
};

/// What a graph says beside its computation. Passes carry it over unchanged.
struct ModelInfo {
  std::vector<GraphInput> inputs;    ///< One for each parameter of the body.
  std::vector<std::string> outputs;  ///< One for each result of the body.
  /// Inputs of the model that became constants because they have an initializer, or by --const.
  std::vector<std::string> initializedInputs;
  std::vector<std::string> frozenInputs;
  std::vector<std::pair<std::string, std::string>> metadata;
  uint64_t hash = 0;
  /// This many last outputs are this many last inputs of the next run.
  uint32_t stateCount = 0;
};

/// Runs one primitive on constants, of which an absent one is empty. The result is empty where the
/// run fails. It takes the whole compiler and the runtime, so the IR is handed it.
using Evaluator = std::optional<std::vector<Tensor>> (*)(
    const Op& op, const std::vector<std::optional<Tensor>>& operands,
    const std::shared_ptr<DimContext>& dims);

/// Built, and rebuilt by each pass, through a Builder. Each extent of an input is a constant or a
/// symbol.
class Graph {
 public:
  explicit Graph(Evaluator evaluator,
                 std::shared_ptr<DimContext> dims = std::make_shared<DimContext>())
      : evaluator_(evaluator), dims_(std::move(dims)) {}

  Region& body() { return *body_; }
  const Region& body() const { return *body_; }
  const std::shared_ptr<DimContext>& dims() const { return dims_; }
  Evaluator evaluator() const { return evaluator_; }
  size_t valueCount() const { return values_->size(); }

  Value newValue(Type type, Node* producer, Region* region, size_t position);

  ModelInfo info;

 private:
  Evaluator evaluator_;
  std::shared_ptr<DimContext> dims_;
  std::unique_ptr<Region> body_ = std::make_unique<Region>();
  std::unique_ptr<std::deque<ValueData>> values_ = std::make_unique<std::deque<ValueData>>();
};

/// The primitive that produced `value`, if it is a `Primitive`. `value` may be null.
template <typename Primitive>
const Primitive* producedBy(Value value) {
  return value && value.producer() != nullptr ? value.producer()->as<Primitive>() : nullptr;
}

/// Visits the nodes in program order, each before those nested in it.
void forEachNode(const Region& region, const std::function<void(const Node&)>& visit);

/// Visits the node's operands, and the outer values that its regions use. Repeats are possible.
void forEachUsedValue(const Node& node, const std::function<void(Value)>& visit);

/// Visits the symbols in the node's attributes and result types, but not those in its regions.
void forEachUsedSymbol(const Node& node, const std::function<void(Dim)>& visit);

/// The strongest effect of the node and of those nested in it.
Effect effectOf(const Node& node);

/// Whether `inner` is `outer` or nested in it.
bool isInside(const Region* inner, const Region* outer);

std::string print(const Graph& graph);

/// Throws CompileError unless values and symbols are defined before use and types follow the rules.
void verify(const Graph& graph);

}  // namespace rlx::compiler
