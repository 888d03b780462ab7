#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace rlx::tools {

using Json = nlohmann::ordered_json;

/// Bytes of a name that aren't UTF-8 become replacement characters. An indent of -1 gives one line.
std::string jsonText(const Json& value, int indent = 2);

}  // namespace rlx::tools
