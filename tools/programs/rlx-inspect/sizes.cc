#include "tools/programs/rlx-inspect/sizes.h"

#include <algorithm>
#include <set>

#include "tools/programs/cli/error.h"
#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

// These are the compiler's, in compiler/plan/plan_tables.cc.
constexpr int64_t kTypicalBatch = 1;
constexpr int64_t kTypicalLength = 128;
constexpr int64_t kNoBound = int64_t{1} << 40;

struct InputSymbols {
  std::set<int64_t> all;
  std::set<int64_t> batches;
};

InputSymbols inputSymbolsOf(const runtime::Plan& plan) {
  InputSymbols symbols;
  for (const fb::Input* input : *plan.root().inputs()) {
    const auto& shape = *input->shape();
    for (uint32_t axis = 0; axis < shape.size(); ++axis) {
      const fb::Expression& extent = plan.expressions()[shape.Get(axis)];
      if (extent.operation() != fb::Operation::Symbol) continue;
      symbols.all.insert(extent.value());
      if (axis == 0 && shape.size() > 1) symbols.batches.insert(extent.value());
    }
  }
  return symbols;
}

ChosenSize typicalSize(const fb::Symbol& symbol, bool isBatch) {
  if (symbol.max() < kNoBound) return {symbol.name()->str(), symbol.max(), SizeSource::Bound};
  return {symbol.name()->str(), std::max(symbol.min(), isBatch ? kTypicalBatch : kTypicalLength)};
}

void requireKnown(const SizesByName& flags, const std::vector<ChosenSize>& sizes) {
  std::vector<std::string> ofInputs;
  for (const ChosenSize& size : sizes) {
    if (size.isOfInput) ofInputs.push_back(size.name);
  }
  for (const auto& [name, value] : flags) {
    if (std::ranges::count(sizes, name, &ChosenSize::name) > 0) continue;
    fail("--dim {}={}: the plan has no dimension \"{}\"\n  {}", name, value, name,
         ofInputs.empty() ? "its inputs' shapes are fixed" : "its inputs have: " + join(ofInputs));
  }
}

}  // namespace

std::vector<ChosenSize> chooseSizes(const runtime::Plan& plan, const SizesByName& flags,
                                    const SizesByName& profiled) {
  const InputSymbols inputs = inputSymbolsOf(plan);
  std::vector<ChosenSize> sizes;
  for (const fb::Symbol* symbol : *plan.root().symbols()) {
    const int64_t index = std::ssize(sizes);
    ChosenSize& size = sizes.emplace_back(typicalSize(*symbol, inputs.batches.contains(index)));
    size.isOfInput = inputs.all.contains(index);
    if (const auto flag = flags.find(size.name); flag != flags.end()) {
      size.value = flag->second;
      size.source = SizeSource::Flag;
      if (size.value < symbol->min() || size.value > symbol->max()) {
        fail("--dim {}={}: the plan takes it from {} to {}", size.name, size.value, symbol->min(),
             symbol->max());
      }
    } else if (size.isOfInput && profiled.contains(size.name)) {
      size.value = profiled.at(size.name);
      size.source = SizeSource::Profile;
    }
  }
  requireKnown(flags, sizes);
  return sizes;
}

}  // namespace rlx::tools
