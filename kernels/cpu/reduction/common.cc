#include "kernels/cpu/reduction/common.h"

#include <cstring>
#include <limits>

namespace rlx::cpu {
namespace {

double floatIdentity(Reduction reduction) {
  using Limits = std::numeric_limits<double>;
  switch (reduction) {
    case Reduction::Mean: return Limits::quiet_NaN();
    case Reduction::Product: return 1;
    case Reduction::Max: return -Limits::infinity();
    case Reduction::Min: return Limits::infinity();
    default: return 0;
  }
}

uint64_t integerIdentity(Reduction reduction, ElementType type) {
  if (reduction == Reduction::Max || reduction == Reduction::Min) {
    return integerExtreme(type, reduction == Reduction::Min);
  }
  return reduction == Reduction::Product ? 1 : 0;
}

template <typename T>
void write(T value, void* target) {
  std::memcpy(target, &value, sizeof(value));
}

}  // namespace

void writeIdentity(Reduction reduction, ElementType type, void* target) {
  switch (computeTypeOf(type)) {
    case ElementType::Float32: return write(static_cast<float>(floatIdentity(reduction)), target);
    case ElementType::Float64: return write(floatIdentity(reduction), target);
    default: return write(integerIdentity(reduction, type), target);
  }
}

}  // namespace rlx::cpu
