// Compiles LLVM IR through LLVM's C API, so that none of its C++ headers enters the build.
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <array>
#include <cstring>
#include <memory>
#include <string>
#include <type_traits>

#include "compiler/codegen/llvm/module/interface.h"

namespace rlx::compiler::codegen {
namespace {

// The vectors are explicit, so no vectorizer runs. Nor does a pass that makes calls of memset.
// `promotion` is the pass that moves local arrays to registers.
std::string passesWith(const std::string& promotion) {
  return "function(" + promotion +
         ",early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
         "loop-mssa(loop-rotate,licm)," +
         promotion +
         ",instcombine<no-verify-fixpoint>,correlated-propagation,"
         "instcombine<no-verify-fixpoint>,simplifycfg)";
}

template <typename Handle>
auto owned(Handle handle, void (*dispose)(Handle)) {
  return std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>(handle, dispose);
}

void initialize() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

void compile(const LlvmJob& job) {
  char* message = nullptr;
  const auto report = [&](void (*dispose)(char*) = LLVMDisposeMessage) {
    job.receive(job.user, message, std::strlen(message), true);
    dispose(message);
  };
  LLVMTargetRef target = nullptr;
  if (LLVMGetTargetFromTriple(job.triple, &target, &message) != 0) return report();
  const auto machine =
      owned(LLVMCreateTargetMachine(target, job.triple, job.cpu, "", LLVMCodeGenLevelDefault,
                                    LLVMRelocPIC, LLVMCodeModelSmall),
            LLVMDisposeTargetMachine);

  const auto context = owned(LLVMContextCreate(), LLVMContextDispose);
  const auto source =
      owned(LLVMCreateMemoryBufferWithMemoryRange(job.text, std::strlen(job.text), "plan", 1),
            LLVMDisposeMemoryBuffer);
  LLVMModuleRef parsed = nullptr;
  if (LLVMParseIRInContext2(context.get(), source.get(), &parsed, &message) != 0) return report();
  const auto original = owned(parsed, LLVMDisposeModule);
  LLVMSetTarget(parsed, job.triple);
  LLVMSetModuleDataLayout(
      parsed, owned(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData).get());
  if (LLVMVerifyModule(parsed, LLVMReturnStatusAction, &message) != 0) return report();
  LLVMDisposeMessage(message);

  const auto options = owned(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  // LLVM 22's sroa can use a vector before its definition when it merges stores that fill an array
  // out of order. Such a module must not reach the code generator, which trusts its input.
  for (const char* promotion : {"sroa", "mem2reg"}) {
    const auto module = owned(LLVMCloneModule(parsed), LLVMDisposeModule);
    if (LLVMErrorRef error = LLVMRunPasses(module.get(), passesWith(promotion).c_str(),
                                           machine.get(), options.get())) {
      message = LLVMGetErrorMessage(error);
      return report(LLVMDisposeErrorMessage);
    }
    if (LLVMVerifyModule(module.get(), LLVMReturnStatusAction, nullptr) != 0) continue;
    LLVMMemoryBufferRef emitted = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module.get(), LLVMObjectFile, &message,
                                            &emitted) != 0)
      return report();
    const auto object = owned(emitted, LLVMDisposeMemoryBuffer);
    return job.receive(job.user, LLVMGetBufferStart(emitted), LLVMGetBufferSize(emitted), false);
  }
  message = LLVMCreateMessage("its passes made an invalid module");
  report();
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void rlx_llvm_compile(const LlvmJob* job) {
  initialize();
  if (job->keepsOrder) {
    constexpr std::array kArguments = {"rlxc", "-enable-misched=false"};
    LLVMParseCommandLineOptions(kArguments.size(), kArguments.data(), nullptr);
  }
  compile(*job);
}

}  // namespace rlx::compiler::codegen
