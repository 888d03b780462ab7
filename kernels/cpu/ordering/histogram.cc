#include "kernels/cpu/ordering/histogram.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/reduction/common.h"

namespace rlx::cpu {
namespace {

constexpr int64_t kBlock = 512;

/// Of the edges, and of each worker's counts.
int64_t tableBytes(int64_t bins) {
  return alignedBytes(bins + 1, sizeof(int64_t));
}

void writeEdges(Isa isa, HistogramOptions options, ElementType type, double* edges, void* spare) {
  const double widening = options.min == options.max ? 0.5 : 0;
  const double first = options.min - widening;
  const double last = options.max + widening;
  const double step = (last - first) / static_cast<double>(options.bins);
  for (int64_t bin = 0; bin < options.bins; ++bin) {
    edges[bin] = static_cast<double>(bin) * step + first;
  }
  edges[options.bins] = last;
  if (!isFloat(type)) return;
  convert(isa, ElementType::Float64, edges, type, spare, options.bins + 1);
  convert(isa, type, spare, ElementType::Float64, edges, options.bins + 1);
}

void countBlock(const double* values, int64_t length, const double* edges, int64_t bins,
                int64_t* counts) {
  const double first = edges[0];
  const double last = edges[bins];
  const double scale = static_cast<double>(bins) / (last - first);
  const auto lastBin = static_cast<double>(bins - 1);
  for (int64_t index = 0; index < length; ++index) {
    const double value = values[index];
    if (!(value >= first && value <= last)) continue;
    // The estimate may be off by rounding, or NaN where the edges overflow; the edges decide.
    auto bin = static_cast<int64_t>(std::min(lastBin, (value - first) * scale));
    while (value < edges[bin]) --bin;
    while (value >= edges[bin + 1] && bin + 1 < bins) ++bin;
    ++counts[bin];
  }
}

}  // namespace

int64_t histogramScratchBytes(int64_t bins, int workers) {
  return (1 + workers) * tableBytes(bins);
}

void histogram(const Context& context, HistogramOptions options, ElementType type, const void* x,
               int64_t length, int64_t* counts) {
  const int64_t bins = options.bins;
  auto* edges = reinterpret_cast<double*>(context.scratch);
  const auto countsOf = [&](int worker) {
    return reinterpret_cast<int64_t*>(context.scratch + (1 + worker) * tableBytes(bins));
  };
  writeEdges(context.isa, options, type, edges, countsOf(0));

  const int64_t taskLength = std::max(kTaskElements / 8, bins);
  const int64_t tasks = divideRoundingUp(length, taskLength);
  const int workers = tasks > 1 ? context.workerCount() : 1;
  for (int worker = 0; worker < workers; ++worker) std::fill_n(countsOf(worker), bins, 0);
  parallelFor(context, tasks, [&](int64_t task, int worker) {
    std::array<double, kBlock> values;
    const int64_t end = std::min(length, (task + 1) * taskLength);
    for (int64_t start = task * taskLength; start < end; start += kBlock) {
      const int64_t count = std::min(kBlock, end - start);
      convert(context.isa, type, advance(x, start, type), ElementType::Float64, values.data(),
              count);
      countBlock(values.data(), count, edges, bins, countsOf(worker));
    }
  });
  std::copy_n(countsOf(0), bins, counts);
  for (int worker = 1; worker < workers; ++worker) {
    for (int64_t bin = 0; bin < bins; ++bin) counts[bin] += countsOf(worker)[bin];
  }
}

}  // namespace rlx::cpu
