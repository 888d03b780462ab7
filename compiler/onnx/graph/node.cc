#include "compiler/onnx/graph/node.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/onnx/graph/graph_importer.h"

namespace rlx::compiler {
namespace {

/// Null where the attribute is absent.
template <typename T>
const T* attributeAs(NodeCall& call, std::string_view name, std::string_view kind) {
  const BoundAttribute* bound = call.findAttribute(name);
  if (bound == nullptr) return nullptr;
  const T* value = std::get_if<T>(&bound->attribute->value);
  if (value == nullptr) fail("its attribute \"{}\" must be {}", name, kind);
  return value;
}

template <typename T, typename Fallback = T>
T attributeOr(NodeCall& call, std::string_view name, std::string_view kind,
              std::optional<Fallback> fallback) {
  if (const T* value = attributeAs<T>(call, name, kind)) return *value;
  if (!fallback) fail("it lacks the attribute \"{}\"", name);
  return T(std::move(*fallback));
}

/// Where the attribute is absent or of another kind, null. ONNX text spells the float 2.0 and the
/// integer 2 alike to the eye, so a float attribute may be given as an integer.
template <typename T>
const T* integerSpelling(NodeCall& call, std::string_view name) {
  const BoundAttribute* bound = call.findAttribute(name);
  return bound != nullptr ? std::get_if<T>(&bound->attribute->value) : nullptr;
}

/// The model's inputs whose elements `value` is computed from, by position.
std::set<uint32_t> inputsBehind(Value value) {
  std::set<uint32_t> inputs;
  std::unordered_set<uint32_t> seen;
  Values pending = {value};
  while (!pending.empty()) {
    const Value next = pending.back();
    pending.pop_back();
    if (!next || !seen.insert(next.id()).second) continue;
    if (next.producer() != nullptr) {
      forEachUsedValue(*next.producer(), [&](Value used) { pending.push_back(used); });
    } else if (next.region()->parent == nullptr) {
      inputs.insert(next.position());
    }
  }
  return inputs;
}

}  // namespace

const std::string& OnnxNode::opType() const {
  return call_.spec.opType;
}

int OnnxNode::opset() const {
  return call_.opset;
}

size_t OnnxNode::inputCount() const {
  return call_.inputs.size();
}

bool OnnxNode::hasInput(size_t index) const {
  return !call_.item(index).isAbsent();
}

Value OnnxNode::input(size_t index) const {
  if (!hasInput(index)) fail("its input {} is missing", index);
  return call_.item(index).tensor();
}

Value OnnxNode::optionalInput(size_t index) const {
  return hasInput(index) ? input(index) : Value();
}

Values OnnxNode::inputs() const {
  Values values = {input(0)};
  while (values.size() < inputCount()) values.push_back(input(values.size()));
  return values;
}

void OnnxNode::failNotConstant(size_t index, std::string_view what) const {
  const std::set<uint32_t> positions = inputsBehind(input(index));
  if (positions.empty()) {
    fail(
        "{} depends on \"{}\", which is known only at run time\n"
        "  fix the dimensions that it is computed from with --dim or --shape",
        what, call_.spec.inputs[index]);
  }
  std::string names;
  std::string flags;
  for (const uint32_t position : positions) {
    const std::string& name = call_.importer.inputName(position);
    names += text("{}\"{}\"", names.empty() ? "" : ", ", name);
    flags += text(" --const {0}={0}.npy", name);
  }
  const bool isOne = positions.size() == 1;
  fail("{} depends on {} {}\n  freeze {}:{}", what, isOne ? "input" : "inputs", names,
       isOne ? "that input" : "those inputs", flags);
}

const Tensor& OnnxNode::constantInput(size_t index) const {
  if (const Tensor* tensor = constantOf(input(index))) return *tensor;
  failNotConstant(index, text("its input {} must be known at compile time, but", index));
}

std::vector<int64_t> OnnxNode::constantIntegers(size_t index) const {
  const Tensor& tensor = constantInput(index);
  if (isFloat(tensor.type()))
    fail("its input {} is {}, not integers", index, nameOf(tensor.type()));
  return tensor.integers();
}

int64_t OnnxNode::constantInteger(size_t index) const {
  const std::vector<int64_t> values = constantIntegers(index);
  if (values.size() != 1) fail("its input {} has {} elements, not one", index, values.size());
  return values.front();
}

double OnnxNode::constantReal(size_t index) const {
  const std::vector<double> values = constantInput(index).doubles();
  if (values.size() != 1) fail("its input {} has {} elements, not one", index, values.size());
  return values.front();
}

size_t OnnxNode::outputCount() const {
  return call_.spec.outputs.size();
}

bool OnnxNode::usesOutput(size_t index) const {
  return index < outputCount() && call_.schedule.lastUse.contains(call_.spec.outputs[index]);
}

bool OnnxNode::has(std::string_view name) const {
  return call_.findAttribute(name) != nullptr;
}

int64_t OnnxNode::integer(std::string_view name, std::optional<int64_t> fallback) const {
  return attributeOr<int64_t>(call_, name, "an integer", fallback);
}

bool OnnxNode::flag(std::string_view name, bool fallback) const {
  const int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) fail("its attribute \"{}\" is {}, not 0 or 1", name, value);
  return value == 1;
}

double OnnxNode::real(std::string_view name, std::optional<double> fallback) const {
  if (const auto* whole = integerSpelling<int64_t>(call_, name)) return static_cast<double>(*whole);
  return attributeOr<double>(call_, name, "a float", fallback);
}

std::string OnnxNode::word(std::string_view name, std::optional<std::string_view> fallback) const {
  return attributeOr<std::string>(call_, name, "a string", fallback);
}

Tensor OnnxNode::tensor(std::string_view name) const {
  using Stored = std::shared_ptr<StoredTensor>;
  return call_.importer.decode(*attributeOr<Stored, Stored>(call_, name, "a tensor", {}));
}

ElementType OnnxNode::elementType(std::string_view name,
                                  std::optional<ElementType> fallback) const {
  return fallback && !has(name) ? *fallback : elementTypeNumbered(integer(name));
}

int OnnxNode::axis(std::string_view name, std::optional<int64_t> fallback) const {
  return axis(name, fallback, input(0).rank());
}

int OnnxNode::axis(std::string_view name, std::optional<int64_t> fallback, int rank) const {
  return normalizeAxis(integer(name, fallback), rank);
}

std::vector<int64_t> OnnxNode::integers(std::string_view name,
                                        std::vector<int64_t> fallback) const {
  return attributeOr<std::vector<int64_t>>(call_, name, "a list of integers",
                                           std::optional(std::move(fallback)));
}

std::vector<double> OnnxNode::reals(std::string_view name, std::vector<double> fallback) const {
  if (const auto* whole = integerSpelling<std::vector<int64_t>>(call_, name)) {
    return {whole->begin(), whole->end()};
  }
  return attributeOr<std::vector<double>>(call_, name, "a list of floats",
                                          std::optional(std::move(fallback)));
}

std::vector<std::string> OnnxNode::words(std::string_view name) const {
  const auto* found = attributeAs<std::vector<std::string>>(call_, name, "a list of strings");
  return found != nullptr ? *found : std::vector<std::string>();
}

size_t OnnxNode::choiceIndex(std::string_view name,
                             const std::vector<std::string_view>& options) const {
  const std::string given = word(name, options.front());
  const auto found = std::ranges::find(options, given);
  if (found != options.end()) return found - options.begin();
  std::string known;
  for (const std::string_view option : options) {
    known += text("{}\"{}\"", known.empty() ? "" : ", ", option);
  }
  fail("its attribute \"{}\" is \"{}\", which is none of {}", name, given, known);
}

uint32_t OnnxNode::randomStream() const {
  return call_.importer.randomStream(call_);
}

void OnnxNode::notice(std::string_view message) const {
  call_.importer.notice(text("{}: {}", call_.importer.origin().text(), message));
}

std::vector<int> normalizeAxes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> normalized;
  for (const int64_t given : axes) {
    const int axis = normalizeAxis(given, rank);
    if (std::ranges::count(normalized, axis) > 0) fail("axis {} is listed twice", axis);
    normalized.push_back(axis);
  }
  return normalized;
}

}  // namespace rlx::compiler
