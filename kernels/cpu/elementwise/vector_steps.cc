// The steps that are built for each instruction set.
#include <cstring>
#include <utility>

#include "kernels/cpu/elementwise/step.h"

#include "kernels/cpu/dispatch.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/vector_steps.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/elementwise/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rlx::cpu::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;
using enum Function;

/// Stands for a bool operand or result beside lanes of another type: in vectors it is a mask.
enum class Truth : uint8_t {};

template <class D, typename T>
HWY_INLINE auto load(D d, const T* source) {
  if constexpr (std::is_same_v<T, Truth>) {
    const hn::RebindToSigned<D> integers;
    const auto bytes =
        hn::LoadU(hn::Rebind<uint8_t, D>(), reinterpret_cast<const uint8_t*>(source));
    return hn::RebindMask(d, hn::Gt(hn::PromoteTo(integers, bytes), hn::Zero(integers)));
  } else {
    return hn::LoadU(d, source);
  }
}

template <class D, class V, typename T>
HWY_INLINE void store(D d, V value, T* target) {
  if constexpr (std::is_same_v<T, Truth>) {
    const hn::RebindToSigned<D> integers;
    const hn::Rebind<uint8_t, D> bytes;
    const auto ones = hn::IfThenElseZero(hn::RebindMask(integers, value), hn::Set(integers, 1));
    hn::StoreU(hn::DemoteTo(bytes, ones), bytes, reinterpret_cast<uint8_t*>(target));
  } else {
    hn::StoreU(value, d, target);
  }
}

template <Function kFunction>
struct Body {
  template <class D, class V>
  static HWY_INLINE auto apply([[maybe_unused]] D d, V x) {
    if constexpr (kFunction == Cast) return x;
    if constexpr (kFunction == Negate) return hn::Neg(x);
    if constexpr (kFunction == Abs) return hn::Abs(x);
    if constexpr (kFunction == Sign) {
      const auto hasSign = hn::Gt(hn::Abs(x), hn::Zero(d));
      return hn::IfThenElse(hasSign, hn::CopySignToAbs(hn::Set(d, 1.0F), x), x);
    }
    if constexpr (kFunction == IsNan) return hn::IsNaN(x);
    // The baseline's emulation of these three loses the sign of a zero result.
    if constexpr (kFunction == Floor) return hn::CopySignToAbs(hn::Floor(x), x);
    if constexpr (kFunction == Ceil) return hn::CopySignToAbs(hn::Ceil(x), x);
    if constexpr (kFunction == Round) return hn::CopySignToAbs(hn::Round(x), x);
    if constexpr (kFunction == Sqrt) return hn::Sqrt(x);
    if constexpr (kFunction == Exp) return math::exp(d, x);
    if constexpr (kFunction == Expm1) return math::expm1(d, x);
    if constexpr (kFunction == Log) return math::log(d, x);
    if constexpr (kFunction == Log1p) return math::log1p(d, x);
    if constexpr (kFunction == Sin) return math::sin(d, x);
    if constexpr (kFunction == Cos) return math::cos(d, x);
    if constexpr (kFunction == Tanh) return math::tanh(d, x);
    if constexpr (kFunction == Erf) return math::erf(d, x);
    if constexpr (kFunction == Sigmoid) return math::sigmoid(d, x);
    if constexpr (kFunction == Softplus) return math::softplus(d, x);
    if constexpr (kFunction == Silu) return math::silu(d, x);
    if constexpr (kFunction == Gelu) return math::gelu(d, x);
    if constexpr (kFunction == GeluTanh) return math::geluTanh(d, x);
  }

  template <class D, class V>
  static HWY_INLINE auto apply([[maybe_unused]] D d, V a, V b) {
    if constexpr (kFunction == Add) return hn::Add(a, b);
    if constexpr (kFunction == Subtract) return hn::Sub(a, b);
    if constexpr (kFunction == Multiply) return hn::Mul(a, b);
    if constexpr (kFunction == Divide) return hn::Div(a, b);
    if constexpr (kFunction == Min || kFunction == Max) {
      // A mask of all ones is a NaN.
      const V extreme = kFunction == Min ? hn::Min(a, b) : hn::Max(a, b);
      return hn::Or(extreme, hn::VecFromMask(d, hn::IsEitherNaN(a, b)));
    }
    if constexpr (kFunction == Equal) return hn::Eq(a, b);
    if constexpr (kFunction == Less) return hn::Lt(a, b);
    if constexpr (kFunction == LessOrEqual) return hn::Le(a, b);
    if constexpr (kFunction == And) return hn::And(a, b);
    if constexpr (kFunction == Or) return hn::Or(a, b);
    if constexpr (kFunction == Xor) return hn::Xor(a, b);
  }

  template <class D, class V>
  static HWY_INLINE V apply(D, hn::Mask<D> condition, V a, V b) {
    static_assert(kFunction == Select);
    return hn::IfThenElse(condition, a, b);
  }
};

template <FunctionPair kPair>
struct PairBody {
  template <class D, class V, class... Rest>
  static HWY_INLINE V apply(D d, V a, V b, Rest... rest) {
    const auto inner = Body<kPair.first>::apply(d, a, b);
    if constexpr (kPair.isReversed) {
      return Body<kPair.second>::apply(d, rest..., inner);
    } else {
      return Body<kPair.second>::apply(d, inner, rest...);
    }
  }
};

template <typename T>
struct Cursor {
  HWY_INLINE Cursor(const Location& place, const Frame& frame)
      : data(place.in<const T>(frame)), location(&place) {}

  HWY_INLINE void startGroups(const Frame& frame) { stride = location->varies(frame) ? kGroup : 0; }

  const T* data;
  const Location* location;
  int64_t stride = 0;
};

/// The loop for bodies of a few instructions. A tail goes one element at a time: partial vectors
/// would defeat store forwarding, on which the small bodies of loops depend.
template <class Operation, typename Lane, typename Result, typename... Operands>
struct CheapStep {
  using Indices = std::index_sequence_for<Operands...>;
  using Tag = hn::CappedTag<Lane, kGroup>;
  static constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Tag()));

  /// A single element is kept apart, so that it pays for no loop's set-up.
  static void run(const Step& step, Frame& frame, int64_t count) {
    if (count == 1) return dispatch<true>(step, frame, count, Indices());
    runMany(step, frame, count);
  }

  static HWY_NOINLINE void runMany(const Step& step, Frame& frame, int64_t count) {
    dispatch<false>(step, frame, count, Indices());
  }

  template <bool kIsSingle, size_t... kIndex>
  static HWY_INLINE void dispatch(const Step& step, const Frame& frame, int64_t count,
                                  std::index_sequence<kIndex...>) {
    auto* result = step.result.in<Result>(frame);
    if constexpr (kIsSingle) {
      applyOnce(hn::CappedTag<Lane, 1>(), result,
                step.operands[kIndex].in<const Operands>(frame)...);
    } else {
      loop(frame, count, result, Cursor<Operands>(step.operands[kIndex], frame)...);
    }
  }

  template <class D>
  static HWY_INLINE void applyOnce(D d, Result* result, const Operands*... operands) {
    store(d, Operation::apply(d, load(d, operands)...), result);
  }

  static HWY_INLINE void loop(const Frame& frame, int64_t count, Result* result,
                              Cursor<Operands>... operands) {
    if (count >= kGroup) {
      (operands.startGroups(frame), ...);
      for (; count >= kGroup; count -= kGroup) {
#pragma GCC unroll 4
        for (int64_t at = 0; at < kGroup; at += kLanes) {
          applyOnce(Tag(), result + at, (operands.data + at)...);
        }
        result += kGroup;
        ((operands.data += operands.stride), ...);
      }
    }
    applyToAll(count, result, operands.data...);
  }

  static HWY_INLINE void applyToAll(int64_t count, Result* result, const Operands*... operands) {
    const int64_t whole = count & -kLanes;
    int64_t at = 0;
    for (; at < whole; at += kLanes) applyOnce(Tag(), result + at, (operands + at)...);
    for (; at < count; ++at) applyOnce(hn::CappedTag<Lane, 1>(), result + at, (operands + at)...);
  }
};

using FloatTag = hn::CappedTag<float, kGroup>;

HWY_INLINE hn::Vec<FloatTag> loadTail(const float* source, int64_t count) {
  return count == 1 ? hn::Set(FloatTag(), *source) : hn::LoadN(FloatTag(), source, count);
}

HWY_INLINE void storeTail(hn::Vec<FloatTag> value, float* target, int64_t count) {
  if (count == 1) {
    *target = hn::GetLane(value);
  } else {
    hn::StoreN(value, FloatTag(), target, count);
  }
}

/// The loop for long bodies, which treats a tail as one partial vector.
template <Function kFunction>
void costlyStep(const Step& step, Frame& frame, int64_t count) {
  const FloatTag d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  const auto* source = step.operands[0].in<const float>(frame);
  auto* result = step.result.in<float>(frame);
  const int64_t mask = step.operands[0].varies(frame) ? -1 : 0;
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    hn::StoreU(Body<kFunction>::apply(d, hn::LoadU(d, source + (at & mask))), d, result + at);
  }
  if (at == count) return;
  const auto tail = loadTail(source + (at & mask), count - at);
  storeTail(Body<kFunction>::apply(d, tail), result + at, count - at);
}

template <Function kFunction, typename T = float>
constexpr StepFunction kUnary = CheapStep<Body<kFunction>, T, T, T>::run;
template <Function kFunction, typename T = float, typename Result = T>
constexpr StepFunction kBinary = CheapStep<Body<kFunction>, T, Result, T, T>::run;

StepFunction findFloatStep(Function function) {
  switch (function) {
    case Select: return CheapStep<Body<Select>, float, float, Truth, float, float>::run;
    case Add: return kBinary<Add>;
    case Subtract: return kBinary<Subtract>;
    case Multiply: return kBinary<Multiply>;
    case Divide: return kBinary<Divide>;
    case Min: return kBinary<Min>;
    case Max: return kBinary<Max>;
    case Equal: return kBinary<Equal, float, Truth>;
    case Less: return kBinary<Less, float, Truth>;
    case LessOrEqual: return kBinary<LessOrEqual, float, Truth>;
    case IsNan: return CheapStep<Body<IsNan>, float, Truth, float>::run;
    case Negate: return kUnary<Negate>;
    case Abs: return kUnary<Abs>;
    case Sign: return kUnary<Sign>;
    case Floor: return kUnary<Floor>;
    case Ceil: return kUnary<Ceil>;
    case Round: return kUnary<Round>;
    case Sqrt: return kUnary<Sqrt>;
    case Exp: return costlyStep<Exp>;
    case Expm1: return costlyStep<Expm1>;
    case Log: return costlyStep<Log>;
    case Log1p: return costlyStep<Log1p>;
    case Sin: return costlyStep<Sin>;
    case Cos: return costlyStep<Cos>;
    case Tanh: return costlyStep<Tanh>;
    case Erf: return costlyStep<Erf>;
    case Sigmoid: return costlyStep<Sigmoid>;
    case Softplus: return costlyStep<Softplus>;
    case Silu: return costlyStep<Silu>;
    case Gelu: return costlyStep<Gelu>;
    case GeluTanh: return costlyStep<GeluTanh>;
    default: return nullptr;
  }
}

StepFunction findBoolStep(Function function) {
  switch (function) {
    case And:
    case Min: return kBinary<And, uint8_t>;
    case Or:
    case Max: return kBinary<Or, uint8_t>;
    case Xor: return kBinary<Xor, uint8_t>;
    default: return nullptr;
  }
}

template <FunctionPair kPair>
constexpr StepFunction pairStep() {
  if constexpr (kPair.second == Select) {
    return CheapStep<PairBody<kPair>, float, float, float, float, float, float>::run;
  } else {
    return CheapStep<PairBody<kPair>, float, float, float, float, float>::run;
  }
}

template <FunctionPair... kPairs>
StepFunction findAmong(FunctionPair pair) {
  StepFunction found = nullptr;
  ((found = pair == kPairs ? pairStep<kPairs>() : found), ...);
  return found;
}

StepFunction findPair(FunctionPair pair) {
  using Pair = FunctionPair;
  return findAmong<Pair{Multiply, Add}, Pair{Multiply, Subtract}, Pair{Multiply, Subtract, true},
                   Pair{Multiply, Multiply}, Pair{Add, Add}, Pair{Add, Multiply}, Pair{Add, Max},
                   Pair{Subtract, Multiply}, Pair{Subtract, Divide}, Pair{Divide, Add},
                   Pair{Max, Min}, Pair{Min, Max}, Pair{Less, Select}, Pair{LessOrEqual, Select},
                   Pair{Equal, Select}>(pair);
}

StepFunction findCopy(int elementSize) {
  switch (elementSize) {
    case 1: return kUnary<Cast, uint8_t>;
    case 2: return kUnary<Cast, uint16_t>;
    case 4: return kUnary<Cast, float>;
    default: return kUnary<Cast, uint64_t>;
  }
}

}  // namespace
}  // namespace rlx::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rlx::cpu {

StepFunction findVectorStep(Isa isa, Function function, ElementType type) {
  if (type == ElementType::Float32) return RLX_FOR_ISA(isa, findFloatStep)(function);
  return type == ElementType::Bool ? RLX_FOR_ISA(isa, findBoolStep)(function) : nullptr;
}

StepFunction findPairStep(Isa isa, FunctionPair pair) {
  return RLX_FOR_ISA(isa, findPair)(pair);
}

StepFunction findCopyStep(Isa isa, int elementSize) {
  return RLX_FOR_ISA(isa, findCopy)(elementSize);
}

}  // namespace rlx::cpu
#endif
