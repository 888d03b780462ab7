#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rlx/rlx.hpp"
#include "tools/provider/call.h"
#include "tools/provider/lent_threads.h"
#include "tools/provider/settings.h"

namespace rlx::provider {

/// Whether ONNX Runtime and a plan hold the elements of this ONNX type in the same way.
bool isSharedType(int type);

/// Runs one plan for any number of threads at once, each in a session of its own.
class Runner {
 public:
  /// Only the machine code of the provider's own plans runs unasked.
  enum class Maker : uint8_t { Provider, Unknown };

  /// The names are in the order of a Call's inputs and outputs. Without `pool` the work is shared
  /// among ONNX Runtime's threads. Throws rlx::Error if the plan can't run here.
  Runner(Plan plan, std::span<const std::string> inputNames,
         std::span<const std::string> outputNames, const Settings& settings,
         std::optional<Pool> pool, Maker maker);
  ~Runner();

  const Plan& plan() const { return plan_; }
  /// Whether it has machine code that is not trusted, though no option says so. Not during a run.
  bool isHeldBack() const;
  /// Throws rlx::Error for inputs that the plan doesn't take, and for a run that fails.
  void run(const Call& call);

 private:
  struct Seat;

  std::unique_ptr<Seat> takeSeat();
  void placeOutputs(Session& session, const Call& call, std::vector<bool>& isPlaced) const;
  void runIn(Session& session, const Call& call) const;

  Plan plan_;
  const Settings& settings_;
  std::optional<Pool> pool_;
  rlx_native_policy policy_;
  std::vector<size_t> sources_;  ///< For each input of the plan, that of the call.
  std::vector<size_t> results_;  ///< For each output of the call, that of the plan.

  ThreadCensus census_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Seat>> idle_;
  uint64_t seatCount_ = 0;
};

}  // namespace rlx::provider
