#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/dims/dim.h"
#include "kernels/element_type.h"

namespace rlx::compiler {

struct Node;
struct Region;

struct Type {
  ElementType element = ElementType::Float32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  /// As "float32[batch, 3]".
  std::string text() const { return std::string(nameOf(element)) + shapeText(shape); }
  bool operator==(const Type&) const = default;
};

struct ValueData {
  Type type;
  Node* producer;  ///< Null for a region's parameter.
  Region* region;
  uint32_t position;  ///< Among the producer's results, or the region's parameters.
  uint32_t id;        ///< Unique in its graph, and below Graph::valueCount().
};

/// A handle to an SSA value, valid as long as its graph. The null value is an absent operand.
class Value {
 public:
  Value() = default;
  explicit Value(const ValueData* data) : data_(data) {}

  explicit operator bool() const { return data_ != nullptr; }
  bool operator==(const Value&) const = default;

  const Type& type() const { return data_->type; }
  ElementType element() const { return type().element; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  /// A negative axis counts from the end. Throws CompileError for one out of range.
  Dim dim(int axis) const;
  Dim count() const { return product(shape()); }

  const Node* producer() const { return data_->producer; }
  const Region* region() const { return data_->region; }
  uint32_t position() const { return data_->position; }
  uint32_t id() const { return data_->id; }

 private:
  const ValueData* data_ = nullptr;
};

using Values = std::vector<Value>;
using Types = std::vector<Type>;

Types typesOf(std::span<const Value> values);

/// `axis` counted from the front. Throws CompileError for one outside [-rank, rank).
int normalizeAxis(int64_t axis, int rank);

}  // namespace rlx::compiler
