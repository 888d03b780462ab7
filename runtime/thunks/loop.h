#pragma once

#include <vector>

#include "runtime/execution/schedule.h"
#include "schemas/control_generated.h"

namespace rlx::runtime {

/// Runs a body trip by trip. Between trips only the addresses of windows change, so a body whose
/// shapes are fixed is bound once.
class LoopThunk final : public Thunk {
 public:
  LoopThunk(const fb::Loop& fields, Loader& loader);

  void bind(Binder& binder) override;
  void run(Executor& executor) override;
  bool isRecordable() const override;

 private:
  struct Carry {
    const fb::Carry* fields;
    Buffer* current;
    Buffer* next;
    Address storage;
    Address spare;
    int64_t bytes = 0;
  };
  struct Rows {
    const fb::Rows* fields;
    Buffer* window;
    bool isStack;
    Address first;
    int64_t step = 0;  ///< In bytes.
  };
  /// After a trip, `current` takes the address of `next`, and `next` that of `successor`.
  struct Rotation {
    Buffer* current;
    Buffer* next;
    Buffer* successor;
  };

  void addCarry(const fb::Carry& fields, Loader& loader);
  void bindRows(Rows& rows, Binder& binder) const;
  void bindCarry(Carry& carry, Binder& binder) const;
  void openWindows();
  bool continues() const;
  void advance();
  void runOnDevice(Schedule::Visit& visit, Executor& executor);
  bool unrolls() const;
  bool hasPlainBody() const;
  bool suitsHandingOver(const Executor& executor) const;
  bool handOver(Schedule::Visit& visit, Executor& executor);
  void recordOnDevice(Schedule::Visit& visit, Executor& executor);
  void runTrip(Schedule::Visit& visit, Executor& executor);
  void storeCarries(const Buffers& buffers) const;

  const fb::Loop& fields_;
  Schedule body_;
  std::vector<Carry> carries_;
  std::vector<Rows> rows_;
  std::vector<Rotation> rotations_;
  std::vector<const Carry*> swapped_;
  const Buffer* condition_ = nullptr;
  /// On a device: where the trip's number lies, and whether the body reads it.
  std::byte* deviceTrip_ = nullptr;
  bool readsTrip_ = false;
  /// The trips after the first, as they were last handed over to the device.
  Replayable laterTrips_;
  Fingerprint laterTripsFingerprint_;
  int64_t maxTrips_ = 0;
  int64_t trip_ = 0;
};

}  // namespace rlx::runtime
