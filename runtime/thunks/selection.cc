#include "runtime/thunks/selection.h"

#include "kernels/cpu/indexing/selection.h"

namespace rlx::runtime {
namespace {

/// An int64 result with room for `count` numbers.
Address bindRoom(Binder& binder, const fb::Operand* operand, int64_t count) {
  const BoundOperand result = binder.denseOutput(operand);
  require(result.type == ElementType::Int64 && result.count >= count, "room for any outcome");
  return result.address;
}

class NonZeroThunk final : public Thunk {
 public:
  NonZeroThunk(const fb::NonZero& fields, const Loader& loader)
      : fields_(fields), length_(loader.symbol(fields.length())) {}

  void bind(Binder& binder) override {
    flags_ = binder.denseInput(fields_.flags());
    require(flags_.type == ElementType::Bool && flags_.rank > 0, "a bool tensor with axes");
    coordinates_ = bindRoom(binder, fields_.coordinates(), flags_.rank * flags_.count);
  }

  void run(Executor& executor) override {
    const int64_t length = cpu::findNonZero(
        flags_.rank, flags_.shape, flags_.address.get<uint8_t>(), coordinates_.get<int64_t>());
    executor.dims.setSymbol(length_, length);
  }

 private:
  const fb::NonZero& fields_;
  uint32_t length_;
  BoundOperand flags_;
  Address coordinates_;
};

class SuppressionThunk final : public Thunk {
 public:
  SuppressionThunk(const fb::NonMaxSuppression& fields, const Loader& loader)
      : fields_(fields), length_(loader.symbol(fields.length())) {}

  void bind(Binder& binder) override {
    const BoundOperand boxes = bindFloats(binder, fields_.boxes(), 3);
    const BoundOperand scores = bindFloats(binder, fields_.scores(), 3);
    shape_ = {.batches = scores.shape[0],
              .classes = scores.shape[1],
              .boxes = scores.shape[2],
              .limit = binder.value(fields_.limit()),
              .isCentered = fields_.centered()};
    require(
        std::ranges::equal(boxes.extents(), std::array{shape_.batches, shape_.boxes, int64_t{4}}),
        "a box for each score");
    require(shape_.limit >= 0 && shape_.limit <= shape_.boxes, "a limit within the boxes");
    boxes_ = boxes.address;
    scores_ = scores.address;
    overlapThreshold_ = bindFloats(binder, fields_.overlapThreshold(), 0).address;
    if (fields_.scoreThreshold() != nullptr) {
      scoreThreshold_ = bindFloats(binder, fields_.scoreThreshold(), 0).address;
    }
    selected_ =
        bindRoom(binder, fields_.selected(), shape_.batches * shape_.classes * shape_.limit * 3);
    binder.needScratch(cpu::suppressionScratchBytes(shape_));
  }

  void run(Executor& executor) override {
    const cpu::SuppressionInputs inputs{boxes_.get<float>(), scores_.get<float>(),
                                        *overlapThreshold_.get<float>(),
                                        scoreThreshold_.getOrNull<float>()};
    const bool isFraction = inputs.overlapThreshold >= 0 && inputs.overlapThreshold <= 1;
    if (!isFraction) {
      fail(RLX_RUN_FAILED, "the IoU threshold must be from 0 to 1, not %g",
           inputs.overlapThreshold);
    }
    executor.dims.setSymbol(
        length_, cpu::suppressNonMaxima(executor.cpu, shape_, inputs, selected_.get<int64_t>()));
  }

 private:
  static BoundOperand bindFloats(Binder& binder, const fb::Operand* operand, int rank) {
    const BoundOperand bound = binder.denseInput(operand);
    require(bound.type == ElementType::Float32 && bound.rank == rank, "float32 of the right rank");
    return bound;
  }

  const fb::NonMaxSuppression& fields_;
  uint32_t length_;
  cpu::SuppressionShape shape_;
  Address boxes_;
  Address scores_;
  Address overlapThreshold_;
  Address scoreThreshold_;
  Address selected_;
};

class UniqueRowsThunk final : public Thunk {
 public:
  UniqueRowsThunk(const fb::UniqueRows& fields, const Loader& loader)
      : fields_(fields), length_(loader.symbol(fields.length())) {}

  void bind(Binder& binder) override {
    const BoundOperand matrix = binder.denseInput(fields_.matrix());
    require(matrix.rank == 2 && matrix.type == computeTypeOf(matrix.type),
            "a matrix of a wide type");
    shape_ = {matrix.shape[0], matrix.shape[1], matrix.type, fields_.sorted()};
    matrix_ = matrix.address;
    firstRows_ = bindRoom(binder, fields_.firstRows(), shape_.rows);
    groupOfRow_ = bindRoom(binder, fields_.groupOfRow(), shape_.rows);
    sizes_ = bindRoom(binder, fields_.sizes(), shape_.rows);
    binder.needScratch(cpu::uniqueScratchBytes(shape_));
  }

  void run(Executor& executor) override {
    const cpu::UniqueResults results{firstRows_.get<int64_t>(), groupOfRow_.get<int64_t>(),
                                     sizes_.get<int64_t>()};
    executor.dims.setSymbol(length_,
                            cpu::findUniqueRows(executor.cpu, shape_, matrix_.get(), results));
  }

 private:
  const fb::UniqueRows& fields_;
  uint32_t length_;
  cpu::UniqueShape shape_;
  Address matrix_;
  Address firstRows_;
  Address groupOfRow_;
  Address sizes_;
};

}  // namespace

std::unique_ptr<Thunk> makeSelectionThunk(const fb::Thunk& thunk, Loader& loader) {
  switch (thunk.kind_type()) {
    case fb::ThunkKind::NonZero:
      return std::make_unique<NonZeroThunk>(*thunk.kind_as_NonZero(), loader);
    case fb::ThunkKind::NonMaxSuppression:
      return std::make_unique<SuppressionThunk>(*thunk.kind_as_NonMaxSuppression(), loader);
    case fb::ThunkKind::UniqueRows:
      return std::make_unique<UniqueRowsThunk>(*thunk.kind_as_UniqueRows(), loader);
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
