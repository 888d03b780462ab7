#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/cpu/context.h"
#include "runtime/plan/native_code.h"
#include "runtime/plan/plan_file.h"
#include "runtime/plan/plan_header.h"
#include "runtime/system/process.h"
#include "schemas/plan_generated.h"

namespace rlx::runtime {

/// A verified plan. Immutable, so threads may share it.
///
/// Loading checks the header, the checksum, the FlatBuffer's structure and the tables that all
/// thunks share. Each thunk checks its own fields when a session makes it, and its operands when
/// it is bound.
class Plan {
 public:
  struct ListedThunk {
    const fb::Thunk* thunk;
    size_t depth;
  };

  explicit Plan(const char* path);
  /// The bytes must be aligned to kBufferAlignment, and outlive the plan.
  explicit Plan(std::span<const std::byte> bytes);

  const fb::Plan& root() const { return *root_; }
  /// Those that callers see. The state's follow them.
  size_t inputCount() const { return root_->inputs()->size() - root_->stateCount(); }
  size_t outputCount() const { return root_->outputs()->size() - root_->stateCount(); }
  const PlanHeader& header() const { return header_; }
  std::span<const std::byte> weights() const;
  std::span<const fb::Expression> expressions() const;
  /// In program order, a control thunk before those nested in it.
  const std::vector<ListedThunk>& thunks() const { return thunks_; }
  /// As `node "/head/Gather" (Gather)`; empty for what came from no node.
  std::string originText(uint32_t origin) const;

  /// The whole file. That of a mapped plan may have changed since it was loaded.
  std::span<const std::byte> bytes() const { return bytes_; }
  /// Tells it from every other plan.
  uint64_t identity() const;

  NativeImages::Found nativeCode(cpu::Isa isa, rlx_native_policy policy) const;

  // The rest is in integrity.cc. `workers` may be null.

  /// Throws unless the weights match their checksum.
  void verifyWeights(cpu::Workers* workers) const;
  /// The same, but it does nothing once the weights have been found intact.
  void verifyWeightsOnce(cpu::Workers* workers) const;
  /// Throws if the plan is mapped, and its file no longer holds what was loaded. Two calls that
  /// give the same number had no write between them.
  uint64_t requireUnchanged(cpu::Workers* workers) const {
    return isMapped_ ? checkFile(workers) : 0;
  }
  [[noreturn]] void failChanged() const;

 private:
  void open(std::span<const std::byte> bytes);
  void listThunks(uint32_t schedule, size_t depth, std::vector<bool>& isListed);
  bool weightsMatch(cpu::Workers* workers) const;
  uint64_t checkFile(cpu::Workers* workers) const;

  std::string path_;
  std::unique_ptr<PlanFile> file_;
  bool isMapped_ = false;
  /// Of a mapped plan: all before the weights. What has been verified must not change.
  Pages head_;
  uint64_t weightsChecksum_ = 0;
  std::span<const std::byte> bytes_;
  PlanHeader header_;
  const fb::Plan* root_ = nullptr;
  std::vector<ListedThunk> thunks_;
  mutable NativeImages nativeImages_;

  /// Held by the thread that reads all the weights, so that others need not.
  mutable Claim reading_;
  mutable std::atomic<bool> isVerified_ = false;
  /// When the file had last been touched, as it was last found intact, and last found changed.
  mutable std::atomic<uint64_t> intactAt_ = 0;
  mutable std::atomic<uint64_t> changedAt_ = 1;
};

}  // namespace rlx::runtime
