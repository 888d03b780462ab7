// Tensors of strings. Whatever only moves elements takes them as it takes numbers, and nothing else
// does but the primitives of text.h and lookup.h. No string ever becomes an integer, so a plan can
// give its constants handles of its own.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// An element of a constant is the string's number in a table that all graphs share, and that only
/// grows. Equal strings have equal numbers, and the empty one has 0.
Tensor stringTensor(Extents shape, std::span<const std::string_view> strings);
Tensor stringVector(std::span<const std::string> strings);
/// In row-major order. The views stay valid for good.
std::vector<std::string_view> stringsOf(const Tensor& tensor);

/// Of rank 0.
Value stringScalar(Builder& b, std::string_view string);

inline bool isString(Value value) {
  return value && value.element() == ElementType::String;
}

/// Throws CompileError if the primitive would take handles for numbers, or numbers for handles.
void requireStringsSuit(const Op& op, const Values& operands, const Types& results);
/// Throws CompileError, naming the input or the node, if the graph has strings.
void refuseStringsOnDevice(const Graph& graph);

// With NumPy's broadcasting. `equal` and `where` come here for strings.
Value equalStrings(Builder& b, Value x, Value y);
Value selectStrings(Builder& b, Value condition, Value whenTrue, Value whenFalse);
/// The int64 that is ordered as the strings' bytes are.
Value rankStrings(Builder& b, Value x);
/// As ONNX's Cast, where one of the types is string.
Value convertStrings(Builder& b, Value x, ElementType element);

}  // namespace rlx::compiler
