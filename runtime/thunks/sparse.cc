#include <limits>

#include "kernels/cpu/sparse/sparse_rows.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

BoundOperand bindColumns(Binder& binder, const fb::Operand* operand) {
  const BoundOperand columns = binder.denseInput(operand);
  require(columns.type == ElementType::Int64 && columns.rank == 2 &&
              columns.shape[1] <= std::numeric_limits<uint32_t>::max(),
          "a matrix of columns");
  return columns;
}

cpu::SparseRows rowsOf(const BoundOperand& columns, int64_t width) {
  return {columns.address.get<int64_t>(), columns.shape[0], columns.shape[1], width};
}

class CountRepeatsThunk final : public Thunk {
 public:
  explicit CountRepeatsThunk(const fb::CountRepeats& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    columns_ = bindColumns(binder, fields_.columns());
    const BoundOperand result = binder.denseOutput(fields_.result());
    width_ = binder.value(fields_.width());
    require(result.type == ElementType::Float32 && result.hasShapeOf(columns_) && width_ >= 0 &&
                width_ <= kMaxBufferBytes,
            "a count for each column");
    result_ = result.address;
    binder.needScratch(cpu::countRepeatsScratchBytes(width_));
  }

  void run(Executor& executor) override {
    cpu::countRepeats(executor.cpu, rowsOf(columns_, width_), result_.get<float>());
  }

 private:
  const fb::CountRepeats& fields_;
  BoundOperand columns_;
  Address result_;
  int64_t width_ = 0;
};

class SparseProductThunk final : public Thunk {
 public:
  explicit SparseProductThunk(const fb::SparseProduct& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    columns_ = bindColumns(binder, fields_.columns());
    const BoundOperand values = binder.denseInput(fields_.values());
    weights_ = binder.denseInput(fields_.weights());
    const BoundOperand result = binder.denseOutput(fields_.result());
    const ElementType type = weights_.type;
    require((type == ElementType::Float32 || type == ElementType::Float64) && values.type == type &&
                result.type == type,
            "operands of one float type");
    require(values.hasShapeOf(columns_) && weights_.rank == 2 && result.rank == 2 &&
                result.shape[0] == columns_.shape[0] && result.shape[1] == weights_.shape[1],
            "the shapes of a product");
    values_ = values.address;
    result_ = result.address;
  }

  void run(Executor& executor) override {
    weights_.type == ElementType::Float32 ? runAs<float>(executor) : runAs<double>(executor);
  }

 private:
  template <typename T>
  void runAs(Executor& executor) {
    cpu::multiplySparse<T>(executor.cpu, rowsOf(columns_, weights_.shape[0]), values_.get<T>(),
                           weights_.address.get<T>(), weights_.shape[1], result_.get<T>());
  }

  const fb::SparseProduct& fields_;
  BoundOperand columns_;
  BoundOperand weights_;
  Address values_;
  Address result_;
};

}  // namespace

std::unique_ptr<Thunk> makeSparseThunk(const fb::Thunk& thunk, Loader& /*loader*/) {
  if (const auto* fields = thunk.kind_as_CountRepeats()) {
    return std::make_unique<CountRepeatsThunk>(*fields);
  }
  const auto* fields = thunk.kind_as_SparseProduct();
  return fields != nullptr ? std::make_unique<SparseProductThunk>(*fields) : nullptr;
}

}  // namespace rlx::runtime
