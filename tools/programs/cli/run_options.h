#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/programs/arrays/inputs.h"
#include "tools/programs/cli/command_line.h"

namespace rlx::tools {

/// The options of every program that runs a plan.
struct RunOptions {
  std::string plan;
  std::vector<std::string> inputs;
  std::vector<std::string> plugins;
  int threads = 0;
  std::optional<uint64_t> seed;
  bool skipsVerification = false;
  double timeout = 0;
  rlx_native_policy nativeCode = RLX_NATIVE_IF_EXECUTABLE;

  void addTo(CommandLine& commandLine);
  Session createSession(const Plan& loaded) const;
  /// What no output may replace.
  std::vector<std::string> filesRead(const Inputs& read) const;
};

/// An error names the file.
Plan loadPlan(const std::string& path);

}  // namespace rlx::tools
