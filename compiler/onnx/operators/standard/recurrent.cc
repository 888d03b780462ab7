// RNN, GRU, LSTM and its quantized form. Each direction is one product of the whole input with W,
// and a loop that multiplies the state by R.
#include <algorithm>
#include <array>
#include <cctype>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/quantization.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/operators/microsoft/quantized_arithmetic.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

enum Input : uint8_t { X, W, R, Bias, Lengths, FirstState, Peepholes = 7, WScale, RScale = 10 };

struct ActivationKind {
  std::string_view name;  ///< In lower case.
  Term (*formula)(Term x, double alpha, double beta);
  /// The defaults of the parameters that it takes.
  std::optional<double> alpha;
  std::optional<double> beta;
};

template <Function F>
Term plain(Term x, double /*alpha*/, double /*beta*/) {
  return x.apply(F);
}

constexpr std::array<ActivationKind, 11> kActivations = {{
    {"sigmoid", plain<Function::Sigmoid>, {}, {}},
    {"tanh", plain<Function::Tanh>, {}, {}},
    {"softplus", plain<Function::Softplus>, {}, {}},
    {"relu", [](Term x, double, double) { return atLeast(x, 0); }, {}, {}},
    {"softsign", [](Term x, double, double) { return x / (x.apply(Function::Abs) + 1); }, {}, {}},
    {"affine", [](Term x, double alpha, double beta) { return x * alpha + beta; }, 1, 0},
    {"leakyrelu",
     [](Term x, double alpha, double) { return choose(x < 0, x * alpha, x); },
     0.01,
     {}},
    {"thresholdedrelu",
     [](Term x, double alpha, double) { return choose(x > alpha, x, 0); },
     1,
     {}},
    {"scaledtanh",
     [](Term x, double alpha, double beta) { return (x * beta).apply(Function::Tanh) * alpha; }, 1,
     1},
    {"hardsigmoid",
     [](Term x, double alpha, double beta) { return clamped(x * alpha + beta, 0, 1); }, 0.2, 0.5},
    {"elu",
     [](Term x, double alpha, double) {
       return choose(x < 0, x.apply(Function::Expm1) * alpha, x);
     },
     1,
     {}},
}};

struct Activation {
  const ActivationKind* kind;
  double alpha;
  double beta;

  Term operator()(Term x) const { return kind->formula(x, alpha, beta); }
};

/// Those of all directions. Alphas and betas go, in order, to the activations that take them.
std::vector<Activation> activationsOf(const OnnxNode& node, const std::vector<std::string>& usual,
                                      int directions) {
  std::vector<std::string> names = node.words("activations");
  if (names.empty()) {
    for (int direction = 0; direction < directions; ++direction) {
      names.insert(names.end(), usual.begin(), usual.end());
    }
  }
  // RNN's default lists two, however many directions there are.
  if (usual.size() == 1 && names.size() == 2) names.resize(directions);
  if (names.size() != usual.size() * directions) {
    fail("it needs {} activations, not {}", usual.size() * directions, names.size());
  }
  std::vector<double> alphas = node.reals("activation_alpha");
  std::vector<double> betas = node.reals("activation_beta");
  const auto take = [](std::vector<double>& given, std::optional<double> fallback) {
    if (!fallback || given.empty()) return fallback.value_or(0);
    const double first = given.front();
    given.erase(given.begin());
    return first;
  };
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    const auto kind = std::ranges::find_if(kActivations, [&](const ActivationKind& known) {
      return std::ranges::equal(name, known.name, {},
                                [](unsigned char letter) { return std::tolower(letter); });
    });
    if (kind == kActivations.end()) fail("\"{}\" is not a known activation", name);
    activations.push_back({&*kind, take(alphas, kind->alpha), take(betas, kind->beta)});
  }
  return activations;
}

/// A matrix [inputs, gates * hidden], of floats or of 8-bit integers.
struct Weights {
  Value matrix;
  Value scale;  ///< Null for floats.
  Value zero;

  /// Integers multiply x as it is quantized for this product alone.
  Term multiply(Builder& b, Value x) const {
    if (!scale) return {b, matMul(b, x, matrix)};
    return {b, realProduct(b, b.addNode(DynamicQuantize{}, {x}), {matrix, scale, zero})};
  }
};

/// One direction's parameters.
struct Cell {
  const OnnxNode& node;
  Builder& b;
  Dim hidden;
  std::span<const Activation> activations;
  Weights recurrence;
  Value recurrenceBias;  ///< Null unless it can't be added to the input's projection.
  Value peepholes;       ///< May be null.

  /// The columns of `count` gates.
  Term gate(Value all, int first, int count = 1) const {
    return {b, sliceAxis(b, all, all.rank() - 1, hidden * first, hidden * count)};
  }
  Term times(Value state, Value weights) const { return {b, matMul(b, state, weights)}; }
  Term activate(size_t index, Term x) const {
    if (!node.has("clip")) return activations[index](x);
    return activations[index](clamped(x, -node.real("clip"), node.real("clip")));
  }
};

/// From a row of the projected input and the states, hidden first, to the next states.
using Step = Values (*)(const Cell& cell, Value projected, const Values& states);

Values stepRnn(const Cell& cell, Value projected, const Values& states) {
  return {cell.activate(0, cell.recurrence.multiply(cell.b, states[0]) + projected)};
}

Values stepGru(const Cell& cell, Value projected, const Values& states) {
  const Term previous(cell.b, states[0]);
  const bool resetsLast = cell.node.flag("linear_before_reset");
  Term recurrent = cell.times(previous, cell.gate(cell.recurrence.matrix, 0, resetsLast ? 3 : 2));
  if (cell.recurrenceBias) recurrent = recurrent + cell.recurrenceBias;
  const Term update = cell.activate(0, cell.gate(recurrent, 0) + cell.gate(projected, 0));
  const Term reset = cell.activate(0, cell.gate(recurrent, 1) + cell.gate(projected, 1));
  const Term kept = resetsLast ? reset * cell.gate(recurrent, 2)
                               : cell.times(reset * previous, cell.gate(cell.recurrence.matrix, 2));
  const Term candidate = cell.activate(1, kept + cell.gate(projected, 2));
  return {(1 - update) * candidate + update * previous};
}

Values stepLstm(const Cell& cell, Value projected, const Values& states) {
  enum Gate : uint8_t { In, Out, Forget, Candidate };
  const Term sums = cell.recurrence.multiply(cell.b, states[0]) + projected;
  const auto openness = [&](Gate gate, Value memory) {
    const Term sum = cell.gate(sums, gate);
    return cell.activate(0, cell.peepholes ? sum + cell.gate(cell.peepholes, gate) * memory : sum);
  };
  const Term in = openness(In, states[1]);
  const Term forget = cell.node.flag("input_forget") ? 1 - in : openness(Forget, states[1]);
  const Term candidate = cell.activate(1, cell.gate(sums, Candidate));
  const Term memory = forget * states[1] + in * candidate;
  // As in ONNX Runtime, `clip` bounds the gates' sums and not the memory.
  return {openness(Out, memory) * cell.activations[2](memory), memory};
}

struct CellKind {
  int gates;
  int states;
  std::vector<std::string> activations;
  Step step;
  bool isQuantized = false;
};

class RecurrentLayer {
 public:
  RecurrentLayer(const OnnxNode& node, Builder& b, CellKind kind);
  Values build();

 private:
  /// Null where it is absent.
  Value checkedInput(size_t index, std::string_view name, const Shape& shape) const;
  Weights weightsOf(Input index, Dim inputs, int direction) const;
  Value firstStates(int index) const;
  /// bool[steps, batch, 1]: whether each step lies inside its sequence.
  Value stepMask() const;
  /// The last states, and then all the hidden ones if they are wanted.
  Values buildDirection(int direction, bool isReversed) const;
  Values buildSteps(const Cell& cell, LoopInputs inputs) const;

  const OnnxNode& node_;
  Builder& b_;
  CellKind kind_;
  size_t direction_;  ///< Forward, reverse or both.
  int directions_;
  bool isBatchFirst_;
  std::vector<Activation> activations_;
  Value x_;  ///< [steps, batch, features]
  Dim hidden_;
};

RecurrentLayer::RecurrentLayer(const OnnxNode& node, Builder& b, CellKind kind)
    : node_(node),
      b_(b),
      kind_(std::move(kind)),
      direction_(node.choiceIndex("direction", {"forward", "reverse", "bidirectional"})),
      directions_(direction_ == 2 ? 2 : 1),
      isBatchFirst_(node.flag("layout")),
      activations_(activationsOf(node, kind_.activations, directions_)),
      x_(asReal(b, node.input(X))),
      hidden_(node.has("hidden_size") ? node.integer("hidden_size")
                                      : node.input(R).dim(kind_.isQuantized ? 1 : -1)) {
  if (x_.rank() != 3) fail("the input is {}, but must have rank 3", x_.type().text());
  if (isBatchFirst_) x_ = moveAxis(b, x_, 1, 0);
}

Value RecurrentLayer::checkedInput(size_t index, std::string_view name, const Shape& shape) const {
  if (!node_.hasInput(index)) return {};
  return asReal(b_, withShape(b_, node_.input(index), name, shape));
}

Weights RecurrentLayer::weightsOf(Input index, Dim inputs, int direction) const {
  const auto own = [&](Value all) { return squeeze(b_, sliceAxis(b_, all, 0, direction, 1), 0); };
  const std::string_view name = index == W ? "W" : "R";
  const Dim width = hidden_ * kind_.gates;
  if (!kind_.isQuantized) {
    const Value all = withShape(b_, node_.input(index), name, {directions_, width, inputs});
    return {.matrix = transpose(b_, own(asReal(b_, all)), {1, 0})};
  }
  const auto parameter = [&](size_t at) {
    const Value given = node_.input(at);
    return own(withShape(b_, given, text("a scale or zero point of {}", name),
                         given.rank() == 2 ? Shape{directions_, width} : Shape{directions_}));
  };
  const size_t scale = index == W ? WScale : RScale;
  return {own(withShape(b_, node_.input(index), name, {directions_, inputs, width})),
          parameter(scale), parameter(scale + 1)};
}

Value RecurrentLayer::firstStates(int index) const {
  const Shape shape = {directions_, x_.dim(1), hidden_};
  const Permutation layout = isBatchFirst_ ? Permutation{1, 0, 2} : identityPermutation(3);
  const Value given = checkedInput(FirstState + index, index == 0 ? "initial_h" : "initial_c",
                                   permute(shape, layout));
  return given ? transpose(b_, given, layout) : broadcastTo(b_, scalarLike(b_, 0, x_), shape);
}

Value RecurrentLayer::stepMask() const {
  const Dim steps = x_.dim(0);
  const Term lengths(b_, withShape(b_, node_.input(Lengths), "sequence_lens", {x_.dim(1)}));
  const Term checked = checkedIndices(lengths, steps + 1);
  return positions(b_, steps, ElementType::Int64).reshaped({steps, 1, 1}) <
         checked.reshaped({x_.dim(1), 1});
}

Values RecurrentLayer::buildDirection(int direction, bool isReversed) const {
  const auto own = [&](Value all) {
    return all ? squeeze(b_, sliceAxis(b_, all, 0, direction, 1), 0) : all;
  };
  const Dim width = hidden_ * kind_.gates;
  const size_t count = kind_.activations.size();
  Cell cell{.node = node_,
            .b = b_,
            .hidden = hidden_,
            .activations = std::span(activations_).subspan(direction * count, count),
            .recurrence = weightsOf(R, hidden_, direction),
            .recurrenceBias = {},
            .peepholes = own(checkedInput(Peepholes, "P", {directions_, hidden_ * 3}))};

  Term projected = weightsOf(W, x_.dim(2), direction).multiply(b_, flatten(b_, x_, 2));
  if (const Value biases = own(checkedInput(Bias, "B", {directions_, width * 2}))) {
    Term bias = cell.gate(biases, 0, kind_.gates);
    const Term second = cell.gate(biases, kind_.gates, kind_.gates);
    if (node_.flag("linear_before_reset")) {
      cell.recurrenceBias = second;
    } else {
      bias = bias + second;
    }
    projected = projected + bias;
  }

  LoopInputs inputs;
  inputs.maxTrips = x_.dim(0);
  for (int state = 0; state < kind_.states; ++state)
    inputs.carries.push_back(own(firstStates(state)));
  inputs.scanned = {projected.reshaped({x_.dim(0), x_.dim(1), width})};
  if (node_.hasInput(Lengths)) inputs.scanned.push_back(stepMask());
  inputs.reversedInputs.assign(inputs.scanned.size(), isReversed);
  if (node_.usesOutput(0)) inputs.reversedStacks = {isReversed};
  return buildSteps(cell, std::move(inputs));
}

Values RecurrentLayer::buildSteps(const Cell& cell, LoopInputs inputs) const {
  const bool isMasked = node_.hasInput(Lengths);
  const auto body = [&](Value /*trip*/, const Values& states, const Values& rows) {
    Values next = kind_.step(cell, rows[0], states);
    if (node_.usesOutput(0)) next.push_back(next.front());
    for (size_t index = 0; isMasked && index < next.size(); ++index) {
      const Value outside = index < states.size() ? states[index] : scalarLike(b_, 0, x_);
      next[index] = where(b_, rows[1], next[index], outside);
    }
    return next;
  };
  if (isMasked) {
    // As in ONNX Runtime, a sequence without steps ends in states of zero.
    const Term lengths(b_, node_.input(Lengths));
    for (Value& state : inputs.carries) {
      state = choose(lengths.reshaped({x_.dim(1), 1}) > 0, {b_, state}, 0);
    }
  }
  if (inputs.maxTrips != 1) return buildLoop(b_, inputs, body);
  // Streaming models take one step a run.
  for (Value& scanned : inputs.scanned) scanned = squeeze(b_, scanned, 0);
  Values results = body({}, inputs.carries, inputs.scanned);
  if (node_.usesOutput(0)) results.back() = unsqueeze(b_, results.back(), 0);
  return results;
}

Values RecurrentLayer::build() {
  std::vector<Values> passes = {buildDirection(0, direction_ == 1)};
  if (directions_ == 2) passes.push_back(buildDirection(1, true));
  const auto joined = [&](int result, int axis) {
    Values parts;
    for (const Values& pass : passes) parts.push_back(unsqueeze(b_, pass[result], axis));
    const Value all = cast(b_, concat(b_, parts, axis), node_.input(X).element());
    return isBatchFirst_ ? moveAxis(b_, all, axis + 1, 0) : all;
  };
  Values outputs = {node_.usesOutput(0) ? joined(kind_.states, 1) : Value()};
  for (int state = 0; state < kind_.states; ++state) outputs.push_back(joined(state, 0));
  return outputs;
}

Values importRnn(const OnnxNode& node, Builder& b) {
  return RecurrentLayer(node, b, {1, 1, {"Tanh"}, stepRnn}).build();
}

Values importGru(const OnnxNode& node, Builder& b) {
  return RecurrentLayer(node, b, {3, 1, {"Sigmoid", "Tanh"}, stepGru}).build();
}

template <bool kIsQuantized>
Values importLstm(const OnnxNode& node, Builder& b) {
  return RecurrentLayer(node, b, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, stepLstm, kIsQuantized})
      .build();
}

}  // namespace

OperatorTable recurrentOperators() {
  return {
      {kOnnxDomain, "GRU", importGru},
      {kOnnxDomain, "LSTM", importLstm<false>},
      {kOnnxDomain, "RNN", importRnn},
      {kMicrosoftDomain, "DynamicQuantizeLSTM", importLstm<true>},
  };
}

}  // namespace rlx::compiler
