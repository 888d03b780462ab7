#pragma once

#include "kernels/native_frame.h"

namespace rlx::runtime {

/// For code that neither draws nor asks whether to stop, any Frame may have these.
extern const native::Helpers kNativeHelpers;

}  // namespace rlx::runtime
