#include "tools/programs/rlx-inspect/thunk_detail.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "kernels/program.h"
#include "runtime/system/error.h"
#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

template <typename Fields>
const fb::Operand* resultAmong(const Fields* fields) {
  if (fields == nullptr) return nullptr;
  if constexpr (requires { fields->y(); }) {
    return fields->y();
  } else if constexpr (requires { fields->target(); }) {
    return fields->target();
  } else if constexpr (requires { fields->result(); }) {
    return fields->result();
  } else if constexpr (requires { fields->product(); }) {
    return fields->product()->y();
  } else if constexpr (requires { fields->indices(); }) {
    return fields->indices();
  } else {
    return fields->outputs()->empty() ? nullptr : fields->outputs()->Get(0);
  }
}

template <typename... Kinds>
const fb::Operand* resultIfAnyOf(const fb::Thunk& thunk) {
  for (const fb::Operand* result : {resultAmong(thunk.kind_as<Kinds>())...}) {
    if (result != nullptr) return result;
  }
  return nullptr;
}

const fb::Operand* resultOf(const fb::Thunk& thunk) {
  using namespace fb;
  if (const auto* scatter = thunk.kind_as_Scatter()) return scatter->data();
  if (const auto* update = thunk.kind_as_DynamicUpdateSlice()) return update->update();
  if (const auto* sample = thunk.kind_as_Sample()) return sample->tokens();
  if (const auto* forest = thunk.kind_as_KeyedForest()) return forest->scores();
  return resultIfAnyOf<Copy, Elementwise, Iota, WriteDims, MatMul, Convolution, Pool, Reduce,
                       ArgReduce, Cumulative, Softmax, Norm, Random, Gather, GatherElements,
                       DynamicSlice, Attention, IntegerMatMul, IntegerConvolution, CustomCall,
                       Fourier, BlockedMatMul, GatherColumns, Launch, MapText, TakePieces, Lookup,
                       CountRepeats, SparseProduct, ConvolutionChain>(thunk);
}

std::string typeOf(const fb::Operand& operand, runtime::Dims& dims) {
  std::vector<std::string> extents;
  for (const uint32_t expression : *operand.shape()) {
    const std::optional<int64_t> extent = dims.tryValue(expression);
    extents.push_back(extent ? std::to_string(*extent) : "?");
  }
  return fmt::format("{}[{}]", nameOf(static_cast<ElementType>(operand.elementType())),
                     join(extents));
}

/// The functions that it applies, each named once.
std::string functionsOf(const fb::Program& program) {
  constexpr size_t kMostNames = 5;
  std::vector<std::string> names;
  for (const fb::Instruction* instruction : *program.instructions()) {
    if (instruction->function() >= kFunctions.size()) continue;
    const FunctionTraits& traits = kFunctions[instruction->function()];
    if (traits.arity > 0 && std::ranges::count(names, traits.name) == 0) {
      names.emplace_back(traits.name);
    }
  }
  if (names.size() > kMostNames) {
    names.resize(kMostNames);
    names.emplace_back("...");
  }
  return join(names, " ");
}

std::string tripsOf(uint32_t expression, bool mayStopEarly, runtime::Dims& dims) {
  const int64_t trips = dims.tryValue(expression).value_or(0);
  // What stands for no limit is the largest extent or more.
  constexpr int64_t kUnlimited = int64_t{1} << 40;
  if (trips >= kUnlimited) return "until its condition fails";
  return (mayStopEarly ? "up to " : "") + countText(trips, "trip");
}

std::string manner(const fb::Thunk& thunk, runtime::Dims& dims) {
  if (const auto* loop = thunk.kind_as_Loop()) {
    return tripsOf(loop->maxTrips(), loop->conditional(), dims);
  }
  if (const auto* recurrence = thunk.kind_as_Recurrence()) {
    return tripsOf(recurrence->trips(), false, dims) + " of " + functionsOf(*recurrence->program());
  }
  if (const auto* map = thunk.kind_as_MapText()) return fb::EnumNameTextFunction(map->operation());
  if (const auto* map = thunk.kind_as_Elementwise()) return functionsOf(*map->program());
  if (const auto* convolution = thunk.kind_as_Convolution()) {
    if (convolution->layout() == fb::WeightLayout::Winograd2) return "Winograd 2x2";
    if (convolution->layout() == fb::WeightLayout::Winograd4) return "Winograd 4x4";
    if (const auto* tiles = convolution->lineTiles()) {
      return fmt::format("tiles of {} inputs", tiles->inputs());
    }
  }
  return {};
}

std::vector<uint32_t> symbolsDefinedBy(const fb::Thunk& thunk) {
  const auto all = [](const auto* fields) {
    return std::vector<uint32_t>(fields->symbols()->begin(), fields->symbols()->end());
  };
  if (const auto* fields = thunk.kind_as_ReadDims()) return all(fields);
  if (const auto* fields = thunk.kind_as_DefineSymbols()) return all(fields);
  if (const auto* fields = thunk.kind_as_NonZero()) return {fields->length()};
  if (const auto* fields = thunk.kind_as_NonMaxSuppression()) return {fields->length()};
  if (const auto* fields = thunk.kind_as_UniqueRows()) return {fields->length()};
  const fb::Loop* loop = thunk.kind_as_Loop();
  if (loop == nullptr || loop->tripsSymbol() < 0) return {};
  return {static_cast<uint32_t>(loop->tripsSymbol())};
}

/// oneDNN takes the products whose weights are flat but not packed.
bool isForOneDnn(const runtime::Plan& plan, const fb::Thunk& thunk) {
  const auto takes = [&](const fb::Operand* weights, fb::WeightLayout layout) {
    return plan.root().kernels() == fb::Kernels::OneDnn && layout == fb::WeightLayout::Plain &&
           weights->shape()->size() == 1;
  };
  if (const auto* product = thunk.kind_as_MatMul()) return takes(product->b(), product->layout());
  const auto* convolution = thunk.kind_as_Convolution();
  return convolution != nullptr && takes(convolution->weights(), convolution->layout());
}

}  // namespace

std::string thunkDetail(const fb::Plan& plan, const fb::Thunk& thunk, runtime::Dims& dims) {
  const fb::Operand* result = resultOf(thunk);
  std::vector<std::string> parts = {result != nullptr ? typeOf(*result, dims) : "",
                                    manner(thunk, dims)};
  const char* verb = "sets ";
  for (const uint32_t symbol : symbolsDefinedBy(thunk)) {
    runtime::require(symbol < plan.symbols()->size(), "a known symbol");
    parts.push_back(std::exchange(verb, "") + plan.symbols()->Get(symbol)->name()->str());
  }
  std::erase(parts, "");
  return join(parts, " ");
}

std::vector<std::string> sitesOf(const runtime::Plan& plan) {
  std::vector<std::string> sites;
  std::optional<size_t> kernelDepth;  // Of the generated kernel that the thunks lie inside.
  for (const auto& [thunk, depth] : plan.thunks()) {
    if (kernelDepth && depth <= *kernelDepth) kernelDepth.reset();
    if (thunk->native() != nullptr) {
      sites.emplace_back("CPU, machine code");
      kernelDepth = kernelDepth.value_or(depth);
    } else if (thunk->interpretedReason() != nullptr) {
      sites.emplace_back("CPU, no machine code: " + thunk->interpretedReason()->str());
    } else if (plan.root().target() == fb::Target::Cpu) {
      sites.emplace_back(kernelDepth                 ? "CPU, in that code"
                         : isForOneDnn(plan, *thunk) ? "oneDNN"
                                                     : "CPU");
    } else if (thunk->hostReason() != nullptr) {
      sites.emplace_back("host: " + thunk->hostReason()->str());
    } else if (kernelDepth) {
      sites.emplace_back("GPU, in its loop's kernel");
    } else if (thunk->kernel() != nullptr) {
      sites.emplace_back("GPU, generated kernel");
      kernelDepth = depth;
    } else {
      sites.emplace_back("GPU");
    }
  }
  return sites;
}

}  // namespace rlx::tools
