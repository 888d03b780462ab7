#include "compiler/onnx/graph/item_loop.h"

#include <algorithm>
#include <optional>

#include "compiler/error.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler {
namespace {

/// Abandons a body that was built on a form of a carry that proved too narrow.
struct FormChanged : std::exception {};

struct Carry {
  Item initial;
  /// Empty while the carry is guessed to be a sequence that the body only appends to.
  std::optional<ItemForm> form;
  int64_t appendedEachTrip = 0;
};

class ItemLoop {
 public:
  ItemLoop(Builder& b, const Items& carries, const ItemLoopBody& body) : b_(b), body_(body) {
    for (const Item& item : carries) {
      const bool isSequence = std::holds_alternative<Sequence>(item.content) && !item.isPresent;
      carries_.push_back({item, isSequence ? std::nullopt : std::optional(formOf(item))});
    }
  }

  LoopResults build(Dim maxTrips, bool conditional) {
    // Each failure makes a carry more general, which can happen only a few times.
    while (true) {
      try {
        return attempt({.maxTrips = maxTrips, .conditional = conditional});
      } catch (const FormChanged&) {
        continue;
      } catch (const WholeSequenceNeeded& wrong) {
        const auto carry = std::ranges::find(carries_, wrong.guess,
                                             [](const Carry& one) -> const void* { return &one; });
        if (carry == carries_.end()) throw;
        carry->form = formOf(carry->initial);
      }
    }
  }

 private:
  LoopResults attempt(LoopInputs inputs) {
    for (const Carry& carry : carries_) {
      if (carry.form) flattenItem(b_, carry.initial, *carry.form, inputs.carries);
    }
    firstInnerSymbol_ = b_.newSymbol().id();
    const Values values =
        buildLoop(b_, inputs, [&](Value trip, const Values& carried, const Values& /*rows*/) {
          return flattenResults(body_(trip, takeCarries(carried)));
        });

    std::span<const Value> stacks = std::span(values).subspan(inputs.carries.size());
    LoopResults results{takeCarries(values)};
    for (size_t index = 0; index < carries_.size(); ++index) {
      const Carry& carry = carries_[index];
      if (carry.form) continue;
      results.carries[index] = carry.initial;
      if (carry.appendedEachTrip == 0) continue;
      Shape shape(stacks.front().shape().begin() + 1, stacks.front().shape().end());
      shape.front() = stacks.front().dim(0) * carry.appendedEachTrip;
      const StackedSequence added{reshape(b_, stacks.front(), shape)};
      results.carries[index] = joined(b_, carry.initial.sequence(), added);
      stacks = stacks.subspan(1);
    }
    results.rows.assign(stacks.begin(), stacks.end());
    return results;
  }

  Items takeCarries(std::span<const Value> values) const {
    Items items;
    for (const Carry& carry : carries_) {
      if (carry.form) {
        items.push_back(takeItem(*carry.form, values));
      } else {
        items.emplace_back(AppendedSequence{&carry, {elementOf(carry.initial.sequence())}});
      }
    }
    return items;
  }

  /// The carries, then what is appended to sequences, then the body's own rows.
  Values flattenResults(const LoopResults& results) {
    Values values;
    Values rows;
    bool hasChanged = false;
    for (size_t index = 0; index < carries_.size(); ++index) {
      Carry& carry = carries_[index];
      const Item& next = results.carries.at(index);
      if (!carry.form) {
        const Values& tail = appendedTo(carry, next);
        carry.appendedEachTrip = std::ssize(tail);
        if (!tail.empty()) rows.push_back(stack(b_, tail, 0));
        continue;
      }
      const ItemForm form = commonCarriedForm(*carry.form, formOf(next));
      hasChanged = hasChanged || form != carry.form;
      carry.form = form;
      flattenItem(b_, next, form, values);
    }
    if (hasChanged) throw FormChanged();
    values.insert(values.end(), rows.begin(), rows.end());
    values.insert(values.end(), results.rows.begin(), results.rows.end());
    return values;
  }

  /// Throws unless the trip only appended tensors of one shape that is the same on every trip.
  const Values& appendedTo(const Carry& carry, const Item& next) const {
    const auto* end = std::get_if<AppendedSequence>(std::get_if<Sequence>(&next.content));
    if (end == nullptr || end->guess != &carry) throw WholeSequenceNeeded(&carry);
    const auto isInner = [&](Dim symbol) { return symbol.id() > firstInnerSymbol_; };
    const auto varies = [&](Dim extent) { return std::ranges::any_of(symbolsOf(extent), isInner); };
    const Values& tensors = end->tail.tensors;
    for (const Value tensor : tensors) {
      if (tensor.type() != tensors.front().type() || std::ranges::any_of(tensor.shape(), varies)) {
        throw WholeSequenceNeeded(&carry);
      }
    }
    return tensors;
  }

  Builder& b_;
  const ItemLoopBody& body_;
  std::vector<Carry> carries_;
  uint32_t firstInnerSymbol_ = 0;
};

}  // namespace

LoopResults buildItemLoop(Builder& b, Dim maxTrips, bool conditional, const Items& carries,
                          const ItemLoopBody& body) {
  return ItemLoop(b, carries, body).build(maxTrips, conditional);
}

}  // namespace rlx::compiler
