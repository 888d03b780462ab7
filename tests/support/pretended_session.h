// Runs ONNX text on the CPU or on the pretended device, to compare the two.
#pragma once

#include <numeric>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>

#include "compiler/error.h"
#include "tests/support/compiled_text.h"
#include "tests/support/pretended_device.h"

namespace rlx::testing {

/// Loops stay loops, and kernels are compiled for one GPU only.
inline compiler::CompileOptions forCuda(
    compiler::ScanPlacement placement = compiler::ScanPlacement::Auto) {
  return {.unrollTrips = 0,
          .target = {.device = compiler::Device::Cuda,
                     .cuda = {.architectures = {80}, .scanPlacement = placement}}};
}

/// Skips the test where a CUDA plan can't be compiled.
inline PlanBytes compileOrSkip(std::string_view graph, const compiler::CompileOptions& options) {
  try {
    return PlanBytes(compiler::planOf(optimize(graph, options), options));
  } catch (const compiler::CompileError& error) {
    if (std::string_view(error.what()).find("needs NVRTC") != std::string_view::npos) {
      SKIP("NVRTC is not installed");
    }
    throw;
  }
}

/// A session of a graph from one float32 vector to one float32 tensor.
class VectorSession {
 public:
  /// The plan's bytes must outlive it.
  explicit VectorSession(const PlanBytes& plan, std::span<const rlx_function> functions = {})
      : session_(std::make_shared<const runtime::Plan>(plan.bytes()),
                 {.functions = functions, .seed = 0, .openDevice = PretendedDevice::open}) {}

  runtime::Session* operator->() { return &session_; }

  /// The input is -2, -1, 0 and so on.
  std::vector<float> run(int64_t length) {
    std::vector<float> x(length);
    std::iota(x.begin(), x.end(), -2.0F);
    const rlx_tensor input{RLX_FLOAT32, 1, &length, x.data()};
    session_.setInput(0, &input);
    session_.run();
    const rlx_tensor y = session_.output(0);
    const auto* first = static_cast<const float*>(y.data);
    return {first,
            first + std::accumulate(y.shape, y.shape + y.rank, int64_t{1}, std::multiplies())};
  }

  std::vector<std::vector<float>> runEach(const std::vector<int64_t>& lengths) {
    std::vector<std::vector<float>> results;
    results.reserve(lengths.size());
    for (const int64_t length : lengths) results.push_back(run(length));
    return results;
  }

 private:
  runtime::Session session_;
};

}  // namespace rlx::testing
