#include "tools/programs/arrays/inputs.h"

#include "tools/programs/arrays/array_file.h"
#include "tools/programs/arrays/conversion.h"
#include "tools/programs/arrays/structures.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/option_values.h"
#include "tools/programs/cli/signature.h"
#include "tools/programs/cli/text.h"
#include "tools/programs/files/input_file.h"

namespace rlx::tools {
namespace {

/// Names and paths may both hold an '=', so the plan's names and the files that exist decide.
/// Nothing where the whole argument is a path.
std::optional<Assignment> findAssignment(const Plan& plan, const std::string& argument) {
  std::optional<Assignment> withMissingFile;
  for (const rlx_tensor_info& input : plan.inputs()) {
    const std::string prefix = std::string(input.name) + '=';
    if (!argument.starts_with(prefix) || argument == prefix) continue;
    Assignment assignment = {.name = input.name, .value = argument.substr(prefix.size())};
    if (exists(assignment.value)) return assignment;
    withMissingFile = std::move(assignment);
  }
  if (exists(argument) || argument.find('=') == std::string::npos) return std::nullopt;
  return withMissingFile ? withMissingFile : parseFileAssignment(argument);
}

/// The input that an array without a name is meant for.
size_t findSoleInput(const Plan& plan, const std::string& file) {
  const std::vector<rlx_tensor_info> all = plan.inputs();
  std::vector<std::string> names;
  for (const rlx_tensor_info& input : all) {
    if (input.optional == 0 || all.size() == 1) names.emplace_back(input.name);
  }
  if (names.size() == 1) return plan.findInput(names.front());
  if (all.empty()) fail("{}: the plan has no inputs", file);
  fail("{}: a .npy file doesn't say which of the plan's {} inputs it is\n  name it: -i {}={}", file,
       all.size(), all.front().name, file);
}

void addInput(const Plan& plan, size_t index, Array array, const std::string& file,
              Inputs& inputs) {
  const rlx_tensor_info info = plan.input(index);
  const std::string place = fmt::format("{}: input \"{}\"", file, info.name);
  if (inputs[index]) fail("{}: it is given twice, first in {}", place, inputs[index]->file);
  inputs[index] = {.array = conformed(std::move(array), typeOf(info.dtype), place), .file = file};
}

}  // namespace

Inputs readInputs(const Plan& plan, const std::vector<std::string>& arguments) {
  Inputs inputs(plan.info().input_count);
  auto findInput = [&](const std::string& name, const std::string& file) {
    return at(file, [&] { return plan.findInput(name); });
  };
  SequenceInputs sequences(plan);
  const auto add = [&](const std::string& name, Array array, const std::string& file) {
    if (sequences.takes(name)) return sequences.add(name, std::move(array), file);
    addInput(plan, findInput(name, file), std::move(array), file, inputs);
  };
  for (const std::string& argument : arguments) {
    if (const std::optional<Assignment> assignment = findAssignment(plan, argument)) {
      const auto& [name, file] = *assignment;
      if (!sequences.takes(name)) findInput(name, file);  // A wrong name comes before a wrong file.
      add(name, readArray(file, name), file);
      continue;
    }
    for (auto& [name, array] : readArrays(argument)) {
      if (name) {
        add(*name, std::move(array), argument);
      } else {
        addInput(plan, findSoleInput(plan, argument), std::move(array), argument, inputs);
      }
    }
  }
  sequences.moveInto(inputs);
  return inputs;
}

void requireInputs(const Plan& plan, const Inputs& inputs) {
  std::vector<std::string> missing;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const rlx_tensor_info info = plan.input(index);
    if (inputs[index] || info.optional != 0) continue;
    missing.push_back(fmt::format("\"{}\" ({})", info.name, typeText(info)));
  }
  if (missing.empty()) return;
  const size_t count = missing.size();
  constexpr size_t kMostListed = 8;
  if (count > kMostListed) {
    missing.resize(kMostListed);
    missing.push_back(fmt::format("and {} more", count - kMostListed));
  }
  fail("missing input{} {}\n  give inputs with -i INPUTS.npz or -i NAME=FILE.npy",
       count == 1 ? "" : "s", join(missing));
}

void setInputs(Session& session, const Inputs& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const std::optional<Input>& input = inputs[index];
    if (!input) continue;
    at(input->file.empty() ? "generated inputs" : input->file,
       [&] { session.setInput(index, input->array.view()); });
  }
}

}  // namespace rlx::tools
