// Branches and loops.
#pragma once

#include <functional>
#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// (index) -> the results of region `index`, clamped. The index has one int64 or bool element.
struct Case {
  static constexpr std::string_view kName = "case";
  /// Of each result. An extent on which the branches disagree is one of `symbols`.
  std::vector<Shape> shapes;
  Shape symbols;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  Shape definedSymbols() const { return symbols; }
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// ONNX's Scan and Loop in one.
///
///   operands:        carries..., scanned inputs...
///   body parameters: trip (an int64 scalar), carries..., one row of each scanned input...
///   body results:    carries..., one row of each stack...
///   results:         carries..., stacks...
///
/// Rows lie along axis 0. A carry's extent that changes from trip to trip is one of `symbols`, in
/// the body and in the result alike.
struct Loop {
  static constexpr std::string_view kName = "loop";
  Dim maxTrips;  ///< Not negative. Every scanned input has this many rows.
  /// Whether carry 0 is a bool scalar that must be true for a trip to start.
  bool conditional = false;
  int carryCount = 0;
  std::vector<bool> reversedInputs;  ///< For each scanned input: its last row comes first.
  std::vector<bool> reversedStacks;  ///< For each stack: the first trip gives its last row.
  /// Of each stack. The trips of a conditional loop, and a row's extent that only the body knows,
  /// are among `symbols`.
  std::vector<Shape> stackShapes;
  Shape symbols;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  Shape definedSymbols() const { return symbols; }
  static bool mayFail(const Node& /*node*/) { return true; }

  /// Whether the loop must run before all of `shape` is known.
  bool dependsOnRun(const Shape& shape) const;
};

/// A branch that could not be typed; see Region::failure.
std::unique_ptr<Region> failingRegion(Builder& b, std::string message);

/// Regions without parameters, whose results agree in number, element type and rank. At least one
/// is not a failing region.
Values buildCase(Builder& b, Value index, Regions branches);

struct LoopInputs {
  Dim maxTrips = kNoUpperBound;
  bool conditional = false;
  Values carries;
  Values scanned;
  std::vector<bool> reversedInputs;  ///< Either may be short, which means false.
  std::vector<bool> reversedStacks;
};

/// Gives the next carries and then the stacks' rows.
using LoopBody = std::function<Values(Value trip, const Values& carries, const Values& rows)>;

/// Returns the final carries and then the stacks. `body` is called again each time that one of a
/// carry's extents turns out to change.
Values buildLoop(Builder& b, const LoopInputs& inputs, const LoopBody& body);

}  // namespace rlx::compiler
