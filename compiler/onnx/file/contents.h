// What callers must know of a model that its graph of tensors doesn't show.
#pragma once

#include <span>
#include <string>

#include "compiler/onnx/file/model.h"
#include "compiler/reporter.h"

namespace rlx::compiler {

/// Reports every data file and stored tensor, in all graphs and functions, needed or not.
void reportContents(const ModelSpec& model, const Reporter& reporter);

/// A plan has each output once, and a ZipMap's as a tensor. Where `outputs` has a repeat or a
/// ZipMap, this adds the metadata "ai.rlx.outputs": a JSON list of each one's "name", and a
/// ZipMap's "labels".
void describeOutputs(ModelSpec& model, std::span<const std::string> outputs);

}  // namespace rlx::compiler
