// What an ONNX name stands for, and how that passes through the IR's branches and loops, which
// know only tensors.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/onnx/graph/sequence.h"

namespace rlx::compiler {

/// A tensor, a sequence or nothing. An optional that is known to be full is just its content, and
/// one that is known to be empty is the same as an absent input.
struct Item {
  Item() = default;
  /// A null value makes an absent item.
  Item(Value tensor) {
    if (tensor) content = tensor;
  }
  Item(Sequence sequence) : content(std::move(sequence)) {}

  bool isAbsent() const { return std::holds_alternative<std::monostate>(content); }
  bool isTensor() const { return std::holds_alternative<Value>(content) && !isPresent; }
  /// These throw CompileError for an item of another kind.
  Value tensor() const;
  const Sequence& sequence() const;

  std::variant<std::monostate, Value, Sequence> content;
  /// A bool scalar for an optional that only a run knows to be full; otherwise null.
  Value isPresent;
};

using Items = std::vector<Item>;

/// A way to hold an item in tensors of fixed number, type and rank.
struct ItemForm {
  enum class Kind : uint8_t { Absent, Tensor, List, Packed };

  Kind kind = Kind::Absent;
  ElementType element = ElementType::Float32;
  std::vector<int> ranks;  ///< Of each tensor of a list; otherwise the only one.
  bool hasPresence = false;

  bool operator==(const ItemForm&) const = default;
};

ItemForm formOf(const Item& item);
/// A form that holds items of either. Throws RankConflict where there is none.
ItemForm commonForm(const ItemForm& a, const ItemForm& b);
/// The same for a loop's carry, where a sequence may come to hold tensors of several ranks.
ItemForm commonCarriedForm(ItemForm a, ItemForm b);

/// Appends the tensors that hold `item` in `form`, which is its own or a common one.
void flattenItem(Builder& b, const Item& item, const ItemForm& form, Values& values);
/// The reverse: it takes its tensors off the front of `values`.
Item takeItem(const ItemForm& form, std::span<const Value>& values);

}  // namespace rlx::compiler
