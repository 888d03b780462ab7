#pragma once

#include <optional>
#include <string_view>

#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/import.h"

namespace rlx::compiler {

/// Null where the model has none of that name.
const DeclaredValue* findInput(const OpenModel& model, std::string_view name);
std::optional<size_t> findOutput(const OpenModel& model, std::string_view name);
/// Whether the model reads the input, and has no value for it from an initializer or --const.
bool needsValue(const OpenModel& model, const DeclaredValue& input,
                const SignatureOptions& options);

/// One import of a model where the builder stands. All imports share its weights.
class NamedCall {
 public:
  /// Gives the inputs that --const freezes their values.
  NamedCall(const OpenModel& model, const SignatureOptions& options);

  /// Gives it to the input of that name, in the input's type, if there is one.
  void offer(std::string_view name, Value value);
  /// Call it once, after the offers.
  void import();
  /// The model must have that output.
  Value result(std::string_view name) const;

 private:
  const OpenModel& model_;
  Frame frame_;
  Scope scope_;
  Items results_;
};

}  // namespace rlx::compiler
