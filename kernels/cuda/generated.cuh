// What generated kernels are written in. Only NVRTC compiles this file.
//
// For each row of RLX_FUNCTIONS but the first four there is an apply function, on widened operands.
// kernels/program.h defines what they compute.
#pragma once

#include "kernels/cuda/numbers.cuh"

namespace rlx::cuda {

#define RLX_UNARY(name, result)      \
  template <typename T>              \
  __device__ auto apply##name(T x) { \
    return result;                   \
  }
#define RLX_BINARY(name, result)          \
  template <typename T>                   \
  __device__ auto apply##name(T a, T b) { \
    return result;                        \
  }

/// Unsigned for an integer, since that arithmetic wraps.
template <typename T>
__device__ auto wrapping(T x) {
  if constexpr (kIsFloat<T>) {
    return x;
  } else {
    return static_cast<unsigned long long>(x);
  }
}

RLX_BINARY(Add, wrapping(a) + wrapping(b))
RLX_BINARY(Subtract, wrapping(a) - wrapping(b))
RLX_BINARY(Multiply, wrapping(a) * wrapping(b))
RLX_BINARY(Min, minimum(a, b))
RLX_BINARY(Max, maximum(a, b))
RLX_BINARY(Equal, a == b)
RLX_BINARY(Less, a < b)
RLX_BINARY(LessOrEqual, a <= b)
RLX_BINARY(And, (a & b))
RLX_BINARY(Or, a | b)
RLX_BINARY(Xor, a ^ b)
RLX_BINARY(ShiftLeft, wrapping(b) < 64 ? wrapping(a) << b : 0)
RLX_BINARY(ShiftRightArithmetic, wrapping(b) < 64 ? a >> b : a < 0 ? T(-1) : 0)
RLX_BINARY(Atan2, atan2(a, b))
RLX_BINARY(Hypot, hypot(a, b))
RLX_UNARY(Cbrt, cbrt(x))
RLX_UNARY(Erfc, erfc(x))
RLX_UNARY(ErfInv, erfinv(x))
RLX_UNARY(Negate, -wrapping(x))
RLX_UNARY(Sign, x > 0 ? T(1) : x < 0 ? T(-1) : x)
RLX_UNARY(IsNan, x != x)
RLX_UNARY(Not, ~x)
RLX_UNARY(Floor, floor(x))
RLX_UNARY(Ceil, ceil(x))
RLX_UNARY(Round, rint(x))
RLX_UNARY(Sqrt, sqrt(x))
RLX_UNARY(Exp, exp(x))
RLX_UNARY(Expm1, expm1(x))
RLX_UNARY(Log, log(x))
RLX_UNARY(Log1p, log1p(x))
RLX_UNARY(Sin, sin(x))
RLX_UNARY(Cos, cos(x))
RLX_UNARY(Tan, tan(x))
RLX_UNARY(Asin, asin(x))
RLX_UNARY(Acos, acos(x))
RLX_UNARY(Atan, atan(x))
RLX_UNARY(Sinh, sinh(x))
RLX_UNARY(Cosh, cosh(x))
RLX_UNARY(Tanh, tanh(x))
RLX_UNARY(Asinh, asinh(x))
RLX_UNARY(Acosh, acosh(x))
RLX_UNARY(Atanh, atanh(x))
RLX_UNARY(Erf, erf(x))
RLX_UNARY(Sigmoid, (x < 0 ? exp(-fabs(x)) : T(1)) / (1 + exp(-fabs(x))))
RLX_UNARY(Softplus, maximum(x, T(0)) + log1p(exp(-fabs(x))))
RLX_UNARY(Silu, (x * applySigmoid(x)))
RLX_UNARY(Gelu, x / 2 * erfc(x * T(-0.70710678118654752)))
RLX_UNARY(GeluTanh, (x * applySigmoid(T(1.5957691216057307) * (x + T(0.044715) * x * x * x))))

template <typename T>
__device__ T applyFma(T a, T b, T c) {
  return fma(a, b, c);
}

// These three see only the `bits` that the type had before it was widened.
__device__ inline unsigned long long lowBits(unsigned long long x, int bits) {
  return x << (64 - bits) >> (64 - bits);
}
__device__ inline auto applyShiftRight(unsigned long long a, unsigned long long b, int bits) {
  return b < 64 ? lowBits(a, bits) >> b : 0;
}
__device__ inline int applyLeadingZeros(unsigned long long x, int bits) {
  return __clzll(lowBits(x, bits)) - (64 - bits);
}
__device__ inline int applyPopulationCount(unsigned long long x, int bits) {
  return __popcll(lowBits(x, bits));
}

template <typename T>
__device__ auto applyAbs(T x) {
  if constexpr (kIsFloat<T>) {
    return fabs(x);
  } else {
    return x < 0 ? -wrapping(x) : wrapping(x);
  }
}

template <typename T>
__device__ T applyPower(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return pow(base, exponent);
  } else {
    if (exponent < 0 && base != 1 && base != T(-1)) return 0;
    auto result = wrapping(T(1));
    auto square = wrapping(base);
    for (auto left = wrapping(exponent); left != 0; left /= 2, square *= square) {
      if (left % 2 != 0) result *= square;
    }
    return result;
  }
}

/// Whether the hardware can be left to divide integers by `b`.
template <typename T>
__device__ bool isPlainDivisor(T b, Reporter reporter) {
  if (b == 0) report(reporter, Fault::DivisionByZero);
  return b > 0 || b + 1 < 0;
}

template <typename T>
__device__ T applyDivide(T a, T b, Reporter reporter) {
  if constexpr (kIsFloat<T>) {
    return a / b;
  } else {
    return isPlainDivisor(b, reporter) ? a / b : T(wrapping(a) * wrapping(b));
  }
}

template <typename T>
__device__ T applyRemainder(T a, T b, Reporter reporter) {
  if constexpr (kIsFloat<T>) {
    return fmod(a, b);
  } else {
    return isPlainDivisor(b, reporter) ? a % b : 0;
  }
}

template <typename T>
__device__ T applyModulo(T a, T b, Reporter reporter) {
  T result = applyRemainder(a, b, reporter);
  if (result != 0 && (result < 0) != (b < 0)) result += b;
  if constexpr (kIsFloat<T>) result = copysign(result, b);
  return result;
}

template <typename T>
__device__ T fromBits(unsigned long long bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T>
struct alignas(kPackElements * sizeof(T)) Pack {
  T elements[kPackElements];
};

/// One work item's place in each of a program's operands.
template <int kOperands>
struct Item {
  __device__ Item(const ProgramArguments& source, Index number) : arguments(source) {
    for (int axis = arguments.rank - 1; axis >= 0; --axis) {
      const Index position = axis > 0 ? takeRemainder(number, arguments.extents[axis]) : number;
#pragma unroll
      for (int operand = 0; operand < kOperands; ++operand) {
        offsets[operand] += position * arguments.strides[axis][operand];
      }
    }
  }

  template <typename T>
  __device__ T& at(int operand, Index trip = 0) const {
    T* first = static_cast<T*>(arguments.operands[operand]);
    return first[offsets[operand] + trip * arguments.tripStrides[operand]];
  }

  template <typename T>
  __device__ Pack<T>& packAt(int operand) const {
    return reinterpret_cast<Pack<T>&>(at<T>(operand));
  }

  template <typename T>
  __device__ Pack<T> loadPack(int operand) const {
    if ((arguments.repeats >> operand & 1) == 0) return packAt<T>(operand);
    const T element = at<T>(operand);
    return {element, element, element, element};
  }

  const ProgramArguments& arguments;
  Index offsets[kOperands] = {};
};

/// Crosses the bus, which takes a microsecond or two.
__device__ inline bool mustStop(Reporter reporter) {
  return *static_cast<volatile int*>(&reporter.status->mustStop) != 0;
}

}  // namespace rlx::cuda
