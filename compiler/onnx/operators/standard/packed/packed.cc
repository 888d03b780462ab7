// Pack and Unpack, which cut a row's stream of bits into words of another width.
#include "compiler/onnx/operators/standard/packed/packed.h"

#include <bit>
#include <limits>

#include "compiler/compose/term.h"
#include "compiler/error.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "kernels/shape.h"

namespace rlx::compiler {
namespace {

using enum ElementType;

/// The first `count` words of `toBits` in each row of words of `fromBits`, as uint64. Zeros follow
/// a row.
Term recut(Builder& b, Value x, int64_t fromBits, int64_t toBits, Dim count) {
  const Dim length = x.dim(-1);
  const Value words = withExtent(b, x, x.rank() - 1, length + 1);
  const Term start = positions(b, count, Int64) * static_cast<double>(toBits);
  const Term first = start / static_cast<double>(fromBits);
  const Term skipped = (start % static_cast<double>(fromBits)).as(Uint64);
  const auto word = [&](int64_t later) {
    const Term index = atMost(first + static_cast<double>(later), first.likeDim(length));
    return cast(b, gather(b, words, index, -1), Uint64);
  };
  Term joined(b, applyFunction(b, Function::ShiftRight, {word(0), skipped}));
  for (int64_t later = 1; later < divideRoundingUp(toBits + fromBits - 1, fromBits); ++later) {
    const Term shift = static_cast<double>(later * fromBits) - skipped;
    joined = joined | applyFunction(b, Function::ShiftLeft, {word(later), shift});
  }
  return joined & joined.likeDim(static_cast<int64_t>((uint64_t{1} << toBits) - 1));
}

/// Codes are the digits of numbers, which take `bits` each.
struct Grouping {
  int64_t radix;
  std::vector<int64_t> placeValues;
  int64_t bits;

  int64_t size() const { return std::ssize(placeValues); }
  Dim wordsFor(Dim codes, int64_t wordBits) const {
    return ceilDivide(ceilDivide(codes, size()) * bits, wordBits);
  }
};

Grouping groupingOf(const OnnxNode& node) {
  if (node.has("bits")) {
    const int64_t bits = node.integer("bits");
    if (node.has("radix") || node.has("group_size")) fail("bits excludes radix and group_size");
    if (bits < 1 || bits > 8) fail("bits is {}, but must be from 1 to 8", bits);
    return {int64_t{1} << bits, {1}, bits};
  }
  Grouping grouping{.radix = node.integer("radix")};
  const int64_t size = node.integer("group_size");
  if (grouping.radix < 2 || grouping.radix > 256 || size < 1) {
    fail("radix must be from 2 to 256, and group_size positive");
  }
  int64_t value = 1;
  for (; grouping.size() < size; value *= grouping.radix) {
    if (value > std::numeric_limits<int64_t>::max() / grouping.radix) {
      fail("{} digits of radix {} don't fit 63 bits", size, grouping.radix);
    }
    grouping.placeValues.push_back(value);
  }
  grouping.bits = std::bit_width(static_cast<uint64_t>(value - 1));
  return grouping;
}

int64_t wordBitsOf(ElementType word) {
  if (word != Uint8 && word != Uint32) fail("words are uint8 or uint32, not {}", nameOf(word));
  return traitsOf(word).bits;
}

Shape withLastExtents(Shape shape, const Shape& last) {
  shape.pop_back();
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

Value importPack(const OnnxNode& node, Builder& b) {
  TypeRule::requireElement(node.input(0), Uint8);
  const Grouping grouping = groupingOf(node);
  const ElementType word = node.elementType("output_type", Uint8);
  const int64_t wordBits = wordBitsOf(word);
  const int axis = node.axis("axis", -1);
  const Value x = moveAxis(b, node.input(0), axis, -1);
  const Dim groups = ceilDivide(x.dim(-1), grouping.size());
  const Term padded(b, withExtent(b, x, x.rank() - 1, groups * grouping.size()));
  const Term digits = padded.reshaped(withLastExtents(x.shape(), {groups, grouping.size()}));
  const Term terms = digits.as(Int64) * integerVector(b, grouping.placeValues);
  const Value numbers = squeeze(b, reduce(b, terms, Reduction::Sum, {-1}), -1);
  const Dim count = grouping.wordsFor(x.dim(-1), wordBits);
  return moveAxis(b, recut(b, numbers, grouping.bits, wordBits, count).as(word), -1, axis);
}

Value importUnpack(const OnnxNode& node, Builder& b) {
  const Grouping grouping = groupingOf(node);
  const int64_t wordBits = wordBitsOf(node.input(0).element());
  const int axis = node.axis("axis", -1);
  const Value x = moveAxis(b, node.input(0), axis, -1);
  const Dim count = asExtent(b, inputDim(node, b, 1));
  const Dim words = grouping.wordsFor(count, wordBits);
  b.require(isEqual(x.dim(-1), words), "{} codes take {} words, not {}", {count, words, x.dim(-1)});
  if (wordBits == 8 && node.has("bits")) {
    return moveAxis(b, unpackBytes(b, x, grouping.bits, count), -1, axis);
  }
  const Dim groups = ceilDivide(count, grouping.size());
  const Term numbers(b, unsqueeze(b, recut(b, x, wordBits, grouping.bits, groups).as(Int64), -1));
  const Term digits =
      numbers / integerVector(b, grouping.placeValues) % static_cast<double>(grouping.radix);
  const Term codes =
      digits.as(Uint8).reshaped(withLastExtents(x.shape(), {groups * grouping.size()}));
  return moveAxis(b, sliceAxis(b, codes, -1, 0, count), -1, axis);
}

}  // namespace

Value unpackBytes(Builder& b, Value bytes, int64_t bits, Dim count) {
  TypeRule::requireElement(bytes, Uint8);
  b.require(isAtMost(count * bits, bytes.dim(-1) * 8), "{} codes don't fit {} bytes",
            {count, bytes.dim(-1)});
  if (8 % bits != 0) return recut(b, bytes, 8, bits, count).as(Uint8);
  if (bits == 8) return sliceAxis(b, bytes, -1, 0, count);
  const Term shifts = positions(b, 8 / bits, Uint8) * static_cast<double>(bits);
  const Term shifted(b, applyFunction(b, Function::ShiftRight, {unsqueeze(b, bytes, -1), shifts}));
  const Term codes = shifted & ((1 << bits) - 1);
  const Shape shape = withLastExtents(bytes.shape(), {bytes.dim(-1) * (8 / bits)});
  return sliceAxis(b, codes.reshaped(shape), -1, 0, count);
}

Value repeatAlong(Builder& b, Value x, int axis, Dim times, Dim extent) {
  Shape merged = x.shape();
  merged[axis] = merged[axis] * times;
  Shape repeated = x.shape();
  repeated.insert(repeated.begin() + axis + 1, times);
  const Value all = reshape(b, broadcastTo(b, unsqueeze(b, x, axis + 1), repeated), merged);
  return sliceAxis(b, all, axis, 0, extent);
}

OperatorTable packedOperators() {
  return {
      {kOnnxDomain, "DequantizePacked", importDequantizePacked},
      {kOnnxDomain, "Pack", importPack},
      {kOnnxDomain, "Unpack", importUnpack},
  };
}

}  // namespace rlx::compiler
