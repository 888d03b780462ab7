// Dims as text.
#include <string_view>

#include "compiler/ir/dims/dim.h"
#include "compiler/ir/dims/polynomial.h"

namespace rlx::compiler {
namespace {

/// Shared subformulas can make the full text exponentially long.
constexpr size_t kMaxLength = 160;

std::string_view nameOf(AtomKind kind) {
  switch (kind) {
    case AtomKind::Symbol: break;
    case AtomKind::Multiply: return "multiply";
    case AtomKind::FloorDivide: return "floor_divide";
    case AtomKind::Modulo: return "modulo";
    case AtomKind::Min: return "min";
    case AtomKind::Max: return "max";
    case AtomKind::Broadcast: return "broadcast";
    case AtomKind::Equal: return "equal";
    case AtomKind::Less: return "less";
    case AtomKind::Select: return "select";
  }
  return {};
}

void append(std::string& out, Dim dim);

void append(std::string& out, const Atom& atom) {
  if (atom.kind == AtomKind::Symbol) {
    out += atom.name;
    return;
  }
  out += nameOf(atom.kind);
  std::string_view separator = "(";
  for (const Dim argument : atom.arguments) {
    out += separator;
    append(out, argument);
    separator = ", ";
  }
  out += ')';
}

void append(std::string& out, Dim dim) {
  if (dim.isConstant()) {
    out += std::to_string(dim.constant());
    return;
  }
  bool isFirst = true;
  for (const Term& term : dim.polynomial()->terms) {
    if (out.size() > kMaxLength) {
      out += "...";
      return;
    }
    std::string magnitude = std::to_string(term.coefficient);
    if (term.coefficient < 0) {
      magnitude.erase(0, 1);
      out += isFirst ? "-" : " - ";
    } else if (!isFirst) {
      out += " + ";
    }
    isFirst = false;
    const bool showsMagnitude = magnitude != "1" || term.factors.empty();
    if (showsMagnitude) out += magnitude;
    for (size_t index = 0; index < term.factors.size(); ++index) {
      if (index > 0 || showsMagnitude) out += '*';
      append(out, *term.factors[index]);
    }
  }
}

}  // namespace

std::string Dim::text() const {
  std::string out;
  append(out, *this);
  return out;
}

std::string shapeText(std::span<const Dim> dims) {
  std::string out;
  for (const Dim dim : dims) out += (out.empty() ? "" : ", ") + dim.text();
  return "[" + out + "]";
}

}  // namespace rlx::compiler
