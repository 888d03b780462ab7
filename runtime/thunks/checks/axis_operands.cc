#include "runtime/thunks/checks/axis_operands.h"

#include <cinttypes>
#include <cmath>

#include "kernels/cpu/ordering/keys.h"

namespace rlx::runtime {
namespace {

template <typename Fields>
LineOperands bindAlike(const Fields& fields, Binder& binder) {
  const LineOperands lines{binder.denseInput(fields.x()), binder.denseOutput(fields.y())};
  require(lines.y.type == lines.x.type && lines.y.hasShapeOf(lines.x), "a result like its operand");
  return lines;
}

BoundOperand bindOrderable(Binder& binder, const fb::Operand* operand) {
  const BoundOperand x = binder.denseInput(operand);
  require(cpu::isOrderable(x.type), "a type that can be ordered");
  return x;
}

BoundOperand bindIntegers(Binder& binder, const fb::Operand* operand) {
  const BoundOperand result = binder.denseOutput(operand);
  require(result.type == ElementType::Int64, "an int64 result");
  return result;
}

}  // namespace

LineOperands bindLines(const fb::Reduce& fields, Binder& binder) {
  const BoundOperand x = binder.denseInput(fields.x());
  const BoundOperand y = binder.denseOutput(fields.y());
  require(isValid(static_cast<Reduction>(fields.reduction())), "a known reduction");
  require(fields.firstAxis() <= fields.endAxis() && fields.endAxis() <= x.rank, "a run of axes");
  AxisShape shape;
  for (int axis = 0; axis < x.rank; ++axis) {
    int64_t& later = axis < fields.endAxis() ? shape.axis : shape.inner;
    (axis < fields.firstAxis() ? shape.outer : later) *= x.shape[axis];
  }
  require(y.count == shape.outer * shape.inner, "a result for each reduced line");
  require(y.type == x.type || y.type == computeTypeOf(x.type), "a reduction's result type");
  return {x, y, shape};
}

LineOperands bindLines(const fb::Cumulative& fields, Binder& binder) {
  require(hasRunningForm(static_cast<Reduction>(fields.reduction())), "a known running reduction");
  LineOperands lines = bindAlike(fields, binder);
  lines.shape = lines.x.around(fields.axis());
  return lines;
}

LineOperands bindLines(const fb::Softmax& fields, Binder& binder) {
  LineOperands lines = bindAlike(fields, binder);
  require(isFloat(lines.x.type), "a softmax of floats");
  lines.shape = lines.x.around(fields.axis());
  return lines;
}

LineOperands bindLines(const fb::ArgReduce& fields, Binder& binder) {
  const BoundOperand x = bindOrderable(binder, fields.x());
  const BoundOperand indices = bindIntegers(binder, fields.indices());
  const AxisShape shape = x.around(fields.axis());
  require(indices.count == shape.outer * shape.inner, "an index for each line");
  require(shape.axis > 0 || indices.count == 0, "lines that are not empty");
  return {x, indices, shape};
}

NormOperands bindLines(const fb::Norm& fields, Binder& binder) {
  LineOperands lines = bindAlike(fields, binder);
  require(isFloat(lines.x.type), "a norm of floats");
  lines.shape = lines.x.around(lines.x.rank - 1);
  const auto bindRow = [&](const fb::Operand* operand) {
    if (operand == nullptr) return Address{};
    const BoundOperand row = binder.denseInput(operand);
    require(row.type == lines.x.type && row.count == lines.shape.axis,
            "a scale or bias for each column");
    return row.address;
  };
  return {lines, bindRow(fields.scale()), bindRow(fields.bias())};
}

TopKOperands bindTopKOperands(const fb::TopK& fields, Binder& binder, int64_t longestAxis) {
  const BoundOperand x = bindOrderable(binder, fields.x());
  const BoundOperand values = binder.denseOutput(fields.values());
  const BoundOperand indices = bindIntegers(binder, fields.indices());
  const AxisShape shape = x.around(fields.axis());
  const AxisShape kept = values.around(fields.axis());
  require(values.type == x.type && indices.hasShapeOf(values), "an index for each value");
  require(kept.outer == shape.outer && kept.inner == shape.inner && kept.axis <= shape.axis,
          "the start of each line");
  if (shape.axis > longestAxis) {
    fail(RLX_RUN_FAILED,
         "an axis of %" PRId64 " elements is too long to sort: the limit is %" PRId64, shape.axis,
         longestAxis);
  }
  return {{x, values, shape}, indices.address, kept.axis};
}

HistogramOperands bindHistogramOperands(const fb::Histogram& fields, Binder& binder) {
  require(std::isfinite(fields.max() - fields.min()) && fields.min() <= fields.max(),
          "a finite range");
  const HistogramOperands operands{bindOrderable(binder, fields.x()),
                                   bindIntegers(binder, fields.counts())};
  require(operands.counts.count > 0, "at least one bin");
  return operands;
}

BoundOperand bindDraws(const fb::Random& fields, Binder& binder) {
  const BoundOperand y = binder.denseOutput(fields.y());
  require(y.type == ElementType::Float32 || y.type == ElementType::Float64,
          "draws of float32 or float64");
  return y;
}

SampleOperands bindSampleOperands(const fb::Sample& fields, Binder& binder,
                                  int64_t largestVocabulary) {
  const BoundOperand logits = binder.denseInput(fields.logits());
  const BoundOperand tokens = binder.denseOutput(fields.tokens());
  const AxisShape rows = logits.around(logits.rank - 1);
  const AxisShape draws = tokens.around(tokens.rank - 1);
  require(isFloat(logits.type) && tokens.type == ElementType::Int64 && draws.outer == rows.outer,
          "int64 tokens for each row of logits");
  if (rows.axis > largestVocabulary) {
    fail(RLX_RUN_FAILED, "%" PRId64 " tokens are too many to draw from: the limit is %" PRId64,
         rows.axis, largestVocabulary);
  }
  const auto bindOption = [&](const fb::Operand* operand, ElementType type, int64_t count = 1) {
    const BoundOperand option = binder.denseInput(operand);
    require(option.type == type && option.count == count, "options of sampling that fit");
    return option.address;
  };
  const bool hasRowTemperatures = binder.input(fields.temperature()).count != 1;
  SampleOperands bound{.logits = logits,
                       .temperature = bindOption(fields.temperature(), ElementType::Float32,
                                                 hasRowTemperatures ? rows.outer : 1),
                       .topK = bindOption(fields.topK(), ElementType::Int64),
                       .topP = bindOption(fields.topP(), ElementType::Float32),
                       .tokens = tokens.address,
                       .rows = rows.outer,
                       .vocabulary = rows.axis,
                       .draws = draws.axis,
                       .hasRowTemperatures = hasRowTemperatures};
  if (fields.minP() != nullptr) bound.minP = bindOption(fields.minP(), ElementType::Float32);
  if (fields.rowNumbers() != nullptr || fields.rowSeeds() != nullptr) {
    bound.rowNumbers = bindOption(fields.rowNumbers(), ElementType::Int64, rows.outer);
    bound.rowSeeds = bindOption(fields.rowSeeds(), ElementType::Int64, rows.outer);
    bound.step = bindOption(fields.step(), ElementType::Int64);
  }
  return bound;
}

}  // namespace rlx::runtime
