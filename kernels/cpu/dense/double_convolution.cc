#include "kernels/cpu/dense/double_convolution.h"

#include <algorithm>

#include "kernels/cpu/dense/blocking.h"
#include "kernels/cpu/dense/strided/product.h"

namespace rlx::cpu {
namespace {

/// Computes pieces of the output's lines. The pixels of a piece that have the same taps inside the
/// image are the rows of a product, which reads x where it lies.
struct Convolution {
  Context context;
  const ConvolutionShape& shape;
  const double* x;
  const double* weights;
  double* y;

  void computePiece(int64_t line, IndexRange positions) const {
    const WindowAxis& axis = shape.window.axes[2];
    const Pixel start = shape.window.pixelAt(line * axis.output);
    for (int64_t position = positions.begin; position < positions.end;) {
      const IndexRange taps = axis.tapsInside(position);
      // Until the window's last tap leaves the image, a whole window stays whole.
      int64_t count = 1;
      if (taps.size() == axis.kernel) {
        count += (axis.input - 1 - axis.positionOf(position, axis.kernel - 1)) / axis.stride;
      }
      const Matrix<double> sums{y + (line * axis.output + position) * shape.yStride,
                                std::min(count, positions.end - position), shape.filter.outputs(),
                                shape.yStride};
      for (int64_t row = 0; row < sums.rows; ++row) std::fill_n(sums.at(row), sums.columns, 0.0);
      StopPoll poll(context);
      shape.window.forEachLine(start, [&](int64_t firstTap, int64_t firstPixel) {
        const int64_t work = sums.rows * sums.columns * taps.size() * shape.filter.groupInputs;
        if (taps.size() == 0 || poll.mustStopAfter(work)) return;
        addTaps(sums, firstPixel + axis.positionOf(position, taps.begin),
                {firstTap + taps.begin, firstTap + taps.end});
      });
      position += sums.rows;
    }
  }

  /// `pixel` is what the first row's first tap reads.
  void addTaps(Matrix<double> sums, int64_t pixel, IndexRange taps) const {
    const FilterShape& filter = shape.filter;
    const WindowAxis& axis = shape.window.axes[2];
    const int64_t inputs = filter.inputs();
    // Adjacent taps of all channels are one run of x.
    const int64_t tapsAtOnce = filter.groups == 1 && axis.dilation == 1 ? taps.size() : 1;
    const int64_t depth = tapsAtOnce * filter.groupInputs;
    Product<double> product{sums.columnRange(0, filter.groupOutputs),
                            {x, sums.rows, depth, axis.stride * inputs},
                            {weights, depth, filter.groupOutputs, filter.outputs()},
                            Update::Add};
    const ProductMethod<double> method(product, context.isa, false);
    for (int64_t tap = taps.begin; tap < taps.end; tap += tapsAtOnce, pixel += axis.dilation) {
      for (int64_t group = 0; group < filter.groups; ++group) {
        const int64_t output = group * filter.groupOutputs;
        product.c.data = sums.at(0, output);
        product.a.data = x + pixel * inputs + group * filter.groupInputs;
        product.b.data = weights + tap * filter.groupInputs * filter.outputs() + output;
        method.run(context, product);
      }
    }
  }
};

}  // namespace

void doubleConvolution(const Context& context, const ConvolutionShape& shape, const double* x,
                       const double* weights, double* y) {
  if (shape.window.outputPixels() == 0 || shape.filter.outputs() == 0) return;
  constexpr int64_t kCachedSums = 2048;
  const Split pieces = splitAtMost(shape.window.axes[2].output, kBandRows,
                                   std::max<int64_t>(48, kCachedSums / shape.filter.outputs()));
  const Convolution convolution{
      {.isa = context.isa, .stopper = context.stopper}, shape, x, weights, y};
  parallelFor(context, shape.window.outputLines() * pieces.parts, [&](int64_t task, int) {
    convolution.computePiece(task / pieces.parts, pieces[task % pieces.parts]);
  });
}

}  // namespace rlx::cpu
