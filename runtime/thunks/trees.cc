#include <limits>

#include "kernels/cpu/trees/forest.h"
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

class TreeEnsembleThunk final : public Thunk {
 public:
  explicit TreeEnsembleThunk(const fb::TreeEnsemble& fields)
      : fields_(fields), reduction_(static_cast<Reduction>(fields.reduction())) {
    require(reduction_ == Reduction::Sum || reduction_ == Reduction::Min ||
                reduction_ == Reduction::Max,
            "a sum, minimum or maximum");
  }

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
  const auto* fields = thunk.kind_as_TreeEnsemble();
  return fields != nullptr ? std::make_unique<TreeEnsembleThunk>(*fields) : nullptr;
}

}  // namespace rlx::runtime
