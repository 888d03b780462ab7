#include "kernels/cpu/dense/convolution.h"

#include <algorithm>

#include "kernels/cpu/dense/depthwise.h"

namespace rlx::cpu {
namespace {

constexpr int64_t kMaxStepSegments = 64;
/// Copying an element takes about as long as this many multiply-adds.
constexpr double kCopyCost = 8;

/// Copies `pixels` pixels to a dense line, each channel `repeats` times over.
void copyPixels(const float* source, const ImageStrides& strides, int64_t pixels, int64_t channels,
                int64_t repeats, float* target) {
  const int64_t pixelStride = strides.axes[2];
  if (repeats == 1 && strides.channel == 1 && pixelStride == channels) {
    std::copy_n(source, pixels * channels, target);
    return;
  }
  // Sources with strided channels mostly have adjacent pixels: take a cache line of them at a time.
  constexpr int64_t kBand = 16;
  const int64_t width = channels * repeats;
  int64_t first = 0;
  if (channels == 3 && repeats == 1 && pixelStride == 1) {
    first = interleaveThreePlanes(source, strides.channel, pixels, target);
  }
  for (; first < pixels; first += kBand) {
    const int64_t last = std::min(pixels, first + kBand);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* plane = source + channel * strides.channel;
      for (int64_t column = channel * repeats; column < (channel + 1) * repeats; ++column) {
        for (int64_t pixel = first; pixel < last; ++pixel) {
          target[pixel * width + column] = plane[pixel * pixelStride];
        }
      }
    }
  }
}

}  // namespace

int64_t packedFilterElements(const FilterShape& filter) {
  const int64_t depth = filter.taps * filter.groupInputs;
  if (filter.isChannelwise()) return packedElements(depth, filter.outputs());
  return filter.groups * packedElements(depth, filter.groupOutputs);
}

void packFilter(const FilterShape& filter, const float* weights, float* packed) {
  const int64_t depth = filter.taps * filter.groupInputs;
  const int64_t columns = filter.isChannelwise() ? filter.outputs() : filter.groupOutputs;
  for (int64_t column = 0; column < filter.outputs(); column += columns) {
    packPanels({weights + column, depth, columns, filter.outputs()}, packed);
    packed += packedElements(depth, columns);
  }
}

ConvolutionKernel::ConvolutionKernel(const ConvolutionShape& shape, bool packed, Isa isa,
                                     int workers)
    : given_(shape), shape_(shape), multiply_(blockKernel(isa)) {
  const FilterShape& filter = shape.filter;
  if (shape.window.outputPixels() == 0 || filter.outputs() == 0) return;
  if (!packed) filterElements_ = packedFilterElements(filter);
  planStaging();
  if (filter.isChannelwise()) return;
  planSegments();
  blocking_ = Blocking({filter.groups, shape.window.outputPixels(), filter.groupOutputs,
                        filter.taps * filter.groupInputs},
                       isa, workers);
}

void ConvolutionKernel::planStaging() {
  const FilterShape& filter = given_.filter;
  const bool isPadded = std::ranges::any_of(given_.window.axes, [](const WindowAxis& axis) {
    return axis.padBefore != 0 || axis.span() > axis.input;
  });
  const bool isStrided = given_.x.channel != 1 && filter.inputs() > 1;
  // The depthwise kernel pads by itself, and takes a multiplier as repeated channels.
  const bool hasMultiplier = filter.groupOutputs != filter.groupInputs;
  if (!isStrided && !(filter.isChannelwise() ? hasMultiplier : isPadded)) return;

  if (filter.isDepthwise()) shape_.filter = {filter.taps, filter.outputs(), 1, 1};
  std::array<int64_t, kWindowAxes> extents{};
  for (int index = 0; index < kWindowAxes; ++index) {
    WindowAxis& axis = shape_.window.axes[index];
    axis.input = axis.span();
    axis.padBefore = 0;
    extents[index] = axis.input;
  }
  shape_.x = ImageStrides::dense(extents, shape_.filter.inputs());
  stagedElements_ = shape_.window.batch * shape_.x.image;
}

void ConvolutionKernel::planSegments() {
  const WindowAxis& width = shape_.window.axes[2];
  const int64_t inputs = shape_.filter.groupInputs;
  const bool tapsAdjoin = width.dilation * shape_.x.axes[2] == inputs;
  segmentsPerLine_ = tapsAdjoin ? 1 : width.kernel;
  const int64_t depth = tapsAdjoin ? width.kernel * inputs : inputs;
  segmentDepth_ = splitAtMost(depth, 16, kMaxBlockDepth);
  const int64_t perStep = std::min(kMaxStepSegments, kMaxBlockDepth / std::max<int64_t>(1, depth));
  segments_ = splitAtMost(shape_.filter.taps / width.kernel * segmentsPerLine_, 1, perStep);
}

void ConvolutionKernel::stage(const Context& context, const float* x, float* staged) const {
  const auto& from = given_.window.axes;
  const auto& to = shape_.window.axes;
  const int64_t channels = shape_.filter.inputs();
  const int64_t repeats = channels / given_.filter.inputs();
  const int64_t lines = shape_.window.batch * to[0].input * to[1].input;
  const int64_t begin = std::clamp<int64_t>(from[2].padBefore, 0, to[2].input);
  const int64_t end = std::clamp(from[2].padBefore + from[2].input, begin, to[2].input);
  const double work = kCopyCost * static_cast<double>(stagedElements_);
  const Split tasks{.extent = lines,
                    .parts = std::min(lines, tasksFor(work, context.workerCount()))};
  parallelFor(context, tasks.parts, [&](int64_t task, int) {
    const IndexRange range = tasks[task];
    for (int64_t line = range.begin; line < range.end; ++line) {
      float* target = staged + line * to[2].input * channels;
      const int64_t y = line % to[1].input - from[1].padBefore;
      const int64_t z = line / to[1].input % to[0].input - from[0].padBefore;
      const int64_t image = line / to[1].input / to[0].input;
      if (y < 0 || y >= from[1].input || z < 0 || z >= from[0].input || begin == end) {
        std::fill_n(target, to[2].input * channels, 0.0F);
        continue;
      }
      const ImageStrides& strides = given_.x;
      const float* source = x + image * strides.image + z * strides.axes[0] + y * strides.axes[1] +
                            (begin - from[2].padBefore) * strides.axes[2];
      std::fill_n(target, begin * channels, 0.0F);
      copyPixels(source, strides, end - begin, given_.filter.inputs(), repeats,
                 target + begin * channels);
      std::fill(target + end * channels, target + to[2].input * channels, 0.0F);
    }
  });
}

void ConvolutionKernel::run(const Context& context, const float* x, const float* weights, float* y,
                            const Epilogue& epilogue) const {
  if (shape_.window.outputPixels() == 0 || shape_.filter.outputs() == 0) return;
  auto* scratch = reinterpret_cast<float*>(context.scratch);
  if (filterElements_ > 0) {
    packFilter(given_.filter, weights, scratch);
    weights = scratch;
  }
  if (stagedElements_ > 0) {
    stage(context, x, scratch + filterElements_);
    x = scratch + filterElements_;
  }
  if (given_.filter.isChannelwise()) {
    convolveDepthwise(context, shape_, x, weights, y, epilogue);
    return;
  }
  parallelFor(context, blocking_.tasks.parts, [&](int64_t task, int worker) {
    const IndexRange parts = blocking_.tasks[task];
    for (int64_t number = parts.begin; number < parts.end && !context.mustStop(); ++number) {
      runPart(blocking_.part(number), x, weights, y, epilogue, worker);
    }
  });
}

/// Sets a pointer to the first tap of each pixel's window.
void ConvolutionKernel::findRows(IndexRange pixels, const float* x, const float** rows) const {
  const auto& axes = shape_.window.axes;
  const int64_t step = axes[2].stride * shape_.x.axes[2];
  Pixel pixel = shape_.window.pixelAt(pixels.begin);
  for (int64_t left = pixels.size(); left > 0;) {
    int64_t offset = pixel.image * shape_.x.image;
    for (int axis = 0; axis < kWindowAxes; ++axis) {
      offset += pixel.position[axis] * axes[axis].stride * shape_.x.axes[axis];
    }
    const int64_t count = std::min(left, axes[2].output - pixel.position[2]);
    for (int64_t index = 0; index < count; ++index) *rows++ = x + offset + index * step;
    left -= count;
    pixel.position[2] += count - 1;
    shape_.window.advance(pixel);
  }
}

void ConvolutionKernel::runPart(const Blocking::Part& part, const float* x, const float* weights,
                                float* y, const Epilogue& epilogue, int worker) const {
  const auto& axes = shape_.window.axes;
  const FilterShape& filter = shape_.filter;
  const ImageStrides& strides = shape_.x;
  const int64_t group = part.batch;

  std::array<const float*, kMaxBlockRows> rows;
  findRows(part.rows, x + group * filter.groupInputs, rows.data());
  const auto offsetOfSegment = [&](int64_t segment) {
    const int64_t line = segment / segmentsPerLine_;
    return line / axes[1].kernel * axes[0].dilation * strides.axes[0] +
           line % axes[1].kernel * axes[1].dilation * strides.axes[1] +
           segment % segmentsPerLine_ * axes[2].dilation * strides.axes[2];
  };

  const int64_t depth = filter.taps * filter.groupInputs;
  const int64_t column = group * filter.groupOutputs + part.columns.begin;
  const Epilogue own = epilogue.from(part.rows.begin, column);
  const float* panels = weights + group * packedElements(depth, filter.groupOutputs);
  std::array<int64_t, kMaxStepSegments> offsets;
  Block block{.rows = rows.data(),
              .rowCount = part.rows.size(),
              .segments = offsets.data(),
              .b = {panels + part.columns.begin * depth, depth * kPanelColumns},
              .columns = part.columns.size(),
              .y = y + part.rows.begin * shape_.yStride + column,
              .yStride = shape_.yStride};
  const int64_t steps = segments_.parts * segmentDepth_.parts;
  for (int64_t step = 0; step < steps; ++step) {
    const IndexRange segments = segments_[step / segmentDepth_.parts];
    const IndexRange within = segmentDepth_[step % segmentDepth_.parts];
    for (int64_t index = 0; index < segments.size(); ++index) {
      offsets[index] = offsetOfSegment(segments.begin + index) + within.begin;
    }
    const bool last = step + 1 == steps;
    block.segmentCount = segments.size();
    block.segmentDepth = within.size();
    block.upcoming = last ? panels + part.columns.end % filter.groupOutputs * depth
                          : block.b.data + segments.size() * within.size() * kPanelColumns;
    block.setDepthStep(own, step == 0, last);
    multiply_(block);
    block.b.data = block.upcoming;
  }
  epilogue.finishBlock(part.rows, {column, column + block.columns}, worker);
}

}  // namespace rlx::cpu
