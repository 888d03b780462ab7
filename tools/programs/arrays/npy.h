// One array in NumPy's .npy format.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tools/programs/arrays/array.h"
#include "tools/programs/files/input_file.h"

namespace rlx::tools {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads all of `source`, which may be of format version 1 to 3, in either byte order and either
/// axis order. Sizes are checked against the source before anything is allocated.
Array readNpy(ByteSource& source);

/// A .npy file is `header` followed by `elements`, which views the tensor's memory or `encoded`.
struct NpyBytes {
  std::string header;
  std::string_view elements;
  std::shared_ptr<const std::string> encoded = nullptr;
};
NpyBytes npyBytesOf(const rlx_tensor& tensor);

}  // namespace rlx::tools
