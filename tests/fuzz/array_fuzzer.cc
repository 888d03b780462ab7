// Reads arbitrary bytes as a .npy or .npz file.
#include "tests/fuzz/memory_file.h"
#include "tools/programs/arrays/array_file.h"

// NOLINTNEXTLINE(readability-identifier-naming): named by libFuzzer.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    rlx::tools::readArrays(rlx::testing::fileHolding(data, size));
  } catch (const std::runtime_error&) {
    return 0;
  }
  return 0;
}
