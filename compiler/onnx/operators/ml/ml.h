// What the importers of ai.onnx.ml share.
#pragma once

#include <span>
#include <string_view>

#include "compiler/compose/term.h"
#include "compiler/onnx/graph/node.h"

namespace rlx::compiler {

/// Input 0 as [rows, features].
Value rowsOf(const OnnxNode& node, Builder& b);
/// The same in float64.
Term featuresOf(const OnnxNode& node, Builder& b);

/// The float list `name`, or the tensor `name`_as_tensor. Empty where there is neither.
std::vector<double> numbersOf(const OnnxNode& node, std::string_view name);

Term realVector(Builder& b, std::span<const double> values,
                ElementType element = ElementType::Float64);

/// The list of integers of one attribute or, if that has none, the strings of the other.
Tensor keysOf(const OnnxNode& node, std::string_view integers, std::string_view strings);

enum class PostTransform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// From the word in the attribute post_transform.
PostTransform postTransformOf(const OnnxNode& node);
/// Of scores [rows, classes].
Term transformed(Term scores, PostTransform transform);

/// The length of the attribute `name` or, where the labels are words, of classlabels_strings.
int64_t classCount(const OnnxNode& node, std::string_view name);

/// A classifier's outputs: for each row the label, in the attribute `name`, of the greatest of
/// `ranks`; and the scores after the node's transform.
Values classify(const OnnxNode& node, std::string_view name, Term ranks, Term scores);

/// [rows, 2] from a margin [rows, 1] in favour of the second class.
Term bothSides(Term margin);

}  // namespace rlx::compiler
