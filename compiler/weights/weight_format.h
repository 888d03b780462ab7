#pragma once

#include <cstdint>

namespace rlx::compiler {

/// How constant matmul and embedding weights are stored.
enum class WeightFormat : uint8_t { Float32, Float16, Int8, Int4 };

}  // namespace rlx::compiler
