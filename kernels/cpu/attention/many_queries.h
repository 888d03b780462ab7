#pragma once

#include "kernels/cpu/attention/staging.h"

namespace rlx::cpu::attention {

/// Attention by tiles, with an online softmax. The queries are cut into panels, and a task takes a
/// band of panels past one block of keys after another. A band's mask is computed once for all the
/// heads that share it, and tells each panel which keys it can skip. Each query takes a vector
/// lane, so the softmax needs no sum across lanes, and keys and values are never transposed.
class ManyQueries {
 public:
  /// The bands depend on `workers`, and no result on the bands.
  ManyQueries(const AttentionProblem& problem, Isa isa, int workers);

  int64_t scratchBytes() const { return workers_ * workerBytes_; }
  void run(const Context& context) const;

 private:
  struct Band;

  IndexRange queriesOf(int64_t panel) const;
  Panel panelAt(std::byte* scratch, int64_t slot, int64_t panel) const;
  float* maskAt(std::byte* scratch, int64_t slot) const;
  void prepareMask(const Band& band, std::byte* scratch) const;
  void loadQueries(const Panel& panel, HeadRows place, std::byte* scratch) const;
  void storeResults(const Panel& panel, HeadRows place, std::byte* scratch) const;
  void attendKeys(const Band& band, IndexRange keys, float valueScale, std::byte* scratch) const;
  /// Values are summed times `valueScale`. Stores the panels whose bits `slots` has, and returns
  /// the bits of those in which a sum may have overflowed.
  uint32_t attendBand(const Band& band, float valueScale, uint32_t slots, std::byte* scratch) const;

  const AttentionProblem& problem_;
  Isa isa_;
  int workers_;
  const Steps& steps_;
  int64_t width_;  ///< Of a panel's rows.
  int64_t vectors_;
  int64_t panels_;
  int64_t bands_ = 0;
  int64_t blockKeys_ = 0;
  int64_t keyStride_;
  int64_t valueStride_;
  int64_t panelRows_;
  bool maskVariesByBatch_ = false;
  bool maskVariesByHead_ = false;

  // Offsets into a worker's scratch.
  int64_t panelStates_ = 0;
  int64_t keys_ = 0;
  int64_t values_ = 0;
  int64_t scores_ = 0;
  int64_t room_ = 0;
  int64_t masks_ = 0;
  int64_t program_ = 0;
  int64_t workerBytes_ = 0;
};

}  // namespace rlx::cpu::attention
