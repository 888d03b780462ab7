#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tools/provider/compiler.h"
#include "tools/provider/fallback.h"
#include "tools/provider/runner.h"
#include "tools/provider/subgraph.h"

namespace rlx::provider {

/// What the parts of one session share. It outlives them.
struct Shared {
  Settings settings;
  const OrtLogger* logger;
  std::optional<Pool> pool;
  std::optional<Compiler> compiler;  ///< Made with the first graph, whose source decides the cache.
};

std::vector<std::string> namesOf(const std::vector<Port>& ports);

/// A subgraph that the provider has taken, and the ways to run it.
///
/// Its first plan trusts the shapes that ONNX Runtime inferred. Inputs that break them get a
/// variant for their ranks, then one that also fixes their sizes of 1, and in the end the Fallback.
class Part {
 public:
  /// `first` is absent where a rank isn't known before a run. Throws if it can't run here.
  Part(std::unique_ptr<Subgraph> subgraph, const std::optional<Plan>& first, const Shared& shared);

  const Subgraph& subgraph() const { return *subgraph_; }
  /// There must be one.
  const Plan& firstPlan() const { return first_->plan(); }
  /// Any number of threads may call it.
  void run(const Call& call);

 private:
  enum class Fixing : uint8_t { Declared, Ranks, Ones };

  struct Variant {
    std::shared_ptr<Runner> runner;  ///< Null where the compiler refused.
    std::string refusal;
    uint64_t lastUse = 0;
  };

  std::shared_ptr<Runner> runnerOf(const Plan& plan) const;
  std::vector<Port> portsFor(const Call& call, Fixing fixing) const;
  Variant variantFor(const std::vector<Port>& ports);
  Variant compileVariant(const std::vector<Port>& ports) const;
  Fixing fixingOf(const Call& call);
  void remember(const Call& call, Fixing fixing);
  void fallBack(const Call& call, const std::string& cause);

  std::unique_ptr<Subgraph> subgraph_;
  const Shared& shared_;
  std::shared_ptr<Runner> first_;

  std::mutex tables_;
  std::atomic<bool> hasFixings_ = false;
  std::map<std::vector<int64_t>, Fixing> fixings_;  ///< By the inputs' ranks and sizes.
  std::map<std::string, Variant> variants_;         ///< By the inputs' declarations.
  uint64_t uses_ = 0;

  /// Held while a variant or the fallback is made, and taken before `tables_`.
  std::mutex making_;
  std::unique_ptr<Fallback> fallback_;
};

}  // namespace rlx::provider
