// Matmul, convolution and pooling, with their constant weights packed.
#include "compiler/lower/thunks/dense.h"

#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/ops/blocked.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/tensor_values.h"
#include "compiler/lower/cuda/weights.h"
#include "compiler/lower/native.h"
#include "compiler/lower/thunks/elementwise.h"
#include "compiler/lower/thunks/families.h"
#include "compiler/lower/thunks/line_tiles.h"
#include "compiler/passes/device/adapt_to_device.h"
#include "kernels/cpu/dense/convolution.h"
#include "kernels/cpu/dense/winograd.h"
#include "kernels/cpu/elementwise/convert.h"

namespace rlx::compiler {
namespace {

struct Weights {
  View view;
  fb::WeightLayout layout = fb::WeightLayout::Plain;
};

/// The node's weights, if they can be packed ahead of time.
const Tensor* packableWeights(const Node& node) {
  const Tensor* tensor = constantOf(node.operand(1));
  const bool suits =
      tensor != nullptr && tensor->type() == ElementType::Float32 && tensor->count() > 0;
  return suits ? tensor : nullptr;
}

/// `pack(tensor, floats)` fills `count` floats. `name` tells the ways of packing one tensor apart.
template <typename Pack>
View packed(Lowering& lowering, const Tensor& tensor, const std::string& name, int64_t count,
            const Pack& pack) {
  return lowering.weights(
      {ElementType::Float32, {count}}, name + tensor.identity(),
      [=](std::span<std::byte> bytes) { pack(tensor, reinterpret_cast<float*>(bytes.data())); });
}

/// Whether the product is left to oneDNN. It gains nothing on a tiny matrix or a depthwise filter.
bool isProvided(const Node& node, const Lowering& lowering) {
  const Tensor* tensor = packableWeights(node);
  if (lowering.target().kernels != KernelProvider::OneDnn || tensor == nullptr) return false;
  const auto matrix = std::span(tensor->shape()).last(2);
  if (const auto* conv = node.as<Conv>()) return conv->groups == 1 || matrix[0] > 1;
  constexpr int64_t kFewestWeights = 1024;
  return tensor->count() == matrix[0] * matrix[1] && tensor->count() >= kFewestWeights;
}

/// Flat, in row-major order: oneDNN's own orders differ from one CPU to the next.
Weights providedWeights(const Tensor& tensor, Lowering& lowering) {
  const bool rounds = lowering.target().precision == Precision::Bfloat16;
  const ElementType type = rounds ? ElementType::Bfloat16 : ElementType::Float32;
  const auto write = [=](std::span<std::byte> bytes) {
    cpu::convert(cpu::Isa::Baseline, ElementType::Float32, tensor.dense().data<float>(), type,
                 bytes.data(), tensor.count());
  };
  return {lowering.weights({type, {tensor.count()}}, "provided " + tensor.identity(), write)};
}

Weights matrixWeights(const Node& node, Lowering& lowering) {
  if (isForDevice(node, lowering.target())) return {deviceWeights(node, lowering)};
  const Tensor* tensor = packableWeights(node);
  if (tensor == nullptr) return {lowering.input(node.operand(1))};
  if (isProvided(node, lowering)) return providedWeights(*tensor, lowering);
  const auto extents = std::span(tensor->shape()).last(2);
  const auto strides = std::span(tensor->strides()).last(2);
  if (tensor->count() != extents[0] * extents[1]) return {lowering.input(node.operand(1))};
  const Tensor matrix = tensor->view({extents[0], extents[1]}, {strides[0], strides[1]});
  const auto pack = [](const Tensor& source, float* panels) {
    cpu::packPanels({source.data<float>(), source.shape()[0], source.shape()[1],
                     source.strides()[0], source.strides()[1]},
                    panels);
  };
  return {packed(lowering, matrix, "panels ", cpu::packedElements(extents[0], extents[1]), pack),
          fb::WeightLayout::Panels};
}

cpu::ConvolutionShape typicalShape(const Node& node, const Conv& conv, const Tensor& weights) {
  const int rank = conv.sliding.rank();
  cpu::ConvolutionShape shape{.window = typicalWindow(node, conv.sliding, weights)};
  shape.filter = {shape.window.taps(), conv.groups, weights.shape()[rank],
                  weights.shape()[rank + 1] / conv.groups};
  return shape;
}

Weights filterWeights(const Node& node, const Conv& conv, Lowering& lowering) {
  if (isForDevice(node, lowering.target())) return {deviceWeights(node, lowering)};
  const Tensor* tensor = packableWeights(node);
  if (tensor == nullptr) return {lowering.input(node.operand(1), Layout::Dense)};
  if (isProvided(node, lowering)) return providedWeights(*tensor, lowering);
  const cpu::ConvolutionShape shape = typicalShape(node, conv, *tensor);
  const cpu::FilterShape filter = shape.filter;
  const bool mayTransform = lowering.options().winograd && conv.sliding.rank() == 2;
  const int tile = mayTransform ? cpu::bestWinogradTile(shape) : 0;
  if (tile != 0 && magnitudesOf(*tensor).greatest < cpu::kWinogradWeightLimit) {
    const auto transform = [=](const Tensor& source, float* points) {
      cpu::transformWinogradWeights(tile, filter.inputs(), filter.outputs(),
                                    source.dense().data<float>(), points);
    };
    const int64_t count =
        cpu::winogradPoints(tile) * cpu::packedElements(filter.inputs(), filter.outputs());
    return {packed(lowering, *tensor, text("winograd {} ", tile), count, transform),
            tile == 2 ? fb::WeightLayout::Winograd2 : fb::WeightLayout::Winograd4};
  }
  return {filterPanels(node, lowering), fb::WeightLayout::Panels};
}

}  // namespace

cpu::Window typicalWindow(const Node& node, const Sliding& sliding, const Tensor& weights) {
  const auto typical = [&](int axis, int64_t guess) {
    const Range range = node.result().dim(axis).range();
    return std::max(range.lower, std::min(guess, range.upper));
  };
  constexpr int64_t kTypicalSide = 28;
  const int rank = sliding.rank();
  cpu::Window window{.batch = typical(0, 1)};
  for (int axis = 0; axis < rank; ++axis) {
    window.axes[cpu::kWindowAxes - rank + axis] = {.output = typical(axis + 1, kTypicalSide),
                                                   .kernel = weights.shape()[axis],
                                                   .stride = sliding.strides[axis],
                                                   .dilation = sliding.dilations[axis]};
  }
  return window;
}

Layout imageLayout(Value image) {
  // The kernel gathers a few planes while it pads them, but a copy transposes many faster.
  constexpr int64_t kFewChannels = 4;
  return image.dim(-1).range().upper <= kFewChannels ? Layout::Any : Layout::UnitColumns;
}

View filterPanels(const Node& node, Lowering& lowering) {
  const Tensor& tensor = *constantOf(node.operand(1));
  const cpu::FilterShape filter = typicalShape(node, *node.as<Conv>(), tensor).filter;
  const auto pack = [=](const Tensor& source, float* panels) {
    cpu::packFilter(filter, source.dense().data<float>(), panels);
  };
  return packed(lowering, tensor, text("filter {} ", filter.groups),
                cpu::packedFilterElements(filter), pack);
}

flatbuffers::Offset<fb::Epilogue> epilogueTable(const Node& node, Lowering& lowering,
                                                bool readsResidual) {
  const Epilogue& epilogue = *epilogueOf(node);
  if (node.operands.size() <= Epilogue::kBias && !epilogue.clamps() && !epilogue.program) return {};
  const auto read = [&](size_t index, Layout layout) {
    const Value operand = node.operand(index);
    return operand ? lowering.read(lowering.input(operand, layout)) : OperandOffset();
  };
  const OperandOffset bias = read(Epilogue::kBias, Layout::Dense);
  const OperandOffset residual =
      readsResidual ? read(Epilogue::kResidual, Layout::Rows) : OperandOffset();
  std::vector<View> views;
  std::vector<OperandOffset> inputs;
  for (size_t index = Epilogue::kProgramInputs; index < node.operands.size(); ++index) {
    views.push_back(lowering.input(node.operand(index), Layout::UnitColumns));
    inputs.push_back(lowering.read(views.back()));
  }
  flatbuffers::Offset<fb::Program> program;
  if (epilogue.program) program = programTable(lowering, *epilogue.program);
  const int32_t entry = epilogue.program ? lowering.native().addToEpilogue(node, views) : -1;
  return fb::CreateEpilogueDirect(lowering.flatBuffer(), bias, residual, epilogue.lowest,
                                  epilogue.highest, program, &inputs, entry);
}

std::vector<flatbuffers::Offset<fb::WindowAxis>> windowTables(const Shape& kernel,
                                                              const Sliding& sliding,
                                                              Lowering& lowering) {
  std::vector<flatbuffers::Offset<fb::WindowAxis>> axes;
  for (int axis = 0; axis < sliding.rank(); ++axis) {
    const uint32_t taps = lowering.expression(kernel[axis]);
    const uint32_t stride = lowering.expression(sliding.strides[axis]);
    const uint32_t dilation = lowering.expression(sliding.dilations[axis]);
    const uint32_t before = lowering.expression(sliding.padBefore[axis]);
    const uint32_t after = lowering.expression(sliding.padAfter[axis]);
    axes.push_back(
        fb::CreateWindowAxis(lowering.flatBuffer(), taps, stride, dilation, before, after));
  }
  return axes;
}

void lowerPrimitive(const Node& node, const MatMul& /*op*/, Lowering& lowering) {
  if (const auto* weights = producedBy<BlockedConstant>(node.operand(1))) {
    return lowerBlockedProduct(node, *weights, lowering);
  }
  const bool isDense = isProvided(node, lowering);
  const bool takesAnyStrides =
      node.result().element() == ElementType::Float64 && lowering.target().isCpu();
  const Layout leftLayout = takesAnyStrides ? Layout::Any : Layout::UnitColumns;
  const View a = lowering.input(node.operand(0), isDense ? Layout::Dense : leftLayout);
  const Weights b = matrixWeights(node, lowering);
  const auto epilogue = epilogueTable(node, lowering);
  const Layout layout = epilogue.IsNull() ? Layout::UnitColumns : Layout::Rows;
  const View y =
      lowering.output(node.result(), isDense ? Layout::Dense : layout, {Epilogue::kResidual});
  const OperandOffset left = lowering.read(a);
  const OperandOffset right = lowering.read(b.view);
  lowering.emit(
      fb::CreateMatMul(lowering.flatBuffer(), left, right, lowering.write(y), b.layout, epilogue));
}

void lowerPrimitive(const Node& node, const Conv& conv, Lowering& lowering) {
  const Value image = node.operand(0);
  Layout layout = imageLayout(image);
  const bool isDense = isProvided(node, lowering) || isForDevice(node, lowering.target());
  if (isDense || image.element() != ElementType::Float32) layout = Layout::Dense;
  const View x = lowering.input(image, layout);
  const Weights weights = filterWeights(node, conv, lowering);
  const auto epilogue = epilogueTable(node, lowering);
  const View y =
      lowering.output(node.result(), isDense ? Layout::Dense : Layout::Rows, {Epilogue::kResidual});
  const auto window = windowTables(node.operand(1).shape(), conv.sliding, lowering);
  const OperandOffset left = lowering.read(x);
  const OperandOffset right = lowering.read(weights.view);
  flatbuffers::Offset<fb::LineTiles> tiles;
  if (weights.layout == fb::WeightLayout::Panels) tiles = lineTilesTable(node, lowering);
  lowering.emit(fb::CreateConvolutionDirect(lowering.flatBuffer(), left, right, lowering.write(y),
                                            &window, conv.groups, weights.layout, epilogue, tiles));
}

void lowerPrimitive(const Node& node, const Pool& pool, Lowering& lowering) {
  const View x = lowering.input(node.operand(0), Layout::Dense);
  const View y = lowering.output(node.result(), Layout::Dense);
  const auto window = windowTables(pool.kernel, pool.sliding, lowering);
  const OperandOffset source = lowering.read(x);
  lowering.emit(fb::CreatePoolDirect(lowering.flatBuffer(), source, lowering.write(y), &window,
                                     static_cast<uint8_t>(pool.pooling)));
}

}  // namespace rlx::compiler
