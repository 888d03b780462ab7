#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>

#include "runtime/device/device.h"

namespace rlx::runtime {

struct Executor;

/// A hash of everything that a recording freezes.
class Fingerprint {
 public:
  void add(uint64_t word) {
    // The finalizer of SplitMix64: every bit of the word reaches every bit of the value.
    value_ = (value_ ^ word) + 0x9E3779B97F4A7C15;
    value_ = (value_ ^ value_ >> 30) * 0xBF58476D1CE4E5B9;
    value_ = (value_ ^ value_ >> 27) * 0x94D049BB133111EB;
    value_ ^= value_ >> 31;
  }
  void add(const void* address) { add(reinterpret_cast<uintptr_t>(address)); }
  bool operator==(const Fingerprint&) const = default;

 private:
  uint64_t value_ = 0;
};

/// Work that is recorded once and then replayed, if the device lets it be.
///
/// A refusal may last: a driver allows less in a loop's body than elsewhere, and a library chooses
/// for itself what it enqueues. Or it may pass: another thread that waits for the whole device ends
/// every recording. So the device is asked again, each time after twice as many turns.
class Replayable {
 public:
  /// Enqueues what `enqueue` has the executor's thunks enqueue. False, with nothing enqueued, where
  /// the device refuses. A failure of the work itself comes again when the caller then does it.
  bool replay(Executor& executor, const std::function<void()>& enqueue);

 private:
  std::unique_ptr<Recording> recording_;
  uint64_t turns_ = 0;  ///< Without a recording.
};

/// The recordings of one run of thunks, for the sizes and addresses that it last had.
///
/// Work is recorded only when it comes a second time. So shapes that never return cost nothing,
/// and libraries have done their lazy set-up before anything is recorded.
class ReplayCache {
 public:
  static constexpr size_t kCapacity = 16;

  struct Entry {
    Fingerprint fingerprint;
    uint64_t lastUse = 0;
    Replayable work;
  };

  /// Null for a new fingerprint, which takes the place of the one that was used longest ago.
  Entry* findOrRemember(Fingerprint fingerprint) {
    ++uses_;
    for (Entry& entry : entries_) {
      if (entry.lastUse == 0 || entry.fingerprint != fingerprint) continue;
      entry.lastUse = uses_;
      return &entry;
    }
    *std::ranges::min_element(entries_, {}, &Entry::lastUse) = {fingerprint, uses_};
    return nullptr;
  }

 private:
  std::array<Entry, kCapacity> entries_;
  uint64_t uses_ = 0;
};

}  // namespace rlx::runtime
