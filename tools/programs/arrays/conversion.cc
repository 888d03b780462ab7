#include "tools/programs/arrays/conversion.h"

#include <cmath>

#include "kernels/complex_types.h"
#include "kernels/cpu/elementwise/convert.h"
#include "tools/programs/arrays/npy_header.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/program.h"

namespace rlx::tools {

Array converted(const rlx_tensor& tensor, ElementType type) {
  Array result(type, {tensor.shape, tensor.shape + tensor.rank});
  const ElementType part = partTypeOf(type);
  const auto count = static_cast<int64_t>(result.byteCount()) / elementSize(part);
  cpu::convert(cpu::Isa::Baseline, partTypeOf(typeOf(tensor.dtype)), tensor.data, part,
               result.data(), count);
  return result;
}

Array conformed(Array array, ElementType type, const std::string& place) {
  const ElementType given = array.type();
  if (array.isUntyped()) {
    if (!isNumpyType(type) && elementSize(type) == elementSize(given)) {
      array.reinterpret(type);
      return array;
    }
  } else if (given == type) {
    return array;
  } else if ((given == ElementType::Float64 && type == ElementType::Float32) ||
             (given == ElementType::Complex128 && type == ElementType::Complex64) ||
             (given == ElementType::Int32 && type == ElementType::Int64)) {
    if (partTypeOf(given) == ElementType::Float64) {
      for (const double value : array.elements<double>()) {
        if (std::isfinite(value) && std::isinf(static_cast<float>(value))) {
          fail("{}: its type is {}, which can't hold the array's value {}", place, nameOf(type),
               value);
        }
      }
    }
    notice(fmt::format("{}: converted from {} to {}", place, nameOf(given), nameOf(type)));
    return converted(array.view(), type);
  }
  if (type == ElementType::String) {
    fail("{}: it must hold strings, but the array is {}\n  convert it with array.astype(str)",
         place, array.typeName());
  }
  fail("{}: its type must be {}, but the array is {}\n  convert it with array.astype({}.{})", place,
       nameOf(type), array.typeName(), isNumpyType(type) ? "numpy" : "ml_dtypes", nameOf(type));
}

}  // namespace rlx::tools
