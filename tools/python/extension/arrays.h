// Between the runtime's tensors and NumPy's and DLPack's arrays. What touches an array needs the
// GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rlx/rlx.hpp"

namespace rlx::python {

namespace nb = nanobind;

struct Free {
  void operator()(void* memory) const { std::free(memory); }
};
using Block = std::unique_ptr<void, Free>;
/// Aligned to a cache line.
Block newBlock(size_t bytes);

/// A dense DLPack tensor in a GPU's memory.
struct DeviceArray {
  nb::ndarray<nb::ro> array;
  rlx_dtype dtype;
};

void initializeNumpy();

/// NumPy's dtype, or that of ml_dtypes.
nb::handle numpyType(rlx_dtype dtype);

/// Describes a DeviceArray, or a NumPy array that the runtime can read as it lies.
std::optional<rlx_tensor> tensorOf(nb::handle array, rlx_dtype dtype);
/// Whichever of the runtime's types a NumPy array has.
std::optional<rlx_dtype> elementTypeOf(nb::handle array);

inline size_t bytesOf(const rlx_tensor& tensor) {
  return Output{tensor}.size() * rlx_dtype_size(tensor.dtype);
}

/// A copy of the strings of an array of objects, which other threads may change during a run.
class EncodedStrings {
 public:
  /// Empty unless it is a dense array of `str` and `bytes`. Valid until the next call, while the
  /// array lives.
  std::optional<rlx_tensor> tensorOf(nb::handle array);

 private:
  std::string bytes_;
  std::vector<rlx_string> strings_;
};

/// Strings become an array of `str`.
nb::object copyOf(const rlx_tensor& tensor);
/// An array that takes over `block`, which is the tensor's data.
nb::object arrayOwning(Block block, const rlx_tensor& tensor);
/// Consumes a DLPack capsule. Gives a NumPy view of the host's memory, or a DeviceArray.
nb::object fromDlpack(nb::handle capsule, bool isWritten);

}  // namespace rlx::python
