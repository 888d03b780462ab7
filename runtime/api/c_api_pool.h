#pragma once

#include <memory>

#include "kernels/cpu/context.h"

/// A ThreadPool or, inside another engine, the threads that it lends.
// NOLINTNEXTLINE(readability-identifier-naming): named by the C API.
struct rlx_pool {
  std::shared_ptr<rlx::cpu::Workers> pool;
};
