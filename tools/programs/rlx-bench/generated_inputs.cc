#include "tools/programs/rlx-bench/generated_inputs.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "tools/programs/arrays/conversion.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/program.h"
#include "tools/programs/cli/signature.h"
#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

/// A value for a dimension that the plan doesn't have would silently measure another size.
void requireKnownDims(const Plan& plan, const DimValues& dims) {
  std::set<std::string> known;
  for (const rlx_tensor_info& input : plan.inputs()) {
    for (const rlx_dim& dim : std::span(input.dims, input.rank)) {
      if (!isFixed(dim)) known.insert(dim.name);
    }
  }
  for (const auto& [name, value] : dims) {
    if (known.contains(name)) continue;
    const std::vector<std::string> names(known.begin(), known.end());
    fail("--dim {}={}: no input has a dimension \"{}\"\n  {}", name, value, name,
         names.empty() ? "the plan's shapes are fixed" : "the dimensions are: " + join(names));
  }
}

void addDimsOf(const rlx_tensor_info& info, const Input& given, DimValues& dims,
               const DimValues& requested) {
  const std::vector<int64_t>& shape = given.array.shape();
  if (shape.size() != info.rank) return;  // The session will say so.
  for (size_t axis = 0; axis < info.rank; ++axis) {
    const std::string name = info.dims[axis].name;
    if (name.empty()) continue;
    if (requested.contains(name) && requested.at(name) != shape[axis]) {
      fail("--dim {}={}: it is {} in input \"{}\" from {}", name, requested.at(name), shape[axis],
           info.name, given.file);
    }
    dims.emplace(name, shape[axis]);
  }
}

int64_t chooseExtent(const rlx_dim& dim, DimValues& dims) {
  if (isFixed(dim)) return dim.min;
  const auto [entry, isDefault] = dims.emplace(dim.name, std::clamp<int64_t>(1, dim.min, dim.max));
  if (isDefault) {
    notice(fmt::format("dimension \"{0}\" is taken as {1}; set it with --dim {0}=N", dim.name,
                       entry->second));
  }
  return entry->second;
}

Array generateArray(ElementType type, std::vector<int64_t> shape, std::mt19937_64& random) {
  if (type == ElementType::String) {
    Array strings(type, std::move(shape));
    std::ranges::fill(strings.elements<rlx_string>(), rlx_string{"1", 1});
    return strings;
  }
  Array values(isComplex(type) ? ElementType::Complex64 : ElementType::Float32, std::move(shape));
  const bool isRandom = isFloat(type) || isComplex(type);
  for (float& value : values.elements<float>()) {
    value = isRandom ? static_cast<float>(random() >> 40U) * 0x1p-24F : 1.0F;
  }
  if (type == values.type()) return values;
  return converted(values.view(), type);
}

}  // namespace

void generateInputs(const Plan& plan, const DimValues& requested, uint64_t seed, Inputs& inputs) {
  requireKnownDims(plan, requested);
  DimValues dims = requested;
  const std::vector<rlx_tensor_info> infos = plan.inputs();
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index]) addDimsOf(infos[index], *inputs[index], dims, requested);
  }
  std::mt19937_64 random(seed);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const rlx_tensor_info& info = infos[index];
    if (inputs[index] || info.optional != 0) continue;
    std::vector<int64_t> shape;
    for (const rlx_dim& dim : std::span(info.dims, info.rank)) {
      shape.push_back(chooseExtent(dim, dims));
    }
    at(fmt::format("input \"{}\"", info.name),
       [&] { inputs[index] = {.array = generateArray(typeOf(info.dtype), shape, random)}; });
  }
}

bool zeroGeneratedIntegers(Inputs& inputs) {
  bool found = false;
  for (std::optional<Input>& input : inputs) {
    if (!input || !input->file.empty() || !isInteger(input->array.type())) continue;
    std::memset(input->array.data(), 0, input->array.byteCount());
    found = true;
  }
  return found;
}

}  // namespace rlx::tools
