#include "kernels/cpu/integer/finish.h"

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer/finish.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/integer/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_finish {

namespace hn = hwy::HWY_NAMESPACE;
using dense::kFloats;
using dense::kLanes;
using dense::Vector;
using integer::Finisher;
using integer::kTileColumns;
using integer::Output;
using integer_bytes::Code;
using integer_bytes::Ints;
using integer_bytes::kBytes;
using integer_bytes::kInts;
using integer_bytes::kPackedVectors;

/// How elements are stored. Only y can be Int32, and only the residual None.
enum class Storage : uint8_t { None, Int32, Float32, Byte };

/// These touch the first `count` lanes, which are all of them unless kPartial.
template <bool kPartial, typename Tag>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const void* source, int64_t index, int64_t count) {
  const auto* elements = static_cast<const hn::TFromD<Tag>*>(source) + index;
  return kPartial ? hn::LoadN(tag, elements, count) : hn::LoadU(tag, elements);
}

template <bool kPartial, typename Tag>
HWY_INLINE void store(hn::Vec<Tag> value, Tag tag, void* target, int64_t index, int64_t count) {
  auto* elements = static_cast<hn::TFromD<Tag>*>(target) + index;
  kPartial ? hn::StoreN(value, tag, elements, count) : hn::StoreU(value, tag, elements);
}

/// Finishes `columns`, `kVectors` vectors at a time, or else part of one vector.
template <Storage kResidual, Storage kResult, int kVectors, bool kPartial>
HWY_NOINLINE void finishColumns(const Finisher& self, const int32_t* sums, IndexRange rows,
                                IndexRange columns) {
  const Output& output = *self.output;
  const Quantization absent;
  const float resultScale = output.result.value_or(absent).scale;
  const Code rounding(output.rounding.value_or(absent));
  const Code residual(output.residual.value_or(absent));
  const Code result(output.result.value_or(absent));
  const Vector roundingGain = hn::Set(kFloats, output.roundedScale / resultScale);
  const Vector residualGain =
      hn::Set(kFloats, output.residual.value_or(absent).scale / resultScale);
  Vector lowest = hn::Set(kFloats, output.epilogue.lowest / resultScale);
  Vector highest = hn::Set(kFloats, output.epilogue.highest / resultScale);
  if constexpr (kResult == Storage::Byte) {
    lowest = dense::clamp(lowest, result.lowest, result.highest);
    highest = dense::clamp(highest, result.lowest, result.highest);
  }
  const bool rounds = output.rounding.has_value();
  const void* addends = output.epilogue.residual;
  const int64_t addendStride = output.epilogue.residualStride;
  void* y = output.y;
  const int64_t yStride = output.yStride;
  const int64_t firstColumn = self.columns.begin;
  const int64_t count = columns.size();

  for (int64_t row = rows.begin; row < rows.end; ++row, sums += kTileColumns) {
    for (int64_t first = columns.begin; first < columns.end; first += int64_t{kVectors} * kLanes) {
      const int64_t yStart = row * yStride + firstColumn + first;
      Vector values[kVectors];  // NOLINT(*-avoid-c-arrays): std::array drops vector attributes.
      RLX_UNROLLED for (int64_t vector = 0; vector < kVectors; ++vector) {
        const int64_t column = first + vector * kLanes;
        const Ints sum =
            hn::Add(hn::Load(kInts, sums + column), hn::Load(kInts, &self.offsets[column]));
        if constexpr (kResult == Storage::Int32) {
          store<kPartial>(sum, kInts, y, yStart + vector * kLanes, count);
          continue;
        }
        Vector value =
            hn::MulAdd(hn::ConvertTo(kFloats, sum), hn::Load(kFloats, &self.scales[column]),
                       hn::Load(kFloats, &self.bias[column]));
        if (kResidual != Storage::None && rounds) {
          value = hn::Round(dense::clamp(value, rounding.lowest, rounding.highest));
          value = hn::Mul(value, roundingGain);
        }
        const int64_t addend = row * addendStride + firstColumn + column;
        if constexpr (kResidual == Storage::Float32) {
          value = hn::MulAdd(load<kPartial>(kFloats, addends, addend, count), residualGain, value);
        } else if constexpr (kResidual == Storage::Byte) {
          const Vector steps = residual.stepsOf(load<kPartial>(kBytes, addends, addend, count));
          value = hn::MulAdd(steps, residualGain, value);
        }
        values[vector] = dense::clamp(value, lowest, highest);
        if constexpr (kResult == Storage::Float32) {
          store<kPartial>(values[vector], kFloats, y, yStart + vector * kLanes, count);
        }
      }
      if constexpr (kResult == Storage::Byte && kVectors == kPackedVectors) {
        result.storePacked(values, static_cast<uint8_t*>(y) + yStart);
      } else if constexpr (kResult == Storage::Byte) {
        store<kPartial>(result.encode(values[0]), kBytes, y, yStart, count);
      }
    }
  }
}

#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2

/// As finishColumns, for bytes without a residual, in two thirds of the instructions: a shallow
/// product spends a third of its time here. Rounding keeps the order of numbers, so the zero point
/// and the lower bound can wait until the integers are packed.
HWY_NOINLINE void finishBytes(const Finisher& self, const int32_t* sums, IndexRange rows,
                              IndexRange columns) {
  const Output& output = *self.output;
  const Quantization quantization = output.result.value_or(Quantization());
  const Code result(quantization);
  const auto boundOf = [&](float bound) HWY_ATTR {
    return dense::clamp(hn::Set(kFloats, bound / quantization.scale), result.lowest,
                        result.highest);
  };
  const Vector highest = boundOf(output.epilogue.highest);
  const Vector lowest = dense::atMost(boundOf(output.epilogue.lowest), highest);
  const __m256i zero = _mm256_packs_epi32(result.zero.raw, result.zero.raw);
  const auto shortsOf = [&](Vector first, Vector second) HWY_ATTR {
    return _mm256_adds_epi16(
        _mm256_packs_epi32(_mm256_cvtps_epi32(first.raw), _mm256_cvtps_epi32(second.raw)), zero);
  };
  const __m256i least = _mm256_packus_epi16(shortsOf(lowest, lowest), shortsOf(lowest, lowest));
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  const int64_t yStride = output.yStride;
  for (int64_t first = columns.begin; first < columns.end;
       first += int64_t{kPackedVectors} * kLanes) {
    Vector scales[kPackedVectors];
    Vector bias[kPackedVectors];
    RLX_UNROLLED for (int64_t vector = 0; vector < kPackedVectors; ++vector) {
      scales[vector] = hn::Load(kFloats, &self.scales[first + vector * kLanes]);
      bias[vector] = hn::Load(kFloats, &self.bias[first + vector * kLanes]);
    }
    const int32_t* offsets = &self.offsets[first];
    const int32_t* line = sums + first;
    std::byte* y = output.y + rows.begin * yStride + self.columns.begin + first;
    for (int64_t left = rows.size(); left > 0; --left, line += kTileColumns, y += yStride) {
      const auto stepsOf = [&](int64_t vector) HWY_ATTR {
        const Ints sum = hn::Add(hn::Load(kInts, line + vector * kLanes),
                                 hn::Load(kInts, offsets + vector * kLanes));
        return dense::atMost(hn::MulAdd(hn::ConvertTo(kFloats, sum), scales[vector], bias[vector]),
                             highest);
      };
      const __m256i bytes =
          _mm256_packus_epi16(shortsOf(stepsOf(0), stepsOf(1)), shortsOf(stepsOf(2), stepsOf(3)));
      const Ints ordered{_mm256_permutevar8x32_epi32(_mm256_max_epu8(bytes, least), order)};
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(y), hn::Xor(ordered, result.flips).raw);
    }
  }
}

#endif

template <Storage kResidual, Storage kResult>
HWY_INLINE void finishPacked(const Finisher& self, const int32_t* sums, IndexRange rows,
                             IndexRange columns) {
#if RLX_DENSE_X86 && HWY_TARGET == HWY_AVX2
  if constexpr (kResidual == Storage::None && kResult == Storage::Byte) {
    return finishBytes(self, sums, rows, columns);
  }
#endif
  finishColumns<kResidual, kResult, kPackedVectors, false>(self, sums, rows, columns);
}

HWY_NOINLINE void removeWeightZeros(const Finisher& self, int32_t* sums, const int32_t* rowSums,
                                    int64_t rows) {
  const int64_t columns = self.columns.size();
  for (int64_t row = 0; row < rows; ++row, sums += kTileColumns) {
    const Ints rowSum = hn::Set(kInts, rowSums[row]);
    for (int64_t column = 0; column < columns; column += kLanes) {
      const Ints excess = hn::Mul(hn::Load(kInts, &self.weightZeros[column]), rowSum);
      hn::Store(hn::Sub(hn::Load(kInts, sums + column), excess), kInts, sums + column);
    }
  }
}

template <Storage kResidual, Storage kResult>
void finish(const Finisher& self, int32_t* sums, const int32_t* rowSums, IndexRange rows) {
  if (self.hasWeightZeros) removeWeightZeros(self, sums, rowSums, rows.size());
  constexpr int64_t kPacked = int64_t{kPackedVectors} * kLanes;
  const int64_t columns = self.columns.size();
  const int64_t packed = columns / kPacked * kPacked;
  const int64_t whole = columns / kLanes * kLanes;
  if (packed > 0) finishPacked<kResidual, kResult>(self, sums, rows, {0, packed});
  if (whole > packed)
    finishColumns<kResidual, kResult, 1, false>(self, sums, rows, {packed, whole});
  if (columns > whole)
    finishColumns<kResidual, kResult, 1, true>(self, sums, rows, {whole, columns});
}

template <Storage kResult>
auto finishFor(const Output& output) {
  if (output.epilogue.residual == nullptr) return finish<Storage::None, kResult>;
  return output.residual ? finish<Storage::Byte, kResult> : finish<Storage::Float32, kResult>;
}

void prepare(const Output& output, const Finisher::Input& input, IndexRange columns,
             Finisher& self) {
  self.finish =
      output.result ? finishFor<Storage::Byte>(output) : finishFor<Storage::Float32>(output);
  if (output.scales == nullptr) self.finish = finish<Storage::None, Storage::Int32>;
  self.output = &output;
  self.columns = columns;
  self.hasWeightZeros = input.weightZeros != nullptr;
  const Vector step =
      hn::Set(kFloats, output.rounding.value_or(output.result.value_or(Quantization())).scale);
  for (int64_t column = 0; column < columns.size(); column += kLanes) {
    const auto read = [&](auto tag, const void* source) HWY_ATTR {
      if (source == nullptr) return hn::Zero(tag);
      const int64_t rest = columns.size() - column;
      return rest >= kLanes ? load<false>(tag, source, columns.begin + column, rest)
                            : load<true>(tag, source, columns.begin + column, rest);
    };
    const Ints shift = hn::Mul(read(kInts, input.columnSums), hn::Set(kInts, input.zero));
    hn::Store(hn::Sub(read(kInts, output.offsets), shift), kInts, &self.offsets[column]);
    hn::Store(read(kInts, input.weightZeros), kInts, &self.weightZeros[column]);
    const Vector scale = hn::Mul(read(kFloats, output.scales), hn::Set(kFloats, input.scale));
    hn::Store(hn::Div(scale, step), kFloats, &self.scales[column]);
    hn::Store(hn::Div(read(kFloats, output.epilogue.bias), step), kFloats, &self.bias[column]);
  }
}

}  // namespace rlx::cpu::HWY_NAMESPACE::integer_finish
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu::integer {

void prepareFinisher(Isa isa, const Output& output, const Finisher::Input& input,
                     IndexRange columns, Finisher& finisher) {
  RLX_FOR_ISA(isa, integer_finish::prepare)(output, input, columns, finisher);
}

}  // namespace rlx::cpu::integer
#endif
