#include "compiler/plan/memory/planner.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

namespace rlx::compiler {
namespace {

using Indices = std::vector<uint32_t>;

/// Packing takes time in proportion to the pairs of buffers that are live together.
constexpr size_t kMaxOverlaps = size_t{4} << 20;

template <typename Key>
Indices sortedBy(size_t count, const Key& key) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::stable_sort(indices, {}, key);
  return indices;
}

/// For each buffer, the others that are ever live with it. Empty if there are too many.
std::optional<std::vector<Indices>> findOverlaps(std::span<const Lifetime> lifetimes) {
  std::vector<Indices> overlaps(lifetimes.size());
  Indices live;
  size_t pairs = 0;
  const auto byStart = [&](uint32_t index) { return lifetimes[index].first; };
  for (const uint32_t index : sortedBy(lifetimes.size(), byStart)) {
    std::erase_if(live,
                  [&](uint32_t other) { return lifetimes[other].last < lifetimes[index].first; });
    pairs += live.size();
    if (pairs > kMaxOverlaps) return {};
    overlaps[index] = live;
    for (const uint32_t other : live) overlaps[other].push_back(index);
    live.push_back(index);
  }
  return overlaps;
}

/// The buffers from the lowest to the highest, when each in turn, largest first, takes the lowest
/// gap that holds it.
Indices packedOrder(std::span<const Lifetime> lifetimes, const std::vector<Indices>& overlaps) {
  const auto bytesOf = [&](uint32_t index) {
    return std::max<int64_t>(lifetimes[index].typicalBytes, 1);
  };
  std::vector<int64_t> offsets(lifetimes.size(), -1);
  std::vector<std::pair<int64_t, int64_t>> taken;
  for (const uint32_t index :
       sortedBy(lifetimes.size(), [&](uint32_t one) { return -bytesOf(one); })) {
    taken.clear();
    for (const uint32_t other : overlaps[index]) {
      if (offsets[other] >= 0) taken.emplace_back(offsets[other], offsets[other] + bytesOf(other));
    }
    std::ranges::sort(taken);
    int64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + bytesOf(index) <= begin) break;
      offset = std::max(offset, end);
    }
    offsets[index] = offset;
  }
  return sortedBy(lifetimes.size(), [&](uint32_t index) { return offsets[index]; });
}

/// As on a stack: what lives longest lies lowest.
Indices nestedOrder(std::span<const Lifetime> lifetimes) {
  return sortedBy(lifetimes.size(), [&](uint32_t index) {
    return int64_t{lifetimes[index].first} - lifetimes[index].last;
  });
}

/// The highest buffer at each moment.
class Skyline {
 public:
  /// Puts `buffer` on top for its lifetime, and returns those that were on top during it.
  Indices cover(uint32_t buffer, const Lifetime& lifetime) {
    const auto end = splitAt(lifetime.last + 1);
    const auto begin = splitAt(lifetime.first);
    Indices covered;
    for (auto piece = begin; piece != end; ++piece) {
      if (piece->second != kGround) covered.push_back(piece->second);
    }
    std::ranges::sort(covered);
    covered.erase(std::unique(covered.begin(), covered.end()), covered.end());
    begin->second = buffer;
    tops_.erase(std::next(begin), end);
    return covered;
  }

 private:
  using Tops = std::map<uint32_t, uint32_t>;
  static constexpr uint32_t kGround = std::numeric_limits<uint32_t>::max();

  Tops::iterator splitAt(uint32_t time) {
    return tops_.try_emplace(time, std::prev(tops_.upper_bound(time))->second).first;
  }

  Tops tops_ = {{0, kGround}};  ///< From each key until the next.
};

}  // namespace

std::vector<Stacked> stackBuffers(std::span<const Lifetime> lifetimes) {
  const std::optional<std::vector<Indices>> overlaps = findOverlaps(lifetimes);
  Skyline skyline;
  std::vector<Stacked> order;
  for (const uint32_t index :
       overlaps ? packedOrder(lifetimes, *overlaps) : nestedOrder(lifetimes)) {
    order.push_back({index, skyline.cover(index, lifetimes[index])});
  }
  return order;
}

}  // namespace rlx::compiler
