#include "kernels/cpu/integer/finish.h"

#include <algorithm>

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/integer/finish.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/dense/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE::integer_finish {

namespace hn = hwy::HWY_NAMESPACE;
using dense::kFloats;
using dense::kLanes;
using dense::Vector;
using integer::Finisher;
using integer::kTileColumns;
using integer::Output;

constexpr hn::RebindToSigned<dense::Floats> kInts;
constexpr hn::RebindToUnsigned<dense::Floats> kWords;
constexpr hn::Rebind<uint8_t, dense::Floats> kBytes;
using Ints = hn::Vec<decltype(kInts)>;
using Bytes = hn::Vec<decltype(kBytes)>;

/// Added to a small number, it leaves the nearest integer in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;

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

/// A quantization in vectors. Signed bytes are handled as unsigned ones with the top bit flipped.
struct Code {
  HWY_INLINE explicit Code(const Quantization& quantization)
      : flip(hn::Set(kBytes, static_cast<uint8_t>(quantization.lowest()))),
        zero(hn::Set(kInts, quantization.zero - quantization.lowest())),
        lowest(hn::Set(kFloats, static_cast<float>(quantization.lowest() - quantization.zero))),
        highest(hn::Set(kFloats, static_cast<float>(quantization.highest() - quantization.zero))) {}

  Bytes flip;
  Ints zero;
  Vector lowest;  ///< These two count steps from zero.
  Vector highest;
};

/// Finishes the columns from `begin` to `end`: whole vectors, or else part of one.
template <Storage kResidual, Storage kResult, bool kPartial>
HWY_NOINLINE void finishColumns(const Finisher& self, const int32_t* sums, const int32_t* rowSums,
                                IndexRange rows, int64_t begin, int64_t end) {
  const Output& output = *self.output;
  const Quantization absent;
  const float resultScale = output.result.value_or(absent).scale;
  const Code rounding(output.rounding.value_or(absent));
  const Code residual(output.residual.value_or(absent));
  const Code result(output.result.value_or(absent));
  const Ints resultZero = hn::Set(kInts, output.result.value_or(absent).zero);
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
  const bool hasWeightZeros = self.hasWeightZeros;
  const void* addends = output.epilogue.residual;
  void* y = output.y;
  const int64_t count = end - begin;

  for (int64_t row = 0; row < rows.size(); ++row) {
    const int64_t yStart = (rows.begin + row) * output.yStride + self.columns.begin;
    const int64_t addendStart =
        (rows.begin + row) * output.epilogue.residualStride + self.columns.begin;
    for (int64_t column = begin; column < end; column += kLanes) {
      Ints sum = hn::Add(hn::LoadU(kInts, sums + row * kTileColumns + column),
                         hn::Load(kInts, &self.offsets[column]));
      if (hasWeightZeros) {
        const Ints zeros = hn::Load(kInts, &self.weightZeros[column]);
        sum = hn::Sub(sum, hn::Mul(zeros, hn::Set(kInts, rowSums[row])));
      }
      if constexpr (kResult == Storage::Int32) {
        store<kPartial>(sum, kInts, y, yStart + column, count);
        continue;
      }
      Vector value =
          hn::MulAdd(hn::ConvertTo(kFloats, sum), hn::Load(kFloats, &self.scales[column]),
                     hn::Load(kFloats, &self.bias[column]));
      if (kResidual != Storage::None && rounds) {
        value = hn::Round(dense::clamp(value, rounding.lowest, rounding.highest));
        value = hn::Mul(value, roundingGain);
      }
      if constexpr (kResidual == Storage::Float32) {
        const Vector addend = load<kPartial>(kFloats, addends, addendStart + column, count);
        value = hn::MulAdd(addend, residualGain, value);
      } else if constexpr (kResidual == Storage::Byte) {
        const Bytes stored = load<kPartial>(kBytes, addends, addendStart + column, count);
        const Ints steps =
            hn::Sub(hn::PromoteTo(kInts, hn::Xor(stored, residual.flip)), residual.zero);
        value = hn::MulAdd(hn::ConvertTo(kFloats, steps), residualGain, value);
      }
      value = dense::clamp(value, lowest, highest);
      if constexpr (kResult == Storage::Float32) {
        store<kPartial>(value, kFloats, y, yStart + column, count);
      } else if constexpr (kResult == Storage::Byte) {
        const Ints steps = hn::BitCast(kInts, hn::Add(value, hn::Set(kFloats, kRounder)));
        const auto stored = hn::BitCast(kWords, hn::Add(steps, resultZero));
        store<kPartial>(hn::TruncateTo(kBytes, stored), kBytes, y, yStart + column, count);
      }
    }
  }
}

template <Storage kResidual, Storage kResult>
void finish(const Finisher& self, const int32_t* sums, const int32_t* rowSums, IndexRange rows) {
  const int64_t columns = self.columns.size();
  const int64_t whole = columns / kLanes * kLanes;
  finishColumns<kResidual, kResult, false>(self, sums, rowSums, rows, 0, whole);
  if (whole < columns) {
    finishColumns<kResidual, kResult, true>(self, sums, rowSums, rows, whole, columns);
  }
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
      return load<true>(tag, source, columns.begin + column, columns.size() - column);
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
