#include <limits>

#include "kernels/cpu/trees/forest.h"
#include "kernels/cpu/trees/keyed_forest.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

BoundOperand bindTable(Binder& binder, const fb::Operand* operand, ElementType type, int rank) {
  const BoundOperand table = binder.denseInput(operand);
  require(table.type == type && table.rank == rank, "operands of the types that trees take");
  return table;
}

template <typename T>
std::span<const T> rowsOf(const BoundOperand& table) {
  return {table.address.get<T>(), static_cast<size_t>(table.shape[0])};
}

Reduction reductionOfVotes(uint8_t number) {
  const auto reduction = static_cast<Reduction>(number);
  require(reduction == Reduction::Sum || reduction == Reduction::Min || reduction == Reduction::Max,
          "a sum, minimum or maximum");
  return reduction;
}

template <typename Entry>
class Table {
 public:
  void bind(Binder& binder, const fb::Operand* operand, int64_t least) {
    const BoundOperand words = bindTable(binder, operand, ElementType::Uint64, 1);
    address_ = words.address;
    size_ = words.bytes() / int64_t{sizeof(Entry)};
    require(size_ >= least && size_ < cpu::KeyedForest::kMostEntries, "a forest's table");
  }
  std::span<const Entry> get() const { return {address_.get<Entry>(), static_cast<size_t>(size_)}; }
  int64_t size() const { return size_; }

 private:
  Address address_;
  int64_t size_ = 0;
};

class KeyedForestThunk final : public Thunk {
 public:
  explicit KeyedForestThunk(const fb::KeyedForest& fields)
      : fields_(fields), reduction_(reductionOfVotes(fields.reduction())) {}

  void bind(Binder& binder) override {
    using enum ElementType;
    x_ = binder.denseInput(fields_.x());
    scores_ = binder.denseOutput(fields_.scores());
    require((x_.type == Float32 || x_.type == Float64) && x_.rank == 2 && x_.shape[1] > 0 &&
                scores_.type == Float64 && scores_.rank == 2 && scores_.shape[0] == x_.shape[0],
            "features and scores for each row");
    columns_.bind(binder, fields_.columns(), 1);
    bounds_.bind(binder, fields_.bounds(), 0);
    trees_.bind(binder, fields_.trees(), 0);
    nodes_.bind(binder, fields_.nodes(), 1);
    cuts_.bind(binder, fields_.cuts(), 0);
    votes_.bind(binder, fields_.votes(), 1);
    binder.needScratch(
        cpu::keyedForestScratchBytes(columns_.size(), x_.shape[0], binder.workerCount()));
  }

  void run(Executor& executor) override {
    const cpu::KeyedForest forest{.columns = columns_.get(),
                                  .bounds = bounds_.get(),
                                  .trees = trees_.get(),
                                  .nodes = nodes_.get(),
                                  .cuts = cuts_.get(),
                                  .votes = votes_.get(),
                                  .reduction = reduction_,
                                  .features = x_.shape[1],
                                  .targets = scores_.shape[1],
                                  .isFloat64 = x_.type == ElementType::Float64};
    cpu::scoreKeyedForest(executor.cpu, forest, x_.shape[0], x_.address.get(),
                          scores_.address.get<double>());
  }

 private:
  const fb::KeyedForest& fields_;
  Reduction reduction_;
  BoundOperand x_;
  BoundOperand scores_;
  Table<cpu::KeyColumn> columns_;
  Table<double> bounds_;
  Table<cpu::KeyedTree> trees_;
  Table<cpu::WalkedNode> nodes_;
  Table<cpu::SweptCut> cuts_;
  Table<cpu::Vote> votes_;
};

/// For plans of format 1.
class TreeEnsembleThunk final : public Thunk {
 public:
  explicit TreeEnsembleThunk(const fb::TreeEnsemble& fields)
      : fields_(fields), reduction_(reductionOfVotes(fields.reduction())) {}

  void bind(Binder& binder) override {
    using enum ElementType;
    x_ = bindTable(binder, fields_.x(), Float64, 2);
    nodes_ = bindTable(binder, fields_.nodes(), Int64, 2);
    roots_ = bindTable(binder, fields_.roots(), Int32, 1);
    voteStarts_ = bindTable(binder, fields_.voteStarts(), Int32, 1);
    voteTargets_ = bindTable(binder, fields_.voteTargets(), Int32, 1);
    voteWeights_ = bindTable(binder, fields_.voteWeights(), Float64, 1);
    scores_ = binder.denseOutput(fields_.scores());
    require(scores_.type == Float64 && scores_.rank == 2 && scores_.shape[0] == x_.shape[0] &&
                x_.shape[1] > 0,
            "features and scores for each row");
    const int64_t nodes = nodes_.shape[0];
    require(nodes > 0 && nodes < std::numeric_limits<int32_t>::max() &&
                nodes_.bytes() == nodes * int64_t{sizeof(cpu::TreeNode)},
            "whole tree nodes");
    require(voteStarts_.count == nodes + 1 && voteTargets_.count == voteWeights_.count,
            "votes for each node");
  }

  void run(Executor& executor) override {
    const cpu::Forest forest{.nodes = rowsOf<cpu::TreeNode>(nodes_),
                             .roots = rowsOf<uint32_t>(roots_),
                             .voteStarts = voteStarts_.address.get<uint32_t>(),
                             .voteTargets = rowsOf<uint32_t>(voteTargets_),
                             .voteWeights = voteWeights_.address.get<double>(),
                             .reduction = reduction_,
                             .features = x_.shape[1],
                             .targets = scores_.shape[1]};
    cpu::scoreForest(executor.cpu, forest, x_.shape[0], x_.address.get<double>(),
                     scores_.address.get<double>());
  }

 private:
  const fb::TreeEnsemble& fields_;
  Reduction reduction_;
  BoundOperand x_;
  BoundOperand nodes_;
  BoundOperand roots_;
  BoundOperand voteStarts_;
  BoundOperand voteTargets_;
  BoundOperand voteWeights_;
  BoundOperand scores_;
};

}  // namespace

std::unique_ptr<Thunk> makeTreesThunk(const fb::Thunk& thunk, Loader& /*loader*/) {
  if (const auto* fields = thunk.kind_as_KeyedForest()) {
    return std::make_unique<KeyedForestThunk>(*fields);
  }
  const auto* fields = thunk.kind_as_TreeEnsemble();
  return fields != nullptr ? std::make_unique<TreeEnsembleThunk>(*fields) : nullptr;
}

}  // namespace rlx::runtime
