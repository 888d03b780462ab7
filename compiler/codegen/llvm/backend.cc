#include "compiler/codegen/llvm/backend.h"

#include <dlfcn.h>

#include <deque>

#include "compiler/codegen/llvm/child_process.h"
#include "compiler/codegen/llvm/module/interface.h"
#include "compiler/codegen/llvm/printer.h"
#include "compiler/error.h"
#include "runtime/system/module.h"

namespace rlx::compiler::codegen {
namespace {

struct Processor {
  const char* name;
  const char* triple;
  const char* cpu;
};

constexpr std::array<Processor, 3> kProcessors = {
    {{"AVX2", "x86_64-unknown-linux-gnu", "x86-64-v3"},
     {"AVX-512", "x86_64-unknown-linux-gnu", "x86-64-v4"},
     {"NEON", "aarch64-unknown-linux-gnu", "generic"}}};

std::string functionName(size_t index) {
  return text("kernel{}", index);
}

constexpr char kObject = 'o';
constexpr char kMessage = 'm';

/// One of those two, and then what it announces.
std::string compileFor(const Processor& processor, const std::string& module, LlvmEntry entry) {
  std::string output;
  const auto receive = [](void* user, const char* bytes, size_t size, bool failed) {
    *static_cast<std::string*>(user) = (failed ? kMessage : kObject) + std::string(bytes, size);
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

std::array<std::optional<Image>, 3> compileNests(std::span<const Nest> nests,
                                                 const Notice& notice) {
  const auto entry = reinterpret_cast<LlvmEntry>(runtime::loadModuleEntry(kLlvmModule, kLlvmEntry));
  if (entry == nullptr) {
    if (notice) notice(text("the plan gets no machine code, and may be slower: {}", dlerror()));
    return {};
  }
  const std::string module = llvmModuleOf(nests);
  std::vector<std::string> names(nests.size());
  for (size_t index = 0; index < names.size(); ++index) names[index] = functionName(index);
  // A fault in LLVM then costs one image, and not the plan.
  std::deque<ChildProcess> children;
  for (const Processor& processor : kProcessors) {
    children.emplace_back([&] { return compileFor(processor, module, entry); });
  }
  std::array<std::optional<Image>, 3> images;
  for (size_t index = 0; index < images.size(); ++index) {
    try {
      const std::optional<std::string> output = children[index].result();
      if (!output) fail("LLVM stopped abnormally");
      if (output->front() == kMessage) fail("LLVM refused the code: {}", output->substr(1));
      images[index] = link(std::string_view(*output).substr(1), names);
    } catch (const CompileError& error) {
      if (notice)
        notice(text("the plan gets no machine code for {}, and may be slower there: {}",
                    kProcessors[index].name, error.what()));
    }
  }
  return images;
}

}  // namespace rlx::compiler::codegen
