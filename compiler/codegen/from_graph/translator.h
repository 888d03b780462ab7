// Turns the nodes of a graph into statements of a nest. Views, gathers and elementwise work stay
// recipes until something needs them; every other node writes its result to memory at once.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "compiler/codegen/arrays/sweep.h"
#include "compiler/codegen/generate.h"
#include "compiler/codegen/items.h"

namespace rlx::compiler::codegen {

class Translator {
 public:
  /// Gives the memory that a value is best computed into. Nothing reads it until then.
  using Wish = std::function<Array()>;

  Translator(KernelWriter& writer, const Boundary& boundary, ItemAxes items)
      : writer_(writer), boundary_(boundary), items_(std::move(items)) {}

  KernelWriter& writer() const { return writer_; }
  /// Translates the node that the kernel is for.
  void translateRoot(const Node& node);
  /// Of the root; empty for another value.
  std::optional<Array> outputOf(Value result);
  bool carriesAreInPlace() const { return boundary_.carriesAreInPlace; }
  const ItemAxes& items() const { return items_; }
  /// The node whose result the calls only contribute to, if any.
  bool isReducedAcrossCalls(const Node& node) const { return &node == reducedAcrossCalls_; }

  /// Whether it is the result of a Concat that is not made; see pieces.h.
  bool isDissolved(Value value) const { return scopes_.back().dissolved.contains(value.id()); }
  Array arrayOf(Value value);
  /// In memory.
  Array stored(Value value);
  /// Of a value of one element.
  Ref scalarOf(Value value);
  Domain domainOf(Value value) const { return {value.shape(), items_.of(value)}; }

  /// New dense memory for the domain.
  Array temporary(ElementType element, const Domain& domain);
  /// What `temporary` gives, but at another address.
  Array denseAt(Ref address, ElementType element, const Domain& domain);
  Array evaluated(const Array& array, const Domain& domain);
  void copy(const Domain& domain, const Array& target, const Array& source);

  void define(Value value, Array array);
  /// Defines the results of a node by a recipe, which is evaluated now unless it is read only once.
  void defineLazily(const Values& results, const Expression& expression);
  /// Defines a result as memory for its node to fill.
  Array fresh(Value result);
  /// The memory of an operand that the current node may overwrite, if there is such.
  /// A node that `mayRepeat` uses of it keeps them in order by itself.
  std::optional<Array> takeOver(Value operand, bool mayRepeat = false);
  /// Lets the current region treat memory that was taken over for it as that of its own value.
  void adopt(Value value, const Array& memory);
  /// Defines a result as memory that starts out like `source`.
  Array updated(Value result, Value source);
  /// Lets the nodes of the current region overwrite this memory once nothing needs it.
  void own(const Array& memory);
  void wish(Value value, const Region& region, Wish where);

  /// `start` defines the parameters, and `finish` uses the results.
  void translateRegion(const Region& region, const std::function<void()>& start,
                       const std::function<void()>& finish);

 private:
  struct Use {
    const Node* user;  ///< Null: as a result of the region.
    size_t position;
  };
  struct Scope {
    std::unordered_map<uint32_t, std::vector<Use>> uses;
    std::unordered_set<uint32_t> dissolved;
    Values defined;
    Refs owned;
    size_t position = 0;
  };

  void translateNode(const Node& node);
  Array input(Value value);
  Array constantArray(Value value);
  Array outputAt(size_t index);
  Shape denseStridesOf(const Domain& domain) const;
  int readsOf(Value value) const;
  bool isNeededAfter(Value value, size_t position) const;

  KernelWriter& writer_;
  const Boundary& boundary_;
  ItemAxes items_;
  const Node* root_ = nullptr;
  const Node* reducedAcrossCalls_ = nullptr;
  std::unordered_map<uint32_t, Array> arrays_;
  std::unordered_map<uint32_t, Array> inputs_;
  std::unordered_map<uint32_t, Wish> wishes_;
  std::vector<Scope> scopes_;
};

// Each takes the nodes of one family, and gives false for any other.
bool translateElements(Translator& translator, const Node& node);
bool translateMovement(Translator& translator, const Node& node);
bool translateIndexing(Translator& translator, const Node& node);
bool translateReduction(Translator& translator, const Node& node);
bool translateAlgebra(Translator& translator, const Node& node);
bool translateControl(Translator& translator, const Node& node);

/// For a Reduce across calls: makes `target` of the parts that they left.
void combineParts(Translator& translator, const Node& node, const Array& target);

}  // namespace rlx::compiler::codegen
