#pragma once

#include "compiler/lower/cuda/program_source.h"
#include "compiler/plan/draft_reader.h"

namespace rlx::compiler {

struct LoopKernel {
  KernelSource source;
  std::vector<uint32_t> capturedBuffers;
};

/// One block that makes every trip, with the body's tensors in shared memory. Empty unless the body
/// has constant shapes, only steps that step_source.h writes, and too little work for a device.
std::optional<LoopKernel> smallLoopKernel(const fb::Loop& loop, const ScheduleDraft& body,
                                          const DraftReader& draft);

}  // namespace rlx::compiler
