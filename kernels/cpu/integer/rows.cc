#include "kernels/cpu/integer/rows.h"

#include <cstring>

#include "kernels/cpu/dense/window_runs.h"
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

/// Writes rows whose sources are evenly spaced. It goes from front to back in whole vectors, each
/// run over what the last one spilled.
struct RowWriter {
  Bytes flip;
  Bytes padding;
  uint8_t* rows;
  int64_t rowStride;
  int64_t rowCount;
  int64_t sourceStride;
  const uint8_t* sourceEnd;
  int64_t written = 0;

  HWY_INLINE void fillUpTo(int64_t position, Bytes filler) {
    const RowWriter self = *this;  // Byte stores could alias the fields themselves.
    for (int64_t at = written; at < position; at += kLanes) {
      for (int64_t row = 0; row < self.rowCount; ++row) {
        hn::StoreU(filler, kBytes, self.rows + row * self.rowStride + at);
      }
    }
    written = position;
  }

  HWY_INLINE void copy(int64_t position, const uint8_t* sources, int64_t count) {
    fillUpTo(position, padding);
    const RowWriter self = *this;
    for (int64_t row = 0; row < self.rowCount; ++row) {
      const uint8_t* source = sources + row * self.sourceStride;
      uint8_t* target = self.rows + row * self.rowStride + position;
      if (HWY_UNLIKELY(self.sourceEnd - source < count + kLanes)) {
        source = static_cast<uint8_t*>(std::memcpy(target, source, count));
      }
      for (int64_t index = 0; index < count; index += kLanes) {
        hn::StoreU(hn::Xor(hn::LoadU(kBytes, source + index), self.flip), kBytes, target + index);
      }
    }
    written += count;
  }

  HWY_INLINE void end(int64_t length) {
    fillUpTo(length, padding);
    fillUpTo(length + kRowAlignment, hn::Zero(kBytes));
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

void gather(const Window& window, const FilterShape& filter, const Images& images, int64_t group,
            IndexRange pixels, const integer::Rows& rows) {
  const Bytes flip = hn::Set(kBytes, images.isSigned ? 0x80 : 0);
  const Bytes padding = hn::Xor(hn::Set(kBytes, images.zero), flip);
  const int64_t channels = filter.groupInputs;
  const int64_t pixelBytes = filter.inputs();
  const int64_t length = filter.taps * channels;
  const uint8_t* source = images.data + group * channels;
  const WindowAxis across = window.axes[2];
  const auto writerOf = [&](IndexRange run) HWY_ATTR {
    return RowWriter{flip,
                     padding,
                     rows.data + run.begin * rows.stride,
                     rows.stride,
                     run.size(),
                     across.stride * pixelBytes,
                     images.data + images.bytes};
  };
  if (isPointwise(window)) {
    RowWriter writer = writerOf({0, pixels.size()});
    writer.copy(0, source + pixels.begin * pixelBytes, channels);
    writer.end(length);
  } else {
    const bool tapsTouch = across.dilation == 1 && filter.groups == 1;
    forEachRun(window, pixels, [&](const Pixel& pixel, IndexRange run) HWY_ATTR {
      RowWriter writer = writerOf(run);
      const IndexRange taps = across.tapsInside(pixel.position[2]);
      const int64_t together = tapsTouch ? taps.size() : 1;
      window.forEachLine(pixel, [&](int64_t firstTap, int64_t firstPixel) HWY_ATTR {
        for (int64_t tap = taps.begin; tap < taps.end; tap += together) {
          const int64_t input = firstPixel + across.positionOf(pixel.position[2], tap);
          writer.copy((firstTap + tap) * channels, source + input * pixelBytes,
                      together * channels);
        }
      });
      writer.end(length);
    });
  }
  for (int64_t row = 0; rows.sums != nullptr && row < pixels.size(); ++row) {
    rows.sums[row] = sumOf(rows.data + row * rows.stride, length);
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
