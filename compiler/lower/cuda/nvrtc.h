#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace rlx::compiler {

struct KernelImage {
  int architecture = 0;
  bool isPtx = false;
  std::vector<uint8_t> bytes;
};

/// A cubin for each architecture, and PTX for the oldest. The source may include the headers of
/// kernels/cuda that say so. NVRTC is loaded on the first call, and no GPU is needed.
std::vector<KernelImage> compileKernels(const std::string& source,
                                        std::span<const int> architectures);

struct EmbeddedHeader {
  const char* path;
  const char* content;
};

/// The build defines this.
std::span<const EmbeddedHeader> embeddedKernelHeaders();

}  // namespace rlx::compiler
