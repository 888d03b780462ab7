// Primitives that call the application. They run in program order, and no pass drops one.
#pragma once

#include <string>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// (inputs...) -> what the registered function `name` makes of them.
struct CustomCall {
  static constexpr std::string_view kName = "custom_call";
  static constexpr Effect kEffect = Effect::Observable;
  std::string name;
  std::string config;
  Types results;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
};

/// (x) -> a bool scalar, which is false where the callback that was shown x asked to stop.
struct Hook {
  static constexpr std::string_view kName = "hook";
  static constexpr Effect kEffect = Effect::Observable;
  std::string name;

  void fields(Fields& field) const { field("name", name); }
  static Types infer(TypeRule& rule);
};

/// () -> (the next chunk of a stream, true), or (zeros, false) once it has ended.
struct Infeed {
  static constexpr std::string_view kName = "infeed";
  static constexpr Effect kEffect = Effect::Observable;
  std::string name;
  int64_t capacity;
  ElementType element;
  Extents shape;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
};

/// (chunk) -> ()
struct Outfeed {
  static constexpr std::string_view kName = "outfeed";
  static constexpr Effect kEffect = Effect::Observable;
  std::string name;
  int64_t capacity;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
};

}  // namespace rlx::compiler
