#include "runtime/system/module.h"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <string>
#include <string_view>

namespace rlx::runtime {
namespace {

/// A program's name is whatever it was started by, and need not lead to its file.
bool namesLibrary(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.ends_with(".so") || name.find(".so.") != std::string_view::npos;
}

/// Of the library or program that the runtime was linked into; with its final slash.
std::string ownFolder() {
  Dl_info library = {};
  const bool isLibrary =
      dladdr(reinterpret_cast<void*>(&ownFolder), &library) != 0 && namesLibrary(library.dli_fname);
  std::array<char, PATH_MAX> path{};
  if (realpath(isLibrary ? library.dli_fname : "/proc/self/exe", path.data()) == nullptr) return {};
  const std::string file = path.data();
  return file.substr(0, file.rfind('/') + 1);
}

std::string findModule(const char* fileName) {
  const std::string folder = ownFolder();
  for (const char* relative : {"", "../lib/", "lib/"}) {
    std::string path = folder + relative + fileName;
    if (!folder.empty() && access(path.c_str(), F_OK) == 0) return path;
  }
  return fileName;
}

}  // namespace

void* loadModuleEntry(const char* fileName, const char* symbol) {
  // It stays loaded: CUDA's libraries don't survive being unloaded.
  void* module = dlopen(findModule(fileName).c_str(), RTLD_NOW | RTLD_LOCAL);
  return module != nullptr ? dlsym(module, symbol) : nullptr;
}

}  // namespace rlx::runtime
