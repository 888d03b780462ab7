// Compiles arbitrary bytes as a binary or text model, verifying the IR after every pass.
#include <new>
#include <string_view>

#include "compiler/compile.h"
#include "compiler/error.h"
#include "tests/fuzz/memory_file.h"

// NOLINTNEXTLINE(readability-identifier-naming): named by libFuzzer.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    rlx::compiler::compile(rlx::testing::fileHolding(data, size), {.verifyEachPass = true});
  } catch (const rlx::compiler::CompileError& error) {
    if (std::string_view(error.what()).starts_with("internal error")) throw;
  } catch (const std::bad_alloc&) {
    return 0;
  }
  return 0;
}
