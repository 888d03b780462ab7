// The syntax that StableHLO prints by default. Nearly every operation is a list of operands and
// `key = value` clauses, so one loop reads them all, and a table gives the keys their generic
// names.

#include <utility>

#include "compiler/error.h"
#include "compiler/stablehlo/reader/operation_reader.h"

namespace rlx::compiler::stablehlo {
namespace {

struct Renaming {
  std::string_view operation;
  std::string_view key;  ///< "@" and "\"" stand for a value of that form without a key.
  std::string_view attribute;
};

constexpr Renaming kRenamings[] = {
    {"func.call", "@", "callee"},
    {"stablehlo.broadcast", "sizes", "broadcast_sizes"},
    {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.composite", "\"", "name"},
    {"stablehlo.concatenate", "dim", "dimension"},
    {"stablehlo.custom_call", "@", "call_target_name"},
    {"stablehlo.dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.dynamic_iota", "dim", "iota_dimension"},
    {"stablehlo.dynamic_slice", "sizes", "slice_sizes"},
    {"stablehlo.einsum", "config", "einsum_config"},
    {"stablehlo.fft", "length", "fft_length"},
    {"stablehlo.fft", "type", "fft_type"},
    {"stablehlo.get_dimension_size", "dim", "dimension"},
    {"stablehlo.iota", "dim", "iota_dimension"},
    {"stablehlo.pad", "high", "edge_padding_high"},
    {"stablehlo.pad", "interior", "interior_padding"},
    {"stablehlo.pad", "low", "edge_padding_low"},
    {"stablehlo.reverse", "dims", "dimensions"},
    {"stablehlo.rng", "distribution", "rng_distribution"},
    {"stablehlo.rng_bit_generator", "algorithm", "rng_algorithm"},
    {"stablehlo.set_dimension_size", "dim", "dimension"},
    {"stablehlo.transpose", "dims", "permutation"},
    {"stablehlo.unary_einsum", "config", "einsum_config"},
    {"window", "lhs_dilate", "lhs_dilation"},
    {"window", "pad", "padding"},
    {"window", "reverse", "window_reversal"},
    {"window", "rhs_dilate", "rhs_dilation"},
    {"window", "stride", "window_strides"},
};

std::string genericName(std::string_view operation, std::string_view key) {
  for (const Renaming& renaming : kRenamings) {
    if (renaming.operation == operation && renaming.key == key) key = renaming.attribute;
  }
  return std::string(key);
}

}  // namespace

void OperationReader::readUsual(Draft& draft) {
  Operation& operation = draft.operation;
  const std::string& name = operation.name;
  if (name == "stablehlo.constant" || name == "chlo.constant") return readConstant(draft);
  if (name == "sdy.manual_computation") return readManualComputation(draft);
  if (name == "stablehlo.while") return readWhile(draft);
  if (name == "stablehlo.reduce") return readReduce(draft);
  if (name == "stablehlo.optimization_barrier" && draft.resultCount == 0 && lexer_.accept("()")) {
    return;
  }
  if (name.ends_with(".return") && lexer_.peek() != '%') return;
  readClauses(operation);
  lexer_.expect(":");
  draft.type = types_.operationType(draft.resultCount);
}

void OperationReader::readClauses(Operation& operation) {
  Attributes& attributes = operation.attributes;
  int bareWords = 0;
  for (char next = lexer_.peek(); next != ':'; next = lexer_.peek()) {
    if (lexer_.accept(",") || lexer_.accept("(") || lexer_.accept(")")) continue;
    if (next == '%') {
      use(operation.operands);
    } else if (next == '{') {
      attributes_.dictionary(attributes);
    } else if (next == '@' || next == '"' || next == '<') {
      attributes.push_back({genericName(operation.name, {&next, 1}), attributes_.untyped()});
    } else if (next == '[' && operation.name == "stablehlo.slice") {
      readSliceRanges(operation);
    } else if (next == '[' && operation.name == "stablehlo.get_tuple_element") {
      lexer_.list("[", "]", [&] { attributes.push_back({"index", attributes_.untyped()}); });
    } else {
      const size_t start = lexer_.offset();
      const std::string_view word = lexer_.atWord() ? lexer_.word() : "";
      if (!word.empty() && lexer_.accept("=")) {
        readClause(operation, word);
      } else if (!word.empty() && operation.name.ends_with("compare") && bareWords < 2) {
        attributes.push_back({bareWords++ == 0 ? "comparison_direction" : "compare_type",
                              wordAttribute(std::string(word))});
      } else {
        lexer_.seek(start);
        lexer_.failExpecting("an operand, an attribute or \":\"");
      }
    }
  }
}

void OperationReader::readClause(Operation& operation, std::string_view key) {
  Attributes& attributes = operation.attributes;
  if (key == "dim_numbers") {
    attributes_.convolutionLayout(attributes);
  } else if (key == "window") {
    Attributes window;
    attributes_.dictionary(window);
    for (auto& [name, value] : window) attributes.push_back({genericName(key, name), value});
  } else if (key == "batching_dims" || key == "contracting_dims") {
    const std::string_view role = key.substr(0, key.find('_'));
    attributes.push_back({text("lhs_{}_dimensions", role), attributes_.untyped()});
    lexer_.expect("x");
    attributes.push_back({text("rhs_{}_dimensions", role), attributes_.untyped()});
  } else if (key == "format") {  // As e8m23.
    lexer_.expect("e");
    attributes.push_back({"exponent_bits", integerAttribute(lexer_.integer())});
    lexer_.expect("m");
    attributes.push_back({"mantissa_bits", integerAttribute(lexer_.integer())});
  } else {
    attributes.push_back({genericName(operation.name, key), attributes_.untyped()});
  }
}

void OperationReader::readSliceRanges(Operation& operation) {
  Extents starts;
  Extents limits;
  Extents strides;
  lexer_.list("[", "]", [&] {
    starts.push_back(lexer_.integer());
    lexer_.expect(":");
    limits.push_back(lexer_.integer());
    strides.push_back(lexer_.accept(":") ? lexer_.integer() : 1);
  });
  operation.attributes.push_back({"start_indices", listAttribute(starts)});
  operation.attributes.push_back({"limit_indices", listAttribute(limits)});
  operation.attributes.push_back({"strides", listAttribute(strides)});
}

void OperationReader::readConstant(Draft& draft) {
  Attributes& attributes = draft.operation.attributes;
  if (lexer_.peek() == '{') attributes_.dictionary(attributes);
  const size_t start = lexer_.offset();
  const Attribute value = attributes_.untyped();
  if (!value.dense) {
    lexer_.seek(start);
    lexer_.failExpecting("dense<...> or dense_resource<...>");
  }
  attributes.push_back({"value", value});
  draft.type.results.push_back({{value.dense->type}});
}

void OperationReader::readManualComputation(Draft& draft) {
  Operation& operation = draft.operation;
  lexer_.list("(", ")", [&] { use(operation.operands); });
  while (lexer_.atWord()) {  // Its shardings.
    lexer_.word();
    lexer_.expect("=");
    lexer_.skipGroup();
  }
  Parameters shards = parameters();
  operation.regions.push_back(block(shards));
  readClauses(operation);
  lexer_.expect(":");
  draft.type = types_.operationType(draft.resultCount);
}

void OperationReader::readWhile(Draft& draft) {
  Operation& operation = draft.operation;
  Parameters carries;
  lexer_.list("(", ")", [&] {
    carries.emplace_back(lexer_.name('%'));
    lexer_.expect("=");
    use(operation.operands);
  });
  for (Parameter& carry : carries) {
    lexer_.expect(&carry == carries.data() ? ":" : ",");
    carry.type = types_.valueType();
    draft.type.results.push_back(carry.type);
  }
  if (lexer_.acceptWord("attributes")) attributes_.dictionary(operation.attributes);
  for (const std::string_view keyword : {"cond", "do"}) {
    lexer_.expectWord(keyword);
    operation.regions.push_back(block(carries));
  }
}

void OperationReader::readReduce(Draft& draft) {
  Operation& operation = draft.operation;
  Slots initials;
  do {
    lexer_.expect("(");
    use(operation.operands);
    lexer_.expectWord("init");
    lexer_.expect(":");
    use(initials);
    lexer_.expect(")");
  } while (lexer_.accept(","));
  operation.operands.insert(operation.operands.end(), initials.begin(), initials.end());
  const std::string_view applied = lexer_.acceptWord("applies") ? lexer_.word() : "";
  lexer_.expectWord("across");
  readClauses(operation);
  lexer_.expect(":");
  draft.type = types_.operationType(draft.resultCount);
  if (!applied.empty()) {
    if (draft.type.operands.size() != 2) lexer_.fail("\"applies\" takes one tensor and one scalar");
    const ValueType& scalar = draft.type.operands.back();
    Block& body = operation.regions.emplace_back();
    body.parameters = newSlots(scalar);
    for (const Slot slot : newSlots(scalar)) body.parameters.push_back(slot);
    body.results = newSlots(scalar);
    body.operations.push_back(
        {std::string(applied), operation.position, body.parameters, body.results});
    return;
  }
  // The parameters are written in pairs, but the body takes all the left ones first.
  lexer_.expectWord("reducer");
  Parameters left;
  Parameters right;
  while (lexer_.peek() == '(') {
    const Parameters pair = parameters();
    if (pair.size() != 2) lexer_.fail("the reducer's parameters must come in pairs");
    left.push_back(pair.front());
    right.push_back(pair.back());
  }
  left.insert(left.end(), right.begin(), right.end());
  operation.regions.push_back(block(left));
}

}  // namespace rlx::compiler::stablehlo
