// What an operator's importer sees of an ONNX node.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

struct NodeCall;

/// Every accessor throws CompileError for what is missing or of the wrong kind. The framework puts
/// the node's name in front of any error that an importer throws.
class OnnxNode {
 public:
  explicit OnnxNode(NodeCall& call) : call_(call) {}

  const std::string& opType() const;
  /// The version of the node's own domain that the model imports.
  int opset() const;

  /// Counts absent inputs too.
  size_t inputCount() const;
  bool hasInput(size_t index) const;
  Value input(size_t index) const;
  /// Null where it is absent.
  Value optionalInput(size_t index) const;
  /// All of them, for a variadic operator. There is at least one.
  Values inputs() const;
  /// An input that must be known at compile time. The error says which model input to freeze.
  const Tensor& constantInput(size_t index) const;
  std::vector<int64_t> constantIntegers(size_t index) const;
  /// The only element of a constant input.
  int64_t constantInteger(size_t index) const;
  double constantReal(size_t index) const;
  /// Throws that error: "`what` depends on input ...", and the remedy.
  [[noreturn]] void failNotConstant(size_t index, std::string_view what) const;

  /// Counts absent outputs too.
  size_t outputCount() const;
  /// Whether anything needs that output. One that isn't needed may be returned null, or left off
  /// the end. Results past `outputCount` are ignored.
  bool usesOutput(size_t index) const;

  // Attributes. Where no fallback is given, the attribute is required.
  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  /// An integer that is 0 or 1.
  bool flag(std::string_view name, bool fallback = false) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string word(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  Tensor tensor(std::string_view name) const;
  /// An integer that numbers an element type.
  ElementType elementType(std::string_view name, std::optional<ElementType> fallback = {}) const;
  /// An axis of input 0, or of a tensor of `rank`, counted from the front.
  int axis(std::string_view name, std::optional<int64_t> fallback = {}) const;
  int axis(std::string_view name, std::optional<int64_t> fallback, int rank) const;
  // A list that is absent is its fallback, which may be empty.
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback = {}) const;
  std::vector<double> reals(std::string_view name, std::vector<double> fallback = {}) const;
  std::vector<std::string> words(std::string_view name) const;

  /// The meaning of a string attribute. The first option is the fallback; a word that isn't listed
  /// is an error. As `node.choice<Mode>("mode", {{"edge", Mode::Edge}, {"wrap", Mode::Wrap}})`.
  template <typename T>
  T choice(std::string_view name,
           std::initializer_list<std::pair<std::string_view, T>> options) const {
    std::vector<std::string_view> names;
    names.reserve(options.size());
    for (const auto& option : options) names.push_back(option.first);
    return options.begin()[choiceIndex(name, names)].second;
  }
  /// As `choice`, giving the position in `options`.
  size_t choiceIndex(std::string_view name, const std::vector<std::string_view>& options) const;

  /// A number that no other random node of the model has.
  uint32_t randomStream() const;
  /// Tells the user something about this node, once.
  void notice(std::string_view message) const;

  /// For control flow, sequences and optionals; see node_call.h.
  NodeCall& call() const { return call_; }

 private:
  NodeCall& call_;
};

/// Each counted from the front, in the order given. Throws CompileError for a repeat.
std::vector<int> normalizeAxes(const std::vector<int64_t>& axes, int rank);

}  // namespace rlx::compiler
