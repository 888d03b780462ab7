#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/provider/weights.h"

namespace rlx::provider {

struct Refusal {
  std::string error;
  /// Why each node is refused, in the model's order. Most of the texts are empty.
  std::vector<std::string> nodes;
};

/// Runs the program rlxc that lies in ../bin of this library, so that its libraries and its memory
/// stay out of the application. Any number of threads may use it.
class Compiler {
 public:
  using Outcome = std::variant<Plan, Refusal>;

  /// `folder` is the cache's, or empty. Throws Failure if there is no such program.
  Compiler(std::vector<std::string> flags, std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }
  /// Throws Failure for a flag that rlxc doesn't take.
  static void requireValidFlags(const std::vector<std::string>& flags);
  /// Throws where the program fails for a cause other than the model.
  Outcome compile(const std::string& model, const Weights& weights) const;

 private:
  struct Job;

  std::optional<Outcome> cached(const std::string& stem) const;
  std::optional<Outcome> compileIntoCache(const Job& job, const std::string& stem) const;

  std::vector<std::string> flags_;
  std::filesystem::path folder_;
  Digest identity_;  ///< Of the program and the flags.
};

}  // namespace rlx::provider
