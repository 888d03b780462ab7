// Lists of sizes and axes that operators take as inputs, whose entries may be known only at run
// time.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "compiler/compose/sizes.h"
#include "compiler/onnx/graph/node.h"

namespace rlx::compiler {

/// The elements of an integer input, as readDims gives them.
Shape inputDims(const OnnxNode& node, Builder& b, size_t index);
/// The only element of an integer input.
Dim inputDim(const OnnxNode& node, Builder& b, size_t index);
/// A list that was the attribute `name` until it became an input in `inputSince`. Empty where the
/// node doesn't give it.
std::optional<Shape> attributeOrInputDims(const OnnxNode& node, Builder& b, std::string_view name,
                                          size_t index, int inputSince);

/// A value with one element, at rank 0. Exporters often give such inputs rank 1.
Value scalarInput(const OnnxNode& node, Builder& b, size_t index);

/// Requires each to be in range and listed once, and counts them from the front.
Shape normalizeAxisDims(Builder& b, const Shape& axes, int rank);
/// For each axis below `rank`: the entry of `values` at which `axes` lists it, or else `fallback`.
/// The axes are normalized.
Shape spreadOverAxes(const Shape& axes, const Shape& values, int rank, Dim fallback);
/// 0, 1, 2 and so on.
Shape leadingAxes(size_t count);

}  // namespace rlx::compiler
