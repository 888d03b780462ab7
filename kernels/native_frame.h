// How the runtime and a plan's machine code call each other. Plans rely on all of it: fields and
// helpers may be appended, and nothing else may change.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace rlx::native {

struct Frame;

/// Every parameter and result is one 64-bit word. None of them throws.
struct Helpers {
  /// Whether the run was cancelled or is past its deadline.
  int64_t (*mustStop)(const Frame* frame);
  /// y[i] = function(a[i], b[i]), for a row of RLX_FUNCTIONS that has a scalar step for `type`.
  int64_t (*apply)(int64_t function, int64_t type, std::byte* a, std::byte* b, std::byte* y,
                   int64_t count);
  /// Fills y from one of the function's streams, as a Random thunk does.
  int64_t (*draw)(const Frame* frame, int64_t stream, int64_t normal, int64_t type, std::byte* y,
                  int64_t count);
};

inline constexpr int kFaultNumbers = 4;

struct Frame {
  std::byte* const* operands;  ///< The first element of each output, and then of each input.
  const int64_t* sizes;
  std::byte* scratch;  ///< These two are aligned to 64.
  std::byte* shared;
  const Helpers* helpers;
  std::array<int64_t, kFaultNumbers> faultNumbers;
};

inline constexpr int64_t kDone = 0;
inline constexpr int64_t kStopped = -1;

/// Does the items from `begin` up to `end`. Gives one of the above, or 1 more than a fault's index.
using Entry = int64_t (*)(Frame* frame, int64_t begin, int64_t end);

}  // namespace rlx::native
