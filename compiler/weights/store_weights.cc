#include "compiler/weights/store_weights.h"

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
#include "compiler/ir/ops/views.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/tensor_values.h"
#include "compiler/weights/balancing.h"
#include "compiler/weights/bit_budget.h"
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
constexpr float kLargestHalf = 65504;

/// Whether the type is float32, float16 or bfloat16.
bool isSingleOrHalf(ElementType type) {
  return isFloat(type) && computeTypeOf(type) == ElementType::Float32 && elementSize(type) > 1;
}

Tensor transposed(const Tensor& matrix) {
  return matrix.view({matrix.shape()[1], matrix.shape()[0]},
                     {matrix.strides()[1], matrix.strides()[0]});
}

/// The constant right-hand side of a MatMul, as [depth, columns] of the product's type.
std::optional<Tensor> matrixOf(const Node& node) {
  const Tensor* tensor = node.as<MatMul>() != nullptr ? constantOf(node.operand(1)) : nullptr;
  if (tensor == nullptr || !isSingleOrHalf(tensor->type())) return {};
  const auto extents = std::span(tensor->shape()).last(2);
  const auto strides = std::span(tensor->strides()).last(2);
  if (tensor->count() != extents[0] * extents[1]) return {};
  return tensor->view({extents[0], extents[1]}, {strides[0], strides[1]});
}

/// The constant table that a Gather takes rows of, transposed to float32 [depth, columns].
std::optional<Tensor> tableOf(const Node& node) {
  const auto* gather = node.as<Gather>();
  const Tensor* tensor = gather != nullptr ? constantOf(node.operand(0)) : nullptr;
  if (tensor == nullptr || gather->axis != 0 || tensor->rank() != 2 ||
      !isSingleOrHalf(tensor->type()) || tensor->withoutRepeats().count() != tensor->count()) {
    return {};
  }
  return transposed(tensor->converted(ElementType::Float32));
}

bool isLargeEnough(const Tensor& matrix) {
  return matrix.shape()[0] >= kMinDepth && matrix.shape()[1] >= kMinColumns &&
         matrix.withoutRepeats().count() == matrix.count();
}

/// Whether `test` holds of every line of a matrix, as float32, along whichever axis is denser.
bool allLines(const Tensor& matrix, const std::function<bool(const Tensor&)>& test) {
  const int along = std::abs(matrix.strides()[0]) < std::abs(matrix.strides()[1]) ? 0 : 1;
  for (int64_t line = 0; line < matrix.shape()[1 - along]; ++line) {
    const int64_t offset = line * matrix.strides()[1 - along];
    const Tensor values = matrix.view({matrix.shape()[along]}, {matrix.strides()[along]}, offset);
    if (!test(values.converted(ElementType::Float32).dense())) return false;
  }
  return true;
}

std::span<const float> floatsOf(const Tensor& line) {
  return {line.data<float>(), static_cast<size_t>(line.count())};
}

bool fitsHalfRange(const Tensor& line) {
  return std::ranges::all_of(floatsOf(line), [](float x) { return std::abs(x) <= kLargestHalf; });
}

bool isFinite(const Tensor& line) {
  return std::ranges::all_of(floatsOf(line), [](float x) { return std::isfinite(x); });
}

BlockFormat askedFormat(WeightFormat format) {
  switch (format) {
    case WeightFormat::Float16: return BlockFormat::Float16;
    case WeightFormat::Int8: return BlockFormat::Int8;
    case WeightFormat::Int4: return BlockFormat::Int4;
    default: return BlockFormat::Float32;
  }
}

Value blockedProduct(Builder& b, const Node& node, Values operands, Value weights,
                     const BalancedMatrix* balanced) {
  operands[1] = weights;
  if (balanced == nullptr) return b.add(node.op, operands);
  const ElementType type = weights.element();
  const Value means =
      constant(b, balanced->means.converted(type).reshaped({balanced->means.count(), 1}));
  const Value shift = b.add(MatMul{}, {operands[0], withRank(b, means, weights.rank())});
  operands[0] = multiply(b, operands[0], constant(b, balanced->scales.converted(type)));
  // What the means give joins the residual, so that it is added before a clamp or a program.
  operands.resize(std::max(operands.size(), Epilogue::kResidual + 1));
  Value& residual = operands[Epilogue::kResidual];
  residual = residual ? add(b, residual, shift) : broadcastTo(b, shift, node.result().shape());
  return b.add(node.op, operands);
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

/// A device's products read a matrix whose columns are dense, which is the table as Gather wants
/// it.
Value readTable(Builder& b, const Node& node, Values operands, const Tensor& table) {
  if (node.as<MatMul>() != nullptr) {
    operands[1] = withRank(b, constant(b, transposed(table)), node.result().rank());
  } else {
    operands[0] = constant(b, table);
  }
  return cast(b, b.add(node.op, operands), node.result().element());
}

/// Whether blocks can stand for the value: it is only the right-hand side of products, maybe after
/// a conversion to the type that they take.
bool isOnlyMultiplied(const Uses& uses, Value value) {
  return !uses.isRegionResult(value) &&
         std::ranges::all_of(uses.users(value), [&](const Node* user) {
           if (user->as<MatMul>() != nullptr) {
             return user->operand(1) == value && std::ranges::count(user->operands, value) == 1;
           }
           return user->results.size() == 1 &&
                  appliedBy(user->result(), Function::Cast) != nullptr &&
                  isSingleOrHalf(user->result().element()) &&
                  isOnlyMultiplied(uses, user->result());
         });
}

/// Turns weights that came as codes into floats, unless only products use them.
bool expandCodes(Rewriter& rewriter, const Node& node, TensorPool& pool) {
  if (isOnlyMultiplied(rewriter.uses(), node.result())) return false;
  const Tensor matrix = pool.intern(expandBlocks(*node.as<BlockedConstant>()));
  rewriter.replace(node.result(), constant(rewriter.builder(), matrix));
  return true;
}

/// A product decodes blocks into its own type, so converting them takes no work.
bool convertCodes(Rewriter& rewriter, const Node& node) {
  if (node.results.size() != 1 || appliedBy(node.result(), Function::Cast) == nullptr) return false;
  const auto* source = producedBy<BlockedConstant>(rewriter.mapped(node.operand(0)));
  if (source == nullptr) return false;
  BlockedConstant converted = *source;
  converted.element = node.result().element();
  rewriter.replace(node.result(), rewriter.builder().add(converted, {}));
  return true;
}

class WeightStore {
 public:
  WeightStore(const Graph& graph, WeightFormat format, const Target& target, bool optimizes,
              const Notice& notice)
      : target_(target), optimizes_(optimizes), notice_(notice), asked_(askedFormat(format)) {
    std::map<const Node*, Tensor> tables;
    std::map<std::string, Tensor> products;
    int64_t largestTable = 0;
    forEachNode(graph.body(), [&](const Node& node) {
      if (const auto matrix = matrixOf(node); matrix && isLargeEnough(*matrix)) {
        const Tensor& interned = matrices_[&node] = pool_.intern(*matrix);
        products.emplace(interned.identity(), interned);
      } else if (const auto table = tableOf(node); table && isLargeEnough(*table)) {
        largestTable = std::max(largestTable, (tables[&node] = pool_.intern(*table)).count());
      }
    });
    for (const auto& [node, table] : tables) {
      const bool isMajor = table.count() * kMinorTableRatio >= largestTable;
      if (const std::optional<Tensor> matrix = tiedMatrix(table, products)) {
        tied_.insert((matrices_[node] = *matrix).identity());
      } else if (isMajor && asked_ != BlockFormat::Float32) {
        matrices_[node] = table;
      }
    }
    if (asked_ == BlockFormat::Int4) fewBits_ = shareOutBits(findRoles(graph, matrices_), target);
  }

  bool rewrite(Rewriter& rewriter, const Node& node) {
    Builder& b = rewriter.builder();
    if (const auto* fixed = node.as<Constant>()) {
      rewriter.replace(node.result(), constant(b, pool_.intern(fixed->tensor)));
      return true;
    }
    if (node.as<BlockedConstant>() != nullptr) return expandCodes(rewriter, node, pool_);
    const auto found = matrices_.find(&node);
    if (found == matrices_.end()) return convertCodes(rewriter, node);
    const Tensor& matrix = found->second;
    const Choice& choice = choiceFor(matrix, node);
    if (choice.format == BlockFormat::Float32 && !tied_.contains(matrix.identity())) return false;
    if (choice.table) {
      rewriter.replace(node.result(),
                       readTable(b, node, rewriter.mapped(node.operands), *choice.table));
      return true;
    }
    const bool isProduct = node.as<MatMul>() != nullptr;
    const BalancedMatrix* balanced = choice.balanced ? &*choice.balanced : nullptr;
    const BlockedConstant weights{.layout = layoutFor(matrix, choice.format),
                                  .matrix = balanced != nullptr ? balanced->matrix : matrix,
                                  .roundsInputs = true,
                                  .rank = isProduct ? node.result().rank() : 2,
                                  .element = isProduct ? matrix.type() : ElementType::Float32};
    const auto build = isProduct ? blockedProduct : blockedRows;
    rewriter.replace(node.result(),
                     build(b, node, rewriter.mapped(node.operands), b.add(weights, {}), balanced));
    return true;
  }

 private:
  struct Choice {
    BlockFormat format = BlockFormat::Float32;  ///< Float32 leaves the numbers as they are.
    std::optional<BalancedMatrix> balanced;
    std::optional<Tensor> table;  ///< Dense [columns, depth], if a tied matrix is not in panels.
  };

  /// The one among `products`, which go by their identities, that equals the table, or else is what
  /// rounding the table to a half type gives, unless that overflows.
  std::optional<Tensor> tiedMatrix(const Tensor& table,
                                   const std::map<std::string, Tensor>& products) {
    if (products.contains(table.identity())) return table;
    const auto narrow = std::ranges::find_if(products, [&](const auto& entry) {
      return entry.second.type() != table.type() && entry.second.shape() == table.shape();
    });
    if (narrow == products.end()) return {};
    const auto [entry, isNew] = roundedTables_.try_emplace(table.identity());
    if (!isNew) return entry->second;
    const Tensor rounded = transposed(transposed(table).converted(narrow->second.type()));
    const Tensor matrix = pool_.intern(rounded);
    if (products.contains(matrix.identity()) && allLines(rounded, isFinite)) entry->second = matrix;
    return entry->second;
  }

  const Choice& choiceFor(const Tensor& matrix, const Node& user) {
    const auto [entry, isNew] = choices_.try_emplace(matrix.identity());
    Choice& choice = entry->second;
    if (!isNew) return choice;
    const bool isForCpu = target_.isCpu();
    const bool isHalf = matrix.type() != ElementType::Float32;
    if (asked_ == BlockFormat::Float32 || (asked_ == BlockFormat::Float16 && isHalf)) {
      // The weights of a float16 model were widened at import, and lose nothing by going back.
      if (isForCpu && optimizes_ && target_.kernels == KernelProvider::Native &&
          isStoredAsFloat16(matrix)) {
        choice.format = BlockFormat::Float16;
      }
    } else if (allLines(matrix, fitsHalfRange)) {
      choice.format = asked_ == BlockFormat::Int4 ? fewBits_.at(matrix.identity()) : asked_;
      if (asked_ != BlockFormat::Float16) {
        choice.balanced = balanceRows(matrix.converted(ElementType::Float32));
      }
    } else if (notice_) {
      notice_(text("{}: its weights stay {}, as some are NaN or beyond 65504", user.origin->text(),
                   nameOf(matrix.type())));
    }
    if (!isForCpu && choice.format == BlockFormat::Float32 && tied_.contains(matrix.identity())) {
      choice.table = pool_.intern(transposed(matrix)).dense();
    }
    return choice;
  }

  const Target& target_;
  bool optimizes_;
  const Notice& notice_;
  BlockFormat asked_;
  TensorPool pool_;
  /// For the MatMuls and Gathers that may get a BlockedConstant.
  MatrixUses matrices_;
  /// These three go by the identities of those matrices.
  std::set<std::string> tied_;
  std::map<std::string, BlockFormat> fewBits_;
  std::map<std::string, Choice> choices_;
  /// What `tiedMatrix` found, by the identities of tables.
  std::map<std::string, std::optional<Tensor>> roundedTables_;
};

}  // namespace

Graph storeWeights(Graph graph, WeightFormat format, const Target& target, bool optimizes,
                   const Notice& notice) {
  WeightStore store(graph, format, target, optimizes, notice);
  return Rewriter::rewrite(graph, std::bind_front(&WeightStore::rewrite, &store));
}

}  // namespace rlx::compiler
