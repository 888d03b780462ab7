#include "kernels/cpu/integer/rows.h"

#include <cstring>

#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/integer/tile.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer/rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_rows {

namespace hn = hwy::HWY_NAMESPACE;
using integer::Images;
using integer::kRowAlignment;

constexpr hn::CappedTag<uint8_t, kRowAlignment> kBytes;
constexpr int kLanes = hn::MaxLanes(kBytes);
using Bytes = hn::Vec<decltype(kBytes)>;

/// Writes one row from front to back in whole vectors, each run over what the last one spilled.
struct RowWriter {
  uint8_t* row;
  const uint8_t* sourceEnd;
  Bytes flip;
  Bytes padding;
  int64_t written = 0;

  HWY_INLINE void padUpTo(int64_t position) {
    for (; written < position; written += kLanes) hn::StoreU(padding, kBytes, row + written);
    written = position;
  }

  HWY_INLINE void copy(int64_t position, const uint8_t* source, int64_t count) {
    padUpTo(position);
    if (HWY_LIKELY(sourceEnd - source >= count + kLanes)) {
      for (int64_t index = 0; index < count; index += kLanes) {
        hn::StoreU(hn::Xor(hn::LoadU(kBytes, source + index), flip), kBytes, row + written + index);
      }
    } else {
      std::memcpy(row + written, source, count);
      for (uint8_t* at = row + written; at < row + written + count; at += kLanes) {
        hn::StoreU(hn::Xor(hn::LoadU(kBytes, at), flip), kBytes, at);
      }
    }
    written += count;
  }

  HWY_INLINE void end(int64_t length) {
    padUpTo(length);
    for (int index = 0; index < kRowAlignment; index += kLanes) {
      hn::StoreU(hn::Zero(kBytes), kBytes, row + length + index);
    }
  }
};

int32_t sumOf(const uint8_t* row, int64_t length) {
  const hn::Repartition<uint64_t, decltype(kBytes)> wide;
  auto sums = hn::Zero(wide);
  for (int64_t index = 0; index < length; index += kLanes) {
    sums = hn::Add(sums, hn::SumsOf8(hn::LoadU(kBytes, row + index)));
  }
  return static_cast<int32_t>(hn::ReduceSum(wide, sums));
}

/// Whether each output pixel reads just the input pixel of its own number.
bool isPointwise(const Window& window) {
  return std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padBefore == 0 && axis.output == axis.input;
  });
}

void gather(const Window& window, const FilterShape& filter, const Images& images, int64_t group,
            IndexRange pixels, const integer::Rows& rows) {
  const Bytes flip = hn::Set(kBytes, images.isSigned ? 0x80 : 0);
  const Bytes padding = hn::Xor(hn::Set(kBytes, images.zero), flip);
  const int64_t channels = filter.groupInputs;
  const int64_t pixelBytes = filter.inputs();
  const int64_t length = filter.taps * channels;
  const uint8_t* source = images.data + group * channels;
  const WindowAxis across = window.axes[2];
  const bool readsItself = isPointwise(window);
  const bool linesAreRuns = across.dilation == 1 && filter.groups == 1;
  Pixel pixel = window.pixelAt(pixels.begin);
  for (int64_t index = 0; index < pixels.size(); ++index) {
    RowWriter writer{rows.data + index * rows.stride, images.data + images.bytes, flip, padding};
    if (readsItself) {
      writer.copy(0, source + (pixels.begin + index) * pixelBytes, channels);
    } else {
      const IndexRange taps = across.tapsInside(pixel.position[2]);
      const int64_t runTaps = linesAreRuns ? taps.size() : 1;
      window.forEachLine(pixel, [&](int64_t firstTap, int64_t firstPixel) HWY_ATTR {
        for (int64_t tap = taps.begin; tap < taps.end; tap += runTaps) {
          const int64_t input = firstPixel + across.positionOf(pixel.position[2], tap);
          writer.copy((firstTap + tap) * channels, source + input * pixelBytes, runTaps * channels);
        }
      });
      window.advance(pixel);
    }
    writer.end(length);
    if (rows.sums != nullptr) rows.sums[index] = sumOf(writer.row, length);
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE::integer_rows
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu::integer {

void gatherRows(Isa isa, const Window& window, const FilterShape& filter, const Images& images,
                int64_t group, IndexRange pixels, const Rows& rows) {
  RLX_FOR_ISA(isa, integer_rows::gather)(window, filter, images, group, pixels, rows);
}

}  // namespace rlx::cpu::integer
#endif
