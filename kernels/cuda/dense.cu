#include "kernels/cuda/dense.h"
#include "kernels/cuda/launch.cuh"

namespace rlx::cuda {
namespace {

template <typename T>
__device__ T finished(const Epilogue& epilogue, Index row, Index column, Wide<T> sum) {
  if constexpr (kIsFloat<T>) {
    if (epilogue.bias != nullptr) sum += widen(static_cast<const T*>(epilogue.bias)[column]);
    if (epilogue.residual != nullptr) {
      sum +=
          widen(static_cast<const T*>(epilogue.residual)[row * epilogue.residualStride + column]);
    }
    sum = minimum<Wide<T>>(maximum<Wide<T>>(sum, epilogue.lowest), epilogue.highest);
  }
  return convert<T>(sum);
}

template <typename T>
__global__ void finishSums(Epilogue epilogue, const T* sums, Index sumStride, Matrix shape, T* y) {
  Index row = threadNumber();
  const Index column = takeRemainder(row, shape.columns);
  if (row >= shape.rows) return;
  y[row * shape.stride + column] =
      finished<T>(epilogue, row, column, widen(sums[row * sumStride + column]));
}

template <typename T>
__global__ void multiplyPlainly(const __grid_constant__ ProductShape shape, Index count,
                                Epilogue epilogue, const T* a, const T* b, T* y) {
  Index number = threadNumber();
  if (number >= count) return;
  Index row = number;
  const Index column = takeRemainder(row, shape.extents[shape.rank - 1]);
  for (int axis = shape.rank - 1; axis >= 0; --axis) {
    const Index position = takeRemainder(number, shape.extents[axis]);
    a += position * shape.aStrides[axis];
    b += position * shape.bStrides[axis];
    y += position * shape.yStrides[axis];
  }
  Wide<T> sum = 0;
  for (Index step = 0; step < shape.depth; ++step) {
    sum += widen(a[step * shape.aDepthStride]) * widen(b[step * shape.bDepthStride]);
  }
  *y = finished<T>(epilogue, row, column, sum);
}

/// One output pixel's window.
class WindowPlace {
 public:
  __device__ WindowPlace(const cpu::Window& window, Index pixel) : window_(window), image_(pixel) {
#pragma unroll
    for (int axis = cpu::kWindowAxes - 1; axis >= 0; --axis) {
      const cpu::WindowAxis& along = window.axes[axis];
      starts_[axis] = takeRemainder(image_, along.output) * along.stride - along.padBefore;
    }
  }

  __device__ bool exists() const { return image_ < window_.batch; }
  /// The number of the image's first pixel.
  __device__ Index firstPixel() const {
    return image_ * window_.axes[0].input * window_.axes[1].input * window_.axes[2].input;
  }

  /// Calls `visit(tap, pixel)` for the taps inside the image. Pixels are numbered within it.
  template <typename Visit>
  __device__ void forEachTap(const Visit& visit) const {
    const auto along = [&](int axis, Index tap, Index pixel, const auto& next) {
      const cpu::WindowAxis& shape = window_.axes[axis];
      for (Index step = 0; step < shape.kernel; ++step) {
        const Index position = starts_[axis] + step * shape.dilation;
        if (position < 0 || position >= shape.input) continue;
        next(tap * shape.kernel + step, pixel * shape.input + position);
      }
    };
    along(0, 0, 0, [&](Index planeTap, Index plane) {
      along(1, planeTap, plane, [&](Index lineTap, Index line) { along(2, lineTap, line, visit); });
    });
  }

  /// Those inside the image or its padding.
  __device__ Index paddedTaps() const {
    Index taps = 1;
#pragma unroll
    for (int axis = 0; axis < cpu::kWindowAxes; ++axis) {
      const cpu::WindowAxis& shape = window_.axes[axis];
      const Index room = maximum<Index>(shape.input + shape.padAfter - starts_[axis], 0);
      taps *= minimum<Index>(shape.kernel, divideRoundingUp(room, shape.dilation));
    }
    return taps;
  }

 private:
  const cpu::Window& window_;
  Index image_;
  Index starts_[cpu::kWindowAxes];
};

template <typename T>
__global__ void convolvePlainly(const __grid_constant__ ConvolutionShape shape, Index taps,
                                Epilogue epilogue, const T* x, const T* weights, T* y) {
  Index row = threadNumber();
  const Index output = takeRemainder(row, shape.outputs);
  const WindowPlace place(shape.window, row);
  if (!place.exists()) return;
  const Index channels = shape.groups * shape.groupInputs;
  Index group = output * shape.groups;
  takeRemainder(group, shape.outputs);
  x += place.firstPixel() * channels + group * shape.groupInputs;
  weights += output * taps * shape.groupInputs;
  Wide<T> sum = 0;
  place.forEachTap([&](Index tap, Index pixel) {
#pragma unroll 1
    for (Index input = 0; input < shape.groupInputs; ++input) {
      sum += widen(x[pixel * channels + input]) * widen(weights[tap * shape.groupInputs + input]);
    }
  });
  y[row * shape.yStride + output] = finished<T>(epilogue, row, output, sum);
}

template <typename T>
__global__ void poolWindows(const __grid_constant__ cpu::PoolingShape shape, cpu::Pooling pooling,
                            bool locates, const T* x, void* y) {
  Index row = threadNumber();
  const Index channel = takeRemainder(row, shape.channels);
  const WindowPlace place(shape.window, row);
  if (!place.exists()) return;
  x += place.firstPixel() * shape.channels + channel;
  const bool isMax = pooling == cpu::Pooling::Max;
  Wide<T> result = isMax ? lowestOf<T>() : 0;
  Index where = -1;
  Index taps = 0;
  place.forEachTap([&](Index /*tap*/, Index pixel) {
    const Wide<T> value = widen(x[pixel * shape.channels]);
    if (where < 0 || (result == result && !(value <= result))) where = pixel;
    result = isMax ? maximum(result, value) : result + value;
    ++taps;
  });
  if (pooling == cpu::Pooling::Average) result /= static_cast<Wide<T>>(taps);
  if (pooling == cpu::Pooling::AverageWithPadding)
    result /= static_cast<Wide<T>>(place.paddedTaps());
  if (locates) {
    static_cast<Index*>(y)[threadNumber()] = where;
  } else {
    static_cast<T*>(y)[threadNumber()] = convert<T>(result);
  }
}

}  // namespace

void finish(const Context& context, ElementType type, const Epilogue& epilogue, const void* sums,
            int64_t sumStride, Matrix shape, void* y) {
  withFloatType(type, [&]<typename T>(T) {
    launch(context, gridFor(shape.rows * shape.columns), finishSums<T>, epilogue,
           static_cast<const T*>(sums), Index{sumStride}, shape, static_cast<T*>(y));
  });
}

void plainMatMul(const Context& context, ElementType type, const ProductShape& shape,
                 const Epilogue& epilogue, const void* a, const void* b, void* y) {
  Index count = 1;
  for (int axis = 0; axis < shape.rank; ++axis) count *= shape.extents[axis];
  const auto multiplyAs = [&]<typename T>(T) {
    launch(context, gridFor(count), multiplyPlainly<T>, shape, count, epilogue,
           static_cast<const T*>(a), static_cast<const T*>(b), static_cast<T*>(y));
  };
  isFloat(type) ? withFloatType(type, multiplyAs) : multiplyAs(uint64_t{});
}

void plainConvolution(const Context& context, ElementType type, const ConvolutionShape& shape,
                      const Epilogue& epilogue, const void* x, const void* weights, void* y) {
  withFloatType(type, [&]<typename T>(T) {
    launch(context, gridFor(shape.window.outputPixels() * shape.outputs), convolvePlainly<T>, shape,
           Index{shape.window.taps()}, epilogue, static_cast<const T*>(x),
           static_cast<const T*>(weights), static_cast<T*>(y));
  });
}

void pool(const Context& context, ElementType type, cpu::Pooling pooling, bool locates,
          const cpu::PoolingShape& shape, const void* x, void* y) {
  withFloatType(type, [&]<typename T>(T) {
    launch(context, gridFor(shape.window.outputPixels() * shape.channels), poolWindows<T>, shape,
           pooling, locates, static_cast<const T*>(x), y);
  });
}

}  // namespace rlx::cuda
