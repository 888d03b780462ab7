#pragma once

#include <string>

#include "tools/programs/arrays/array.h"

namespace rlx::tools {

/// A copy with other elements, converted as by ONNX's Cast. Both types are complex, or neither is.
Array converted(const rlx_tensor& tensor, ElementType type);

/// Makes an array from a file fit a tensor of `type`. A void array takes a type of its width that
/// NumPy lacks. NumPy's defaults are converted with a notice: float64 to float32, complex128 to
/// complex64, and int32 to int64. Any other difference is an error. `place` names the file and the
/// tensor.
Array conformed(Array array, ElementType type, const std::string& place);

}  // namespace rlx::tools
