#include "compiler/plan/expression_table.h"

#include <optional>

#include "compiler/ir/dims/polynomial.h"

namespace rlx::compiler {

uint32_t ExpressionTable::expression(Dim dim) {
  if (const auto found = expressionsByDim_.find(dim); found != expressionsByDim_.end()) {
    return found->second;
  }
  uint32_t index = 0;
  if (dim.isConstant()) {
    index = add(fb::Operation::Constant, {}, dim.constant());
  } else if (dim.isSymbol()) {
    index = add(fb::Operation::Symbol, {}, symbol(dim));
  } else {
    index = addPolynomial(dim);
  }
  return expressionsByDim_[dim] = index;
}

uint32_t ExpressionTable::symbol(Dim dim) {
  const auto [entry, isNew] = symbolIndices_.try_emplace(dim, symbols_.size());
  if (isNew) symbols_.push_back(dim);
  return entry->second;
}

uint32_t ExpressionTable::add(fb::Operation operation, std::array<uint32_t, 3> arguments,
                              int64_t value) {
  const auto [first, second, third] = arguments;
  const auto [entry, isNew] = expressionsByContent_.try_emplace(
      {static_cast<int64_t>(operation), first, second, third, value}, expressions_.size());
  if (isNew) expressions_.emplace_back(value, first, second, third, operation);
  return entry->second;
}

uint32_t ExpressionTable::addPolynomial(Dim dim) {
  // Terms are added in pairs, so that a long sum stays shallow.
  std::vector<uint32_t> terms;
  for (const Term& term : dim.polynomial()->terms) {
    std::optional<uint32_t> result;
    const auto multiplyBy = [&](uint32_t factor) {
      result = result ? add(fb::Operation::Multiply, {*result, factor}) : factor;
    };
    for (const Atom* factor : term.factors) multiplyBy(addAtom(*factor));
    if (term.coefficient != 1 || !result) multiplyBy(expression(term.coefficient));
    terms.push_back(*result);
  }
  for (size_t next = 0; next + 1 < terms.size(); next += 2) {
    terms.push_back(add(fb::Operation::Add, {terms[next], terms[next + 1]}));
  }
  return terms.back();
}

uint32_t ExpressionTable::addAtom(const Atom& atom) {
  std::vector<uint32_t> arguments;
  arguments.reserve(atom.arguments.size());
  for (const Dim argument : atom.arguments) arguments.push_back(expression(argument));
  const auto binary = [&](fb::Operation operation) {
    return add(operation, {arguments[0], arguments[1]});
  };
  switch (atom.kind) {
    case AtomKind::Symbol: return expression(*sumOf({{1, {&atom}}}));
    case AtomKind::Multiply: return binary(fb::Operation::Multiply);
    case AtomKind::FloorDivide: return binary(fb::Operation::FloorDivide);
    case AtomKind::Modulo: return binary(fb::Operation::Modulo);
    case AtomKind::Min: return binary(fb::Operation::Min);
    case AtomKind::Max: return binary(fb::Operation::Max);
    case AtomKind::Equal: return binary(fb::Operation::Equal);
    case AtomKind::Less: return binary(fb::Operation::Less);
    case AtomKind::Select:
      return add(fb::Operation::Select, {arguments[0], arguments[1], arguments[2]});
    case AtomKind::Broadcast: break;
  }
  uint32_t result = arguments.front();
  for (size_t index = 1; index < arguments.size(); ++index) {
    const uint32_t isOne = add(fb::Operation::Equal, {result, expression(1)});
    result = add(fb::Operation::Select, {isOne, arguments[index], result});
  }
  return result;
}

}  // namespace rlx::compiler
