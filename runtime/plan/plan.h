#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/plan/mapped_file.h"
#include "runtime/plan/plan_header.h"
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

  void verifyWeights() const;

 private:
  void open(std::span<const std::byte> bytes);
  void listThunks(uint32_t schedule, size_t depth, std::vector<bool>& isListed);

  std::unique_ptr<MappedFile> file_;
  std::span<const std::byte> bytes_;
  PlanHeader header_;
  const fb::Plan* root_ = nullptr;
  std::vector<ListedThunk> thunks_;
};

}  // namespace rlx::runtime
