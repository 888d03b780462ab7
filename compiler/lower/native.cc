#include "compiler/lower/native.h"

#include <algorithm>

#include "compiler/codegen/coverage.h"
#include "compiler/codegen/epilogue.h"
#include "compiler/codegen/generate.h"
#include "compiler/codegen/items.h"
#include "compiler/codegen/llvm/backend.h"
#include "compiler/error.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"

namespace rlx::compiler {
namespace {

// Compile time is bounded by counting statements, never seconds, so that plans stay reproducible.
constexpr size_t kMostInKernel = 6000;
constexpr size_t kMostInPlan = 12000;
/// What isn't a loop leaves the rest to those that are, which gain far more.
constexpr size_t kMostBesideLoops = 6000;

}  // namespace

bool NativeLowering::isWanted() const {
  return lowering_.options().native != NativeCoverage::None && !lowering_.isUnderNativeCode();
}

void NativeLowering::addToElementwise(const Node& node) {
  if (!isWanted() || !codegen::obstacleIn(node).empty()) return;
  const bool isInLoop = node.parent->parent != nullptr;
  if (lowering_.options().native == NativeCoverage::Everywhere ||
      codegen::gainsAlone(node, isInLoop)) {
    add(node, {.itemAxis = codegen::bestItemAxis(codegen::itemCandidates(node))});
  }
}

void NativeLowering::addToLoop(const Node& node, bool carriesAreInPlace) {
  if (!isWanted()) return;
  const codegen::LoopVerdict verdict = codegen::judgeLoop(node);
  if (!verdict.obstacle.empty()) {
    lowering_.noteInterpreted(verdict.obstacle);
  } else if (!add(node, {verdict.itemAxis, verdict.applies, carriesAreInPlace})) {
    lowering_.noteInterpreted("its code would take too long to compile");
  }
}

void NativeLowering::addToGroup(const Node& node, int itemAxis) {
  if (isWanted()) add(node, {.itemAxis = itemAxis});
}

int32_t NativeLowering::addToEpilogue(const Node& node, const std::vector<View>& inputs) {
  constexpr int64_t kWorthCompiling = 4096;
  const bool pays = lowering_.options().native == NativeCoverage::Everywhere ||
                    node.result().count().range().upper >= kWorthCompiling;
  if (!isWanted() || !pays) return -1;
  std::vector<int64_t> columnStrides = {1};
  for (const View& input : inputs) {
    const Dim columns = input.shape.back();
    // Only a run would tell whether it is repeated.
    if (columns != 1 && columns != node.result().dim(-1)) return -1;
    columnStrides.push_back(columns == 1 ? 0 : 1);
  }
  std::optional<codegen::Nest> nest =
      codegen::generateEpilogue(*epilogueOf(node)->program, columnStrides, kMostInKernel);
  const auto entry = nest ? entryOf(std::move(*nest), kMostBesideLoops) : std::nullopt;
  if (!entry) return -1;
  keepsOrder_[*entry] = true;
  return static_cast<int32_t>(*entry);
}

bool NativeLowering::add(const Node& node, const Request& request) {
  codegen::Boundary boundary{.carriesAreInPlace = request.carriesAreInPlace};
  std::vector<View> outputs;
  for (const Value result : node.results) {
    boundary.resultStrides.push_back(outputs.emplace_back(*lowering_.placeOf(result)).strides);
  }
  boundary.input = [&](Value value) {
    const View view = lowering_.input(value);
    return codegen::Boundary::Input{view.strides,
                                    std::ranges::count(outputs, view.buffer, &View::buffer) > 0};
  };
  std::optional<codegen::Kernel> kernel =
      codegen::generate(node, request.itemAxis, boundary, kMostInKernel);
  if (!kernel) return false;
  kernel->applies = both(request.applies, kernel->applies);
  const std::optional<uint32_t> entry =
      entryOf(std::move(kernel->nest), node.as<Loop>() != nullptr ? kMostInPlan : kMostBesideLoops);
  if (entry) attach(*kernel, *entry, outputs);
  return entry.has_value();
}

std::optional<uint32_t> NativeLowering::entryOf(codegen::Nest nest, size_t mostStatements) {
  const auto entry = static_cast<uint32_t>(std::ranges::find(nests_, nest) - nests_.begin());
  if (entry < nests_.size()) return entry;
  if (statements_ + nest.size() > mostStatements) return {};
  statements_ += nest.size();
  nests_.push_back(std::move(nest));
  keepsOrder_.push_back(false);
  return entry;
}

void NativeLowering::attach(const codegen::Kernel& kernel, uint32_t entry,
                            const std::vector<View>& outputs) {
  flatbuffers::FlatBufferBuilder& flatBuffer = lowering_.flatBuffer();
  std::vector<View> inputs;
  for (const Value input : kernel.inputs) inputs.push_back(lowering_.input(input));
  std::vector<flatbuffers::Offset<fb::NativeFault>> faults;
  for (const auto& [origin, message] : kernel.faults) {
    const uint32_t index = lowering_.originIndex(*origin);
    faults.push_back(
        fb::CreateNativeFault(flatBuffer, index, flatBuffer.CreateSharedString(message)));
  }
  std::vector<fb::RandomStream> streams;
  streams.reserve(kernel.streams.size());
  for (const RandomStream& stream : kernel.streams)
    streams.emplace_back(stream.seed, stream.number);
  const OperandsOffset writes = lowering_.writeAll(outputs);
  const OperandsOffset reads = lowering_.readAll(inputs);
  const IndicesOffset sizes = lowering_.expressions(kernel.sizes);
  const uint32_t applies = lowering_.expression(kernel.applies);
  const uint32_t items = lowering_.expression(kernel.items);
  const uint32_t itemsPerTask = lowering_.expression(kernel.itemsPerTask);
  const uint32_t scratchBytes = lowering_.expression(kernel.scratchBytes);
  const uint32_t sharedBytes = lowering_.expression(kernel.sharedBytes);
  const auto faultList = flatBuffer.CreateVector(faults);
  const auto streamList = flatBuffer.CreateVectorOfStructs(streams);
  lowering_.attachNative(
      fb::CreateNative(flatBuffer, entry, writes, reads, sizes, applies, items, itemsPerTask,
                       scratchBytes, sharedBytes, kernel.finishes, faultList, streamList),
      kernel.applies == 1);
}

void NativeLowering::finish() {
  if (nests_.empty()) return;
  const LoweringOptions& options = lowering_.options();
  for (size_t index = 0; index < nests_.size() && options.showNest; ++index) {
    options.showNest(text("kernel{}:\n{}", index, codegen::print(nests_[index])));
  }
  if (options.showLlvm) options.showLlvm(codegen::llvmModuleOf(nests_));
  const auto images = codegen::compileNests(nests_, keepsOrder_, options.notice);
  for (const fb::NativeIsa isa : fb::EnumValuesNativeIsa()) {
    const std::optional<codegen::Image>& image = images.at(static_cast<size_t>(isa));
    if (!image) continue;
    lowering_.addNativeImage(
        fb::CreateNativeImageDirect(lowering_.flatBuffer(), isa, &image->bytes, &image->entries));
  }
}

}  // namespace rlx::compiler
