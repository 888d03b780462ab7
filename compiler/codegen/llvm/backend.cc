#include "compiler/codegen/llvm/backend.h"

#include <dlfcn.h>

#include <future>

#include "compiler/codegen/llvm/module/interface.h"
#include "compiler/codegen/llvm/printer.h"
#include "compiler/error.h"
#include "runtime/system/module.h"

namespace rlx::compiler::codegen {
namespace {

struct Processor {
  const char* triple;
  const char* cpu;
};

constexpr std::array<Processor, 3> kProcessors = {{{"x86_64-unknown-linux-gnu", "x86-64-v3"},
                                                   {"x86_64-unknown-linux-gnu", "x86-64-v4"},
                                                   {"aarch64-unknown-linux-gnu", "generic"}}};

std::string functionName(size_t index) {
  return text("kernel{}", index);
}

struct Output {
  std::string bytes;
  bool failed = false;
};

Output compileFor(const Processor& processor, const std::string& module, LlvmEntry entry) {
  Output output;
  const auto receive = [](void* user, const char* bytes, size_t size, bool failed) {
    *static_cast<Output*>(user) = {{bytes, size}, failed};
  };
  const LlvmJob job{module.c_str(), processor.triple, processor.cpu, receive, &output};
  entry(&job);
  return output;
}

}  // namespace

std::string llvmModuleOf(std::span<const Nest> nests) {
  std::string module;
  for (size_t index = 0; index < nests.size(); ++index)
    module += printLlvm(nests[index], functionName(index)) + "\n";
  return module +
         R"(attributes #0 = { nounwind "no-builtins" "no-jump-tables"="true" )"
         R"("probe-stack"="inline-asm" "min-legal-vector-width"="512" "prefer-vector-width"="512" })"
         "\n";
}

std::array<Image, 3> compileNests(std::span<const Nest> nests) {
  const auto entry = reinterpret_cast<LlvmEntry>(runtime::loadModuleEntry(kLlvmModule, kLlvmEntry));
  if (entry == nullptr) fail("{}", dlerror());
  const std::string module = llvmModuleOf(nests);
  std::vector<std::string> names(nests.size());
  for (size_t index = 0; index < names.size(); ++index) names[index] = functionName(index);
  std::array<std::future<Output>, 3> outputs;
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index] =
        std::async(compileFor, std::cref(kProcessors[index]), std::cref(module), entry);
  }
  std::array<Image, 3> images;
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Output output = outputs[index].get();
    if (output.failed) fail("internal error: LLVM refused the code: {}", output.bytes);
    images[index] = link(output.bytes, names);
  }
  return images;
}

}  // namespace rlx::compiler::codegen
