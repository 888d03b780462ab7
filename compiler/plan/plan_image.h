#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace rlx::compiler {

using AlignedBytes = std::unique_ptr<std::byte, void (*)(void*)>;

/// A plan that is ready to be written. Weights are produced one at a time while writing, so that
/// the model and its packed form are never both whole in memory.
class PlanImage {
 public:
  /// Fills `bytes`, which arrive zeroed and aligned to 64.
  using Producer = std::function<void(std::span<std::byte> bytes)>;
  using Sink = std::function<void(std::span<const std::byte> bytes)>;

  /// Returns the offset of the new weights in the weight segment.
  int64_t addWeights(int64_t size, Producer producer);
  void setSchedule(std::span<const uint8_t> flatBuffer);

  /// Of the whole file.
  int64_t size() const;
  /// Hands the file's bytes to `sink`, in order.
  void write(const Sink& sink) const;
  /// The file's `size()` bytes, aligned as loading from memory needs.
  AlignedBytes toMemory() const;

  bool hasNativeCode = false;

 private:
  struct Weights {
    int64_t size;
    Producer producer;
  };

  int64_t weightsOffset() const;

  std::vector<uint8_t> schedule_;
  std::vector<Weights> weights_;
  int64_t weightBytes_ = 0;
};

}  // namespace rlx::compiler
