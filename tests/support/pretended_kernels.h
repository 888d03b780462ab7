// Plain loops that stand in, on the pretended device, for what only a device's kernels take: half
// types, a convolution's weights as cuDNN wants them, and an ordered mask.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/cpu/elementwise/axes.h"
#include "kernels/cpu/elementwise/convert.h"
#include "runtime/thunks/checks/dense_operands.h"
#include "runtime/thunks/checks/ordered_mask.h"
#include "schemas/plan_generated.h"

namespace rlx::testing {

/// `offset` counts elements.
inline double loadNumber(const runtime::BoundOperand& operand, int64_t offset) {
  double number = 0;
  cpu::convert(cpu::Isa::Baseline, operand.type,
               operand.address.get() + offset * elementSize(operand.type), ElementType::Float64,
               &number, 1);
  return number;
}

inline void storeNumber(const runtime::BoundOperand& operand, int64_t offset, double number) {
  cpu::convert(cpu::Isa::Baseline, ElementType::Float64, &number, operand.type,
               operand.address.get() + offset * elementSize(operand.type), 1);
}

/// A product: each element of y is a sum, which goes through the epilogue.
class PlainProduct : public runtime::Thunk {
 public:
  void run(runtime::Executor& /*executor*/) override {
    cpu::AxisCounter place(y_.rank, y_.shape, 0);
    for (int64_t number = 0; number < y_.count; ++number, place.advance()) {
      double sum = sumAt(place, number);
      if (addends_.bias.slot != nullptr) {
        sum += loadNumber({addends_.bias, y_.type}, number % runtime::lastExtent(y_));
      }
      if (const runtime::BoundOperand& residual = addends_.residual; residual.address.slot) {
        sum += loadNumber(residual, place.offset(residual.strides));
      }
      storeNumber(y_, place.offset(y_.strides), std::clamp(sum, lowest_, highest_));
    }
  }

 protected:
  void bindResult(const runtime::BoundOperand& y, const fb::Epilogue* epilogue,
                  runtime::Binder& binder) {
    y_ = y;
    if (epilogue == nullptr) return;
    runtime::require(epilogue->program() == nullptr, "an epilogue without a program");
    addends_ = runtime::bindAddends(*epilogue, binder, y, y.type, y.type);
    lowest_ = epilogue->lowest();
    highest_ = epilogue->highest();
  }

  /// For the element of that number in row-major order.
  virtual double sumAt(const cpu::AxisCounter& place, int64_t number) const = 0;

 private:
  runtime::BoundOperand y_;
  runtime::Addends addends_;
  double lowest_ = -std::numeric_limits<double>::infinity();
  double highest_ = std::numeric_limits<double>::infinity();
};

class PlainMatMul final : public PlainProduct {
 public:
  explicit PlainMatMul(const fb::MatMul& fields) : fields_(fields) {}

  void bind(runtime::Binder& binder) override {
    operands_ = runtime::bindMatMulOperands(fields_, binder);
    bindResult(operands_.y, fields_.epilogue(), binder);
  }

 private:
  double sumAt(const cpu::AxisCounter& place, int64_t /*number*/) const override {
    const auto& [a, b, y] = operands_;
    const int columnAxis = y.rank - 1;
    const auto firstOf = [&](runtime::BoundOperand operand, int depthAxis) {
      operand.shape[depthAxis] = 1;
      return place.offset(operand.broadcastStrides(operands_.y.extents()));
    };
    const int64_t row = firstOf(a, columnAxis);
    const int64_t column = firstOf(b, columnAxis - 1);
    double sum = 0;
    for (int64_t step = 0; step < a.shape[columnAxis]; ++step) {
      sum += loadNumber(a, row + step * a.strides[columnAxis]) *
             loadNumber(b, column + step * b.strides[columnAxis - 1]);
    }
    return sum;
  }

  const fb::MatMul& fields_;
  runtime::MatMulOperands operands_;
};

class PlainConvolution final : public PlainProduct {
 public:
  explicit PlainConvolution(const fb::Convolution& fields) : fields_(fields) {}

  void bind(runtime::Binder& binder) override {
    operands_ = runtime::bindConvolutionOperands(fields_, binder);
    runtime::require(operands_.x.isDense(), "a dense image");
    bindResult(operands_.y, fields_.epilogue(), binder);
  }

 private:
  double sumAt(const cpu::AxisCounter& /*place*/, int64_t number) const override {
    const auto& [x, weights, y, window, groups, groupInputs] = operands_;
    const int64_t outputs = runtime::lastExtent(y);
    const int64_t output = number % outputs;
    const int64_t firstChannel = output / (outputs / groups) * groupInputs;
    const cpu::Pixel pixel = window.pixelAt(number / outputs);
    double sum = 0;
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      int64_t source = pixel.image;
      int64_t laterTaps = window.taps();
      bool isInside = true;
      for (int index = 0; index < cpu::kWindowAxes; ++index) {
        const cpu::WindowAxis& axis = window.axes[index];
        laterTaps /= axis.kernel;
        const int64_t at = axis.positionOf(pixel.position[index], tap / laterTaps % axis.kernel);
        isInside = isInside && at >= 0 && at < axis.input;
        source = source * axis.input + at;
      }
      for (int64_t channel = 0; isInside && channel < groupInputs; ++channel) {
        sum += loadNumber(x, source * groups * groupInputs + firstChannel + channel) *
               loadNumber(weights, (output * window.taps() + tap) * groupInputs + channel);
      }
    }
    return sum;
  }

  const fb::Convolution& fields_;
  runtime::ConvolutionOperands operands_;
};

/// It reads its mask through the code that the device's kernels use.
class PlainOrderedAttention final : public runtime::Thunk {
 public:
  explicit PlainOrderedAttention(const fb::Attention& fields) : fields_(fields) {}

  void bind(runtime::Binder& binder) override {
    operands_ = runtime::bindAttentionOperands(fields_, binder);
    mask_.emplace(fields_, operands_.shape, binder);
  }

  void run(runtime::Executor& /*executor*/) override {
    const cpu::AttentionShape& shape = operands_.shape;
    for (int64_t row = 0; row < shape.batch * shape.heads * shape.queries; ++row) {
      const int64_t heads = row / shape.queries;
      attend(heads / shape.heads, heads % shape.heads, row % shape.queries);
    }
  }

 private:
  static int64_t rowOf(const runtime::BoundOperand& operand, int64_t batch, int64_t head,
                       int64_t position) {
    return batch * operand.strides[0] + head * operand.strides[1] + position * operand.strides[2];
  }

  double scoreOf(double product, float masking) const {
    double score = product * fields_.scale();
    if (fields_.cap() != 0) score = fields_.cap() * std::tanh(score / fields_.cap());
    return (fields_.maskReplaces() ? masking != 0 : masking <= -1e30F) ? masking : score + masking;
  }

  void attend(int64_t batch, int64_t head, int64_t query) const {
    const auto& [q, k, v, y, shape, keyCount] = operands_;
    const int64_t keyHead = head / (shape.heads / shape.keyHeads);
    const auto* count = keyCount.getOrNull<int64_t>();
    std::vector<double> weights(std::clamp<int64_t>(count ? *count : shape.keys, 0, shape.keys));
    const cuda::OrderedMask mask = mask_->resolve();
    double greatest = -std::numeric_limits<double>::infinity();
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      double product = 0;
      for (int64_t step = 0; step < shape.depth; ++step) {
        product += loadNumber(q, rowOf(q, batch, head, query) + step) *
                   loadNumber(k, rowOf(k, batch, keyHead, key) + step);
      }
      weights[key] = scoreOf(product, mask.at(batch, head, query, key));
      greatest = std::max(greatest, weights[key]);
    }
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - greatest);
    const bool isZero = weights.empty() || (fields_.zeroesNan() && !(total > 0));
    for (int64_t column = 0; column < shape.valueDepth; ++column) {
      double sum = 0;
      for (int64_t key = 0; key < std::ssize(weights); ++key) {
        sum += weights[key] * loadNumber(v, rowOf(v, batch, keyHead, key) + column);
      }
      storeNumber(y, rowOf(y, batch, head, query) + column, isZero ? 0 : sum / total);
    }
  }

  const fb::Attention& fields_;
  runtime::AttentionOperands operands_;
  std::optional<runtime::BoundOrderedMask> mask_;
};

/// Null where the CPU's thunk will do.
inline std::unique_ptr<runtime::Thunk> makePlainThunk(const fb::Thunk& thunk) {
  if (const auto* fields = thunk.kind_as_MatMul()) {
    const auto type = static_cast<ElementType>(fields->y()->elementType());
    return type != computeTypeOf(type) ? std::make_unique<PlainMatMul>(*fields) : nullptr;
  }
  if (const auto* fields = thunk.kind_as_Convolution()) {
    return std::make_unique<PlainConvolution>(*fields);
  }
  const auto* fields = thunk.kind_as_Attention();
  if (fields == nullptr || fields->maskProgram() == nullptr) return nullptr;
  return std::make_unique<PlainOrderedAttention>(*fields);
}

}  // namespace rlx::testing
