#include "compiler/onnx/graph/item.h"

#include <algorithm>

#include "compiler/ir/ops/constants.h"
#include "compiler/onnx/graph/errors.h"

namespace rlx::compiler {
namespace {

using Kind = ItemForm::Kind;

std::string_view kindText(const Item& item) {
  if (item.isAbsent()) return "nothing";
  if (item.isPresent) return "an optional";
  return item.isTensor() ? "a tensor" : "a sequence";
}

std::string formText(const ItemForm& form) {
  if (form.kind == Kind::Tensor) return text("{} of rank {}", nameOf(form.element), form.ranks[0]);
  return text("a sequence of {} of ranks {}", nameOf(form.element),
              shapeText(Shape(form.ranks.begin(), form.ranks.end())));
}

/// What an empty optional holds, where it may also be full.
Item placeholder(Builder& b, const ItemForm& form) {
  ListSequence list{form.element};
  if (form.kind == Kind::Packed) return Sequence(list);
  for (const int rank : form.ranks) {
    list.tensors.push_back(constant(b, Tensor::allocate(form.element, Extents(rank, 0))));
  }
  return form.kind == Kind::Tensor ? Item(list.tensors.front()) : Item(Sequence(list));
}

int highestRankOf(const ItemForm& form) {
  return form.ranks.empty() ? 0 : std::ranges::max(form.ranks);
}

Value take(std::span<const Value>& values) {
  const Value first = values.front();
  values = values.subspan(1);
  return first;
}

}  // namespace

Value Item::tensor() const {
  if (!isTensor()) fail("{} is given where a tensor is needed", kindText(*this));
  return std::get<Value>(content);
}

const Sequence& Item::sequence() const {
  const auto* sequence = std::get_if<Sequence>(&content);
  if (sequence == nullptr || isPresent) {
    fail("{} is given where a sequence is needed", kindText(*this));
  }
  return *sequence;
}

ItemForm formOf(const Item& item) {
  if (item.isAbsent()) return {};
  const bool hasPresence = static_cast<bool>(item.isPresent);
  if (const auto* tensor = std::get_if<Value>(&item.content)) {
    return {Kind::Tensor, tensor->element(), {tensor->rank()}, hasPresence};
  }
  const auto& sequence = std::get<Sequence>(item.content);
  const auto* list = std::get_if<ListSequence>(&sequence);
  if (list == nullptr) return {Kind::Packed, elementOf(sequence), {rankOf(sequence)}, hasPresence};
  ItemForm form{Kind::List, list->element, {}, hasPresence};
  for (const Value tensor : list->tensors) form.ranks.push_back(tensor.rank());
  return form;
}

ItemForm commonForm(const ItemForm& a, const ItemForm& b) {
  if (a == b) return a;
  ItemForm common = a.kind == Kind::Absent ? b : a;
  const bool isOneAbsent = a.kind == Kind::Absent || b.kind == Kind::Absent;
  common.hasPresence = a.hasPresence || b.hasPresence || isOneAbsent;
  if (isOneAbsent) return common;

  const std::string both =
      text("a value is {} in one case and {} in another", formText(a), formText(b));
  if (a.element != b.element || (a.kind == Kind::Tensor) != (b.kind == Kind::Tensor))
    fail("{}", both);
  if (a.kind == b.kind && a.ranks == b.ranks) return common;

  common.ranks.insert(common.ranks.end(), b.ranks.begin(), b.ranks.end());
  const bool fitsPacked =
      (a.kind == Kind::Packed || b.kind == Kind::Packed) && highestRankOf(a) == highestRankOf(b);
  if (!fitsPacked && std::ranges::min(common.ranks) != std::ranges::max(common.ranks)) {
    throw RankConflict(both +
                       ", but ranks must be known at compile time\n"
                       "  fix what decides between them with --dim, --shape or --const");
  }
  common.kind = Kind::Packed;
  common.ranks = {highestRankOf(common)};
  return common;
}

ItemForm commonCarriedForm(ItemForm a, ItemForm b) {
  const auto isSequence = [](Kind kind) { return kind == Kind::List || kind == Kind::Packed; };
  if (isSequence(a.kind) && isSequence(b.kind) && a.ranks != b.ranks) {
    a.kind = b.kind = Kind::Packed;
    a.ranks = b.ranks = {std::max(highestRankOf(a), highestRankOf(b))};
  }
  return commonForm(a, b);
}

void flattenItem(Builder& b, const Item& item, const ItemForm& form, Values& values) {
  if (form.kind == Kind::Absent) return;
  if (form.hasPresence) {
    const bool isFull = !item.isAbsent();
    values.push_back(item.isPresent ? item.isPresent
                                    : scalar(b, isFull ? 1 : 0, ElementType::Bool));
  }
  const Item full = item.isAbsent() ? placeholder(b, form) : item;
  if (form.kind == Kind::Tensor) {
    values.push_back(std::get<Value>(full.content));
  } else if (form.kind == Kind::List) {
    const Values& tensors = std::get<ListSequence>(std::get<Sequence>(full.content)).tensors;
    values.insert(values.end(), tensors.begin(), tensors.end());
  } else {
    const PackedSequence whole = packed(b, std::get<Sequence>(full.content), form.ranks.front());
    values.insert(values.end(), {whole.elements, whole.table});
  }
}

Item takeItem(const ItemForm& form, std::span<const Value>& values) {
  Item item;
  if (form.hasPresence) item.isPresent = take(values);
  if (form.kind == Kind::Tensor) {
    item.content = take(values);
  } else if (form.kind == Kind::List) {
    ListSequence list{form.element, Values(form.ranks.size())};
    for (Value& tensor : list.tensors) tensor = take(values);
    item.content = list;
  } else if (form.kind == Kind::Packed) {
    item.content = PackedSequence{take(values), take(values)};
  }
  return item;
}

}  // namespace rlx::compiler
