// Random blocked matrices, written from the description of the layout and not by the compiler.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "kernels/cpu/blocked/layout.h"
#include "kernels/cpu/elementwise/convert.h"
#include "tests/kernels/dense/dense_harness.h"

namespace rlx::testing {

/// What --weights gives, and then what MatMulNBits may, and the headers that neither does yet.
inline constexpr std::array<cpu::BlockedLayout, 9> kBlockedFormats = {{
    {.format = cpu::BlockFormat::Float16},
    {.format = cpu::BlockFormat::Int8},
    {.format = cpu::BlockFormat::Int8, .blockDepth = 64},
    {.format = cpu::BlockFormat::Int4, .hasZeros = true},
    {.format = cpu::BlockFormat::Int8, .blockDepth = 128, .wideHeaders = true, .hasZeros = true},
    {.format = cpu::BlockFormat::Int4, .blockDepth = 16, .wideHeaders = true},
    {.format = cpu::BlockFormat::Int4, .blockDepth = 64, .wideHeaders = true, .hasZeros = true},
    {.format = cpu::BlockFormat::Int8, .blockDepth = 48, .hasZeros = true},
    {.format = cpu::BlockFormat::Int4, .blockDepth = 16},
}};

/// With those that no device reads.
inline std::vector<cpu::BlockedLayout> cpuFormats() {
  std::vector<cpu::BlockedLayout> formats(kBlockedFormats.begin(), kBlockedFormats.end());
  formats.push_back({.format = cpu::BlockFormat::Int5});
  formats.push_back({.format = cpu::BlockFormat::Int6});
  formats.push_back({.format = cpu::BlockFormat::Int5, .blockDepth = 96, .hasZeros = true});
  formats.push_back({.format = cpu::BlockFormat::Int6, .blockDepth = 16, .wideHeaders = true});
  return formats;
}

inline cpu::BlockedLayout withSize(cpu::BlockedLayout layout, int64_t depth, int64_t columns) {
  layout.depth = depth;
  layout.columns = columns;
  return layout;
}

/// Stores the value as a float of `type`, and returns what it has become.
inline float storeFloat(float value, ElementType type, std::byte* target) {
  cpu::convert(cpu::Isa::Baseline, ElementType::Float32, &value, type, target, 1);
  cpu::convert(cpu::Isa::Baseline, type, target, ElementType::Float32, &value, 1);
  return value;
}

/// Its weights lie within ±1. The codes that pad a last block are as random as the others.
class RandomBlocks {
 public:
  explicit RandomBlocks(const cpu::BlockedLayout& layout)
      : layout_(layout), bytes_(layout.bytes()), weights_(layout.depth * layout.columns) {
    std::fill_n(bytes_.data(), bytes_.size(), std::byte{});
    for (int64_t column = 0; column < layout.columns; ++column) {
      std::byte* panel = bytes_.data() + column / cpu::kPanelColumns * layout.panelBytes();
      layout.hasCodes() ? fillCodes(panel, column) : fillFloats(panel, column);
    }
  }

  const cpu::BlockedLayout& layout() const { return layout_; }
  const std::byte* data() const { return bytes_.data(); }
  /// Decoded in float32, which every kernel must match to the bit where it gives single weights.
  float at(int64_t k, int64_t column) const { return weights_[column * layout_.depth + k]; }

  std::vector<float> column(int64_t column) const {
    const auto first = weights_.begin() + column * layout_.depth;
    return {first, first + layout_.depth};
  }

  /// The dense float64 product with `rows` rows that lie `stride` apart.
  std::vector<double> times(const float* a, int64_t rows, int64_t stride) const {
    std::vector<double> sums(rows * layout_.columns);
    for (int64_t index = 0; index < std::ssize(sums); ++index) {
      const float* left = a + index / layout_.columns * stride;
      const float* right = weights_.data() + index % layout_.columns * layout_.depth;
      double sum = 0;
      for (int64_t k = 0; k < layout_.depth; ++k) sum += double{left[k]} * right[k];
      sums[index] = sum;
    }
    return sums;
  }

  std::string text() const {
    return std::to_string(layout_.depth) + " by " + std::to_string(layout_.columns) + " of " +
           std::to_string(layout_.bits()) + " bits, in blocks of " +
           std::to_string(layout_.blockDepth) + (layout_.wideHeaders ? ", wide" : "") +
           (layout_.hasZeros ? ", with zeros" : "");
  }

 private:
  float uniform(float lowest, float highest) {
    return std::uniform_real_distribution(lowest, highest)(generator_);
  }

  void fillFloats(std::byte* panel, int64_t column) {
    const ElementType type = layout_.bits() == 16 ? ElementType::Float16 : ElementType::Float32;
    for (int64_t k = 0; k < layout_.depth; ++k) {
      const int64_t element = k * cpu::kPanelColumns + column % cpu::kPanelColumns;
      weights_[column * layout_.depth + k] =
          storeFloat(uniform(-1, 1), type, panel + element * elementSize(type));
    }
  }

  void fillCodes(std::byte* panel, int64_t column) {
    const int64_t lane = column % cpu::kPanelColumns;
    const int bits = layout_.bits();
    const auto codes = static_cast<float>(1 << bits);
    const ElementType type = layout_.wideHeaders ? ElementType::Float32 : ElementType::Bfloat16;
    for (int64_t block = 0; block < layout_.blocks(); ++block) {
      std::byte* start = panel + block * layout_.blockBytes();
      std::byte* header = start + lane * elementSize(type);
      const float scale = storeFloat(uniform(-1, 1) / codes, type, header);
      const float zero = layout_.hasZeros
                             ? storeFloat(uniform(0, codes), type, header + layout_.scalesBytes())
                             : codes / 2;
      auto* words = reinterpret_cast<uint32_t*>(start + layout_.headerBytes()) + lane;
      for (int row = 0; row < layout_.blockDepth; ++row) {
        const auto code = static_cast<uint32_t>(generator_() % (1 << bits));
        for (int bit = 0; bit < bits; ++bit) {
          const int position = row / 2 * bits + bit;
          words[position / 16 * cpu::kPanelColumns] |= (code >> bit & 1)
                                                       << (position % 16 + row % 2 * 16);
        }
        const int64_t k = block * layout_.blockDepth + row;
        if (k >= layout_.depth) continue;
        weights_[column * layout_.depth + k] = (static_cast<float>(code) - zero) * scale;
      }
    }
  }

  cpu::BlockedLayout layout_;
  Guarded<std::byte> bytes_;
  std::vector<float> weights_;  ///< [columns, depth]
  std::minstd_rand generator_{7};
};

}  // namespace rlx::testing
