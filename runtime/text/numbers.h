// Between numbers and strings, whatever the locale is. A number is the bits of an int64, a uint64
// or a float64.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/element_type.h"
#include "runtime/text/string_pool.h"

namespace rlx::runtime {

/// As ONNX Runtime writes them: a float has eight digits, or is NaN, INF or -INF.
void formatNumbers(ElementType type, std::span<const uint64_t> numbers, StringPool& pool,
                   cpu::StringHandle* strings);

/// An integer may be written as a float, and loses its fraction. White space around a number is
/// passed over. Anything else fails the run, as does a number that the type can't hold.
void parseNumbers(ElementType type, std::span<const cpu::StringHandle> strings, StringPool& pool,
                  uint64_t* numbers);

}  // namespace rlx::runtime
