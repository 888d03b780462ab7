#include "compiler/passes/store_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <string>

#include "compiler/error.h"
#include "compiler/ir/ops/blocked.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/passes/rewriter.h"
#include "compiler/weights/balancing.h"
#include "compiler/weights/block_packing.h"
#include "compiler/weights/tensor_pool.h"

namespace rlx::compiler {
namespace {

using cpu::BlockFormat;

/// A smaller matrix would gain nothing: its blocks would be mostly padding.
constexpr int64_t kMinDepth = 16;
constexpr int64_t kMinColumns = 16;
/// Tables much smaller than the largest hold positions or rotations, which don't bear rounding.
constexpr int64_t kMinorTableRatio = 4;
/// A matrix that outgrows the second-level cache is read faster as halves.
constexpr int64_t kMinHalvedElements = int64_t{1} << 17;
constexpr float kLargestHalf = 65504;

/// The constant right-hand side of a float32 MatMul, as [depth, columns].
std::optional<Tensor> matrixOf(const Node& node) {
  const Tensor* tensor = node.as<MatMul>() != nullptr ? constantOf(node.operand(1)) : nullptr;
  if (tensor == nullptr || tensor->type() != ElementType::Float32) return {};
  const auto extents = std::span(tensor->shape()).last(2);
  const auto strides = std::span(tensor->strides()).last(2);
  if (tensor->count() != extents[0] * extents[1]) return {};
  return tensor->view({extents[0], extents[1]}, {strides[0], strides[1]});
}

/// The constant table that a Gather takes rows of, transposed to float32 [depth, columns].
std::optional<Tensor> tableOf(const Node& node) {
  const auto* gather = node.as<Gather>();
  const Tensor* tensor = gather != nullptr ? constantOf(node.operand(0)) : nullptr;
  if (tensor == nullptr || gather->axis != 0 || tensor->rank() != 2 || !isFloat(tensor->type()) ||
      computeTypeOf(tensor->type()) != ElementType::Float32 || elementSize(tensor->type()) == 1 ||
      tensor->withoutRepeats().count() != tensor->count()) {
    return {};
  }
  const Tensor wide = tensor->converted(ElementType::Float32);
  return wide.view({wide.shape()[1], wide.shape()[0]}, {wide.strides()[1], wide.strides()[0]});
}

bool isLargeEnough(const Tensor& matrix) {
  return matrix.shape()[0] >= kMinDepth && matrix.shape()[1] >= kMinColumns &&
         matrix.withoutRepeats().count() == matrix.count();
}

/// Whether `test` holds of every line of a matrix, along whichever axis is denser.
bool allLines(const Tensor& matrix, const std::function<bool(const Tensor&)>& test) {
  const int along = std::abs(matrix.strides()[0]) < std::abs(matrix.strides()[1]) ? 0 : 1;
  for (int64_t line = 0; line < matrix.shape()[1 - along]; ++line) {
    const int64_t offset = line * matrix.strides()[1 - along];
    if (!test(matrix.view({matrix.shape()[along]}, {matrix.strides()[along]}, offset).dense())) {
      return false;
    }
  }
  return true;
}

std::span<const float> floatsOf(const Tensor& line) {
  return {line.data<float>(), static_cast<size_t>(line.count())};
}

bool fitsHalfRange(const Tensor& line) {
  return std::ranges::all_of(floatsOf(line), [](float x) { return std::abs(x) <= kLargestHalf; });
}

bool isExactInHalves(const Tensor& line) {
  const Tensor back = line.converted(ElementType::Float16).converted(ElementType::Float32);
  return std::ranges::equal(floatsOf(line), floatsOf(back));
}

BlockFormat askedFormat(const CompileOptions& options) {
  switch (options.weights) {
    case WeightFormat::Float16: return BlockFormat::Float16;
    case WeightFormat::Int8: return BlockFormat::Int8;
    case WeightFormat::Int4: return BlockFormat::Int4;
    default: return BlockFormat::Float32;
  }
}

/// What the means give is added to a product's result, so its epilogue must do nothing but add.
bool toleratesBalancing(const Node& node) {
  const Epilogue* epilogue = epilogueOf(node);
  return epilogue == nullptr || (!epilogue->clamps() && !epilogue->program);
}

Value blockedProduct(Builder& b, const Node& node, Values operands, Value weights,
                     const BalancedMatrix* balanced) {
  operands[1] = weights;
  if (balanced == nullptr) return b.add(node.op, operands);
  const Value means = constant(b, balanced->means.reshaped({balanced->means.count(), 1}));
  const Value shift = matMul(b, operands[0], means);
  operands[0] = multiply(b, operands[0], constant(b, balanced->scales));
  return add(b, b.add(node.op, operands), shift);
}

Value blockedRows(Builder& b, const Node& node, Values operands, Value weights,
                  const BalancedMatrix* balanced) {
  operands = {weights, cast(b, operands[1], ElementType::Int64)};
  Value rows = b.add(GatherColumns{}, operands);
  if (balanced != nullptr) {
    rows = add(b, multiply(b, rows, constant(b, balanced->scales)), constant(b, balanced->means));
  }
  return cast(b, rows, node.result().element());
}

class WeightStore {
 public:
  WeightStore(const Graph& graph, const CompileOptions& options)
      : options_(options), asked_(askedFormat(options)) {
    if (options.target != Target::Cpu) {
      if (asked_ != BlockFormat::Float32) {
        fail("--weights is for the CPU target\n  on CUDA, halve the weights with --precision fp16");
      }
      return;
    }
    std::map<const Node*, Tensor> tables;
    std::set<std::string> products;
    int64_t largestTable = 0;
    forEachNode(graph.body(), [&](const Node& node) {
      if (const auto matrix = matrixOf(node); matrix && isLargeEnough(*matrix)) {
        products.insert((matrices_[&node] = pool_.intern(*matrix)).identity());
      } else if (const auto table = tableOf(node); table && isLargeEnough(*table)) {
        largestTable = std::max(largestTable, (tables[&node] = pool_.intern(*table)).count());
      }
    });
    for (const auto& [node, table] : tables) {
      const bool isMajor = table.count() * kMinorTableRatio >= largestTable;
      if (products.contains(table.identity())) tied_.insert(table.identity());
      if (tied_.contains(table.identity()) || (isMajor && asked_ != BlockFormat::Float32)) {
        matrices_[node] = table;
      }
    }
  }

  bool rewrite(Rewriter& rewriter, const Node& node) {
    Builder& b = rewriter.builder();
    if (const auto* fixed = node.as<Constant>()) {
      rewriter.replace(node.result(), constant(b, pool_.intern(fixed->tensor)));
      return true;
    }
    if (const auto* blocked = node.as<BlockedConstant>()) return expand(rewriter, node, *blocked);
    const auto found = matrices_.find(&node);
    if (found == matrices_.end()) return false;
    const Tensor& matrix = found->second;
    const Choice& choice = choiceFor(matrix, node);
    if (choice.format == BlockFormat::Float32 && !tied_.contains(matrix.identity())) return false;
    const BalancedMatrix* balanced =
        choice.balanced && toleratesBalancing(node) ? &*choice.balanced : nullptr;
    const BlockedConstant weights{.layout = layoutFor(matrix, choice.format),
                                  .matrix = balanced != nullptr ? balanced->matrix : matrix,
                                  .roundsInputs = true,
                                  .rank = node.as<MatMul>() != nullptr ? node.result().rank() : 2};
    const auto build = node.as<MatMul>() != nullptr ? blockedProduct : blockedRows;
    rewriter.replace(node.result(),
                     build(b, node, rewriter.mapped(node.operands), b.add(weights, {}), balanced));
    return true;
  }

 private:
  struct Choice {
    BlockFormat format = BlockFormat::Float32;
    std::optional<BalancedMatrix> balanced;
  };

  const Choice& choiceFor(const Tensor& matrix, const Node& user) {
    const auto [entry, isNew] = choices_.try_emplace(matrix.identity());
    Choice& choice = entry->second;
    if (!isNew) return choice;
    if (asked_ == BlockFormat::Float32) {
      // The weights of a float16 model were widened at import, and lose nothing by going back.
      if (options_.optimize && options_.kernels == KernelProvider::Native &&
          matrix.count() >= kMinHalvedElements && allLines(matrix, isExactInHalves)) {
        choice.format = BlockFormat::Float16;
      }
    } else if (allLines(matrix, fitsHalfRange)) {
      choice.format = asked_;
      if (asked_ != BlockFormat::Float16) choice.balanced = balanceRows(matrix);
    } else if (options_.reporter.notice) {
      options_.reporter.notice(user.origin->text() +
                               ": its weights stay float32, as some are NaN or beyond 65504");
    }
    return choice;
  }

  /// Turns weights that came as codes into floats unless only products on the CPU use them.
  bool expand(Rewriter& rewriter, const Node& node, const BlockedConstant& blocked) {
    const Value value = node.result();
    const auto multiplies = [&](const Node* user) {
      return user->as<MatMul>() != nullptr && user->operand(1) == value &&
             std::ranges::count(user->operands, value) == 1;
    };
    if (options_.target == Target::Cpu && !rewriter.uses().isRegionResult(value) &&
        std::ranges::all_of(rewriter.uses().users(value), multiplies)) {
      return false;
    }
    rewriter.replace(value, constant(rewriter.builder(), pool_.intern(expandBlocks(blocked))));
    return true;
  }

  const CompileOptions& options_;
  BlockFormat asked_;
  TensorPool pool_;
  /// For the MatMuls and Gathers that may get a BlockedConstant.
  std::map<const Node*, Tensor> matrices_;
  /// These two go by the identities of those matrices.
  std::set<std::string> tied_;
  std::map<std::string, Choice> choices_;
};

}  // namespace

Graph storeWeights(Graph graph, const CompileOptions& options) {
  WeightStore store(graph, options);
  return Rewriter::rewrite(graph, std::bind_front(&WeightStore::rewrite, &store));
}

}  // namespace rlx::compiler
