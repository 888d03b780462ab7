#include "compiler/stablehlo/signature.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/signature/complex.h"
#include "compiler/signature/input_types.h"
#include "compiler/stablehlo/dimension_names.h"

namespace rlx::compiler::stablehlo {
namespace {

/// Each label that is there and is unique; otherwise the stem and the position.
std::vector<std::string> namesOf(const std::vector<Label>& labels, std::string_view stem) {
  std::map<std::string, int> counts;
  for (const Label& label : labels) ++counts[label.name];
  const auto isUsable = [&](const std::string& name) {
    return !name.empty() && name.find('\0') == std::string::npos && counts[name] == 1;
  };
  std::vector<std::string> names;
  std::vector<std::string> numbered;
  for (const Label& label : labels) {
    numbered.push_back(text("{}{}", stem, names.size()));
    names.push_back(isUsable(label.name) ? label.name : numbered.back());
  }
  return std::set(names.begin(), names.end()).size() == names.size() ? names : numbered;
}

ElementType visibleElement(const TensorType& type) {
  if (!type.isComplex) return type.element;
  return type.element == ElementType::Float32 ? ElementType::Complex64 : ElementType::Complex128;
}

/// The operations hold extents of their own, so --shape can only fill in a `?`.
void requireSameFixedExtents(const TensorType& type, const std::vector<ShapeEntry>& given) {
  for (size_t axis = 0; axis < std::min(type.shape.size(), given.size()); ++axis) {
    const int64_t extent = type.shape[axis];
    if (extent == TensorType::kDynamic || given[axis] == ShapeEntry(extent)) continue;
    fail(
        "it is {}, and --shape can't change an extent that a StableHLO program fixes\n"
        "  export the program for that shape, or with a symbolic one",
        type.text());
  }
}

bool fits(const TensorType& given, const TensorType& declared) {
  return given.element == declared.element && given.isComplex == declared.isComplex &&
         std::ranges::equal(given.shape, declared.shape, [](int64_t first, int64_t second) {
           return first == second || std::min(first, second) == TensorType::kDynamic;
         });
}

void requireDeclaredResults(const FunctionSpec& entry) {
  const auto typeOf = [&](Slot slot) -> const TensorType& { return entry.types[slot]; };
  if (std::ranges::equal(entry.body.results, entry.resultTypes, fits, typeOf)) return;
  fail("{}: func.func: @{} doesn't return the types that it declares", entry.position.text(),
       entry.name);
}

}  // namespace

EntrySignature::EntrySignature(const CallGraph& calls, const SignatureOptions& options,
                               const GradientOptions& gradient, Notice notice)
    : entry_(calls.entry()),
      notice_(std::move(notice)),
      shapes_(declaredShapes(calls)),
      inputs_(namesOf(entry_.parameterLabels, "arg")),
      results_(namesOf(entry_.resultLabels, "result")),
      options_(withoutStrayConstants(options, inputs_, notice_)) {
  requireDeclaredResults(entry_);
  if (!options.customCalls.empty()) {
    fail("--custom-call is for ONNX: a StableHLO custom call already has its target's name");
  }
  checkInputOptions(gradient);
  chooseOutputs(gradient);
  // JAX asserts that each of its dimensions is at least 1, which much of its arithmetic rests on.
  for (const std::vector<ShapeEntry>& shape : shapes_) {
    for (const ShapeEntry& entry : shape) {
      const auto* name = std::get_if<std::string>(&entry);
      if (name != nullptr && !name->empty()) options_.dims.try_emplace(*name, 1, kMaxExtent);
    }
  }
}

void EntrySignature::checkInputOptions(const GradientOptions& gradient) {
  const std::set<std::string_view> known(inputs_.begin(), inputs_.end());
  const auto requireInput = [&](std::string_view flag, const std::string& name) {
    if (known.contains(name)) return;
    fail("{} {}: the program has no input of that name\n  its inputs: {}", flag, name,
         listText(inputs_));
  };
  for (const auto& [name, shape] : options_.shapes) requireInput("--shape", name);
  for (const auto& [name, tensor] : options_.constants) requireInput("--const", name);
  for (const std::string& name : options_.keptInputs) requireInput("--keep-input", name);
  for (const StatePair& pair : options_.state) {
    requireInput("--state", pair.input);
    options_.keptInputs.push_back(pair.input);
  }
  for (const std::string& name : gradient.wrt) {
    requireInput("--wrt", name);
    options_.keptInputs.push_back(name);
  }
}

void EntrySignature::chooseOutputs(const GradientOptions& gradient) {
  const std::set<std::string_view> known(results_.begin(), results_.end());
  std::set<std::string_view> chosen;
  const auto choose = [&](std::string_view flag, const std::string& name) {
    if (!known.contains(name) && !entry_.namedSlots.contains(name)) {
      fail("{} {}: @{} has no result of that name, and no such value as %7\n  its results: {}",
           flag, name, entry_.name, listText(results_));
    }
    if (chosen.insert(name).second) outputs_.push_back(name);
  };
  for (const std::string& name : options_.outputs.empty() ? results_ : options_.outputs) {
    choose("--output", name);
  }
  if (!gradient.loss.empty()) choose("--grad", gradient.loss);
  for (const StatePair& pair : options_.state) choose("--state", pair.output);
  if (outputs_.empty()) {
    fail("the program has no results\n  name the values to return, as in --output %0");
  }
}

Arrays EntrySignature::addInputs(Builder& b) const {
  InputTypes types(*b.graph().dims(), options_, notice_);
  for (const std::vector<ShapeEntry>& shape : shapes_) types.noteNames(shape);
  const std::set<std::string_view> kept(options_.keptInputs.begin(), options_.keptInputs.end());
  const auto add = [&](const DeclaredInput& input, const TensorType& type) {
    if (const auto given = options_.shapes.find(input.name); given != options_.shapes.end()) {
      requireSameFixedExtents(type, given->second);
    }
    // An input that must stay one starts from the constant, as it would from an initializer.
    std::optional<Tensor> value;
    if (const auto given = options_.constants.find(input.name); given != options_.constants.end()) {
      value = types.frozenValue(input, given->second);
      if (!kept.contains(input.name)) {
        b.graph().info.frozenInputs.push_back(input.name);
        return constant(b, *value);
      }
    }
    Shape shape = types.shapeOf(input, {});
    if (type.isComplex) {
      shape.emplace_back(2);
      markComplexInput(b.graph().info, input.name);
    }
    return b.addInput({input.name, value}, {type.element, shape});
  };
  Arrays arguments;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const TensorType& type = entry_.types[entry_.body.parameters[index]];
    try {
      const Value value = add({inputs_[index], visibleElement(type), shapes_[index]}, type);
      arguments.push_back(type.isComplex ? deinterleaved(b, value) : value);
    } catch (const CompileError& error) {
      fail("input \"{}\": {}", inputs_[index], error.what());
    }
  }
  types.requireDimsKnown();
  return arguments;
}

void EntrySignature::addOutputs(Builder& b, const Frame& frame, const Arrays& results) const {
  std::map<std::string_view, Array> byName;
  for (size_t index = 0; index < results.size(); ++index) byName[results_[index]] = results[index];
  for (const std::string& name : outputs_) {
    const auto found = byName.find(name);
    const Array array =
        found != byName.end() ? found->second : frame.values[entry_.namedSlots.at(name)];
    // What stands between calls that became a loop has no value after it.
    if (!array.real || array.real.region() != &b.graph().body()) {
      fail("--output {}: that value exists only inside a loop", name);
    }
    b.addOutput(name, interleaved(b, array));
    if (array.isComplex()) markComplexOutput(b.graph().info, name);
  }
}

}  // namespace rlx::compiler::stablehlo
