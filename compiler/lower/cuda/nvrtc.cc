#include "compiler/lower/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

void* openLibrary() {
  std::vector<std::string> folders = {""};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* home = std::getenv(variable)) folders.push_back(std::string(home) + "/lib64/");
  }
  folders.emplace_back("/usr/local/cuda/lib64/");
  for (const std::string& folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so"}) {
      if (void* library = dlopen((folder + name).c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    }
  }
  fail(
      "--target cuda needs NVRTC (libnvrtc.so.13), which is not installed\n"
      "  install the CUDA Toolkit, and set CUDA_HOME unless it is in /usr/local/cuda");
}

/// The few functions of nvrtc.h that are used, declared here so that rlxc builds without it. Each
/// returns 0 for success.
struct Nvrtc {
  using Program = void*;

  template <typename... Parameters>
  auto find(const char* name) const {
    void* function = dlsym(library, name);
    if (function == nullptr) fail("the installed NVRTC has no {}", name);
    return reinterpret_cast<int (*)(Parameters...)>(function);
  }

  /// `part` is one of ProgramLog, CUBIN and PTX.
  std::vector<uint8_t> read(Program program, std::string_view part) const {
    size_t size = 0;
    int status = find<Program, size_t*>(text("nvrtcGet{}Size", part).c_str())(program, &size);
    std::vector<uint8_t> bytes(size);
    if (status == 0)
      status = find<Program, uint8_t*>(text("nvrtcGet{}", part).c_str())(program, bytes.data());
    if (status != 0) fail("NVRTC failed to give its {}, with status {}", part, status);
    return bytes;
  }

  void compile(const std::string& source, int architecture, bool keepsPtx,
               std::vector<KernelImage>& images) const {
    std::vector<const char*> paths;
    std::vector<const char*> contents;
    for (const EmbeddedHeader& header : embeddedKernelHeaders()) {
      paths.push_back(header.path);
      contents.push_back(header.content);
    }
    Program program = nullptr;
    const auto create = find<Program*, const char*, const char*, int, const char**, const char**>(
        "nvrtcCreateProgram");
    if (create(&program, source.c_str(), "plan.cu", static_cast<int>(paths.size()), contents.data(),
               paths.data()) != 0) {
      fail("NVRTC failed to start");
    }
    const std::unique_ptr<Program, int (*)(Program*)> owner(&program,
                                                            find<Program*>("nvrtcDestroyProgram"));
    const std::string target = text("-arch=sm_{}", architecture);
    // Without contraction each instruction of a program is rounded, as it is on the CPU.
    std::array flags = {target.c_str(), "-std=c++20", "-fmad=false", "-default-device", "-w"};
    const int status = find<Program, int, const char**>("nvrtcCompileProgram")(
        program, flags.size(), flags.data());
    constexpr int kInvalidOption = 5;
    if (status == kInvalidOption)
      fail("the installed NVRTC doesn't know sm_{}\n  choose another --cuda-arch", architecture);
    if (status != 0) {
      const std::vector<uint8_t> log = read(program, "ProgramLog");
      fail("internal error: NVRTC refuses the generated kernels:\n{}",
           reinterpret_cast<const char*>(log.data()));
    }
    images.push_back({architecture, false, read(program, "CUBIN")});
    if (keepsPtx) images.push_back({architecture, true, read(program, "PTX")});
  }

  void* library = openLibrary();
};

}  // namespace

std::vector<KernelImage> compileKernels(const std::string& source,
                                        std::span<const int> architectures) {
  static const Nvrtc kNvrtc;
  std::vector<KernelImage> images;
  for (const int architecture : architectures) {
    kNvrtc.compile(source, architecture, architecture == std::ranges::min(architectures), images);
  }
  return images;
}

}  // namespace rlx::compiler
