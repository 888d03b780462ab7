#include "compiler/weights/block_packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "compiler/weights/block_rounding.h"
#include "compiler/weights/sensitivity.h"
#include "kernels/cpu/blocked/gather.h"

namespace rlx::compiler {
namespace {

using cpu::BlockedLayout;
using cpu::BlockFormat;
using cpu::kPanelColumns;

void storeHeader(const BlockedLayout& layout, std::byte* header, int64_t lane, float value) {
  if (layout.wideHeaders) {
    reinterpret_cast<float*>(header)[lane] = value;
  } else {
    reinterpret_cast<uint16_t*>(header)[lane] = std::bit_cast<uint32_t>(value) >> 16;
  }
}

void storeBlock(const BlockedLayout& layout, std::byte* matrix, int64_t column, int64_t block,
                const CodeBlock& source) {
  std::byte* start =
      matrix + column / kPanelColumns * layout.panelBytes() + block * layout.blockBytes();
  const int64_t lane = column % kPanelColumns;
  storeHeader(layout, start, lane, source.scale);
  if (layout.hasZeros) storeHeader(layout, start + layout.scalesBytes(), lane, source.zero);
  const int bits = layout.bits();
  auto* word = reinterpret_cast<uint32_t*>(start + layout.headerBytes()) + lane;
  // The strings of the even and the odd rows' codes, as far as they are not yet stored.
  uint32_t even = 0;
  uint32_t odd = 0;
  int length = 0;
  for (int64_t row = 0; row < layout.blockDepth; row += 2) {
    even |= uint32_t{source.codes[row]} << length;
    odd |= uint32_t{source.codes[row + 1]} << length;
    length += bits;
    if (length < cpu::kHalfWordBits) continue;
    *word = (even & UINT16_MAX) | odd << cpu::kHalfWordBits;
    word += kPanelColumns;
    even >>= cpu::kHalfWordBits;
    odd >>= cpu::kHalfWordBits;
    length -= cpu::kHalfWordBits;
  }
}

uint8_t unpackedCode(const uint8_t* bytes, int64_t index, int bits) {
  return (bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
}

bool hasFloatZeros(const StoredCodes& stored) {
  return stored.zeros && stored.zeros->type() != ElementType::Uint8;
}

void packStored(const BlockedLayout& layout, const StoredCodes& stored, std::byte* bytes) {
  const Tensor codes = stored.codes.dense();
  const Tensor scales = stored.scales.converted(ElementType::Float32).dense();
  Tensor zeros = stored.zeros ? stored.zeros->dense() : scales;
  if (hasFloatZeros(stored)) zeros = zeros.converted(ElementType::Float32);
  for (int64_t column = 0; column < layout.columns; ++column) {
    const uint8_t* columnCodes = codes.data<uint8_t>() + column * codes.shape()[1];
    const int64_t firstZero = column * zeros.shape()[1];
    for (int64_t block = 0; block < layout.blocks(); ++block) {
      const int64_t first = block * layout.blockDepth;
      const int64_t source = first / stored.blockDepth;
      CodeBlock out{.scale = scales.data<float>()[column * scales.shape()[1] + source],
                    .zero = static_cast<float>(1 << (stored.bits - 1))};
      if (hasFloatZeros(stored)) {
        out.zero = zeros.data<float>()[firstZero + source];
      } else if (stored.zeros) {
        out.zero = unpackedCode(zeros.data<uint8_t>() + firstZero, source, stored.bits);
      }
      for (int64_t row = 0; row < layout.blockDepth; ++row) {
        out.codes[row] = unpackedCode(columnCodes, first + row, stored.bits);
      }
      storeBlock(layout, bytes, column, block, out);
    }
  }
}

/// One panel as float32 [depth, 16].
Tensor floatPanel(const Tensor& matrix, int64_t panel) {
  const int64_t first = panel * kPanelColumns;
  const int64_t depth = matrix.shape()[0];
  const int64_t width = std::min(kPanelColumns, matrix.shape()[1] - first);
  const Tensor part = matrix.view({depth, width}, matrix.strides(), first * matrix.strides()[1])
                          .converted(ElementType::Float32);
  Tensor floats = Tensor::allocate(ElementType::Float32, {depth, kPanelColumns});
  cpu::packPanels({part.data<float>(), depth, width, part.strides()[0], part.strides()[1]},
                  floats.mutableData<float>());
  return floats;
}

void packRounded(const BlockedLayout& layout, const float* floats, int64_t panel,
                 std::span<const float> importance, std::byte* bytes) {
  const auto round = [&](std::span<const float> block, int64_t firstRow) {
    if (layout.hasZeros) return roundToInt4(block);
    return roundAroundMiddle(block, importance.subspan(firstRow), layout.bits());
  };
  std::array<float, cpu::kMaxCodeBlockDepth> values;
  for (int64_t block = 0; block < layout.blocks(); ++block) {
    const int64_t first = block * layout.blockDepth;
    const auto count = static_cast<size_t>(std::min(layout.blockDepth, layout.depth - first));
    for (int64_t lane = 0; lane < kPanelColumns; ++lane) {
      const float* column = floats + first * kPanelColumns + lane;
      for (size_t row = 0; row < count; ++row) values[row] = column[row * kPanelColumns];
      storeBlock(layout, bytes, panel * kPanelColumns + lane, block,
                 round(std::span(values).first(count), first));
    }
  }
}

}  // namespace

BlockedLayout layoutFor(const StoredCodes& stored, int64_t depth) {
  return {.format = stored.bits == 8 ? BlockFormat::Int8 : BlockFormat::Int4,
          .depth = depth,
          .columns = stored.codes.shape()[0],
          .blockDepth = std::min(stored.blockDepth, cpu::kMaxCodeBlockDepth),
          .wideHeaders = true,
          .hasZeros = stored.zeros.has_value() || stored.bits < 4};
}

BlockedLayout layoutFor(const Tensor& matrix, BlockFormat format) {
  BlockedLayout layout{.format = format,
                       .depth = matrix.shape()[0],
                       .columns = matrix.shape()[1],
                       .hasZeros = format == BlockFormat::Int4};
  // Scaling a block's sums takes a ninth of an integer product's time, and 8 bits can spare the
  // seventh of a bit that blocks twice as deep cost them.
  if (format == BlockFormat::Int8 && layout.blocks() % 2 == 0) layout.blockDepth *= 2;
  return layout;
}

void packBlocks(const BlockedConstant& weights, std::span<std::byte> bytes) {
  const BlockedLayout& layout = weights.layout;
  if (weights.stored) packStored(layout, *weights.stored, bytes.data());
  if (!weights.matrix) return;
  std::vector<float> importance;
  if (layout.hasCodes() && !layout.hasZeros) importance = importanceOfRows(*weights.matrix);
  for (int64_t panel = 0; panel < layout.panels(); ++panel) {
    const Tensor floats = floatPanel(*weights.matrix, panel);
    if (layout.hasCodes()) {
      packRounded(layout, floats.data<float>(), panel, importance, bytes.data());
    } else {
      const bool isHalf = layout.format == BlockFormat::Float16;
      floats.converted(isHalf ? ElementType::Float16 : ElementType::Float32)
          .copyTo(bytes.data() + panel * layout.panelBytes());
    }
  }
}

Tensor expandBlocks(const BlockedConstant& weights) {
  const BlockedLayout& layout = weights.layout;
  std::vector<std::byte> bytes(layout.bytes());
  packBlocks(weights, bytes);
  Tensor columns = Tensor::allocate(ElementType::Float32, {layout.columns, layout.depth});
  for (int64_t column = 0; column < layout.columns; ++column) {
    cpu::readColumn(cpu::Isa::Baseline, layout, bytes.data(), column,
                    columns.mutableData<float>() + column * layout.depth);
  }
  return columns.view({layout.depth, layout.columns}, {1, layout.depth});
}

}  // namespace rlx::compiler
