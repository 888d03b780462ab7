// All that can be asked of the compiler. Only `compile` and the pipeline see the whole: every other
// part takes what it reads.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"
#include "compiler/target.h"
#include "compiler/weights/weight_format.h"

namespace rlx::compiler {

struct CompileOptions {
  SignatureOptions signature;
  bool optimize = true;  ///< False for -O0.
  int unrollTrips = 64;  ///< Loops of up to this many trips may be unrolled.
  bool winograd = true;
  Target target;
  WeightFormat weights = WeightFormat::Float32;
  bool generate = false;
  int64_t maxLength = 0;  ///< With `generate`: of the prompt and what follows. 0: not given.
  GradientOptions gradient;

  std::vector<std::string> skippedPasses;  ///< Optional ones, named as `passList` does.
  std::vector<std::string> showsIrAfter;   ///< Passes, or "import".
  bool showsFinalIr = false;
  bool showsNests = false;
  bool showsLlvm = false;
  bool verifyEachPass = false;
  Reporter reporter;

  bool showsAnyIr() const {
    return showsFinalIr || !showsIrAfter.empty() || showsNests || showsLlvm;
  }
};

}  // namespace rlx::compiler
