// Softmax and the norms. A line that fits in its team's registers is read once; a longer one again.
#include "kernels/cuda/lines.cuh"
#include "kernels/cuda/reduction.h"

namespace rlx::cuda {
namespace {

constexpr int kFewRegisters = 8;
constexpr int kManyRegisters = 32;

/// A thread's share of a line. Missing elements read as `filler`.
template <typename T, int kCount>
struct Held {
  __device__ Held(const Share& share, const T* x, float filler)
      : count(static_cast<int>(share.elements)) {
    const T* next = x + share.offset;
#pragma unroll
    for (int index = 0; index < kCount; ++index, next += share.step) {
      values[index] = index < count ? widen(*next) : filler;
    }
  }

  template <typename Map>
  __device__ void store(const Share& share, T* y, const Map& map) const {
    T* next = y + share.offset;
#pragma unroll
    for (int index = 0; index < kCount; ++index, next += share.step) {
      if (index < count) *next = convert<T>(map(index, values[index]));
    }
  }

  int count;
  float values[kCount];
};

template <typename T, int kCount>
__global__ __launch_bounds__(kMaxTeamThreads, 2) void softmaxHeld(Lines lines, bool logarithm,
                                                                  const T* x, T* y) {
  const Share share(lines);
  Held<T, kCount> held(share, x, lowestOf<float>());
  float greatest = lowestOf<float>();
  for (const float value : held.values) greatest = maximum(greatest, value);
  greatest = share.combine(greatest, Greatest());
  float sum = 0;
#pragma unroll
  for (float& value : held.values) {
    const float weight = expf(value - greatest);
    sum += weight;
    value = logarithm ? value - greatest : weight;
  }
  sum = share.combine(sum, Sum());
  const float factor = logarithm ? 1 : 1 / sum;
  const float addend = logarithm ? -logf(sum) : 0;
  held.store(share, y, [&](int /*index*/, float value) { return value * factor + addend; });
}

/// The sum of exp(x - greatest) over some elements.
template <typename T>
struct Mass {
  T greatest;
  T sum;

  __device__ static Mass none() { return {lowestOf<T>(), 0}; }
};

struct MergeMasses {
  template <typename T>
  __device__ Mass<T> operator()(Mass<T> a, Mass<T> b) const {
    const Mass<T> high = a.greatest >= b.greatest ? a : b;
    const Mass<T> low = a.greatest >= b.greatest ? b : a;
    if (low.greatest == lowestOf<T>()) return high;
    return {maximum(a.greatest, b.greatest),
            high.sum + low.sum * exp(low.greatest - high.greatest)};
  }
};

template <typename T>
__global__ void weighParts(Lines lines, const T* x, Mass<Wide<T>>* masses) {
  const Share share(lines);
  auto mass = Mass<Wide<T>>::none();
  share.forEach(
      x, [&](Index /*number*/, T element) { mass = MergeMasses()(mass, {widen(element), 1}); });
  mass = share.combine(mass, MergeMasses());
  if (share.leads()) masses[share.part * lines.count + share.line] = mass;
}

template <typename T>
__global__ void softmaxParts(Lines lines, bool logarithm, const Mass<Wide<T>>* masses, const T* x,
                             T* y) {
  const Share share(lines);
  auto mass = Mass<Wide<T>>::none();
  for (Index part = share.member; share.exists && part < lines.parts; part += lines.members) {
    mass = MergeMasses()(mass, masses[part * lines.count + share.line]);
  }
  mass = share.combine(mass, MergeMasses());
  // The second term is NaN where the greatest is infinite, as the whole line must then be.
  const Wide<T> sum = mass.sum + (mass.greatest - mass.greatest);
  const Wide<T> scale = logarithm ? log(sum) : 1 / sum;
  share.forEach(x, [&](Index number, T element) {
    const Wide<T> shifted = widen(element) - mass.greatest;
    y[share.offset + number * share.step] =
        convert<T>(logarithm ? shifted - scale : exp(shifted) * scale);
  });
}

template <typename T>
__device__ Wide<T> columnOr(const void* row, Index column, Wide<T> absent) {
  return row != nullptr ? widen(static_cast<const T*>(row)[column]) : absent;
}

template <typename T, int kCount>
__global__ __launch_bounds__(kMaxTeamThreads) void normalizeHeld(Lines lines, NormOperands norm) {
  const Share share(lines);
  Held<T, kCount> held(share, static_cast<const T*>(norm.x), 0);
  // Loaded before the sums, so that a short kernel waits for memory only once.
  float scales[kCount];
  float biases[kCount];
  float sum = 0;
#pragma unroll
  for (int index = 0; index < kCount; ++index) {
    const int column = index < held.count ? share.member + index * share.members : 0;
    scales[index] = columnOr<T>(norm.scale, column, 1);
    biases[index] = columnOr<T>(norm.bias, column, 0);
    sum += held.values[index];
  }
  const auto length = static_cast<float>(lines.length);
  const float mean = norm.subtractsMean ? share.combine(sum, Sum()) / length : 0;
  float squares = 0;
#pragma unroll
  for (int index = 0; index < kCount; ++index) {
    held.values[index] -= mean;
    if (index < held.count) squares += held.values[index] * held.values[index];
  }
  const float factor =
      1 / sqrtf(share.combine(squares, Sum()) / length + static_cast<float>(norm.epsilon));
  held.store(share, static_cast<T*>(norm.y), [&](int index, float value) {
    return value * factor * scales[index] + biases[index];
  });
}

template <typename T>
__global__ __launch_bounds__(kMaxTeamThreads) void normalizeStreamed(Lines lines,
                                                                     NormOperands norm) {
  using Number = Wide<T>;
  const Share share(lines);
  const auto* x = static_cast<const T*>(norm.x);
  const auto meanOf = [&](const auto& term) {
    Number sum = 0;
    share.forEach(x, [&](Index /*number*/, T element) { sum += term(widen(element)); });
    return share.combine(sum, Sum()) / static_cast<Number>(lines.length);
  };
  const Number mean = norm.subtractsMean ? meanOf([](Number value) { return value; }) : 0;
  const Number variance = meanOf([&](Number value) { return (value - mean) * (value - mean); });
  const Number factor = 1 / sqrt(variance + static_cast<Number>(norm.epsilon));
  share.forEach(x, [&](Index number, T element) {
    const Index column = share.member + number * share.members;
    static_cast<T*>(norm.y)[share.offset + number * share.step] =
        convert<T>((widen(element) - mean) * factor * columnOr<T>(norm.scale, column, 1) +
                   columnOr<T>(norm.bias, column, 0));
  });
}

bool fits(const Lines& lines, int registers) {
  return lines.length <= lines.members * registers;
}

}  // namespace

void softmax(const Context& context, bool logarithm, ElementType type, AxisShape shape,
             const void* x, void* y) {
  if (shape.outer * shape.axis * shape.inner == 0) return;
  withFloatType(type, [&]<typename T>(T) {
    const auto* source = static_cast<const T*>(x);
    auto* target = static_cast<T*>(y);
    if constexpr (!kIsSame<T, double>) {
      const Lines few(shape, kFewRegisters, 128);
      const Lines many(shape, kManyRegisters, kMaxTeamThreads);
      if (fits(few, kFewRegisters)) {
        return launch(context, few.grid(), softmaxHeld<T, kFewRegisters>, few, logarithm, source,
                      target);
      }
      if (fits(many, kManyRegisters)) {
        return launch(context, many.grid(), softmaxHeld<T, kManyRegisters>, many, logarithm, source,
                      target);
      }
    }
    const Lines lines = linesInParts(shape);
    auto* masses = reinterpret_cast<Mass<Wide<T>>*>(context.scratch);
    launch(context, lines.grid(), weighParts<T>, lines, source, masses);
    launch(context, lines.grid(), softmaxParts<T>, lines, logarithm, masses, source, target);
  });
}

void normalize(const Context& context, ElementType type, AxisShape shape, NormOperands operands) {
  if (shape.outer * shape.axis == 0) return;
  const Lines lines(shape, kFewRegisters, kMaxTeamThreads);
  withFloatType(type, [&]<typename T>(T) {
    if constexpr (!kIsSame<T, double>) {
      if (fits(lines, kFewRegisters)) {
        return launch(context, lines.grid(), normalizeHeld<T, kFewRegisters>, lines, operands);
      }
    }
    launch(context, lines.grid(), normalizeStreamed<T>, lines, operands);
  });
}

}  // namespace rlx::cuda
