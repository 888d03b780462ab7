// Primitives that run the application's code. They run in program order, and no pass drops one.
#pragma once

#include <array>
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
  static void axes(Axes& /*allFixed*/) {}
};

/// (an array for each Input and Update argument) -> one for each Output and Update, from a CUDA
/// kernel that came with the model.
struct Launch {
  static constexpr std::string_view kName = "launch";
  static constexpr Effect kEffect = Effect::Observable;

  /// The first three are pointers. That of an Update is to a result which starts as its operand.
  enum class ArgumentKind : uint8_t { Input, Output, Update, Null, Int32, Int64, Float32, Float64 };
  /// As models spell the kinds.
  static constexpr std::array<std::string_view, 8> kArgumentNames = {
      "input", "output", "update", "null", "int32", "int64", "float32", "float64"};
  static std::string_view nameOf(ArgumentKind kind) {
    return kArgumentNames[static_cast<size_t>(kind)];
  }

  struct Argument {
    ArgumentKind kind;
    Dim integer = 0;
    uint64_t bits = 0;  ///< Of a float.
  };

  Tensor image;  ///< The bytes of null-terminated PTX, or of a cubin.
  std::string entry;
  Shape grid;  ///< It and the block have three extents.
  Extents block;
  int64_t sharedBytes = 0;
  std::vector<Argument> arguments;
  Types outputs;  ///< One for each Output argument.

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

/// (x) -> a bool scalar, which is false where the callback that was shown x asked to stop.
struct Hook {
  static constexpr std::string_view kName = "hook";
  static constexpr Effect kEffect = Effect::Observable;
  std::string name;

  void fields(Fields& field) const { field("name", name); }
  static Types infer(TypeRule& rule);
  static void axes(Axes& /*allFixed*/) {}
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
  static void axes(Axes& /*allFixed*/) {}
};

/// (chunk) -> ()
struct Outfeed {
  static constexpr std::string_view kName = "outfeed";
  static constexpr Effect kEffect = Effect::Observable;
  std::string name;
  int64_t capacity;

  void fields(Fields& field) const;
  Types infer(TypeRule& rule) const;
  static void axes(Axes& /*allFixed*/) {}
};

}  // namespace rlx::compiler
