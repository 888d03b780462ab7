#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/session/session.h"

namespace rlx::runtime {

/// The tensors that a session keeps from run to run: the plan's last `state_count` outputs become
/// its last inputs. They are copied only when a run has succeeded, so a failure leaves them alone.
/// Beside a cache, a failure shortens the one tensor to the positions that the cache still has.
class State {
 public:
  State(const Plan& plan, Session& session);

  /// Call before a run or a bind. State that has no value yet is its input's default or zeros, and
  /// takes the extents that it shares with the other inputs from those.
  void provide() {
    if (hasValue_ && hasCache()) shorten();
    if (!hasValue_ && exists()) startAll();
  }
  /// Call after a run that succeeded.
  void keepOutputs();

  bool exists() const { return !kept_.empty(); }
  void reset();
  std::vector<std::byte> save() const;
  /// Changes nothing unless the bytes are whole, and were saved for this plan.
  void restore(std::span<const std::byte> saved);

 private:
  struct Kept {
    std::vector<int64_t> shape;
    std::vector<std::byte> bytes;  ///< The value, unless a run has left one on a device.
    const std::byte* onDevice = nullptr;
    DeviceBytes room;
    DeviceBytes nextRoom;  ///< The same, or a larger one that is about to be filled.
  };

  bool hasCache() const { return session_.cache().tensorCount() > 0; }
  /// What the cache holds, of those positions that the state says it does.
  KeptCache::Part soundPart() const;
  void shorten();
  const fb::Input& inputOf(size_t index) const;
  rlx_tensor tensorOf(size_t index, const Kept& kept) const;
  int64_t initialExtent(size_t index, uint32_t axis) const;
  void start(size_t index);
  void startAll();
  void setInputs();
  void keepOnHost();
  void keepOnDevice(Device& device);

  const Plan& plan_;
  Session& session_;
  std::vector<Kept> kept_;
  bool hasValue_ = false;
};

}  // namespace rlx::runtime
