#include "kernels/cpu/dense/chain.h"

#include <algorithm>
#include <cstring>

namespace rlx::cpu {
namespace {

/// Of a band's inner results, which share a second-level cache of 512 KB with weights, x and y.
constexpr int64_t kBandElements = 64 * 1024;
constexpr int64_t kAlignedFloats = kScratchAlignment / sizeof(float);

const WindowAxis& down(const ChainLink& link) {
  return link.shape.window.axes[1];
}

int64_t lineElements(const ChainLink& link) {
  return link.shape.window.axes[2].output * link.shape.filter.outputs();
}

/// How many lines of the input, padding included, lie under so many of the output.
int64_t spanOf(WindowAxis axis, int64_t outputs) {
  axis.output = outputs;
  return axis.span();
}

/// The lines of the input under some of the output, of which there is at least one.
IndexRange linesUnder(const WindowAxis& axis, IndexRange lines) {
  const int64_t first = axis.positionOf(lines.begin, 0);
  return {std::clamp<int64_t>(first, 0, axis.input),
          std::clamp<int64_t>(first + spanOf(axis, lines.size()), 0, axis.input)};
}

/// Of some lines of one image, from the lines under them.
ConvolutionShape bandOf(ConvolutionShape shape, IndexRange lines) {
  WindowAxis& axis = shape.window.axes[1];
  const IndexRange inputs = linesUnder(axis, lines);
  axis.padBefore = std::max<int64_t>(0, inputs.begin - axis.positionOf(lines.begin, 0));
  axis.input = inputs.size();
  axis.output = lines.size();
  shape.window.batch = 1;
  return shape;
}

bool isPadded(const WindowAxis& axis) {
  return axis.padBefore > 0 || axis.span() > axis.input;
}

/// Whether only the bands at the edges would copy an x that has gaps. The copy closes them, and
/// that changes the steps in which deep sums are taken.
bool copiesSomeBands(const ConvolutionShape& shape) {
  const auto& axes = shape.window.axes;
  return isPadded(axes[1]) && !isPadded(axes[2]) && shape.x.axes[2] != shape.filter.inputs();
}

/// Each further task computes again what its first windows share with the task before it, and
/// together they may add an eighth to the first link's work.
int64_t mostTasks(std::span<const ChainLink> links) {
  constexpr int64_t kFewestTaskLines = 4;
  constexpr int64_t kLinesPerRepeat = 8;
  int64_t shared = 0;
  for (size_t link = links.size() - 1; link > 0; --link) {
    const WindowAxis& axis = down(links[link]);
    shared = std::max<int64_t>(0, spanOf(axis, std::min(shared + 1, axis.output)) - axis.stride);
  }
  const int64_t most = links.back().shape.window.outputLines() / kFewestTaskLines;
  if (shared == 0) return most;
  return std::min(most, 1 + links.front().shape.window.outputLines() / (kLinesPerRepeat * shared));
}

}  // namespace

struct ChainKernel::Job {
  Context context;  ///< Of the links' kernels.
  const float* x;
  const LinkOperands* operands;
  float* y;
  float* buffers;
  int firstWorker;
};

ChainKernel::ChainKernel(std::span<const ChainLink> links, Isa isa, int workers)
    : last_(static_cast<int>(links.size()) - 1), isa_(isa), workers_(workers) {
  std::ranges::copy(links, links_.begin());
  const Window& window = links.back().shape.window;
  if (window.outputPixels() == 0) return;
  double work = 0;
  double elements = 0;
  bool hasEmptyLink = false;
  for (const ChainLink& link : links) {
    const FilterShape& filter = link.shape.filter;
    const int64_t pixels = link.shape.window.outputPixels();
    work += static_cast<double>(pixels * filter.outputs()) *
            static_cast<double>(filter.taps * filter.groupInputs);
    elements += static_cast<double>(down(link).input) *
                static_cast<double>(link.shape.window.axes[2].input) *
                static_cast<double>(window.batch * filter.inputs());
    hasEmptyLink = hasEmptyLink || pixels == 0;
  }
  const int64_t wanted = tasksFor(work, workers);
  const int64_t shares = std::min<int64_t>(workers, wanted);
  const int64_t most = hasEmptyLink || copiesSomeBands(links.front().shape) ? 0 : mostTasks(links);
  isBanded_ = most >= shares && (shares > 1 || elements > kBandElements);
  isBanded_ ? planBands(std::min(wanted, most) / shares * shares) : planWhole();
}

int64_t ChainKernel::planBuffers(int64_t lines) {
  bandLines_[last_] = lines;
  for (int link = last_; link > 0; --link) {
    const WindowAxis& axis = down(links_[link]);
    bandLines_[link - 1] = std::min(axis.input, spanOf(axis, bandLines_[link]));
  }
  for (int link = 0; link < last_; ++link) {
    offsets_[link + 1] =
        offsets_[link] + roundUp(bandLines_[link] * lineElements(links_[link]), kAlignedFloats);
  }
  return offsets_[last_];
}

void ChainKernel::planBands(int64_t tasks) {
  const Window& window = links_[last_].shape.window;
  tasks_ = {.extent = window.outputLines(), .parts = tasks};
  const auto stagedBytes = [&] {
    int64_t bytes = 0;
    for (int link = 0; link <= last_; ++link) {
      // A band at the image's edge is padded, even if no other is.
      ConvolutionShape shape = bandOf(links_[link].shape, {0, bandLines_[link]});
      if (isPadded(down(links_[link]))) shape.window.axes[1].padBefore = 1;
      bytes = std::max(bytes, ConvolutionKernel(shape, true, isa_, 1).scratchBytes());
    }
    return roundUp(bytes, kScratchAlignment);
  };
  const auto bytesFor = [&](int64_t lines) {
    const int64_t inner = planBuffers(lines) * int64_t{sizeof(float)};
    return inner + stagedBytes();
  };
  // The most lines that fit, by bisection.
  int64_t lines = 1;
  for (int64_t tooMany = window.axes[1].output + 1; lines + 1 < tooMany;) {
    const int64_t middle = (lines + tooMany) / 2;
    (bytesFor(middle) <= kBandElements * int64_t{sizeof(float)} ? lines : tooMany) = middle;
  }
  workerBytes_ = bytesFor(lines);
  for (int link = 1; link <= last_; ++link) {
    links_[link].shape.x.image = offsets_[link] - offsets_[link - 1];
  }
}

void ChainKernel::planWhole() {
  tasks_.parts = 1;
  int64_t stagedBytes = 0;
  for (int link = 0; link <= last_; ++link) {
    const ConvolutionShape& shape = links_[link].shape;
    wholeKernels_[link] = ConvolutionKernel(shape, true, isa_, workers_);
    stagedBytes = std::max(stagedBytes, wholeKernels_[link].scratchBytes());
    if (link == last_) break;
    const int64_t elements = shape.window.outputPixels() * shape.filter.outputs();
    offsets_[link + 1] = offsets_[link] + roundUp(elements, kAlignedFloats);
  }
  workerBytes_ = offsets_[last_] * int64_t{sizeof(float)} + stagedBytes;
}

void ChainKernel::run(const Context& context, const float* x, const LinkOperands* operands,
                      float* y) const {
  parallelFor(context, tasks_.parts, [&](int64_t task, int worker) {
    auto* buffers = reinterpret_cast<float*>(context.scratch + worker * workerBytes_);
    Job job{context, x, operands, y, buffers, worker};
    job.context.scratch = reinterpret_cast<std::byte*>(buffers + offsets_[last_]);
    if (!isBanded_) return runWhole(job);
    job.context.workers = nullptr;
    const int64_t height = down(links_[last_]).output;
    for (auto [line, end] = tasks_[task]; line < end && !context.mustStop();) {
      const int64_t first = line % height;
      const int64_t count = std::min(height - first, end - line);
      runLines(job, line / height, {first, first + count});
      line += count;
    }
  });
}

void ChainKernel::runWhole(const Job& job) const {
  for (int link = 0; link <= last_ && !job.context.mustStop(); ++link) {
    const int residual = links_[link].residualLink;
    runLink(job, link, wholeKernels_[link], 0, link == 0 ? job.x : job.buffers + offsets_[link - 1],
            residual < 0 ? nullptr : job.buffers + offsets_[residual],
            link == last_ ? job.y : job.buffers + offsets_[link]);
  }
}

void ChainKernel::runLines(const Job& job, int64_t image, IndexRange lines) const {
  PerLink<IndexRange> held{};
  const auto lineOf = [&](int link, int64_t line) {
    return job.buffers + offsets_[link] + (line - held[link].begin) * lineElements(links_[link]);
  };
  const Split bands = splitAtMost(lines.size(), 1, bandLines_[last_]);
  for (int64_t band = 0; band < bands.parts && !job.context.mustStop(); ++band) {
    PerLink<IndexRange> fresh{};
    fresh[last_] = {lines.begin + bands[band].begin, lines.begin + bands[band].end};
    for (int link = last_ - 1; link >= 0 && fresh[link + 1].size() > 0; --link) {
      const IndexRange needed = linesUnder(down(links_[link + 1]), fresh[link + 1]);
      const int64_t kept = std::max<int64_t>(0, held[link].end - needed.begin);
      if (kept > 0) {
        std::memmove(job.buffers + offsets_[link], lineOf(link, needed.begin),
                     kept * lineElements(links_[link]) * sizeof(float));
      }
      held[link] = needed;
      fresh[link] = {needed.begin + kept, needed.end};
    }
    for (int link = 0; link <= last_; ++link) {
      if (fresh[link].size() == 0) continue;
      const auto& [shape, residual] = links_[link];
      const auto& axes = shape.window.axes;
      const int64_t top = linesUnder(axes[1], fresh[link]).begin;
      const int64_t line = fresh[link].begin;
      const int64_t pixel = (image * axes[1].output + line) * axes[2].output;
      runLink(
          job, link, ConvolutionKernel(bandOf(shape, fresh[link]), true, isa_, 1), pixel,
          link == 0 ? job.x + image * shape.x.image + top * shape.x.axes[1] : lineOf(link - 1, top),
          residual < 0 ? nullptr : lineOf(residual, line),
          link == last_ ? job.y + pixel * shape.yStride : lineOf(link, line));
    }
  }
}

void ChainKernel::runLink(const Job& job, int link, const ConvolutionKernel& kernel,
                          int64_t firstPixel, const float* x, const float* innerResidual,
                          float* y) const {
  const int64_t yStride = links_[link].shape.yStride;
  const LinkOperands& operands = job.operands[link];
  const auto finish = [&](IndexRange rows, IndexRange columns, int worker) {
    operands.finish(operands.closure, y + rows.begin * yStride + columns.begin, yStride,
                    {firstPixel + rows.begin, firstPixel + rows.end}, columns,
                    job.firstWorker + worker);
  };
  Epilogue epilogue = operands.epilogue.from(firstPixel, 0);
  if (innerResidual != nullptr) {
    epilogue.residual = innerResidual;
    epilogue.residualStride = links_[link].shape.filter.outputs();
  }
  epilogue.closure = &finish;
  epilogue.finish = [](const void* closure, IndexRange rows, IndexRange columns, int worker) {
    (*static_cast<decltype(&finish)>(closure))(rows, columns, worker);
  };
  if (operands.finish == nullptr) epilogue.finish = nullptr;
  kernel.run(job.context, x, operands.weights, y, epilogue);
}

}  // namespace rlx::cpu
