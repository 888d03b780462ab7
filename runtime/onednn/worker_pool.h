#pragma once

#include <oneapi/dnnl/dnnl_threadpool_iface.hpp>

#include "kernels/cpu/context.h"

namespace rlx::runtime::onednn {

/// Lets oneDNN run on a session's threads.
class WorkerPool final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  void use(cpu::Workers* workers) { workers_ = workers; }

  int get_num_threads() const override { return workers_ != nullptr ? workers_->count() : 1; }
  bool get_in_parallel() const override { return isInTask_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int tasks, const std::function<void(int, int)>& body) override {
    const bool isNested = isInTask_;
    const cpu::Context context{.workers = isNested ? nullptr : workers_};
    cpu::parallelFor(context, tasks, [&](int64_t task, int /*worker*/) {
      isInTask_ = true;
      body(static_cast<int>(task), tasks);
      isInTask_ = isNested;
    });
  }

 private:
  static inline thread_local bool isInTask_ = false;
  cpu::Workers* workers_ = nullptr;
};

}  // namespace rlx::runtime::onednn
