#pragma once

#include <string_view>

#include "kernels/element_type.h"

namespace rlx {

/// What a scatter makes of an element and its update. Plans store these numbers. Integers wrap, and
/// Min and Max propagate NaN.
enum class ScatterMode : uint8_t { Replace, Add, Multiply, Min, Max };

/// Empty for a number that names no mode.
constexpr std::string_view nameOf(ScatterMode mode) {
  switch (mode) {
    case ScatterMode::Replace: return "replace";
    case ScatterMode::Add: return "add";
    case ScatterMode::Multiply: return "multiply";
    case ScatterMode::Min: return "min";
    case ScatterMode::Max: return "max";
  }
  return {};
}

/// Any type can be replaced. Arithmetic is done only in the types that `computeTypeOf` gives.
constexpr bool canScatter(ScatterMode mode, ElementType element) {
  return mode == ScatterMode::Replace ||
         (!nameOf(mode).empty() && element == computeTypeOf(element));
}

}  // namespace rlx
