#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "runtime/execution/thunk.h"
#include "runtime/plan/plan.h"

namespace rlx::runtime {

/// The tensors of a plan's OpenCache thunk, which runs update where they lie. Their memory is the
/// session's own, whoever owns the arena. State knows which part of them holds something.
class KeptCache {
 public:
  /// The first positions of the first rows.
  struct Part {
    int64_t positions = 0;
    int64_t rows = 0;
  };
  struct Saved {
    std::vector<int64_t> shape;
    std::span<const std::byte> bytes;
  };

  /// Null for a plan that keeps no cache.
  static const fb::OpenCache* fieldsIn(const Plan& plan);

  explicit KeptCache(Executor& executor);
  std::unique_ptr<Thunk> makeThunk(const fb::OpenCache& fields, Loader& loader);

  size_t tensorCount() const { return tensors_.size(); }
  int64_t bytes() const;
  /// No position from this one on is as the last run that succeeded left it.
  int64_t soundPositions() const { return soundPositions_; }
  void noteSound() { soundPositions_ = std::numeric_limits<int64_t>::max(); }
  /// The host's memory goes back to the system.
  void drop();

  /// Those of a dense tensor of just that part, which must be held.
  std::vector<int64_t> shapeOf(size_t index, Part part) const;
  int64_t bytesOf(size_t index, std::span<const int64_t> shape) const;
  void save(size_t index, Part part, std::byte* target) const;
  /// Changes nothing unless there is a tensor of that part for each of its own.
  void restore(std::span<const Saved> saved, Part part);

 private:
  class Opening;

  struct Room {
    std::shared_ptr<Pages> onHost;
    std::shared_ptr<std::byte> onDevice;
    int64_t bytes = 0;

    std::byte* data() const { return onHost ? onHost->data() : onDevice.get(); }
  };
  struct Tensor {
    const fb::Operand* operand;
    int axis;
    Buffer* buffer = nullptr;
    Room room;     ///< It never shrinks, so operands that were bound to it stay inside.
    Room earlier;  ///< Has the content instead, from when the room is replaced until a run.
    std::vector<int64_t> held;
    std::vector<int64_t> wanted;

    const std::byte* content() const { return (earlier.bytes > 0 ? earlier : room).data(); }
  };

  /// A line is all the positions of one head of one row.
  struct Lines {
    int64_t count;
    int64_t positionBytes;
  };

  static Lines linesOf(const Tensor& tensor, std::span<const int64_t> shape, int64_t rows);
  static Room hostRoom(int64_t bytes);
  void replaceRoom(Tensor& tensor, int64_t bytes) const;
  void bind(Binder& binder);
  void open();
  /// Moves the kept part to its place in the wanted shape.
  void rearrange(Tensor& tensor) const;
  /// Gives back the pages that lines have moved away from.
  void discardUnkept(const Tensor& tensor) const;
  void copyPart(const Tensor& tensor, Part part, std::span<const int64_t> shape,
                std::byte* target) const;

  Executor& executor_;
  Device* device_;
  const fb::OpenCache* fields_;
  std::vector<Tensor> tensors_;
  Part kept_;
  int64_t soundPositions_ = 0;
};

}  // namespace rlx::runtime
