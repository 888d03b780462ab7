// What --dim, --shape and --const make of the inputs that a model declares, in any format.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/dims/dim.h"
#include "compiler/reporter.h"
#include "compiler/signature/signature_options.h"

namespace rlx::compiler {

struct DeclaredInput {
  std::string name;
  ElementType element;
  std::optional<std::vector<ShapeEntry>> shape;  ///< An entry that is an empty name has none.
};

/// Each function throws CompileError where an option doesn't fit.
class InputTypes {
 public:
  InputTypes(DimContext& context, const SignatureOptions& options, Notice notice);

  /// Call it for every input first, so that no name made for a dimension is one that the model
  /// uses.
  void noteNames(const std::vector<ShapeEntry>& shape);
  /// `fallback` is the value that the input has where a run doesn't give it.
  Shape shapeOf(const DeclaredInput& input, const std::optional<Tensor>& fallback);
  /// `what` is what an error calls the tensor.
  void requireFit(const DeclaredInput& input, const Tensor& tensor, std::string_view what) const;
  /// The array that --const gives, in the input's type, as the IR holds that.
  Tensor frozenValue(const DeclaredInput& input, Tensor tensor) const;
  /// Call it last: every --dim must have named something.
  void requireDimsKnown() const;

 private:
  const std::vector<ShapeEntry>* entriesOf(const DeclaredInput& input) const;
  /// For a dimension that has none, so that options and errors can refer to it.
  std::string newName(const std::string& input, size_t axis);
  Dim dimNamed(const std::string& name);

  DimContext& context_;
  const SignatureOptions& options_;
  Notice notice_;
  std::set<std::string> names_;
  std::map<std::string, Dim> dims_;
};

/// Drops the arrays of `--const FILE` that have none of these names, with a notice. Throws
/// CompileError for a file that has no others.
SignatureOptions withoutStrayConstants(SignatureOptions options,
                                       const std::vector<std::string>& names, const Notice& notice);

/// As `"a", "b"`, cut short where there are many.
std::string listText(const std::vector<std::string>& names);

}  // namespace rlx::compiler
