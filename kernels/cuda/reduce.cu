// Reductions, and their running forms.
#include "kernels/cuda/lines.cuh"
#include "kernels/cuda/reduction.h"

namespace rlx::cuda {
namespace {

struct Product {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a * b;
  }
};

struct Least {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return minimum(a, b);
  }
};

/// Calls `body(combine, identity)`, so that its loops hold no choice.
template <typename T, typename Body>
__device__ void withCombiner(Reduction reduction, const Body& body) {
  switch (reduction) {
    case Reduction::Product: return body(Product(), Wide<T>{1});
    case Reduction::Max: return body(Greatest(), lowestOf<T>());
    case Reduction::Min: return body(Least(), highestOf<T>());
    default: return body(Sum(), Wide<T>{0});
  }
}

struct Totals {
  void* data;  ///< [parts, lines]
  ElementType type;
  Index divisor = -1;  ///< Of a mean.
};

template <typename T>
__global__ void reduceParts(Lines lines, Reduction reduction, const T* x, Totals totals) {
  const Share share(lines);
  Wide<T> total;
  withCombiner<T>(reduction, [&](auto combine, Wide<T> identity) {
    total = identity;
    share.forEach(x, [&](Index /*number*/, T element) {
      Wide<T> term = widen(element);
      if constexpr (kIsSame<decltype(combine), Sum>) {
        if (reduction == Reduction::SumOfSquares) term *= term;
        if (reduction == Reduction::SumOfAbsolutes && term < 0) term = -term;
      }
      total = combine(total, term);
    });
    total = share.combine(total, combine);
  });
  if (totals.divisor >= (kIsFloat<T> ? 0 : 1)) total /= static_cast<Wide<T>>(totals.divisor);
  if (share.leads())
    storeAs(totals.type, totals.data, share.part * lines.count + share.line, total);
}

void launchReduce(const Context& context, const Lines& lines, Reduction reduction, ElementType type,
                  const void* x, Totals totals) {
  withNumberType(type, [&]<typename T>(T) {
    launch(context, lines.grid(), reduceParts<T>, lines, reduction, static_cast<const T*>(x),
           totals);
  });
}

/// Running totals are made by a warp to a row, or a thread to a column.
struct Run {
  Index lines;
  Index length;
  Index inner;
  Index parts;
  Index partLength;
  CumulativeOptions options;
};

/// `seeds` is [parts, lines], and holds what comes before each part. It is null for one part.
template <typename T>
__global__ void accumulateParts(Run run, const Wide<T>* seeds, const T* x, T* y) {
  constexpr int kInFlight = sizeof(Wide<T>) == 4 ? 16 : 4;
  const bool isRow = run.inner == 1;
  const int width = isRow ? kWarpThreads : 1;
  const int lane = threadIdx.x % width;
  const Index task = threadNumber() >> (isRow ? 5 : 0);
  Index part = task;
  Index outer = takeRemainder(part, run.lines);
  if (part >= run.parts) return;
  const Index column = takeRemainder(outer, run.inner);
  const Index begin = part * run.partLength;
  const Index length = minimum(run.partLength, run.length - begin);
  const Index first = run.options.reverse ? begin + length - 1 - lane : begin + lane;
  const Index step = (run.options.reverse ? -run.inner : run.inner) * width;
  Index offset = (outer * run.length + first) * run.inner + column;

  withCombiner<T>(run.options.reduction, [&](auto combine, Wide<T> identity) {
    if constexpr (!kIsSame<decltype(combine), Least>) {
      Wide<T> carried = seeds != nullptr ? seeds[task] : identity;
      for (Index done = 0; done < length; done += kInFlight * width, offset += kInFlight * step) {
        const int left = static_cast<int>(minimum<Index>(length - done, kInFlight * width)) - lane;
        Wide<T> values[kInFlight];
#pragma unroll
        for (int index = 0; index < kInFlight; ++index) {
          values[index] = index * width < left ? widen(x[offset + index * step]) : identity;
        }
#pragma unroll
        for (int index = 0; index < kInFlight; ++index) {
          const Wide<T> own = isRow ? scanLanes(values[index], combine) : values[index];
          const Wide<T> through = combine(carried, own);
          Wide<T> result = run.options.exclusive ? carried : through;
          if (isRow && run.options.exclusive) {
            const Wide<T> before = __shfl_up_sync(kWholeWarp, through, 1);
            if (lane > 0) result = before;
          }
          carried = combine(carried, isRow ? __shfl_sync(kWholeWarp, own, kWarpThreads - 1) : own);
          if (index * width < left) y[offset + index * step] = convert<T>(result);
        }
      }
    }
  });
}

void launchRun(const Context& context, const Run& run, ElementType type, const void* seeds,
               const void* x, void* y) {
  constexpr int kThreads = 128;
  const int64_t threads = run.lines * run.parts * (run.inner == 1 ? kWarpThreads : 1);
  withNumberType(type, [&]<typename T>(T) {
    launch(context, {divideRoundingUp(threads, kThreads), kThreads}, accumulateParts<T>, run,
           static_cast<const Wide<T>*>(seeds), static_cast<const T*>(x), static_cast<T*>(y));
  });
}

}  // namespace

int64_t axisScratchBytes(AxisShape shape) {
  const Lines lines = linesInParts(shape);
  return lines.parts * lines.count * 2 * sizeof(double);
}

void reduce(const Context& context, Reduction reduction, ElementType type, ElementType resultType,
            AxisShape shape, const void* x, void* y) {
  const Lines lines = linesInParts(shape);
  const Totals results{y, resultType, reduction == Reduction::Mean ? shape.axis : -1};
  if (lines.parts == 1) return launchReduce(context, lines, reduction, type, x, results);
  launchReduce(context, lines, reduction, type, x, {context.scratch, computeTypeOf(type)});
  launchReduce(context, Lines({1, lines.parts, lines.count}, 8, kMaxTeamThreads),
               combinerOf(reduction), computeTypeOf(type), context.scratch, results);
}

void accumulate(const Context& context, CumulativeOptions options, ElementType type,
                AxisShape shape, const void* x, void* y) {
  const Lines lines = linesInParts(shape);
  if (lines.count == 0 || lines.length == 0) return;
  // Parts cost a second reading of x, which pays only where whole lines leave the device idle.
  constexpr int64_t kThreadsEnough = 32768;
  const bool isBusy = lines.count * (shape.inner == 1 ? kWarpThreads : 1) >= kThreadsEnough;
  if (lines.parts == 1 || isBusy) {
    launchRun(context, {lines.count, lines.length, lines.inner, 1, lines.length, options}, type,
              nullptr, x, y);
    return;
  }
  const ElementType wide = computeTypeOf(type);
  launchReduce(context, lines, options.reduction, type, x, {context.scratch, wide});
  const CumulativeOptions before{options.reduction, true, options.reverse};
  launchRun(context, {lines.count, lines.parts, lines.count, 1, lines.parts, before}, wide, nullptr,
            context.scratch, context.scratch);
  launchRun(context,
            {lines.count, lines.length, lines.inner, lines.parts, lines.partLength, options}, type,
            context.scratch, x, y);
}

}  // namespace rlx::cuda
