#include "kernels/cpu/dense/double_matmul.h"

#include <algorithm>

namespace rlx::cpu {

DoubleMatMulKernel::DoubleMatMulKernel(const MatMulShape& shape, Isa isa, int workers)
    : shape_(shape.withBatchesAsRows()),
      product_{{nullptr, shape_.rows, shape_.columns, shape_.yRowStride},
               {nullptr, shape_.rows, shape_.depth, shape_.aRowStride, shape_.aColumnStride},
               {nullptr, shape_.depth, shape_.columns, shape_.bRowStride, shape_.bColumnStride}},
      method_(product_, isa),
      workers_(workers),
      batches_(shape_.rows > 0 && shape_.columns > 0 ? shape_.batchCount() : 0) {
  constexpr double kWorkOfACall = 1000;
  const int64_t wanted =
      tasksFor(static_cast<double>(batches_) * (method_.work() + kWorkOfACall), workers);
  if (batches_ >= 4 * workers || batches_ % workers == 0 || method_.work() < 2 * kWorkPerTask) {
    tasks_ = std::clamp<int64_t>(batches_, 1, wanted);
  }
  // A cache forgets the oldest first, so a matrix that nearly fits, and is read again and again, is
  // best read from the end at which the last run stopped. Main memory prefers one direction.
  constexpr int64_t kMostElements = int64_t{512} * 1024;
  turns_ = method_.turns() && batches_ == 1 &&
           std::max(shape_.rows, shape_.columns) * shape_.depth <= kMostElements;
}

void DoubleMatMulKernel::run(const Context& context, const double* a, const double* b, double* y) {
  product_.a.data = a;
  product_.b.data = b;
  product_.c.data = y;
  if (turns_) method_.turn();
  if (batches_ == 1) return method_.run(context, product_);
  if (tasks_ == 1) return runBatches(context, {0, batches_});
  const Split tasks{.extent = batches_, .parts = tasks_};
  parallelFor(context, tasks.parts, [&](int64_t task, int worker) {
    const Context alone{.isa = context.isa,
                        .scratch = context.scratch + worker * method_.scratchBytes(),
                        .stopper = context.stopper};
    runBatches(alone, tasks[task]);
  });
}

void DoubleMatMulKernel::runBatches(const Context& context, IndexRange batches) const {
  const int last = shape_.batchRank - 1;
  const auto work = static_cast<int64_t>(std::min(method_.work() / 16, 1e9)) + 1;
  StopPoll poll(context);
  Product<double> product = product_;
  for (int64_t batch = batches.begin; batch < batches.end;) {
    // Along the last batch axis, the next matrix is found without dividing.
    const MatMulShape::Offsets offsets = shape_.offsetsOf(batch);
    const int64_t count =
        std::min(batches.end - batch, shape_.batch[last] - batch % shape_.batch[last]);
    for (int64_t index = 0; index < count; ++index) {
      if (poll.mustStopAfter(work)) return;
      product.a.data = product_.a.data + offsets.a + index * shape_.aBatchStrides[last];
      product.b.data = product_.b.data + offsets.b + index * shape_.bBatchStrides[last];
      product.c.data = product_.c.data + offsets.y + index * shape_.yBatchStrides[last];
      method_.run(context, product);
    }
    batch += count;
  }
}

}  // namespace rlx::cpu
