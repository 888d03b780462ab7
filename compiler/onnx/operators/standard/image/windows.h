// What the importers of convolution and pooling share. ONNX images are [batch, channels,
// spatial...], and the primitives' are channels-last: each importer transposes there and back, and
// a pass cancels the transposes between neighbours.
#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/ir/ops/dense.h"
#include "compiler/onnx/graph/node.h"

namespace rlx::compiler {

enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };

AutoPad autoPadOf(const OnnxNode& node);

/// Throws CompileError unless x is an image.
int spatialRankOf(Value x);

/// An attribute with `count` entries, which are all `fallback` where it is absent.
Extents listOf(const OnnxNode& node, std::string_view name, int count, int64_t fallback);

/// The attributes strides, dilations and pads, as they are written.
Sliding declaredSliding(const OnnxNode& node, int rank);

/// With the pads that auto_pad asks for.
Sliding slidingOf(const OnnxNode& node, Value x, const Shape& kernel);

/// A vector with an entry for each channel, shaped to broadcast against the ONNX image x.
Value alongChannels(Builder& b, Value vector, Value x);

}  // namespace rlx::compiler
