// Files of arrays: .npy, .npz and, to read, .safetensors. Errors name the file.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/programs/arrays/array.h"
#include "tools/programs/files/output_file.h"

namespace rlx::tools {

struct NamedArray {
  std::optional<std::string> name;  ///< The array of a .npy file has none.
  Array array;
};

/// The file's kind is told from its content, not its name.
std::vector<NamedArray> readArrays(const std::string& path);

/// The array meant by NAME=FILE: the file's only one, or else its one of that name.
Array& arrayNamed(std::vector<NamedArray>& arrays, const std::string& path,
                  const std::string& name);
Array readArray(const std::string& path, const std::string& name);

struct NamedTensor {
  std::string name;
  rlx_tensor tensor;
};

void writeNpy(OutputFile& file, const rlx_tensor& tensor);
/// Of tensors with one name, only the first is written.
void writeNpz(OutputFile& file, std::span<const NamedTensor> tensors);

}  // namespace rlx::tools
