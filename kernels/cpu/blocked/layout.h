// How a matrix of weights is stored in fewer bits. The layout is the same for every instruction
// set.
//
// A [depth, columns] matrix is a series of panels of 16 columns, the last filled up with zeros. A
// panel of floats is a series of rows. A panel of codes is a series of blocks of `blockDepth` rows:
//
//   16 scales, then 16 zeros if there are any, then lines of 16 words of 32 bits
//
// A word holds consecutive codes of one column, and a weight is (code - zero) * scale. The low
// halves of a column's words are a string of the codes of its even rows, low bits first, and the
// high halves of its odd rows. So a code of 5 or 6 bits may go on in the next line.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/cpu/dense/packing.h"

namespace rlx::cpu {

/// Append-only: plans store these numbers.
enum class BlockFormat : uint8_t { Float32, Float16, Int8, Int4, Int5, Int6 };

inline constexpr int64_t kMinCodeBlockDepth = 16;
/// The products of this many codes with 16-bit numbers can't overflow 32 bits.
inline constexpr int64_t kMaxCodeBlockDepth = 128;
inline constexpr int64_t kCodeLineBytes = kPanelColumns * sizeof(uint32_t);

/// A pair of rows lies in the two halves of a word, so that one shift and one mask prepare it for a
/// pairwise 16-bit product.
inline constexpr int kHalfWordBits = 16;

/// Where in its word the code of row `row` of a line starts, if codes have 4 or 8 bits.
constexpr int codeShift(int bits, int row) {
  return row / 2 * bits + row % 2 * kHalfWordBits;
}

struct BlockedLayout {
  BlockFormat format = BlockFormat::Float32;
  int64_t depth = 0;
  int64_t columns = 0;
  int64_t blockDepth = 32;   ///< A multiple of kMinCodeBlockDepth that fills whole lines.
  bool wideHeaders = false;  ///< Scales and zeros are float32, and otherwise bfloat16.
  bool hasZeros = false;     ///< Otherwise every zero is middleCode().

  bool hasCodes() const { return format >= BlockFormat::Int8; }
  int bits() const {
    static constexpr std::array<uint8_t, 6> kBits = {32, 16, 8, 4, 5, 6};
    return kBits[static_cast<size_t>(format)];
  }
  int middleCode() const { return 1 << (bits() - 1); }
  int64_t panels() const { return divideRoundingUp(columns, kPanelColumns); }
  int64_t blocks() const { return divideRoundingUp(depth, blockDepth); }
  int64_t scalesBytes() const { return kPanelColumns * (wideHeaders ? 4 : 2); }
  int64_t headerBytes() const { return scalesBytes() * (hasZeros ? 2 : 1); }
  int64_t bytesOfRows(int64_t rows) const { return rows * kPanelColumns * bits() / 8; }
  int64_t blockBytes() const { return headerBytes() + bytesOfRows(blockDepth); }
  int64_t panelBytes() const { return hasCodes() ? blocks() * blockBytes() : bytesOfRows(depth); }
  int64_t bytes() const { return panels() * panelBytes(); }
};

}  // namespace rlx::cpu
