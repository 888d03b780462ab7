#include "compiler/error.h"

#include <fmt/format.h>

namespace rlx::compiler {

std::string formatArguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace rlx::compiler
