#pragma once

#include <string>
#include <string_view>

#include "tools/programs/cli/json.h"

namespace rlx::tools {

/// Fills a template in Mustache's manner. There is no way to insert markup: every value is escaped,
/// so a model's names stay text.
///
///   {{key}}               the value, from the innermost object that has the key
///   {{key|size}}          as bytes; likewise `time` for milliseconds, `tenths`, and `count NOUN`
///   {{#key}}...{{/key}}   once for each element of a list, or once if the value is set
///   {{^key}}...{{/key}}   if it is absent, false, 0 or empty
std::string fillTemplate(std::string_view html, const Json& values);

}  // namespace rlx::tools
