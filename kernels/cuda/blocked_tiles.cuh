// Reads a blocked matrix a tile at a time: 16 rows of 4 columns. Four neighbouring threads cover a
// panel's width, so each load of theirs takes a whole 64-byte line of codes.
#pragma once

#include "kernels/cuda/blocked.h"
#include "kernels/cuda/numbers.cuh"

namespace rlx::cuda {

inline constexpr int kTileColumns = 4;
inline constexpr int kPanelWidth = cpu::kPanelColumns;
inline constexpr int kTilesAcross = kPanelWidth / kTileColumns;

/// Neighbours in memory, which move in as few instructions as their alignment allows.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount < kBlockedAlignment ? sizeof(T) * kCount : kBlockedAlignment)
    Packet {
  T at[kCount];
};

template <typename T, int kCount>
__device__ Packet<T, kCount> loadPacket(const void* source) {
  return *static_cast<const Packet<T, kCount>*>(source);
}

template <typename T, int kCount>
__device__ void storePacket(const Packet<T, kCount>& packet, void* target) {
  *static_cast<Packet<T, kCount>*>(target) = packet;
}

/// A matrix with its layout worked out. A step is kStepDepth rows of a panel.
struct Panels {
  explicit Panels(const BlockedMatrix& matrix)
      : data(matrix.data),
        columns(matrix.layout.columns),
        panelBytes(matrix.layout.panelBytes()),
        depth(static_cast<int>(matrix.layout.depth)),
        steps(static_cast<int>(divideRoundingUp(depth, kStepDepth))),
        blockSteps(static_cast<unsigned>(matrix.layout.blockDepth / kStepDepth)),
        blockBytes(static_cast<int>(matrix.layout.blockBytes())),
        headerBytes(static_cast<int>(matrix.layout.headerBytes())),
        zerosOffset(matrix.layout.hasZeros ? headerBytes / 2 : 0),
        wideHeaders(matrix.layout.wideHeaders) {}

  const std::byte* data;
  Index columns;
  Index panelBytes;
  int depth;
  int steps;
  unsigned blockSteps;
  int blockBytes;
  int headerBytes;
  int zerosOffset;  ///< 0 where there are none.
  bool wideHeaders;
};

struct TilePlace {
  Index panel;
  int step;
  int across;  ///< Which of the panel's kTilesAcross.

  __device__ Index firstColumn() const { return panel * kPanelWidth + across * kTileColumns; }
};

// Each kind of tile holds what it has loaded undecoded, so that all its loads are in flight at
// once. A weight is unscaled(row, column) * scale(column). Those beyond the matrix mean nothing.

class HalfTile {
 public:
  __device__ HalfTile(const Panels& panels, TilePlace place) {
    const int first = place.step * kStepDepth;
    const Half* source =
        reinterpret_cast<const Half*>(panels.data + place.panel * panels.panelBytes) +
        Index{first} * kPanelWidth + place.across * kTileColumns;
#pragma unroll
    for (int row = 0; row < kStepDepth; ++row) {
      // A panel of floats is not padded to whole steps.
      rows_[row] = {};
      if (first + row < panels.depth) {
        rows_[row] = loadPacket<unsigned, kTileColumns / 2>(source + row * kPanelWidth);
      }
    }
  }

  __device__ float unscaled(int row, int column) const {
    return widen(Half{static_cast<unsigned short>(rows_[row].at[column / 2] >> column % 2 * 16)});
  }
  __device__ static float scale(int /*column*/) { return 1; }

 private:
  Packet<unsigned, kTileColumns / 2> rows_[kStepDepth];
};

template <int kBits>
class CodeTile {
 public:
  __device__ CodeTile(const Panels& panels, TilePlace place) {
    const unsigned block = static_cast<unsigned>(place.step) / panels.blockSteps;
    const unsigned firstLine = (place.step - block * panels.blockSteps) * kLines;
    const std::byte* header =
        panels.data + place.panel * panels.panelBytes + Index{block} * panels.blockBytes;
    const unsigned* words = reinterpret_cast<const unsigned*>(header + panels.headerBytes) +
                            firstLine * kPanelWidth + place.across * kTileColumns;
#pragma unroll
    for (int line = 0; line < kLines; ++line) {
      lines_[line] = loadPacket<unsigned, kTileColumns>(words + line * kPanelWidth);
    }
    loadHeader(header, panels.wideHeaders, place.across, scales_);
    loadHeader(header + panels.zerosOffset, panels.wideHeaders, place.across, zeros_);
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
      scales_[column] *= kShrinkage;
      zeros_[column] = (panels.zerosOffset != 0 ? zeros_[column] : kMiddleCode) / kShrinkage;
    }
  }

  /// (code - zero) / kShrinkage, in two instructions, where converting an integer would take the
  /// time of eight. Masked where it lies, a code is the subnormal float code * 2^(shift - 149).
  /// Devices multiply those at full speed, as long as this is not compiled with --ftz.
  __device__ float unscaled(int row, int column) const {
    const int position = cpu::codeShift(kBits, row % kLineRows);
    const unsigned half = lines_[row / kLineRows].at[column] >> position / 16 * 16;
    const int shift = position % 16;
    const float code = __uint_as_float(half & (((1U << kBits) - 1) << shift));
    return fmaf(code, kLargestPower / static_cast<float>(1 << shift), -zeros_[column]);
  }
  __device__ float scale(int column) const { return scales_[column]; }

 private:
  static constexpr int kLineRows = 32 / kBits;
  static constexpr int kLines = kStepDepth / kLineRows;
  static constexpr float kMiddleCode = 1 << (kBits - 1);
  /// Their product is 2^149, which no one float reaches.
  static constexpr float kLargestPower = 0x1p127F;
  static constexpr float kShrinkage = 0x1p22F;

  /// It has no branch, which would make the loads after it wait. Narrow values are loaded twice.
  __device__ static void loadHeader(const std::byte* values, bool isWide, int across,
                                    float (&result)[kTileColumns]) {
    constexpr int kPairBytes = sizeof(Packet<unsigned, 2>);
    const auto first =
        loadPacket<unsigned, 2>(values + (isWide ? 2 * across : across) * kPairBytes);
    const auto second =
        loadPacket<unsigned, 2>(values + (isWide ? 2 * across + 1 : across) * kPairBytes);
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
      const unsigned wide = column < 2 ? first.at[column % 2] : second.at[column % 2];
      const unsigned narrow = first.at[column / 2] >> column % 2 * 16 << 16;
      result[column] = __uint_as_float(isWide ? wide : narrow);
    }
  }

  Packet<unsigned, kTileColumns> lines_[kLines];
  float scales_[kTileColumns];
  float zeros_[kTileColumns];
};

}  // namespace rlx::cuda
