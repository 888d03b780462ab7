// Primitives that read the bytes of strings. schemas/thunks/text.fbs says what each does.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/builder.h"
#include "schemas/text_generated.h"

namespace rlx::compiler {

/// (x, y?) -> a tensor of their one shape.
struct MapText {
  static constexpr std::string_view kName = "map_text";
  fb::TextFunction function;
  ElementType element;  ///< Of the result.
  std::string pattern = {};

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// (x) -> for each string, the spans of its pieces, and their number as int64.
struct SplitText {
  static constexpr std::string_view kName = "split_text";
  fb::Splitting splitting;
  std::vector<std::string> patterns = {};
  int64_t maxSplits = -1;
  int64_t minCharacters = 1;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
  static bool mayFail(const Node& /*node*/) { return true; }
};

/// (x[shape...], spans[shape...], filler[]) -> [shape..., width]
struct TakePieces {
  static constexpr std::string_view kName = "take_pieces";
  Dim width;

  void fields(Fields& field) const { field("width", width); }
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// The operands in the shape that they broadcast to.
Values broadcastTogether(Builder& b, Values operands);
/// Applies any function but Parse, with NumPy's broadcasting.
Value mapText(Builder& b, fb::TextFunction function, Values operands, std::string pattern = {});

struct Pieces {
  Value strings;  ///< With a new last axis, as long as the most pieces.
  Value counts;
};
Pieces splitText(Builder& b, Value x, const SplitText& op, std::string_view filler);

}  // namespace rlx::compiler
