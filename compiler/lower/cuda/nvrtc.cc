#include "compiler/lower/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <memory>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

namespace fs = std::filesystem;

/// Where pip's packages for CUDA 13 have their libraries, under site-packages.
constexpr const char* kPipFolder = "nvidia/cu13/lib";

/// The entries of a folder whose names start so. None where it can't be read.
std::vector<fs::path> entriesOf(const fs::path& folder, std::string_view start) {
  std::vector<fs::path> entries;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(start)) entries.push_back(entry.path());
  }
  return entries;
}

/// In order of preference. The empty one stands for the library path.
std::vector<fs::path> libraryFolders() {
  std::vector<fs::path> folders;
  // A wheel's compiler is site-packages/rlxc/bin/rlxc.
  std::error_code unknown;
  const fs::path bin = fs::read_symlink("/proc/self/exe", unknown).parent_path();
  if (bin.parent_path().filename() == "rlxc")
    folders.push_back(bin.parent_path().parent_path() / kPipFolder);
  folders.emplace_back();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* home = std::getenv(variable)) folders.push_back(fs::path(home) / "lib64");
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* prefix = std::getenv(variable);
    if (prefix == nullptr || *prefix == '\0') continue;
    for (const fs::path& python : entriesOf(fs::path(prefix) / "lib", "python3")) {
      folders.push_back(python / "site-packages" / kPipFolder);
    }
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

void* openLibrary() {
  for (const fs::path& folder : libraryFolders()) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so"}) {
      void* library = dlopen((folder / name).c_str(), RTLD_NOW | RTLD_LOCAL);
      if (library == nullptr) continue;
      // NVRTC asks for this one by its bare name, which finds it off the library path once loaded.
      for (const fs::path& builtins : entriesOf(folder, "libnvrtc-builtins.so.")) {
        dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
      }
      return library;
    }
  }
  fail(
      "--target cuda needs NVRTC (libnvrtc.so.13), which is not installed\n"
      "  pip install \"nvidia-cuda-nvrtc==13.*\", or install the CUDA Toolkit and set CUDA_HOME "
      "unless it is in /usr/local/cuda");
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

  std::vector<KernelImage> compile(const std::string& source, int architecture,
                                   bool keepsPtx) const {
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
    std::vector<KernelImage> images = {{architecture, false, read(program, "CUBIN")}};
    if (keepsPtx) images.push_back({architecture, true, read(program, "PTX")});
    return images;
  }

  void* library = openLibrary();
};

}  // namespace

std::vector<KernelImage> compileKernels(const std::string& source,
                                        std::span<const int> architectures) {
  static const Nvrtc kNvrtc;
  std::vector<std::future<std::vector<KernelImage>>> compiled;
  for (const int architecture : architectures) {
    const bool keepsPtx = architecture == std::ranges::min(architectures);
    compiled.push_back(
        std::async([=, &source] { return kNvrtc.compile(source, architecture, keepsPtx); }));
  }
  std::vector<KernelImage> images;
  for (auto& one : compiled) std::ranges::move(one.get(), std::back_inserter(images));
  return images;
}

}  // namespace rlx::compiler
