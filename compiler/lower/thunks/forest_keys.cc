#include "compiler/lower/thunks/forest_keys.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace rlx::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <typename T>
struct Interval {
  T lowest;
  T highest;
};

/// The values that pass the test; for NotEqual, that fail it.
std::optional<Interval<double>> intervalOf(TreeTest test, double threshold) {
  if (std::isnan(threshold)) return {};
  switch (test) {
    case TreeTest::AtMost: return {{-kInfinity, threshold}};
    case TreeTest::AtLeast: return {{threshold, kInfinity}};
    case TreeTest::Less:
      if (threshold == -kInfinity) return {};
      return {{-kInfinity, std::nextafter(threshold, -kInfinity)}};
    case TreeTest::Greater:
      if (threshold == kInfinity) return {};
      return {{std::nextafter(threshold, kInfinity), kInfinity}};
    default: return {{threshold, threshold}};
  }
}

/// The least float32 that is not below the number. For a zero, that is -0.
float roundedUp(double number) {
  constexpr float kGreatest = std::numeric_limits<float>::max();
  if (std::isinf(number)) return static_cast<float>(number);
  auto rounded = static_cast<float>(std::clamp<double>(number, -kGreatest, kGreatest));
  if (rounded < number) rounded = std::nextafter(rounded, static_cast<float>(kInfinity));
  return rounded == 0 ? -0.0F : rounded;
}

/// It wraps around where `highest` is below `lowest`, and is never the whole circle.
cpu::KeyTest arcOf(uint32_t column, Interval<uint32_t> keys) {
  constexpr uint32_t kHalfTurn = uint32_t{1} << 31;
  return {column, kHalfTurn - keys.lowest,
          static_cast<int32_t>(keys.highest - keys.lowest + 1 + kHalfTurn)};
}

}  // namespace

ForestKeys::ForestKeys(const ForestSpec& forest, bool isFloat64, ForestTables& tables)
    : isFloat64_(isFloat64), tables_(tables) {
  std::map<int64_t, std::vector<double>> boundsOfFeature;
  for (const TreeNodeSpec& node : forest.nodes) {
    if (node.test == TreeTest::Leaf) continue;
    std::vector<double>& bounds = boundsOfFeature[node.feature];
    for (const double threshold : node.thresholds) {
      const std::optional<Interval<double>> passing = intervalOf(node.test, threshold);
      if (!isFloat64 || !passing) continue;
      if (passing->lowest > -kInfinity) bounds.push_back(passing->lowest);
      if (passing->highest < kInfinity)
        bounds.push_back(std::nextafter(passing->highest, kInfinity));
    }
  }
  if (boundsOfFeature.empty()) boundsOfFeature.try_emplace(0);
  for (auto& [feature, bounds] : boundsOfFeature) {
    std::ranges::sort(bounds);
    bounds.erase(std::unique(bounds.begin(), bounds.end()), bounds.end());
    columnOfFeature_[feature] = static_cast<uint32_t>(tables.columns.size());
    tables.columns.push_back({static_cast<uint64_t>(feature),
                              static_cast<uint32_t>(tables.bounds.size()),
                              static_cast<uint32_t>(bounds.size())});
    tables.bounds.insert(tables.bounds.end(), bounds.begin(), bounds.end());
  }
}

Decision ForestKeys::decisionOf(const TreeNodeSpec& node) const {
  // NaN is unequal to everything, wherever the node says that missing values go.
  const bool isNegated = node.test == TreeTest::NotEqual;
  bool needsMissing = node.missingIsTrue && !isNegated;
  Decision decision{{}, node.whenTrue, node.whenFalse};
  if (isNegated) std::swap(decision.inside, decision.outside);

  const uint32_t column = columnOfFeature_.at(node.feature);
  const std::span bounds =
      std::span(tables_.bounds)
          .subspan(tables_.columns[column].firstBound, tables_.columns[column].boundCount);
  for (const double threshold : node.thresholds) {
    const std::optional<Interval<double>> passing = intervalOf(node.test, threshold);
    if (!passing) continue;
    const auto [lowest, highest] = *passing;
    Interval<uint32_t> keys{cpu::forestKey(roundedUp(lowest)),
                            cpu::forestKey(-roundedUp(-highest))};
    if (isFloat64_) keys = {cpu::forestKey(lowest, bounds), cpu::forestKey(highest, bounds)};
    if (keys.lowest > keys.highest) continue;
    if (needsMissing && (lowest == -kInfinity || highest == kInfinity)) {
      (lowest == -kInfinity ? keys.lowest : keys.highest) = cpu::kMissingKey;
      needsMissing = false;
    }
    decision.tests.push_back(arcOf(column, keys));
  }
  if (needsMissing) decision.tests.push_back(arcOf(column, {cpu::kMissingKey, cpu::kMissingKey}));
  constexpr uint32_t kKeyOfNoValue = std::numeric_limits<uint32_t>::max();
  if (decision.tests.empty())
    decision.tests.push_back(arcOf(column, {kKeyOfNoValue, kKeyOfNoValue}));
  return decision;
}

}  // namespace rlx::compiler
