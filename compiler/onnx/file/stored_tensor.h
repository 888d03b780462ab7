// Tensors as a model file holds them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/tensor.h"
#include "compiler/onnx/file/external_data.h"

namespace rlx::compiler {

/// The type with that number in TensorProto. Throws CompileError for complex numbers.
ElementType elementTypeNumbered(int64_t number);

/// It is decoded at first use, so that a tensor which nothing needs costs nothing and can't fail.
struct StoredTensor {
  std::string name;
  int32_t typeNumber = 0;
  Extents shape;
  /// Little-endian, with types narrower than a byte packed. Decoding takes them over.
  std::string bytes;
  std::vector<std::string> strings;
  std::optional<ExternalLocation> external;
  /// Both are set for a sparse tensor.
  std::shared_ptr<StoredTensor> sparseValues;
  std::shared_ptr<StoredTensor> sparseIndices;

  std::optional<Tensor> decoded;

  /// Throws FatalError.
  const Tensor& decode(ExternalData& files);
};

}  // namespace rlx::compiler
