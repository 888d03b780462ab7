#include "compiler/weights/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <span>
#include <string>

#include "compiler/ir/ops/attention.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/reduction.h"

namespace rlx::compiler {
namespace {

/// The sum of squares at each position along `axis` of a matrix.
std::vector<double> energiesAlong(const Tensor& matrix, int axis) {
  const Tensor floats = matrix.converted(ElementType::Float32);
  const Extents& strides = floats.strides();
  const int inner = std::abs(strides[0]) < std::abs(strides[1]) ? 0 : 1;
  const int64_t length = floats.shape()[inner];
  const int64_t step = strides[inner];
  std::vector<double> sums(floats.shape()[axis]);
  for (int64_t line = 0; line < floats.shape()[1 - inner]; ++line) {
    const float* values = floats.data<float>() + line * strides[1 - inner];
    for (int64_t index = 0; index < length; ++index) {
      const double value = values[index * step];
      sums[inner == axis ? index : line] += value * value;
    }
  }
  return sums;
}

double medianOf(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// The largest sum of squares of a column, over the median one. 0 where that means nothing.
double heaviestColumn(const Tensor& matrix) {
  const std::vector<double> sums = energiesAlong(matrix, 1);
  if (!std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); })) return 0;
  const double median = medianOf(sums);
  return median > 0 ? std::ranges::max(sums) / median : 0;
}

/// Whether the node's results are its operands moved or bent, and not mixed or normalized.
bool keepsChannels(const Node& node) {
  return node.regions.empty() && node.as<MatMul>() == nullptr && node.as<Attention>() == nullptr &&
         node.as<Norm>() == nullptr && node.as<Reduce>() == nullptr;
}

class RoleFinder {
 public:
  RoleFinder(const Graph& graph, const MatrixUses& uses) : valueCount_(graph.valueCount()) {
    std::map<std::string, size_t> byIdentity;
    forEachNode(graph.body(), [&](const Node& node) {
      nodes_.push_back(&node);
      const auto use = uses.find(&node);
      if (use == uses.end()) return;
      const auto [entry, isNew] = byIdentity.try_emplace(use->second.identity(), roles_.size());
      if (isNew) roles_.push_back({use->second});
      if (node.as<MatMul>() == nullptr) return;
      roles_[entry->second].isMultiplied = true;
      products_[&node] = entry->second;
    });
  }

  std::vector<MatrixRole> find() {
    followAttentionBack();
    followHeavyColumns();
    return roles_;
  }

 private:
  void followAttentionBack() {
    std::vector<bool> feeds(valueCount_);
    const auto mark = [&](std::span<const Value> values) {
      for (const Value value : values) {
        if (value) feeds[value.id()] = true;
      }
    };
    for (const Node* node : std::views::reverse(nodes_)) {
      const std::span operands(node->operands);
      const bool isMarked =
          std::ranges::any_of(node->results, [&](Value result) { return feeds[result.id()]; });
      if (const auto product = products_.find(node); product != products_.end()) {
        roles_[product->second].feedsAttention |= isMarked;
      } else if (node->as<Attention>() != nullptr) {
        mark(operands.first(Attention::kMaskInputs));
      } else if (node->as<MatMul>() != nullptr) {
        // Attention that is still spelled out.
        if (constantOf(operands[1]) == nullptr) mark(operands.first(2));
      } else if (isMarked && node->regions.empty()) {
        mark(operands);
      }
    }
  }

  void followHeavyColumns() {
    std::vector<double> heaviest(valueCount_);
    std::map<size_t, double> byRole;
    for (const Node* node : nodes_) {
      double weight = 0;
      size_t firstPassed = 0;
      if (const auto product = products_.find(node); product != products_.end()) {
        MatrixRole& role = roles_[product->second];
        role.heaviestInput = std::max(role.heaviestInput, heaviest[node->operand(0).id()]);
        const auto [entry, isNew] = byRole.try_emplace(product->second);
        if (isNew) entry->second = heaviestColumn(role.matrix);
        weight = entry->second;
        firstPassed = Epilogue::kProgramInputs;  // A gate arrives this way.
      } else if (!keepsChannels(*node)) {
        continue;
      }
      for (const Value operand : node->operands | std::views::drop(firstPassed)) {
        if (operand) weight = std::max(weight, heaviest[operand.id()]);
      }
      for (const Value result : node->results) heaviest[result.id()] = weight;
    }
  }

  size_t valueCount_;
  std::vector<const Node*> nodes_;  ///< In program order.
  std::vector<MatrixRole> roles_;
  std::map<const Node*, size_t> products_;  ///< The positions of their roles.
};

}  // namespace

std::vector<MatrixRole> findRoles(const Graph& graph, const MatrixUses& uses) {
  return RoleFinder(graph, uses).find();
}

std::vector<float> importanceOfRows(const Tensor& matrix) {
  constexpr double kLargestRatio = 32;
  const std::vector<double> sums = energiesAlong(matrix, 0);
  const double median = medianOf(sums);
  std::vector<float> importance;
  importance.reserve(sums.size());
  for (const double sum : sums) {
    const auto [low, high] = std::minmax(sum, median);
    const double ratio = high < kLargestRatio * low ? high / low : kLargestRatio;
    importance.push_back(static_cast<float>(ratio * ratio));
  }
  return importance;
}

}  // namespace rlx::compiler
