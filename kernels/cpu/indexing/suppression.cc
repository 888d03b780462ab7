#include <algorithm>
#include <cmath>

#include "kernels/cpu/indexing/selection.h"

namespace rlx::cpu {
namespace {

struct Candidate {
  float score;
  int64_t box;

  /// Whether this is considered after `other`.
  bool operator<(const Candidate& other) const {
    return score < other.score || (score == other.score && box > other.box);
  }
};

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }
};

Box readBox(const float* numbers, bool isCentered) {
  if (isCentered) {
    const float halfWidth = numbers[2] / 2;
    const float halfHeight = numbers[3] / 2;
    return {numbers[1] - halfHeight, numbers[0] - halfWidth, numbers[1] + halfHeight,
            numbers[0] + halfWidth};
  }
  const auto [top, bottom] = std::minmax(numbers[0], numbers[2]);
  const auto [left, right] = std::minmax(numbers[1], numbers[3]);
  return {top, left, bottom, right};
}

bool overlapsBeyond(const Box& a, const Box& b, float threshold) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  if (std::min(height, width) <= 0) return false;
  const float intersection = height * width;
  return intersection / (a.area() + b.area() - intersection) > threshold;
}

}  // namespace

int64_t suppressionScratchBytes(const SuppressionShape& shape) {
  return shape.boxes * static_cast<int64_t>(sizeof(Candidate) + sizeof(Box));
}

int64_t suppressNonMaxima(const Context& context, const SuppressionShape& shape,
                          const SuppressionInputs& inputs, int64_t* selected) {
  StopPoll poll(context);
  auto* candidates = reinterpret_cast<Candidate*>(context.scratch);
  auto* kept = reinterpret_cast<Box*>(candidates + shape.boxes);
  int64_t length = 0;
  for (int64_t list = 0; list < shape.batches * shape.classes; ++list) {
    if (poll.mustStopAfter(shape.boxes + 1)) return 0;
    const int64_t batch = list / shape.classes;
    Candidate* end = candidates;
    for (int64_t box = 0; box < shape.boxes; ++box) {
      const float score = inputs.scores[list * shape.boxes + box];
      if (inputs.scoreThreshold != nullptr ? score > *inputs.scoreThreshold : !std::isnan(score)) {
        *end++ = {score, box};
      }
    }
    // A heap, because the limit is usually reached long before the candidates run out.
    std::make_heap(candidates, end);
    int64_t keptCount = 0;
    while (end != candidates && keptCount < shape.limit) {
      if (poll.mustStopAfter(keptCount + 1)) return 0;
      std::pop_heap(candidates, end--);
      const Box box =
          readBox(inputs.boxes + (batch * shape.boxes + end->box) * 4, shape.isCentered);
      const bool isSuppressed = std::any_of(kept, kept + keptCount, [&](const Box& other) {
        return overlapsBeyond(box, other, inputs.overlapThreshold);
      });
      if (isSuppressed) continue;
      kept[keptCount++] = box;
      std::ranges::copy(std::array{batch, list % shape.classes, end->box}, selected + 3 * length++);
    }
  }
  return length;
}

}  // namespace rlx::cpu
