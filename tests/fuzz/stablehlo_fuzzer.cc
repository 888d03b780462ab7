// Compiles arbitrary bytes as StableHLO text, verifying the IR after every pass.

#include <new>
#include <string_view>

#include "compiler/compile.h"
#include "compiler/error.h"
#include "compiler/passes/pipeline.h"
#include "compiler/stablehlo/import.h"

// NOLINTNEXTLINE(readability-identifier-naming): named by libFuzzer.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace rlx::compiler;
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  const CompileOptions options{.verifyEachPass = true};
  try {
    planOf(runPasses(stablehlo::importProgram(source, {}, {}, {}), options), options);
  } catch (const CompileError& error) {
    if (std::string_view(error.what()).starts_with("internal error")) throw;
  } catch (const std::bad_alloc&) {
    return 0;
  }
  return 0;
}
