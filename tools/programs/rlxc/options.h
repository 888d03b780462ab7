#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/compile.h"

namespace rlx::tools {

/// What rlxc's command line asks for.
struct CompilerRequest {
  std::string model;
  std::string plan;
  std::string manifest;
  std::map<std::string, std::string> constantFiles;  ///< --const INPUT=FILE
  std::vector<std::string> constantArchives;         ///< --const FILE
  bool timings = false;
  bool onlyChecks = false;
  bool json = false;
  compiler::CompileOptions options;  ///< Without its constants and its reporter.
};

/// Nothing where the help or the version was all that was asked for.
std::optional<CompilerRequest> parseCompilerRequest(int argumentCount,
                                                    const char* const* arguments);

}  // namespace rlx::tools
