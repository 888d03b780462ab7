// Convolutions of two-dimensional images, each of the result of the one before it.
//
// A worker takes a band of lines through all the links, so what lies between them stays in its
// cache. Lines that the next band's windows need again are kept, and only those at the start of a
// task are computed twice. Results have the bits that the links give one by one.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/cpu/dense/convolution.h"

namespace rlx::cpu {

inline constexpr int kMaxChainLinks = 4;

struct ChainLink {
  /// Its x and y are dense, except for the chain's own.
  ConvolutionShape shape;
  /// The earlier link whose result is its residual, or -1. That result has this one's shape, and
  /// all links after it, up to this one, are pointwise.
  int residualLink = -1;
};

struct LinkOperands {
  /// As an Epilogue's `finish`, for a block that lies at `block`.
  using Finish = void (*)(const void* closure, float* block, int64_t rowStride, IndexRange rows,
                          IndexRange columns, int worker);

  const float* weights = nullptr;  ///< From packFilter().
  Epilogue epilogue;               ///< `finish` below is called in place of its own.
  Finish finish = nullptr;
  const void* closure = nullptr;
};

class ChainKernel {
 public:
  ChainKernel() = default;
  /// There are 1 to kMaxChainLinks links, each with at least one output channel.
  ChainKernel(std::span<const ChainLink> links, Isa isa, int workers);

  int64_t scratchBytes() const { return (isBanded_ ? workers_ : 1) * workerBytes_; }

  /// y must not overlap any operand.
  void run(const Context& context, const float* x, const LinkOperands* operands, float* y) const;

 private:
  template <typename T>
  using PerLink = std::array<T, kMaxChainLinks>;
  struct Job;

  /// Gives each inner result room for what `lines` of the last one need, and returns its floats.
  int64_t planBuffers(int64_t lines);
  void planBands(int64_t tasks);
  void planWhole();
  void runWhole(const Job& job) const;
  void runLines(const Job& job, int64_t image, IndexRange lines) const;
  /// Computes a link's result from pixel `firstPixel` on, which goes to `y`.
  void runLink(const Job& job, int link, const ConvolutionKernel& kernel, int64_t firstPixel,
               const float* x, const float* innerResidual, float* y) const;

  PerLink<ChainLink> links_;
  int last_ = 0;
  Isa isa_ = Isa::Baseline;
  int workers_ = 1;
  bool isBanded_ = false;
  /// Where images are small or have few lines, the links run one by one.
  PerLink<ConvolutionKernel> wholeKernels_;
  Split tasks_{.parts = 0};  ///< Of the last link's lines, through all images.
  PerLink<int64_t> bandLines_{};
  /// In floats, where a worker's scratch has each inner result, and last a link's own scratch.
  PerLink<int64_t> offsets_{};
  int64_t workerBytes_ = 0;
};

}  // namespace rlx::cpu
