#pragma once

#include <string>

#include "compiler/plan/draft_reader.h"
#include "kernels/element_type.h"

namespace rlx::compiler {

/// Writes the thunks of a small loop's body as CUDA C, in the terms of kernels/cuda/small_loop.cuh.
/// That code finds buffer n at the pointer `buffer<n>`, and the block's size in `kThreads`.
class StepWriter {
 public:
  /// An operand whose shape and strides are constants.
  struct Fixed {
    uint32_t buffer = 0;
    ElementType element = ElementType::Float32;
    int64_t offset = 0;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;

    int64_t count() const;
    bool isDense() const;
    std::string_view type() const;
  };

  explicit StepWriter(const DraftReader& draft) : draft_(draft) {}

  /// The statements that do the thunk's work.
  std::string write(const ThunkDraft& thunk);
  /// Leaves out the first `skippedAxes` and, with any, the offset.
  Fixed fixed(const fb::Operand* operand, uint32_t skippedAxes = 0);

  /// False once anything was asked for that has no such form. What was written is then of no use.
  bool succeeded() const { return succeeded_; }
  /// The operations of all the steps, and the most threads that one of them can keep busy.
  int64_t work() const { return work_; }
  int64_t width() const { return width_; }

 private:
  int64_t constant(uint32_t expression);
  std::string eachElement(const Fixed& target, const std::string& statements, int64_t cost);
  std::string linesOf(const Fixed& x, int firstAxis, int endAxis);

  std::string writeElementwise(const fb::Elementwise& fields);
  std::string writeMatMul(const fb::MatMul& fields);
  std::string writeReduce(const fb::Reduce& fields);
  std::string writeGather(const fb::Gather& fields);

  const DraftReader& draft_;
  bool succeeded_ = true;
  int64_t work_ = 0;
  int64_t width_ = 1;
};

}  // namespace rlx::compiler
