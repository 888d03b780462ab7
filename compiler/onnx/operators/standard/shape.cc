// Operators that read a shape, or show the same elements in another one.
#include <algorithm>

#include "compiler/error.h"
#include "compiler/ir/dims/polynomial.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/errors.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/graph/item_case.h"
#include "compiler/onnx/registry.h"

namespace rlx::compiler {
namespace {

Value importShape(const OnnxNode& node, Builder& b) {
  const Shape& shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t given) {
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const int64_t start = position(node.integer("start", 0));
  const int64_t end = std::max(start, position(node.integer("end", rank)));
  return dimVector(b, {shape.begin() + start, shape.begin() + end});
}

Value importSize(const OnnxNode& node, Builder& b) {
  return dimScalar(b, node.input(0).count());
}

/// Whether an entry of Reshape's list may well be 0 or -1 on purpose. Any other formula is a size
/// that the exporter computed, and keeping it as it is lets equal sizes be recognized.
bool mayBeCode(Dim entry) {
  return isReadAtRunTime(entry) ||
         (entry.range().lower < 0 && asAtom(entry, AtomKind::Select) != nullptr);
}

/// Whether the extent is 0 wherever the entry is, since it has each of the entry's factors.
bool vanishesWith(Dim extent, Dim entry) {
  const Terms terms = termsOf(entry);
  return extent == entry ||
         (terms.size() == 1 && exactQuotient(extent, *sumOf({{1, terms[0].factors}})));
}

/// The entries, with the input's extent for each 0 that may be meant as a code.
Shape copyCodedZeros(Builder& b, Value x, Shape entries) {
  for (int axis = 0; axis < std::ssize(entries); ++axis) {
    Dim& entry = entries[axis];
    const Dim isZero = isEqual(entry, 0);
    if (axis >= x.rank()) {
      b.require(negation(isZero), "entry {} of the new shape is 0, but the input has no such axis",
                {axis});
    } else if (entry.isConstant() || mayBeCode(entry)) {
      entry = select(isZero, x.dim(axis), entry);
    }
  }
  return entries;
}

/// `shape` with the size that fits in the place of a given -1. Only a run in which `applies` holds
/// is checked, or may use the result.
Shape withInferredSize(Builder& b, Value x, const Shape& given, Shape shape, Dim applies) {
  Shape isInferred;
  Dim inferredCount = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool isCoded = given[axis].isConstant() || mayBeCode(given[axis]);
    isInferred.push_back(isCoded ? isEqual(given[axis], -1) : 0);
    inferredCount = inferredCount + isInferred.back();
    if (isCoded) shape[axis] = asExtent(b, select(isInferred.back(), 1, shape[axis]));
  }
  if (inferredCount == 0) return shape;

  b.require(isAtMost(inferredCount, 1), "the new shape has {} entries of -1", {inferredCount});
  const Dim others = product(shape);
  // Where the division cancels, the size is plain even if the tensor is empty.
  std::optional<Dim> rest = others != 0 ? exactQuotient(x.count(), others) : std::nullopt;
  if (!rest) {
    const Dim isSpared = either(negation(applies), isEqual(inferredCount, 0));
    b.require(either(isSpared, isLess(0, others)),
              "the new shape has both a size of 0 and a -1, which could be any size");
    rest = floorDivide(x.count(), isSpared == 0 ? others : maxOf(others, 1));
    b.require(either(isSpared, isEqual(*rest * others, x.count())),
              "{} elements can't be reshaped to a multiple of {}", {x.count(), others});
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = select(isInferred[axis], *rest, shape[axis]);
  }
  return shape;
}

Value importReshape(const OnnxNode& node, Builder& b) {
  const Shape given = inputDims(node, b, 1);
  const Value x = node.call().importer.movingSlices.forReshape(b, node.input(0), given);
  if (given.size() > kMaxRank) fail("the new rank is {}; the limit is {}", given.size(), kMaxRank);
  if (node.flag("allowzero")) return reshape(b, x, withInferredSize(b, x, given, given, 1));

  // A computed size that comes out as 0 copies an extent too. Allowing for that hides which sizes
  // are equal or constant, and the choice of a product's kernel depends on those.
  const Shape plain = copyCodedZeros(b, x, given);
  Shape copied = plain;
  Dim copies = 0;
  for (int axis = 0; axis < std::min<int>(x.rank(), std::ssize(given)); ++axis) {
    const Dim entry = given[axis];
    if (entry.isConstant() || mayBeCode(entry) || vanishesWith(x.dim(axis), entry)) continue;
    const Dim isPlain = either(negation(isEqual(entry, 0)), isEqual(x.dim(axis), 0));
    if (isPlain == 1) continue;
    if (node.call().importer.leadsToHeavyWork(node.call())) {
      b.require(isPlain,
                "entry {} of the new shape is a size of 0, which Reshape takes to mean the input's "
                "{}; export with allowzero=1",
                {axis, x.dim(axis)});
      continue;
    }
    copied[axis] = select(isEqual(entry, 0), x.dim(axis), entry);
    copies = either(copies, negation(isPlain));
  }
  Shape shape = withInferredSize(b, x, given, plain, negation(copies));
  if (copies == 0) return reshape(b, x, shape);
  const Shape withCopies = withInferredSize(b, x, given, copied, copies);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] =
        copied[axis] != plain[axis] ? copied[axis] : select(copies, withCopies[axis], shape[axis]);
  }
  return reshape(b, x, shape);
}

Value importFlatten(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  return flatten(b, x, node.integer("axis", 1) == x.rank() ? x.rank() : node.axis("axis", 1));
}

/// For each axis below `rank`, whether it is listed.
Shape axisMask(Builder& b, const Shape& axes, int rank) {
  return spreadOverAxes(normalizeAxisDims(b, axes, rank), Shape(axes.size(), 1), rank, 0);
}

/// Calls `visit` with each axis, and with its position among those that the mask leaves.
template <typename Visit>
void forEachPlace(const Shape& mask, const Visit& visit) {
  Dim place = 0;
  for (int axis = 0; axis < std::ssize(mask); ++axis) {
    visit(axis, place);
    place = place + negation(mask[axis]);
  }
}

/// Branches on whether each extent from `axis` on is 1, and goes on with the model in every case.
Items squeezeEachCase(NodeCall& call, Builder& b, Value x, int axis) {
  if (axis == x.rank()) return (*call.continuation)({x});
  const Value isOne = dimValues(b, {isEqual(x.dim(axis), 1)}, {}, ElementType::Bool);
  return buildItemCase(b, isOne, 2, [&](int64_t squeezes) {
    return squeezes != 0 ? squeezeEachCase(call, b, squeeze(b, x, axis), axis)
                         : squeezeEachCase(call, b, x, axis + 1);
  });
}

/// Without axes, the result's rank depends on which extents are 1 in a run.
Items squeezeAll(NodeCall& call, Builder& b, Value x) {
  constexpr int kMaxBranchedAxes = 3;
  call.canContinue = true;
  if (call.continuation != nullptr) return squeezeEachCase(call, b, x, 0);
  Shape shape = x.shape();
  std::erase(shape, Dim(1));
  const auto open =
      std::ranges::count_if(shape, [](Dim extent) { return isEqual(extent, 1) != 0; });
  if (open > 0 && open <= kMaxBranchedAxes && !call.importer.assumedRanks.contains(&call.spec)) {
    throw RankChoice();
  }
  for (const Dim extent : shape) {
    b.require(negation(isEqual(extent, 1)),
              text("it has no axes, so the result's rank changes where {} is 1; compile for that "
                   "case with --dim or --shape",
                   extent.text()));
  }
  return {reshape(b, x, shape)};
}

Items importSqueeze(const OnnxNode& node, Builder& b) {
  Value x = node.input(0);
  const std::optional<Shape> axes = attributeOrInputDims(node, b, "axes", 1, 13);
  // ONNX leaves an empty list open, and ONNX Runtime takes it as none.
  if (!axes || axes->empty()) return squeezeAll(node.call(), b, x);
  if (std::ssize(*axes) > x.rank()) fail("it has {} axes for {}", axes->size(), x.type().text());
  const Shape mask = axisMask(b, *axes, x.rank());
  x = node.call().importer.movingSlices.forSqueeze(b, x, mask);
  Shape shape(x.rank() - axes->size(), 1);
  forEachPlace(mask, [&](int axis, Dim place) {
    b.require(either(negation(mask[axis]), isEqual(x.dim(axis), 1)),
              "axis {} has extent {}, so it can't be squeezed", {axis, x.dim(axis)});
    for (int64_t kept = 0; kept < std::ssize(shape); ++kept) {
      shape[kept] =
          select(both(negation(mask[axis]), isEqual(place, kept)), x.dim(axis), shape[kept]);
    }
  });
  return {reshape(b, x, shape)};
}

Value importUnsqueeze(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  const std::optional<Shape> axes = attributeOrInputDims(node, b, "axes", 1, 13);
  if (!axes) fail("it has no axes as an {}", node.opset() < 13 ? "attribute" : "input");
  Shape shape(x.rank() + axes->size(), 1);
  if (shape.size() > kMaxRank) fail("the new rank is {}; the limit is {}", shape.size(), kMaxRank);
  const Shape mask = axisMask(b, *axes, static_cast<int>(shape.size()));
  forEachPlace(mask, [&](int axis, Dim place) {
    for (int kept = 0; kept < x.rank(); ++kept) {
      shape[axis] =
          select(both(negation(mask[axis]), isEqual(place, kept)), x.dim(kept), shape[axis]);
    }
  });
  return reshape(b, x, shape);
}

Value importTranspose(const OnnxNode& node, Builder& b) {
  const Value x = node.input(0);
  if (node.has("perm")) return transpose(b, x, normalizeAxes(node.integers("perm"), x.rank()));
  Permutation reversed = identityPermutation(x.rank());
  std::ranges::reverse(reversed);
  return transpose(b, x, reversed);
}

Value importExpand(const OnnxNode& node, Builder& b) {
  Shape shape = inputDims(node, b, 1);
  const Value x = withRank(b, node.input(0), std::max<int>(node.input(0).rank(), shape.size()));
  shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim from = x.dim(axis);
    const Dim to = asExtent(b, shape[axis]);
    if (from != to && from != 1 && to != 1) {
      b.require(either(isEqual(from, to), either(isEqual(from, 1), isEqual(to, 1))),
                "axis {} of extent {} can't be expanded to {}", {axis, from, to});
    }
    shape[axis] = broadcastOf(from, to);
  }
  return broadcastTo(b, x, shape);
}

Dim blockSize(const OnnxNode& node) {
  if (node.input(0).rank() != 4) fail("it takes rank 4, not {}", node.input(0).type().text());
  const int64_t size = node.integer("blocksize");
  if (size < 1) fail("its blocksize is {}, but must be positive", size);
  return size;
}

Dim exactParts(Builder& b, Dim extent, Dim size) {
  b.require(isEqual(modulo(extent, size), 0), "the extent {} is not a multiple of {}",
            {extent, size});
  return floorDivide(extent, size);
}

Value importDepthToSpace(const OnnxNode& node, Builder& b) {
  const Dim size = blockSize(node);
  const Value x = node.input(0);
  const Dim batch = x.dim(0);
  const Dim depth = exactParts(b, x.dim(1), size * size);
  const Dim height = x.dim(2);
  const Dim width = x.dim(3);
  const Value moved = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
                          ? transpose(b, reshape(b, x, {batch, size, size, depth, height, width}),
                                      {0, 3, 4, 1, 5, 2})
                          : transpose(b, reshape(b, x, {batch, depth, size, size, height, width}),
                                      {0, 1, 4, 2, 5, 3});
  return reshape(b, moved, {batch, depth, height * size, width * size});
}

Value importSpaceToDepth(const OnnxNode& node, Builder& b) {
  const Dim size = blockSize(node);
  const Value x = node.input(0);
  const Dim height = exactParts(b, x.dim(2), size);
  const Dim width = exactParts(b, x.dim(3), size);
  const Value blocks = reshape(b, x, {x.dim(0), x.dim(1), height, size, width, size});
  const bool isDepthFirst =
      node.opset() < 28 || node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
  const Permutation order =
      isDepthFirst ? Permutation{0, 3, 5, 1, 2, 4} : Permutation{0, 1, 3, 5, 2, 4};
  return reshape(b, transpose(b, blocks, order), {x.dim(0), x.dim(1) * size * size, height, width});
}

}  // namespace

OperatorTable shapeOperators() {
  return {
      {kOnnxDomain, "DepthToSpace", importDepthToSpace},
      {kOnnxDomain, "Expand", importExpand},
      {kOnnxDomain, "Flatten", importFlatten},
      {kOnnxDomain, "Reshape", importReshape},
      {kOnnxDomain, "Shape", importShape},
      {kOnnxDomain, "Size", importSize},
      {kOnnxDomain, "SpaceToDepth", importSpaceToDepth},
      {kOnnxDomain, "Squeeze", importSqueeze},
      {kOnnxDomain, "Transpose", importTranspose},
      {kOnnxDomain, "Unsqueeze", importUnsqueeze},
  };
}

}  // namespace rlx::compiler
