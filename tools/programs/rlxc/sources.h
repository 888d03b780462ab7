#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "tools/programs/rlxc/options.h"

namespace rlx::tools {

/// The files that one compilation rests on. It refuses an output that is one of them, and lists
/// them for `--manifest`.
class Sources {
 public:
  /// The request must outlive it.
  explicit Sources(const CompilerRequest& request);

  /// Reads the constants into `options`, whose reporter will then tell this of the model's files.
  void addTo(compiler::CompileOptions& options);
  std::string manifest() const;

 private:
  void protect(const std::string& path) const;
  std::string pathOf(std::string_view location) const;

  const CompilerRequest& request_;
  std::set<std::string, std::less<>> named_;
  std::map<std::string, std::array<uint64_t, 4>> read_;
  std::set<std::string> storedTensors_;
};

}  // namespace rlx::tools
