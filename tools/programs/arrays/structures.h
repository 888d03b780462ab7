// In files, a sequence NAME is the arrays NAME.0, NAME.1 and so on, and an empty optional is left
// out. rlx.h says which tensors stand for them in a plan.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/programs/arrays/array_file.h"
#include "tools/programs/arrays/input.h"

namespace rlx::tools {

/// Collects the arrays of a plan's sequences.
class SequenceInputs {
 public:
  explicit SequenceInputs(const Plan& plan);

  /// Whether the name is that of one of their arrays.
  bool takes(const std::string& name) const;
  void add(const std::string& name, Array array, const std::string& file);
  /// A sequence without arrays is empty, or left out if it is optional.
  void moveInto(Inputs& inputs);

 private:
  struct Sequence {
    bool isOptional;
    std::map<uint64_t, Input> arrays = {};
  };

  const Plan& plan_;
  std::map<std::string, Sequence, std::less<>> sequences_;
};

bool hasStructuredOutputs(const Plan& plan);
/// Those of the last run, as a file holds them.
std::vector<NamedTensor> outputsOf(const Session& session);

}  // namespace rlx::tools
