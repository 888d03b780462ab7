// The thunks that reduce, order or draw along an axis of dense operands.
#include <limits>

#include "kernels/cuda/ordering.h"
#include "kernels/cuda/reduction.h"
#include "runtime/cuda/thunks.h"
#include "runtime/thunks/checks/axis_operands.h"

namespace rlx::runtime {
namespace {

using cuda::Context;
using Kind = fb::ThunkKind;

/// The kernels that order a line count its positions in 32 bits.
constexpr int64_t kLongestLine = std::numeric_limits<int32_t>::max();

auto bindReduce(const fb::Reduce& fields, Binder& binder) {
  const auto [x, y, shape] = bindLines(fields, binder);
  requireDeviceType(Kind::Reduce, x.type);
  binder.needScratch(cuda::axisScratchBytes(shape));
  return [=, reduction = static_cast<Reduction>(fields.reduction())](const Context& context) {
    cuda::reduce(context, reduction, x.type, y.type, shape, x.address.get(), y.address.get());
  };
}

auto bindCumulative(const fb::Cumulative& fields, Binder& binder) {
  const auto [x, y, shape] = bindLines(fields, binder);
  requireDeviceType(Kind::Cumulative, x.type);
  const cuda::CumulativeOptions options{static_cast<Reduction>(fields.reduction()),
                                        fields.exclusive(), fields.reverse()};
  binder.needScratch(cuda::axisScratchBytes(shape));
  return [=](const Context& context) {
    cuda::accumulate(context, options, x.type, shape, x.address.get(), y.address.get());
  };
}

auto bindSoftmax(const fb::Softmax& fields, Binder& binder) {
  const auto [x, y, shape] = bindLines(fields, binder);
  requireDeviceType(Kind::Softmax, x.type);
  binder.needScratch(cuda::axisScratchBytes(shape));
  return [=, logarithm = fields.logarithm()](const Context& context) {
    cuda::softmax(context, logarithm, x.type, shape, x.address.get(), y.address.get());
  };
}

auto bindNorm(const fb::Norm& fields, Binder& binder) {
  const NormOperands lines = bindLines(fields, binder);
  requireDeviceType(Kind::Norm, lines.x.type);
  return [lines, &fields](const Context& context) {
    cuda::normalize(context, lines.x.type, lines.shape,
                    {lines.x.address.get(), lines.scale.getOrNull(), lines.bias.getOrNull(),
                     lines.y.address.get(), fields.subtractsMean(), fields.epsilon()});
  };
}

auto bindArgReduce(const fb::ArgReduce& fields, Binder& binder) {
  return [lines = bindLines(fields, binder), &fields](const Context& context) {
    cuda::argReduce(context, fields.greatest(), fields.lastIndex(), lines.x.type, lines.shape,
                    lines.x.address.get(), lines.y.address.get<int64_t>());
  };
}

auto bindTopK(const fb::TopK& fields, Binder& binder) {
  const TopKOperands lines = bindTopKOperands(fields, binder, kLongestLine);
  const cuda::TopKShape shape{lines.x.type, lines.shape, lines.k, fields.descending()};
  binder.needScratch(cuda::topKScratchBytes(shape));
  return [=](const Context& context) {
    cuda::topK(context, shape, lines.x.address.get(), lines.y.address.get(),
               lines.indices.get<int64_t>());
  };
}

auto bindHistogram(const fb::Histogram& fields, Binder& binder) {
  const auto [x, counts] = bindHistogramOperands(fields, binder);
  requireDeviceType(Kind::Histogram, x.type);
  const cuda::HistogramBins bins{counts.count, fields.min(), fields.max()};
  return [=](const Context& context) {
    cuda::histogram(context, bins, x.type, x.address.get(), x.count, counts.address.get<int64_t>());
  };
}

auto bindRandom(const fb::Random& fields, Binder& binder, cuda::RandomStream stream) {
  return [stream, y = bindDraws(fields, binder), normal = fields.normal()](const Context& context) {
    cuda::fillRandom(context, stream, normal, y.type, y.address.get(), y.count);
  };
}

auto bindSample(const fb::Sample& fields, Binder& binder, cuda::RandomStream stream) {
  const SampleOperands at = bindSampleOperands(fields, binder, kLongestLine);
  requireDeviceType(Kind::Sample, at.logits.type);
  const cuda::SampleShape shape{at.rows, at.vocabulary, at.draws};
  binder.needScratch(cuda::sampleScratchBytes(shape));
  return [=](const Context& context) {
    cuda::sample(
        context, stream, shape,
        {at.logits.type, at.logits.address.get(), at.temperature.get<float>(),
         at.topK.get<int64_t>(), at.topP.get<float>(), at.tokens.get<int64_t>(),
         at.hasRowTemperatures, at.minP.getOrNull<float>(), at.sampledRows(stream.nodeSeed)});
  };
}

}  // namespace

std::unique_ptr<DeviceThunk> makeDeviceAxisThunk(const fb::Thunk& thunk, CudaDevice& device) {
  const auto streamOf = [&](const auto* fields) {
    return device.randomStream(fields->stream()->number(), fields->stream()->seed());
  };
  switch (thunk.kind_type()) {
    case Kind::Reduce: return launching(thunk, device, bindReduce);
    case Kind::Cumulative: return launching(thunk, device, bindCumulative);
    case Kind::Softmax: return launching(thunk, device, bindSoftmax);
    case Kind::Norm: return launching(thunk, device, bindNorm);
    case Kind::ArgReduce: return launching(thunk, device, bindArgReduce);
    case Kind::TopK: return launching(thunk, device, bindTopK);
    case Kind::Histogram: return launching(thunk, device, bindHistogram);
    case Kind::Random:
      return launching(thunk, device, bindRandom, streamOf(thunk.kind_as_Random()));
    case Kind::Sample:
      return launching(thunk, device, bindSample, streamOf(thunk.kind_as_Sample()));
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
