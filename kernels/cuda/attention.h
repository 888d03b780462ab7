#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/ordered_mask.h"

namespace rlx::cuda {

/// A tensor [batch, head, position, last axis]. Strides count elements.
struct HeadRows {
  void* data = nullptr;
  int64_t batch = 0;
  int64_t head = 0;
  int64_t position = 0;
};

/// As the Attention of schemas/thunks/attention.fbs, with no mask program but the ordered one.
struct Attention {
  static constexpr int64_t kMaxDepth = 256;

  ElementType type = ElementType::Float32;
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t keyHeads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int depth = 0;
  int valueDepth = 0;
  HeadRows q, k, v, y;  ///< Their last axes are dense.
  HeadRows mask;        ///< Of float32; its data may be null.
  int64_t maskKeyStride = 0;
  OrderedMask orderedMask;  ///< Where it exists, it is the mask.
  float scale = 1;
  float cap = 0;
  bool maskReplaces = false;
  bool zeroesNan = false;
  const int64_t* keyCount = nullptr;  ///< Null: all `keys`.
  /// Where there are few queries and many keys, several blocks may share a head's keys.
  bool maySplitKeys = false;
};

/// It depends on no address.
int64_t attentionScratchBytes(const Attention& attention);

/// Never stores the scores. Half types run on tensor cores where their rows are aligned to 16 bytes
/// and at most 128 deep; the weights are then rounded to that type before they multiply v.
void attend(const Context& context, const Attention& attention);

}  // namespace rlx::cuda
