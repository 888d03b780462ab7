// What the page's sections share.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "rlx/rlx.h"

namespace rlx::tools {

/// Every name from the model passes through here, and so stays text.
std::string escaped(std::string_view text);

/// `text`, escaped, in a span of the class `role`.
std::string field(std::string_view role, std::string_view text);

/// As "#12 MatMul /encoder/query". It is not escaped.
std::string thunkLabel(size_t number, const rlx_thunk_info& thunk);

/// Kinds of thunk that share a colour.
struct Family {
  std::string_view style;  ///< The CSS class.
  std::string_view name;
  std::string_view kinds;  ///< Each between spaces.
};

inline constexpr std::array kFamilies = {
    Family{"product", "matmul and convolution",
           " MatMul Convolution BlockedMatMul IntegerMatMul IntegerConvolution "},
    Family{"attention", "attention", " Attention "},
    Family{"elementwise", "elementwise", " Elementwise "},
    Family{"reduction", "reduction and pooling",
           " Reduce ArgReduce Cumulative Softmax Norm Pool Histogram TopK "},
    Family{"movement", "copy and gather", " Copy Gather GatherElements GatherColumns Scatter "},
    Family{"control", "loop and branch", " Loop Case Recurrence Append "},
    Family{"other", "other", ""},
};

const Family& familyOf(std::string_view kind);

/// The page's head, up to its title.
std::string_view pageHead();

}  // namespace rlx::tools
