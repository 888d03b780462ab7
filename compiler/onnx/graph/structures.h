// Sequences, maps and optionals as a model's inputs and outputs. A plan has only tensors, so each
// becomes several, and an entry of the metadata says what they make. rlx.h describes both.
#pragma once

#include <string>

#include "compiler/onnx/file/model.h"
#include "compiler/onnx/graph/item.h"
#include "compiler/signature/input_types.h"

namespace rlx::compiler {

bool isStructure(const DeclaredValue& input);
Item addStructureInput(Builder& b, InputTypes& types, const DeclaredValue& input,
                       const SignatureOptions& options);
/// For a tensor too.
void addItemOutput(Builder& b, const std::string& name, const Item& item);

/// Call it last: it refuses a name that one of the added tensors has too, and puts the model's own
/// metadata before the graph's.
void finishStructures(ModelInfo& info, const ModelSpec& model);

struct MapEntries {
  Value keys;
  Value values;
};
/// Only a model's input is a map. It travels as a list of its keys and its values.
MapEntries entriesOf(const Item& map);

}  // namespace rlx::compiler
