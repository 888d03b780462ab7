// The thunks that reduce, order or draw along an axis of dense operands.
#include <cinttypes>
#include <cmath>
#include <limits>

#include "kernels/cpu/ordering/keys.h"
#include "kernels/cuda/ordering.h"
#include "kernels/cuda/reduction.h"
#include "runtime/cuda/thunks.h"

namespace rlx::runtime {
namespace {

using cuda::Context;

BoundOperand bindNumbers(Binder& binder, const fb::Operand* operand) {
  using enum ElementType;
  const BoundOperand x = binder.denseInput(operand);
  require(isDeviceFloat(x.type) || x.type == Int32 || x.type == Int64 || x.type == Uint8 ||
              x.type == Bool,
          "a type that the device reduces");
  return x;
}

Address bindLike(Binder& binder, const fb::Operand* operand, const BoundOperand& x) {
  const BoundOperand y = binder.denseOutput(operand);
  require(y.type == x.type && y.hasShapeOf(x), "a result like its operand");
  return y.address;
}

Address bindIntegers(Binder& binder, const fb::Operand* operand, int64_t count) {
  const BoundOperand y = binder.denseOutput(operand);
  require(y.type == ElementType::Int64 && y.count == count, "as many int64 as there are results");
  return y.address;
}

void requireShortLines(int64_t length) {
  constexpr int64_t kLongest = std::numeric_limits<int32_t>::max();
  if (length <= kLongest) return;
  fail(RLX_RUN_FAILED,
       "an axis of %" PRId64 " elements is too long to order: the limit is %" PRId64, length,
       kLongest);
}

auto bindReduce(const fb::Reduce& fields, Binder& binder) {
  const BoundOperand x = bindNumbers(binder, fields.x());
  const BoundOperand y = binder.denseOutput(fields.y());
  const auto reduction = static_cast<Reduction>(fields.reduction());
  AxisShape shape;
  for (int axis = 0; axis < x.rank; ++axis) {
    (axis < fields.firstAxis() ? shape.outer
     : axis < fields.endAxis() ? shape.axis
                               : shape.inner) *= x.shape[axis];
  }
  require(isValid(reduction) && y.count == shape.outer * shape.inner &&
              (y.type == x.type || y.type == computeTypeOf(x.type)),
          "a reduction that gives its result");
  binder.needScratch(cuda::axisScratchBytes(shape));
  return [=](const Context& context) {
    cuda::reduce(context, reduction, x.type, y.type, shape, x.address.get(), y.address.get());
  };
}

auto bindCumulative(const fb::Cumulative& fields, Binder& binder) {
  const BoundOperand x = bindNumbers(binder, fields.x());
  const Address y = bindLike(binder, fields.y(), x);
  const cuda::CumulativeOptions options{static_cast<Reduction>(fields.reduction()),
                                        fields.exclusive(), fields.reverse()};
  require(hasRunningForm(options.reduction), "a known running reduction");
  const AxisShape shape = x.around(fields.axis());
  binder.needScratch(cuda::axisScratchBytes(shape));
  return [=](const Context& context) {
    cuda::accumulate(context, options, x.type, shape, x.address.get(), y.get());
  };
}

auto bindSoftmax(const fb::Softmax& fields, Binder& binder) {
  const BoundOperand x = binder.denseInput(fields.x());
  const Address y = bindLike(binder, fields.y(), x);
  require(isDeviceFloat(x.type), "a softmax of floats");
  const AxisShape shape = x.around(fields.axis());
  binder.needScratch(cuda::axisScratchBytes(shape));
  return [=, logarithm = fields.logarithm()](const Context& context) {
    cuda::softmax(context, logarithm, x.type, shape, x.address.get(), y.get());
  };
}

auto bindNorm(const fb::Norm& fields, Binder& binder) {
  const BoundOperand x = binder.denseInput(fields.x());
  const Address y = bindLike(binder, fields.y(), x);
  require(isDeviceFloat(x.type), "a norm of floats");
  const AxisShape shape = x.around(x.rank - 1);
  const auto columnsOf = [&](const fb::Operand* operand) {
    const BoundOperand row = operand != nullptr ? binder.denseInput(operand) : BoundOperand();
    require(operand == nullptr || (row.type == x.type && row.count == shape.axis),
            "a scale or bias for each column");
    return row.address;
  };
  return [=, &fields, scale = columnsOf(fields.scale()),
          bias = columnsOf(fields.bias())](const Context& context) {
    cuda::normalize(context, x.type, shape,
                    {x.address.get(), scale.getOrNull(), bias.getOrNull(), y.get(),
                     fields.subtractsMean(), fields.epsilon()});
  };
}

auto bindArgReduce(const fb::ArgReduce& fields, Binder& binder) {
  const BoundOperand x = binder.denseInput(fields.x());
  const AxisShape shape = x.around(fields.axis());
  const Address y = bindIntegers(binder, fields.indices(), shape.outer * shape.inner);
  require(cpu::isOrderable(x.type), "a type that can be ordered");
  return [=, &fields](const Context& context) {
    cuda::argReduce(context, fields.greatest(), fields.lastIndex(), x.type, shape, x.address.get(),
                    y.get<int64_t>());
  };
}

auto bindTopK(const fb::TopK& fields, Binder& binder) {
  const BoundOperand x = binder.denseInput(fields.x());
  const BoundOperand values = binder.denseOutput(fields.values());
  const Address indices = bindIntegers(binder, fields.indices(), values.count);
  const cuda::TopKShape shape{x.type, x.around(fields.axis()), values.around(fields.axis()).axis,
                              fields.descending()};
  require(cpu::isOrderable(x.type) && values.type == x.type && shape.k <= shape.lines.axis &&
              values.count == shape.lines.outer * shape.k * shape.lines.inner,
          "the start of each line");
  requireShortLines(shape.lines.axis);
  binder.needScratch(cuda::topKScratchBytes(shape));
  return [=](const Context& context) {
    cuda::topK(context, shape, x.address.get(), values.address.get(), indices.get<int64_t>());
  };
}

auto bindHistogram(const fb::Histogram& fields, Binder& binder) {
  const BoundOperand x = bindNumbers(binder, fields.x());
  const BoundOperand counts = binder.denseOutput(fields.counts());
  const cuda::HistogramBins bins{counts.count, fields.min(), fields.max()};
  require(counts.type == ElementType::Int64 && bins.count > 0 && bins.min <= bins.max &&
              std::isfinite(bins.max - bins.min),
          "bins over a finite range");
  return [=](const Context& context) {
    cuda::histogram(context, bins, x.type, x.address.get(), x.count, counts.address.get<int64_t>());
  };
}

auto bindRandom(const fb::Random& fields, Binder& binder, cuda::RandomStream stream) {
  const BoundOperand y = binder.denseOutput(fields.y());
  require(isFloat(y.type) && y.type == computeTypeOf(y.type), "draws of float32 or float64");
  return [=, normal = fields.normal()](const Context& context) {
    cuda::fillRandom(context, stream, normal, y.type, y.address.get(), y.count);
  };
}

auto bindSample(const fb::Sample& fields, Binder& binder, cuda::RandomStream stream) {
  const BoundOperand logits = binder.denseInput(fields.logits());
  const BoundOperand tokens = binder.denseOutput(fields.tokens());
  const AxisShape rows = logits.around(logits.rank - 1);
  const cuda::SampleShape shape{rows.outer, rows.axis, tokens.around(tokens.rank - 1).axis};
  require(isDeviceFloat(logits.type) && tokens.type == ElementType::Int64 &&
              tokens.count == shape.rows * shape.draws,
          "int64 tokens for each row of logits");
  requireShortLines(shape.vocabulary);
  const auto scalar = [&](const fb::Operand* operand, ElementType type) {
    const BoundOperand option = binder.input(operand);
    require(option.type == type && option.count == 1, "scalar options of sampling");
    return option.address;
  };
  const Address temperature = scalar(fields.temperature(), ElementType::Float32);
  const Address topK = scalar(fields.topK(), ElementType::Int64);
  const Address topP = scalar(fields.topP(), ElementType::Float32);
  binder.needScratch(cuda::sampleScratchBytes(shape));
  return [=](const Context& context) {
    cuda::sample(context, stream, shape,
                 {logits.type, logits.address.get(), temperature.get<float>(), topK.get<int64_t>(),
                  topP.get<float>(), tokens.address.get<int64_t>()});
  };
}

}  // namespace

std::unique_ptr<Thunk> makeDeviceAxisThunk(const fb::Thunk& thunk, CudaDevice& device) {
  using Kind = fb::ThunkKind;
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
