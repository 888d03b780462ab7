// The routines that copy one plane of a strided view.
#include <cstring>

#include "kernels/cpu/elementwise/copy.h"

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/copy_plane.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;

/// Any strides. Elements are moved as bytes, since the caller's may be of any type.
template <int64_t kSize>
HWY_NOINLINE void copyElements(const CopyPlane& plane, const std::byte* source, std::byte* target) {
  CopyPlane walk = plane;
  constexpr int64_t kShortRow = 8;
  if (walk.columns < kShortRow && walk.rows > walk.columns) {
    std::swap(walk.rows, walk.columns);
    std::swap(walk.sourceRowStride, walk.sourceColumnStride);
    std::swap(walk.targetRowStride, walk.targetColumnStride);
  }
  for (int64_t row = 0; row < walk.rows; ++row) {
    const std::byte* from = source + row * walk.sourceRowStride * kSize;
    std::byte* to = target + row * walk.targetRowStride * kSize;
#pragma GCC unroll 2
    for (int64_t column = 0; column < walk.columns; ++column) {
      std::memcpy(to + column * walk.targetColumnStride * kSize,
                  from + column * walk.sourceColumnStride * kSize, kSize);
    }
  }
}

struct ByteRows {
  int64_t count;
  int64_t bytes;
  int64_t sourceStride;
  int64_t targetStride;
};

/// Copies rows in pieces of kPiece bytes, or of fewer where the rows are shorter than that. The
/// last piece of a row overlaps the one before it.
template <int64_t kPiece>
HWY_INLINE void copyInPieces(ByteRows rows, const std::byte* source, std::byte* target) {
  if constexpr (kPiece > 1) {
    if (rows.bytes < kPiece) return copyInPieces<kPiece / 2>(rows, source, target);
  }
  const hn::FixedTag<uint8_t, kPiece> d;
  const int64_t last = rows.bytes - kPiece;
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto* from = reinterpret_cast<const uint8_t*>(source + row * rows.sourceStride);
    auto* to = reinterpret_cast<uint8_t*>(target + row * rows.targetStride);
    for (int64_t at = 0; at < last; at += kPiece) hn::StoreU(hn::LoadU(d, from + at), d, to + at);
    hn::StoreU(hn::LoadU(d, from + last), d, to + last);
  }
}

HWY_NOINLINE void copyLongRows(ByteRows rows, const std::byte* source, std::byte* target) {
  for (int64_t row = 0; row < rows.count; ++row) {
    std::memcpy(target + row * rows.targetStride, source + row * rows.sourceStride, rows.bytes);
  }
}

template <int64_t kSize>
void copyRows(const CopyPlane& plane, const std::byte* source, std::byte* target) {
  constexpr int64_t kLongRow = 1024;
  const ByteRows rows{plane.rows, plane.columns * kSize, plane.sourceRowStride * kSize,
                      plane.targetRowStride * kSize};
  if (rows.bytes >= kLongRow) {
    copyLongRows(rows, source, target);
  } else if (rows.bytes > 0) {
    copyInPieces<HWY_MAX_BYTES>(rows, source, target);
  }
}

/// Each row of the target repeats one element of the source.
template <typename T, int64_t kLanes = HWY_MAX_BYTES / sizeof(T)>
void fillRows(const CopyPlane& plane, const std::byte* source, std::byte* target) {
  constexpr int64_t kSize = sizeof(T);
  const CopyPlane walk = plane;
  if (walk.columns < kLanes) {
    if constexpr (kLanes * kSize > 16) return fillRows<T, kLanes / 2>(plane, source, target);
    return copyElements<kSize>(plane, source, target);
  }
  const hn::FixedTag<T, kLanes> d;
  const int64_t last = walk.columns - kLanes;
  for (int64_t row = 0; row < walk.rows; ++row) {
    T element;
    std::memcpy(&element, source + row * walk.sourceRowStride * kSize, kSize);
    const auto repeated = hn::Set(d, element);
    T* to = reinterpret_cast<T*>(target) + row * walk.targetRowStride;
    for (int64_t at = 0; at < last; at += kLanes) hn::StoreU(repeated, d, to + at);
    hn::StoreU(repeated, d, to + last);
  }
}

using SquareTag = hn::CappedTag<float, 8>;
constexpr int64_t kSquare = hn::MaxLanes(SquareTag());

/// Four elements from `source`, and in a 256-bit vector four more from four lines further on.
template <class D>
HWY_INLINE hn::Vec<D> loadQuads(D d, const float* source, [[maybe_unused]] int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, source);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, hn::LoadU(half, source + 4 * stride), hn::LoadU(half, source));
  }
}

/// Turns kSquare lines of four elements into four lines of kSquare.
HWY_INLINE void transposeQuads(const float* source, int64_t sourceStride, float* target,
                               int64_t targetStride) {
  const SquareTag d;
  const hn::Repartition<double, SquareTag> pairs;
  const auto line0 = loadQuads(d, source, sourceStride);
  const auto line1 = loadQuads(d, source + sourceStride, sourceStride);
  const auto line2 = loadQuads(d, source + 2 * sourceStride, sourceStride);
  const auto line3 = loadQuads(d, source + 3 * sourceStride, sourceStride);
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, line0, line1));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, line0, line1));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, line2, line3));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, line2, line3));
  hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23)), d, target);
  hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23)), d, target + targetStride);
  hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23)), d,
             target + 2 * targetStride);
  hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23)), d,
             target + 3 * targetStride);
}

/// Weaves kChannels lines of `count` elements, at least kSquare, into one.
template <int kChannels>
void interleave(const float* source, int64_t stride, float* target, int64_t count) {
  const SquareTag d;
  for (int64_t next = 0; next < count; next += kSquare) {
    const int64_t at = std::min(next, count - kSquare);
    const auto first = hn::LoadU(d, source + at);
    const auto second = hn::LoadU(d, source + stride + at);
    if constexpr (kChannels == 2) {
      hn::StoreInterleaved2(first, second, d, target + 2 * at);
    } else {
      const auto third = hn::LoadU(d, source + 2 * stride + at);
      hn::StoreInterleaved3(first, second, third, d, target + 3 * at);
    }
  }
}

template <int kChannels>
void deinterleave(const float* source, float* target, int64_t stride, int64_t count) {
  const SquareTag d;
  for (int64_t next = 0; next < count; next += kSquare) {
    const int64_t at = std::min(next, count - kSquare);
    hn::Vec<SquareTag> first;
    hn::Vec<SquareTag> second;
    if constexpr (kChannels == 2) {
      hn::LoadInterleaved2(d, source + 2 * at, first, second);
    } else {
      hn::Vec<SquareTag> third;
      hn::LoadInterleaved3(d, source + 3 * at, first, second, third);
      hn::StoreU(third, d, target + 2 * stride + at);
    }
    hn::StoreU(first, d, target + at);
    hn::StoreU(second, d, target + stride + at);
  }
}

/// Four-byte elements, dense down the source's columns and along the target's rows.
void transposeWords(const CopyPlane& plane, const std::byte* source, std::byte* target) {
  const auto* from = reinterpret_cast<const float*>(source);
  auto* to = reinterpret_cast<float*>(target);
  const int64_t rows = plane.rows;
  const int64_t columns = plane.columns;
  const int64_t sourceStride = plane.sourceColumnStride;
  const int64_t targetStride = plane.targetRowStride;
  if (rows >= kSquare && targetStride == columns) {
    if (columns == 2) return interleave<2>(from, sourceStride, to, rows);
    if (columns == 3) return interleave<3>(from, sourceStride, to, rows);
  }
  if (columns >= kSquare && sourceStride == rows) {
    if (rows == 2) return deinterleave<2>(from, to, targetStride, columns);
    if (rows == 3) return deinterleave<3>(from, to, targetStride, columns);
  }
  if (rows < 4 || columns < kSquare) return copyElements<4>(plane, source, target);

  // A band of 16 rows takes a whole cache line from each line of the source.
  constexpr int64_t kBand = 16;
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t nextColumn = 0; nextColumn < columns; nextColumn += kSquare) {
      const int64_t column = std::min(nextColumn, columns - kSquare);
      for (int64_t nextRow = band; nextRow < std::min(band + kBand, rows); nextRow += 4) {
        const int64_t row = std::min(nextRow, rows - 4);
        transposeQuads(from + column * sourceStride + row, sourceStride,
                       to + row * targetStride + column, targetStride);
      }
    }
  }
}

/// Turns the three planes of a quantized colour image into pixels.
void interleaveBytes(const CopyPlane& plane, const std::byte* source, std::byte* target) {
  const hn::FixedTag<uint8_t, 16> d;
  constexpr int64_t kPixels = hn::MaxLanes(d);
  const int64_t count = plane.rows;
  if (count < kPixels || plane.columns != 3) return copyElements<1>(plane, source, target);
  const int64_t stride = plane.sourceColumnStride;
  for (int64_t next = 0; next < count; next += kPixels) {
    const int64_t at = std::min(next, count - kPixels);
    const auto* from = reinterpret_cast<const uint8_t*>(source) + at;
    hn::StoreInterleaved3(hn::LoadU(d, from), hn::LoadU(d, from + stride),
                          hn::LoadU(d, from + 2 * stride), d,
                          reinterpret_cast<uint8_t*>(target) + 3 * at);
  }
}

template <typename T>
PlaneCopier chooseForElement(const CopyPlane& plane) {
  if (plane.targetColumnStride == 1) {
    if (plane.sourceColumnStride == 1) return copyRows<sizeof(T)>;
    if (plane.sourceColumnStride == 0) return fillRows<T>;
    if (plane.sourceRowStride == 1 && sizeof(T) == 4) return transposeWords;
    if (plane.sourceRowStride == 1 && sizeof(T) == 1 && plane.targetRowStride == 3) {
      return interleaveBytes;
    }
  }
  return copyElements<sizeof(T)>;
}

PlaneCopier chooseForSize(const CopyPlane& plane, int elementSize) {
  switch (elementSize) {
    case 1: return chooseForElement<uint8_t>(plane);
    case 2: return chooseForElement<uint16_t>(plane);
    case 4: return chooseForElement<uint32_t>(plane);
    default: return chooseForElement<uint64_t>(plane);
  }
}

}  // namespace
}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

PlaneCopier choosePlaneCopier(const CopyPlane& plane, int elementSize, Isa isa) {
  return RLX_FOR_ISA(isa, chooseForSize)(plane, elementSize);
}

}  // namespace rlx::cpu
#endif
