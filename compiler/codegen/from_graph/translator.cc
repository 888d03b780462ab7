#include "compiler/codegen/from_graph/translator.h"

#include <algorithm>
#include <cstring>

#include "compiler/codegen/from_graph/pieces.h"
#include "compiler/error.h"
#include "compiler/ir/group.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/control.h"
#include "compiler/ir/ops/dense.h"
#include "compiler/ir/ops/dynamic/dynamic_slices.h"
#include "compiler/ir/ops/indexing.h"
#include "compiler/ir/ops/ordering.h"
#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"
#include "compiler/ir/program_builder.h"

namespace rlx::compiler::codegen {
namespace {

constexpr int kManyReads = 1000;
/// A tensor of no more elements is likely to live in registers.
constexpr int64_t kFewElements = 64;

bool hasFewElements(Value value) {
  return value.count().range().upper <= kFewElements;
}

int64_t bitsAt(const Tensor& dense, int64_t position) {
  int64_t bits = 0;
  const int size = elementSize(dense.type());
  std::memcpy(&bits, dense.data() + position * size, size);
  return dense.type() == ElementType::Bool && bits != 0 ? 1 : bits;
}

/// How often a node that is no view reads each element of an operand.
int readsBy(const Node& user, Value operand) {
  if (!user.regions.empty() || user.as<MatMul>() != nullptr) return kManyReads;
  const bool picks = user.as<Gather>() != nullptr || user.as<GatherTuples>() != nullptr ||
                     user.as<GatherElements>() != nullptr || user.as<DynamicSlice>() != nullptr;
  if (picks && operand == user.operand(0)) return kManyReads;
  if (picks || isElementwise(user))
    return operand.count() == user.result().count() ? 1 : kManyReads;
  return user.as<ArgReduce>() != nullptr || user.as<Softmax>() != nullptr ||
                 user.as<Norm>() != nullptr
             ? 2
             : 1;
}

ItemAxes itemAxesOf(const Node& node, int axis) {
  if (axis < 0) return {};
  std::optional<ItemAxes> items;
  if (node.as<Group>() != nullptr) {
    const auto& nodes = node.regions.front()->nodes;
    items = ItemAxes::endingAt(*nodes.back(), axis);
    for (auto next = nodes.rbegin() + 1; items && next != nodes.rend(); ++next) {
      items->take(**next);
    }
  } else {
    items = itemCandidates(node).at(axis);
  }
  if (!items) fail("internal error: a kernel can't be cut along its axis");
  return items->itemsPerTask() == items->items() && !items->prefersItemsLast() ? ItemAxes()
                                                                               : *items;
}

}  // namespace

Array Translator::input(Value value) {
  auto found = inputs_.find(value.id());
  if (found == inputs_.end()) {
    Values& inputs = writer_.kernel().inputs;
    const auto position = static_cast<int64_t>(root_->results.size() + inputs.size());
    inputs.push_back(value);
    const Boundary::Input place = boundary_.input(value);
    const Storage storage{writer_.add(Operation::Operand, kAddress, {}, {position}),
                          value.element(), !place.isOverwritten};
    found = inputs_.emplace(value.id(), storedArray(storage, value.shape(), place.strides)).first;
  }
  return found->second;
}

Array Translator::outputAt(size_t index) {
  const Value result = root_->results[index];
  const Ref address = writer_.add(Operation::Operand, kAddress, {}, {static_cast<int64_t>(index)});
  return storedArray({address, result.element()}, result.shape(), boundary_.resultStrides[index]);
}

std::optional<Array> Translator::outputOf(Value result) {
  if (result.producer() != root_) return {};
  return outputAt(result.position());
}

Array Translator::constantArray(Value value) {
  const Tensor& tensor = *constantOf(value);
  if (tensor.count() == 0)
    return repeatedArray(writer_.constant(value.element(), 0), value.shape());
  if (const Tensor once = tensor.withoutRepeats(); once.count() == 1 || splatOf(value)) {
    return repeatedArray(writer_.constant(value.element(), bitsAt(once, 0)), value.shape());
  }
  if (!hasFewElements(value)) return input(value);
  // Where the position is known the elements go into the code, and may never be stored.
  const auto read = [this, value, dense = tensor.dense()](std::span<const Place> places) -> Refs {
    const auto& [offset, laneStride, lanes] = places.front();
    if (!offset.known() || !laneStride.known())
      return {load(*input(value).storage, places.front())};
    std::vector<int64_t> numbers;
    for (int lane = 0; lane < lanes; ++lane) {
      const int64_t bits = bitsAt(dense, *offset.known() + lane * *laneStride.known());
      numbers.push_back(*writer_.constant(value.element(), bits).known());
    }
    if (laneStride.known() == 0) numbers.resize(1);
    const Form form = {value.element(), static_cast<int>(numbers.size())};
    return {writer_.add(Operation::Constant, form, {}, numbers)};
  };
  const Track track{writer_.index(0), denseStrides(value.shape())};
  return {{{track}, read, 1, elementSize(value.element())}, value.element(), value.shape()};
}

Array Translator::arrayOf(Value value) {
  if (const auto found = arrays_.find(value.id()); found != arrays_.end()) return found->second;
  return constantOf(value) != nullptr ? constantArray(value) : input(value);
}

Array Translator::stored(Value value) {
  if (constantOf(value) != nullptr) return input(value);
  const Array array = arrayOf(value);
  return array.storage ? array : evaluated(array, domainOf(value));
}

Ref Translator::scalarOf(Value value) {
  const Array array = arrayOf(value);
  return array.one(placesAt(writer_, Space(writer_, {}, array.tracks).offsets, nullptr, 1));
}

Shape Translator::denseStridesOf(const Domain& domain) const {
  Shape room = domain.shape;
  if (domain.itemAxis < 0) return denseStrides(room);
  const Dim items = writer_.kernel().itemsPerTask;
  const bool isLast = items_.prefersItemsLast();
  room[domain.itemAxis] = isLast ? 1 : items;
  Shape strides = denseStrides(room);
  if (!isLast) return strides;
  for (Dim& stride : strides) stride = stride * items;
  strides[domain.itemAxis] = 1;
  return strides;
}

Array Translator::denseAt(Ref address, ElementType element, const Domain& domain) {
  return storedArray({address, element}, domain.shape, denseStridesOf(domain));
}

Array Translator::temporary(ElementType element, const Domain& domain) {
  Shape room = domain.shape;
  if (domain.itemAxis >= 0) room[domain.itemAxis] = writer_.kernel().itemsPerTask;
  Ref address = writer_.allocate(product(room) * elementSize(element));
  if (domain.itemAxis >= 0) {
    // Positions are those of the whole tensor, so the call's first item must come to lie here.
    const Ref stride = writer_.size(-denseStridesOf(domain)[domain.itemAxis]);
    address = advance(address, stride * writer_.firstItem(), elementSize(element));
  }
  return denseAt(address, element, domain);
}

Array Translator::evaluated(const Array& array, const Domain& domain) {
  Array target = temporary(array.element, domain);
  assign(writer_, domain, {target}, array);
  return target;
}

void Translator::copy(const Domain& domain, const Array& target, const Array& source) {
  if (target.isSame(source)) return;
  assign(writer_, domain, {target}, source);
  // A loop's own count knows only the block of an update, and not the copy that it may need.
  constexpr int64_t kNoticeable = 4096;
  const Dim count = product(domain.shape);
  if (domain.itemAxis < 0 && count.range().upper > kNoticeable)
    writer_.countWork(writer_.size(count));
}

void Translator::define(Value value, Array array) {
  array.shape = value.shape();
  if (arrays_.insert_or_assign(value.id(), std::move(array)).second) {
    scopes_.back().defined.push_back(value);
  }
}

int Translator::readsOf(Value value) const {
  const auto found = scopes_.back().uses.find(value.id());
  if (found == scopes_.back().uses.end()) return 0;
  int reads = 0;
  for (const auto& [user, position] : found->second) {
    if (user == nullptr) {
      reads += found->second.size() > 1 ? kManyReads : 1;
    } else if (isView(*user)) {
      reads += user->as<Broadcast>() != nullptr ? kManyReads : readsOf(user->result());
    } else {
      reads += readsBy(*user, value);
    }
    reads = std::min(reads, kManyReads);
  }
  return reads;
}

void Translator::defineLazily(const Values& results, const Expression& expression) {
  constexpr int kCheap = 4;
  constexpr int kMostInlined = 256;
  const Value first = results.front();
  if (first.count() == 1) {
    const Refs offsets = Space(writer_, {}, expression.tracks).offsets;
    const Refs scalars = expression.read(placesAt(writer_, offsets, nullptr, 1));
    for (const Value result : results)
      define(result, repeatedArray(scalars[result.position()], result.shape()));
    return;
  }
  const int reads = readsOf(first);
  const bool recomputes = reads < kManyReads && expression.cost <= kCheap && !hasFewElements(first);
  if (results.size() == 1 && ((reads <= 1 && expression.cost <= kMostInlined) || recomputes)) {
    return define(first, {expression, first.element()});
  }
  std::vector<Array> targets;
  for (const Value result : results) targets.push_back(fresh(result));
  assign(writer_, domainOf(first), targets, expression);
}

Array Translator::fresh(Value result) {
  const auto wished = wishes_.find(result.id());
  const bool isWished = wished != wishes_.end();
  Array memory = isWished ? wished->second() : temporary(result.element(), domainOf(result));
  if (!isWished) own(memory);
  define(result, memory);
  return memory;
}

void Translator::own(const Array& memory) {
  scopes_.back().owned.push_back(memory.storage->address);
}

void Translator::adopt(Value value, const Array& memory) {
  arrays_.erase(value.id());
  define(value, memory);
  own(memory);
}

void Translator::wish(Value value, const Region& region, Wish where) {
  if (value.region() == &region && !wishes_.contains(value.id()))
    wishes_[value.id()] = std::move(where);
}

bool Translator::isNeededAfter(Value value, size_t position) const {
  const auto found = scopes_.back().uses.find(value.id());
  return found != scopes_.back().uses.end() && found->second.back().position >= position;
}

std::optional<Array> Translator::takeOver(Value operand, bool mayRepeat) {
  const Scope& scope = scopes_.back();
  Array memory = arrayOf(operand);
  const auto uses = scope.uses.find(operand.id());
  if (!memory.storage || uses == scope.uses.end() || isNeededAfter(operand, scope.position + 1) ||
      (!mayRepeat && std::ranges::count(uses->second, scope.position, &Use::position) > 1)) {
    return {};
  }
  const Ref address = memory.storage->address;
  if (std::ranges::count(scope.owned, address) == 0 ||
      !memory.isSame(denseAt(address, memory.element, domainOf(operand)))) {
    return {};
  }
  // What is still to be read from there is saved first, unless that is more than a copy would be.
  Values readers;
  Dim saved = 0;
  for (const Value other : scope.defined) {
    if (other == operand || !isNeededAfter(other, scope.position)) continue;
    if (!arrays_.at(other.id()).reads(address)) continue;
    readers.push_back(other);
    saved = saved + other.count();
  }
  if (isLess(saved * 2, operand.count()) == 0) return {};
  for (const Value reader : readers) define(reader, evaluated(arrayOf(reader), domainOf(reader)));
  return memory;
}

Array Translator::updated(Value result, Value source) {
  if (const std::optional<Array> memory = takeOver(source)) {
    define(result, *memory);
    return *memory;
  }
  Array memory = fresh(result);
  copy(domainOf(result), memory, arrayOf(source));
  return memory;
}

void Translator::translateNode(const Node& node) {
  writer_.setOrigin(*node.origin);
  if (node.as<Constant>() != nullptr || (!node.results.empty() && isDissolved(node.result())))
    return;
  for (const auto family : {translateElements, translateMovement, translateIndexing,
                            translateReduction, translateAlgebra, translateControl}) {
    if (family(*this, node)) return;
  }
  fail("internal error: a {} reached the generator", node.op.name());
}

void Translator::translateRegion(const Region& region, const std::function<void()>& start,
                                 const std::function<void()>& finish) {
  Scope scope;
  // The pieces of a tensor that is cut into items would differ from call to call.
  if (items_.items() == 1) scope.dissolved = findDissolved(region);
  for (size_t position = 0; position < region.nodes.size(); ++position) {
    const Node& node = *region.nodes[position];
    if (!node.results.empty() && scope.dissolved.contains(node.result().id())) continue;
    forEachUsedValue(node, [&](Value value) {
      scope.uses[value.id()].push_back({&node, position});
      if (!scope.dissolved.contains(value.id())) return;
      for (const Value part : value.producer()->operands) {
        scope.uses[part.id()].push_back({value.producer(), position});
      }
    });
  }
  for (const Value result : region.results)
    scope.uses[result.id()].push_back({nullptr, region.nodes.size()});
  scopes_.push_back(std::move(scope));
  start();
  for (const auto& node : region.nodes) {
    translateNode(*node);
    ++scopes_.back().position;
  }
  finish();
  scopes_.pop_back();
}

void Translator::translateRoot(const Node& node) {
  root_ = &node;
  scopes_.emplace_back();
  for (const Value result : node.results) {
    wishes_[result.id()] = [this, result] { return outputAt(result.position()); };
  }
  const auto translate = [&] {
    translateNode(node);
    for (const Value result : node.results)
      copy(domainOf(result), outputAt(result.position()), arrayOf(result));
  };
  if (!items_.isReduced()) return translate();
  const Region& body = *node.regions.front();
  reducedAcrossCalls_ = body.nodes.back().get();
  const auto position =
      std::ranges::find(body.results, reducedAcrossCalls_->result()) - body.results.begin();
  writer_.when(writer_.itemCount() > 0, translate,
               [&] { combineParts(*this, *reducedAcrossCalls_, outputAt(position)); });
}

std::optional<Kernel> generate(const Node& node, int itemAxis, const Boundary& boundary,
                               size_t mostStatements) {
  try {
    KernelWriter writer(mostStatements);
    ItemAxes items = itemAxesOf(node, itemAxis);
    Kernel& kernel = writer.kernel();
    kernel.items = items.items();
    kernel.itemsPerTask = items.itemsPerTask();
    kernel.finishes = items.isReduced();
    Translator(writer, boundary, std::move(items)).translateRoot(node);
    return writer.finish();
  } catch (const NestTooLarge&) {
    return {};
  }
}

}  // namespace rlx::compiler::codegen
