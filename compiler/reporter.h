#pragma once

#include <functional>
#include <string_view>

namespace rlx::compiler {

/// Tells the user something that they should know, though the model compiles. It may be empty.
using Notice = std::function<void(std::string_view message)>;

/// How the compiler reports while it works. Any of these may be empty.
struct Reporter {
  Notice notice;
  /// A step (the import, a pass, lowering) is about to start, and the previous one has ended.
  std::function<void(std::string_view step)> step;
  /// The IR as text, wherever the options ask for it.
  std::function<void(std::string_view ir)> showIr;
  /// The model names a file beside it, which this compilation may not need. Called before any is
  /// read.
  std::function<void(std::string_view location)> dataFileNamed;
  /// That file is about to be read.
  std::function<void(std::string_view location)> dataFileRead;
  /// The model stores a tensor of this name, as an initializer or a Constant, in any of its graphs.
  std::function<void(std::string_view name)> storedTensor;
};

}  // namespace rlx::compiler
