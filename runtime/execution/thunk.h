// What a thunk is written against. It goes through three steps:
//
//   construction, once for a session: checks its fields; may allocate.
//   bind, once for each set of shapes: resolves operands, checks them, picks a kernel.
//   run: calls the kernel.
//
// Neither bind nor run may allocate. A plan is not trusted: a thunk must `require` everything
// about its fields and its operands' types, shapes and strides that keeps its kernel inside them.
// The binder has checked only that each operand lies inside its buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "kernels/shape.h"
#include "runtime/execution/executor.h"
#include "runtime/system/error.h"

namespace rlx::fb {
struct Operand;
}

namespace rlx::runtime {

/// Where an operand's first element lies. It follows its buffer, so ask for it on every run.
struct Address {
  std::byte* const* slot = nullptr;
  int64_t offset = 0;

  template <typename T = std::byte>
  T* get() const {
    return reinterpret_cast<T*>(*slot + offset);
  }
  /// For an optional operand, whose address was left as constructed where it is absent.
  template <typename T = std::byte>
  T* getOrNull() const {
    return slot != nullptr ? get<T>() : nullptr;
  }
};

/// An operand with today's sizes. Strides count elements; that of an axis of extent 1 is arbitrary.
struct BoundOperand {
  Address address;
  ElementType type = ElementType::Float32;
  int rank = 0;
  AxisArray shape{};
  AxisArray strides{};
  int64_t count = 0;

  std::span<const int64_t> extents() const { return std::span(shape).first(rank); }
  int64_t bytes() const { return count * elementSize(type); }
  bool isDense() const;
  bool hasShapeOf(const BoundOperand& other) const;
  /// For a dense operand. Requires `axis` to be one of its axes.
  AxisShape around(int axis) const;
  /// For an operand whose last axis has stride 1 and whose other axes merge into one of rows: the
  /// distance between those rows. Requires it to be such an operand.
  int64_t rowStride() const;
  /// Its strides when its axes of extent 1 are repeated to `target`, which it is required to fit.
  AxisArray broadcastStrides(std::span<const int64_t> target) const;
  /// Row 0 along axis 0.
  BoundOperand row() const;
};

class Binder {
 public:
  Binder(Executor& executor, uint32_t stage) : executor_(executor), stage_(stage) {}

  /// These require the operand to be present, so they suit fields that the schema leaves optional.
  BoundOperand input(const fb::Operand* operand);
  BoundOperand output(const fb::Operand* operand);
  /// These also require it to be dense.
  BoundOperand denseInput(const fb::Operand* operand);
  BoundOperand denseOutput(const fb::Operand* operand);

  int64_t value(uint32_t expression) { return executor_.dims.value(expression); }
  cpu::Isa isa() const { return executor_.cpu.isa; }
  int workerCount() const { return executor_.cpu.workerCount(); }

  /// The run's Context will have at least this much scratch.
  void needScratch(int64_t bytes) { scratchBytes_ = std::max(scratchBytes_, bytes); }
  /// For profiles.
  void countFlops(int64_t flops) { flops_ += flops; }

  int64_t scratchBytes() const { return scratchBytes_; }
  int64_t flops() const { return flops_; }
  int64_t operandBytes() const { return operandBytes_; }

 private:
  Executor& executor_;
  uint32_t stage_;
  int64_t scratchBytes_ = 0;
  int64_t flops_ = 0;
  int64_t operandBytes_ = 0;
};

class Thunk {
 public:
  virtual ~Thunk() = default;
  virtual void bind(Binder& binder) = 0;
  /// Follows `bind` with the size of all operands of the stage, which pass through the caches
  /// between two runs of this thunk.
  virtual void noteStageBytes(int64_t /*bytes*/) {}
  /// Reports bad data with `fail(RLX_RUN_FAILED, ...)`; the node's name is added to the message.
  virtual void run(Executor& executor) = 0;
  /// Whether, as it is bound now, `run` does nothing but enqueue work on a device.
  virtual bool isRecordable() const { return false; }
};

/// For each random stream, how often it has been executed since the seed was set.
using RandomCounters = std::map<uint32_t, uint64_t>;

/// What thunks are made with.
struct Loader {
  Executor& executor;
  RandomCounters& randomCounters;
  uint32_t stagesMade = 0;
  uint32_t thunksMade = 0;

  cpu::Isa isa() const { return executor.cpu.isa; }
  /// Shared by all the thunks of that stream, and valid as long as they are.
  uint64_t& randomCounter(uint32_t stream) { return randomCounters[stream]; }
  /// Requires the symbol to exist, and returns it, for `Dims::setSymbol`.
  uint32_t symbol(uint32_t index) const {
    require(index < executor.dims.symbolCount(), "a known symbol");
    return index;
  }
};

/// No buffer or operand is larger, so sums of a few sizes can't overflow.
inline constexpr int64_t kMaxBufferBytes = int64_t{1} << 48;

}  // namespace rlx::runtime
