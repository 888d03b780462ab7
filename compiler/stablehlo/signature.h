#pragma once

#include <string>
#include <vector>

#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"
#include "compiler/stablehlo/importer.h"

namespace rlx::compiler::stablehlo {

/// The plan's inputs and outputs: those of the entry function, as the options change them. Each
/// function throws CompileError where an option doesn't fit.
class EntrySignature {
 public:
  EntrySignature(const CallGraph& calls, const SignatureOptions& options,
                 const GradientOptions& gradient, Notice notice);

  /// The entry's arguments.
  Arrays addInputs(Builder& b) const;
  void addOutputs(Builder& b, const Frame& frame, const Arrays& results) const;

 private:
  void checkInputOptions(const GradientOptions& gradient);
  void chooseOutputs(const GradientOptions& gradient);

  const FunctionSpec& entry_;
  Notice notice_;
  std::vector<std::vector<ShapeEntry>> shapes_;
  std::vector<std::string> inputs_;
  std::vector<std::string> results_;
  SignatureOptions options_;
  std::vector<std::string> outputs_;
};

}  // namespace rlx::compiler::stablehlo
