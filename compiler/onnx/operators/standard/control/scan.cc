// ONNX's Scan.
#include "compiler/error.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/node_call.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

/// One entry for each of `count` scanned inputs or outputs; all 0 where the attribute is absent.
std::vector<int64_t> entriesOf(const OnnxNode& node, std::string_view name, size_t count) {
  std::vector<int64_t> entries = node.integers(name, std::vector<int64_t>(count, 0));
  if (entries.size() != count) {
    fail("its attribute \"{}\" has {} entries, but must have {}", name, entries.size(), count);
  }
  return entries;
}

std::vector<bool> directionsOf(const OnnxNode& node, std::string_view name, size_t count) {
  std::vector<bool> reversed;
  for (const int64_t direction : entriesOf(node, name, count)) {
    if (direction != 0 && direction != 1) {
      fail("its attribute \"{}\" holds {}, not 0 or 1", name, direction);
    }
    reversed.push_back(direction == 1);
  }
  return reversed;
}

/// Divides the node's inputs, from `first` on, into carries and scanned inputs.
LoopInputs loopInputsOf(const OnnxNode& node, size_t first) {
  const int64_t scanned = node.integer("num_scan_inputs");
  const int64_t count = static_cast<int64_t>(node.inputCount()) - static_cast<int64_t>(first);
  if (scanned < 1 || scanned > count) {
    fail("its num_scan_inputs is {}, but must be from 1 to {}", scanned, count);
  }
  LoopInputs inputs;
  for (int64_t index = 0; index < count; ++index) {
    (index < count - scanned ? inputs.carries : inputs.scanned)
        .push_back(node.input(first + index));
  }
  if (node.call().graphs("body").front()->outputs.size() < inputs.carries.size()) {
    fail("its body gives fewer values than the {} that it carries", inputs.carries.size());
  }
  return inputs;
}

/// Runs the body along axis 0.
Values scanRows(const OnnxNode& node, Builder& b, LoopInputs inputs) {
  inputs.maxTrips = inputs.scanned.front().dim(0);
  return buildLoop(b, inputs, [&](Value /*trip*/, const Values& carries, const Values& rows) {
    Items arguments(carries.begin(), carries.end());
    arguments.insert(arguments.end(), rows.begin(), rows.end());
    Values results;
    for (const Item& item : node.call().importGraph("body", 0, arguments)) {
      results.push_back(item.tensor());
    }
    return results;
  });
}

/// Scans one entry of a batch, as far as `length` where that isn't null, and pads the stacks.
Values scanBatchEntry(const OnnxNode& node, Builder& b, LoopInputs inputs, Value length) {
  if (!length) return scanRows(node, b, inputs);
  const Dim longest = inputs.scanned.front().dim(0);
  const Dim given = readDims(b, length).at(0);
  b.require(both(isAtMost(0, given), isAtMost(given, longest)),
            "the sequence length {} is outside [0, {}]", {given, longest});
  const Dim trips = clamp(given, 0, longest);
  for (Value& input : inputs.scanned) {
    b.require(isEqual(input.dim(0), longest), "the lengths of scanned inputs differ: {} and {}",
              {input.dim(0), longest});
    input = sliceAxis(b, input, 0, 0, trips);
  }
  Values results = scanRows(node, b, inputs);
  for (size_t index = inputs.carries.size(); index < results.size(); ++index) {
    Value& rows = results[index];
    const Shape before(rows.rank(), 0);
    Shape after = before;
    after.front() = longest - rows.dim(0);
    rows = pad(b, rows, scalarLike(b, 0, rows), before, after);
  }
  return results;
}

/// In opset 8 everything has a leading batch axis, and input 0 gives each entry's length.
Values importBatchedScan(const OnnxNode& node, Builder& b) {
  LoopInputs entry = loopInputsOf(node, 1);
  entry.reversedInputs = directionsOf(node, "directions", entry.scanned.size());
  LoopInputs batch{.maxTrips = entry.scanned.front().dim(0), .scanned = entry.carries};
  batch.scanned.insert(batch.scanned.end(), entry.scanned.begin(), entry.scanned.end());
  if (node.hasInput(0)) batch.scanned.push_back(node.input(0));
  return buildLoop(b, batch, [&](Value /*trip*/, const Values& /*carries*/, const Values& rows) {
    auto row = rows.begin();
    for (Value& carry : entry.carries) carry = *row++;
    for (Value& input : entry.scanned) input = *row++;
    return scanBatchEntry(node, b, entry, node.hasInput(0) ? *row : Value());
  });
}

Values importScan(const OnnxNode& node, Builder& b) {
  if (node.opset() < 9) return importBatchedScan(node, b);
  LoopInputs inputs = loopInputsOf(node, 0);
  const size_t stacks = node.call().graphs("body").front()->outputs.size() - inputs.carries.size();
  inputs.reversedInputs = directionsOf(node, "scan_input_directions", inputs.scanned.size());
  inputs.reversedStacks = directionsOf(node, "scan_output_directions", stacks);
  const std::vector<int64_t> inputAxes = entriesOf(node, "scan_input_axes", inputs.scanned.size());
  for (size_t index = 0; index < inputs.scanned.size(); ++index) {
    Value& input = inputs.scanned[index];
    input = moveAxis(b, input, normalizeAxis(inputAxes[index], input.rank()), 0);
  }

  Values results = scanRows(node, b, inputs);
  const std::vector<int64_t> outputAxes = entriesOf(node, "scan_output_axes", stacks);
  for (size_t index = 0; index < stacks; ++index) {
    Value& rows = results[inputs.carries.size() + index];
    rows = moveAxis(b, rows, 0, normalizeAxis(outputAxes[index], rows.rank()));
  }
  return results;
}

}  // namespace

OperatorTable scanOperators() {
  return {{kOnnxDomain, "Scan", importScan}};
}

}  // namespace rlx::compiler
