#include "runtime/thunks/window.h"

#include <algorithm>

namespace rlx::runtime {

void requireModest(std::initializer_list<int64_t> factors) {
  double product = 1;
  for (const int64_t factor : factors) product *= static_cast<double>(std::max<int64_t>(factor, 1));
  if (product > static_cast<double>(kMaxBufferBytes)) {
    fail(RLX_OUT_OF_MEMORY, "a product or a window is too large");
  }
}

cpu::Window bindWindow(Binder& binder, const WindowFields& fields, const BoundOperand& x,
                       const BoundOperand& y) {
  const auto rank = static_cast<int>(fields.size());
  require(rank >= 1 && rank <= cpu::kWindowAxes && x.rank == rank + 2 && y.rank == x.rank &&
              x.shape[0] == y.shape[0],
          "images that suit the window");
  cpu::Window window{.batch = x.shape[0]};
  for (int index = 0; index < rank; ++index) {
    const fb::WindowAxis& stored = *fields.Get(index);
    const cpu::WindowAxis axis{.input = x.shape[index + 1],
                               .output = y.shape[index + 1],
                               .kernel = binder.value(stored.kernel()),
                               .stride = binder.value(stored.stride()),
                               .dilation = binder.value(stored.dilation()),
                               .padBefore = binder.value(stored.padBefore()),
                               .padAfter = binder.value(stored.padAfter())};
    require(std::min({axis.kernel, axis.stride, axis.dilation}) > 0 &&
                std::min(axis.padBefore, axis.padAfter) >= 0,
            "a window of positive sizes");
    requireModest({axis.output, axis.stride});
    requireModest({axis.kernel, axis.dilation});
    requireModest({std::max(axis.padBefore, axis.padAfter)});
    window.axes[cpu::kWindowAxes - rank + index] = axis;
  }
  const auto& axes = window.axes;
  requireModest({window.batch, axes[0].span(), axes[1].span(), axes[2].span(),
                 std::max(lastExtent(x), lastExtent(y))});
  return window;
}

}  // namespace rlx::runtime
