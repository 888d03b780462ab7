#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "rlx/rlx.h"
#include "runtime/text/string_pool.h"

namespace rlx::runtime {

class Plan;

/// Between the strings of a session's caller and the handles of its tensors.
class SessionStrings {
 public:
  explicit SessionStrings(const Plan& plan);

  StringPool& pool() { return pool_; }

  /// Returns where each run will find the handles of these strings.
  std::span<const std::byte> setInput(size_t index, std::span<const rlx_string> strings);
  void unsetInput(size_t index) { inputs_[index].strings = {}; }
  /// Empties the pool, and copies the inputs' strings into it.
  void startRun();
  /// The strings of an output, at `target` or, if that is null, in memory of this object.
  const rlx_string* deliver(size_t index, std::span<const cpu::StringHandle> handles,
                            rlx_string* target);

 private:
  struct Input {
    std::span<const rlx_string> strings;
    bool isOutput = false;  ///< When it was set, `strings` lay in one of `outputs_`.
    std::vector<cpu::StringHandle> handles;
  };

  bool isInOutputs(std::span<const rlx_string> strings) const;

  const Plan& plan_;
  StringPool pool_;
  /// Takes the pool's place in a run that is given strings which the last one made.
  StringPool spare_;
  bool hasTextInputs_ = false;
  std::vector<Input> inputs_;
  std::vector<std::vector<rlx_string>> outputs_;
};

}  // namespace rlx::runtime
