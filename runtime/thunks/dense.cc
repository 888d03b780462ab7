// Matmul, convolution and pooling.
#include <algorithm>
#include <tuple>
#include <variant>

#include "kernels/cpu/dense/convolution.h"
#include "kernels/cpu/dense/double_convolution.h"
#include "kernels/cpu/dense/double_matmul.h"
#include "kernels/cpu/dense/line/kernel.h"
#include "kernels/cpu/dense/matmul.h"
#include "kernels/cpu/dense/pooling.h"
#include "kernels/cpu/dense/winograd.h"
#include "kernels/cpu/integer/pooling.h"
#include "kernels/quantization.h"
#include "runtime/thunks/checks/dense_operands.h"
#include "runtime/thunks/epilogue.h"
#include "runtime/thunks/families.h"
#include "runtime/thunks/provided.h"

namespace rlx::runtime {
namespace {

bool isWideFloat(ElementType type) {
  return type == ElementType::Float32 || type == ElementType::Float64;
}

class MatMulThunk final : public Thunk {
 public:
  MatMulThunk(const fb::MatMul& fields, const Loader& loader)
      : fields_(fields), epilogue_(fields.epilogue(), loader) {}

  void bind(Binder& binder) override {
    const auto [a, b, y] = bindMatMulOperands(fields_, binder);
    type_ = y.type;
    require(type_ == computeTypeOf(type_), "a type that products are computed in");
    shape_ = shapeOf(a, b, y);
    const bool isFloat32 = type_ == ElementType::Float32;
    if (isFloat32) kernel_ = cpu::MatMulKernel(shape_, binder.isa(), binder.workerCount());
    epilogue_.bind(binder, y, kernel_.scratchBytes());
    if (type_ == ElementType::Float64) {
      doubleKernel_ = cpu::DoubleMatMulKernel(shape_, binder.isa(), binder.workerCount());
      binder.needScratch(doubleKernel_.scratchBytes());
    }
    a_ = a.address;
    b_ = b.address;
    y_ = y.address;
  }

  void noteStageBytes(int64_t bytes) override {
    constexpr int64_t kCacheBytes = int64_t{16} << 20;
    if (type_ == ElementType::Float32 && bytes <= kCacheBytes) kernel_.expectRepeats();
  }

  void run(Executor& executor) override {
    if (type_ == ElementType::Float32) {
      kernel_.turn();
      kernel_.run(executor.cpu, a_.get<float>(), b_.get<float>(), y_.get<float>(),
                  epilogue_.resolve(executor.cpu));
    } else if (type_ == ElementType::Float64) {
      doubleKernel_.run(executor.cpu, a_.get<double>(), b_.get<double>(), y_.get<double>());
    } else {
      cpu::integerMatMul(executor.cpu, shape_, a_.get<uint64_t>(), b_.get<uint64_t>(),
                         y_.get<uint64_t>());
    }
  }

 private:
  cpu::MatMulShape shapeOf(const BoundOperand& a, const BoundOperand& b,
                           const BoundOperand& y) const {
    const int rowAxis = y.rank - 2;
    const int columnAxis = y.rank - 1;
    const auto hasDenseRows = [&](const BoundOperand& matrix) {
      return matrix.count == 0 || matrix.strides[columnAxis] == 1;
    };
    require((hasDenseRows(a) || type_ == ElementType::Float64) && hasDenseRows(y), "dense rows");
    cpu::MatMulShape shape{.rows = y.shape[rowAxis],
                           .columns = y.shape[columnAxis],
                           .depth = a.shape[columnAxis],
                           .aRowStride = a.strides[rowAxis],
                           .aColumnStride = a.shape[columnAxis] > 1 ? a.strides[columnAxis] : 1,
                           .yRowStride = y.strides[rowAxis],
                           .packed = fields_.layout() != fb::WeightLayout::Plain,
                           .batchRank = rowAxis,
                           .batch = y.shape,
                           .yBatchStrides = y.strides};
    const auto batchStrides = [&](const BoundOperand& matrix, int64_t rows, int64_t columns) {
      AxisArray target = y.shape;
      target[rowAxis] = rows;
      target[columnAxis] = columns;
      return matrix.broadcastStrides(std::span(target).first(y.rank));
    };
    shape.aBatchStrides = batchStrides(a, shape.rows, shape.depth);
    if (shape.packed) {
      require(fields_.layout() == fb::WeightLayout::Panels && type_ == ElementType::Float32 &&
                  b.isDense() && b.count == cpu::packedElements(shape.depth, shape.columns),
              "a matrix in panels");
    } else {
      shape.bBatchStrides = batchStrides(b, shape.depth, shape.columns);
      shape.bRowStride = b.strides[rowAxis];
      shape.bColumnStride = b.strides[columnAxis];
    }
    return shape;
  }

  const fb::MatMul& fields_;
  BoundEpilogue epilogue_;
  ElementType type_ = ElementType::Float32;
  Address a_;
  Address b_;
  Address y_;
  cpu::MatMulKernel kernel_;
  cpu::DoubleMatMulKernel doubleKernel_;
  cpu::MatMulShape shape_;
};

class ConvolutionThunk final : public Thunk {
 public:
  ConvolutionThunk(const fb::Convolution& fields, const Loader& loader)
      : fields_(fields), epilogue_(fields.epilogue(), loader) {
    require(fields.layout() <= fb::WeightLayout::Winograd4, "a convolution's layout");
  }

  void bind(Binder& binder) override {
    const ConvolutionOperands operands = bindConvolutionOperands(fields_, binder);
    const auto& [x, weights, y] = std::tie(operands.x, operands.weights, operands.y);
    require(isWideFloat(x.type) && weights.isDense(), "wide floats and dense weights");
    shape_ = shapeOf(operands);
    const cpu::FilterShape& filter = shape_.filter;
    const fb::WeightLayout layout = fields_.layout();
    int64_t weightCount = weights.count;
    int64_t scratchBytes = 0;
    if (y.type == ElementType::Float64) {
      require(x.isDense() && layout == fb::WeightLayout::Plain, "plain float64 operands");
    } else if (layout == fb::WeightLayout::Panels && bindLineTiles(binder)) {
      weightCount = cpu::packedFilterElements(filter);
      scratchBytes = std::get<cpu::LineKernel>(kernel_).scratchBytes();
    } else if (layout == fb::WeightLayout::Plain || layout == fb::WeightLayout::Panels) {
      const bool packed = layout == fb::WeightLayout::Panels;
      if (packed) weightCount = cpu::packedFilterElements(filter);
      kernel_ = cpu::ConvolutionKernel(shape_, packed, binder.isa(), binder.workerCount());
      scratchBytes = std::get<cpu::ConvolutionKernel>(kernel_).scratchBytes();
    } else {
      require(cpu::suitsWinograd(shape_), "a convolution that suits Winograd's weights");
      const int tile = layout == fb::WeightLayout::Winograd2 ? 2 : 4;
      weightCount =
          cpu::winogradPoints(tile) * cpu::packedElements(filter.inputs(), filter.outputs());
      kernel_ = cpu::WinogradKernel(shape_, tile, binder.isa(), binder.workerCount());
      scratchBytes = std::get<cpu::WinogradKernel>(kernel_).scratchBytes();
    }
    require(weights.count == weightCount, "weights that suit the convolution");
    epilogue_.bind(binder, y, scratchBytes);
    x_ = x.address;
    weights_ = weights.address;
    y_ = y.address;
  }

  void run(Executor& executor) override {
    const auto runWith = [&](const auto& kernel) {
      kernel.run(executor.cpu, x_.get<float>(), weights_.get<float>(), y_.get<float>(),
                 epilogue_.resolve(executor.cpu));
    };
    if (const auto* direct = std::get_if<cpu::ConvolutionKernel>(&kernel_)) {
      runWith(*direct);
    } else if (const auto* winograd = std::get_if<cpu::WinogradKernel>(&kernel_)) {
      runWith(*winograd);
    } else if (const auto* tiled = std::get_if<cpu::LineKernel>(&kernel_)) {
      const fb::LineTiles& tiles = *fields_.lineTiles();
      tiled->run(executor.cpu, x_.get<float>(), weights_.get<float>(),
                 {tiles.inputMatrix()->data(), tiles.outputMatrix()->data(), points_.get<float>()},
                 y_.get<float>(), epilogue_.resolve(executor.cpu));
    } else {
      cpu::doubleConvolution(executor.cpu, shape_, x_.get<double>(), weights_.get<double>(),
                             y_.get<double>());
    }
  }

 private:
  /// False where the plan has no tiles, or the direct kernel suits these shapes better.
  bool bindLineTiles(Binder& binder) {
    const fb::LineTiles* tiles = fields_.lineTiles();
    const std::optional<cpu::LineShape> lines = tiles ? cpu::asLines(shape_) : std::nullopt;
    if (!lines) return false;
    const cpu::LineTile tile{tiles->inputs(), tiles->points()};
    const BoundOperand points = binder.denseInput(tiles->weights());
    require(tile.suits(*lines) && points.type == ElementType::Float32 &&
                points.count == tile.points * cpu::packedElements(lines->depth(), lines->outputs) &&
                tiles->inputMatrix()->size() == tile.pairs() * tile.inputs &&
                tiles->outputMatrix()->size() == tile.outputs(*lines) * (tile.pairs() - 1),
            "tiles that suit the convolution");
    if (cpu::tiledCost(*lines, tile) >= cpu::directCost(*lines)) return false;
    points_ = points.address;
    kernel_.emplace<cpu::LineKernel>(*lines, tile, binder.isa(), binder.workerCount());
    return true;
  }

  const fb::Convolution& fields_;
  BoundEpilogue epilogue_;
  Address x_;
  Address weights_;
  Address points_;
  Address y_;
  cpu::ConvolutionShape shape_;
  std::variant<std::monostate, cpu::ConvolutionKernel, cpu::WinogradKernel, cpu::LineKernel>
      kernel_;
};

class PoolThunk final : public Thunk {
 public:
  explicit PoolThunk(const fb::Pool& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const PoolOperands operands = bindPoolOperands(fields_, binder);
    pooling_ = operands.pooling;
    shape_ = operands.shape;
    locates_ = operands.locates;
    type_ = operands.x.type;
    require(
        isWideFloat(type_) || (isByteInteger(type_) && pooling_ == cpu::Pooling::Max && !locates_),
        "an image that suits the pooling");
    x_ = operands.x.address;
    y_ = operands.y;
  }

  void run(Executor& executor) override {
    if (isByteInteger(type_)) {
      cpu::integer::poolMaxima(executor.cpu, shape_, type_ == ElementType::Int8, x_.get<uint8_t>(),
                               y_.get<uint8_t>());
    } else {
      type_ == ElementType::Float32 ? runAs<float>(executor.cpu) : runAs<double>(executor.cpu);
    }
  }

 private:
  template <typename T>
  void runAs(const cpu::Context& context) const {
    if (locates_) {
      cpu::locateMaxima(context, shape_, x_.get<T>(), y_.get<int64_t>());
    } else {
      cpu::pool(context, pooling_, shape_, x_.get<T>(), y_.get<T>());
    }
  }

  const fb::Pool& fields_;
  cpu::Pooling pooling_{};
  cpu::PoolingShape shape_;
  bool locates_ = false;
  ElementType type_ = ElementType::Float32;
  Address x_;
  Address y_;
};

}  // namespace

std::unique_ptr<Thunk> makeDenseThunk(const fb::Thunk& thunk, Loader& loader) {
  if (std::unique_ptr<Thunk> provided = makeProvidedThunk(thunk, loader)) return provided;
  if (const auto* fields = thunk.kind_as_MatMul()) {
    return std::make_unique<MatMulThunk>(*fields, loader);
  }
  if (const auto* fields = thunk.kind_as_Convolution()) {
    return std::make_unique<ConvolutionThunk>(*fields, loader);
  }
  if (const auto* fields = thunk.kind_as_Pool()) return std::make_unique<PoolThunk>(*fields);
  return nullptr;
}

}  // namespace rlx::runtime
