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

/// Nests that are compiled together, since LLVM's options hold for a whole process.
struct Unit {
  bool keepsOrder;
  std::vector<size_t> positions;  ///< Among all the nests.
  std::string module;
};

/// One of those two, and then what it announces.
std::string compileFor(const Processor& processor, const Unit& unit, LlvmEntry entry) {
  std::string output;
  const auto receive = [](void* user, const char* bytes, size_t size, bool failed) {
    *static_cast<std::string*>(user) = (failed ? kMessage : kObject) + std::string(bytes, size);
  };
  const LlvmJob job{unit.module.c_str(), processor.triple, processor.cpu, receive, &output,
                    unit.keepsOrder};
  entry(&job);
  return output;
}

void append(Image& image, const Unit& unit, const ChildProcess& child) {
  const std::optional<std::string> output = child.result();
  if (!output) fail("LLVM stopped abnormally");
  if (output->front() == kMessage) fail("LLVM refused the code: {}", output->substr(1));
  std::vector<std::string> names(unit.positions.size());
  for (size_t index = 0; index < names.size(); ++index) names[index] = functionName(index);
  const Image part = link(std::string_view(*output).substr(1), names);
  constexpr size_t kPageBytes = 4096;
  const size_t start = (image.bytes.size() + kPageBytes - 1) / kPageBytes * kPageBytes;
  image.bytes.resize(start);
  image.bytes.insert(image.bytes.end(), part.bytes.begin(), part.bytes.end());
  for (size_t index = 0; index < names.size(); ++index) {
    image.entries[unit.positions[index]] = static_cast<uint32_t>(start) + part.entries[index];
  }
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
                                                 const std::vector<bool>& keepsOrder,
                                                 const Notice& notice) {
  const auto entry = reinterpret_cast<LlvmEntry>(runtime::loadModuleEntry(kLlvmModule, kLlvmEntry));
  if (entry == nullptr) {
    if (notice) notice(text("the plan gets no machine code, and may be slower: {}", dlerror()));
    return {};
  }
  std::vector<Unit> units;
  for (const bool keeps : {false, true}) {
    Unit unit{.keepsOrder = keeps};
    std::vector<Nest> members;
    for (size_t position = 0; position < nests.size(); ++position) {
      if (keepsOrder[position] != keeps) continue;
      unit.positions.push_back(position);
      members.push_back(nests[position]);
    }
    unit.module = llvmModuleOf(members);
    if (!members.empty()) units.push_back(std::move(unit));
  }
  // A fault in LLVM then costs one image, and not the plan.
  std::deque<ChildProcess> children;
  for (const Processor& processor : kProcessors) {
    for (const Unit& unit : units) {
      children.emplace_back([&] { return compileFor(processor, unit, entry); });
    }
  }
  std::array<std::optional<Image>, 3> images;
  for (size_t index = 0; index < images.size(); ++index) {
    try {
      Image image{.entries = std::vector<uint32_t>(nests.size())};
      for (size_t unit = 0; unit < units.size(); ++unit) {
        append(image, units[unit], children[index * units.size() + unit]);
      }
      images[index] = std::move(image);
    } catch (const CompileError& error) {
      if (notice)
        notice(text("the plan gets no machine code for {}, and may be slower there: {}",
                    kProcessors[index].name, error.what()));
    }
  }
  return images;
}

}  // namespace rlx::compiler::codegen
