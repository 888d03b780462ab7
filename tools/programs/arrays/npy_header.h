#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/element_type.h"

namespace rlx::tools {

/// What the Python dictionary at the start of a .npy file says.
struct NpyHeader {
  ElementType type = ElementType::Uint8;  ///< For a void array, the unsigned integer of its width.
  bool untyped = false;
  /// Of strings: the characters of each, and the bytes of one of those, which is 1 or 4.
  int64_t characters = 0;
  int characterBytes = 0;
  bool bigEndian = false;
  bool fortranOrder = false;
  std::vector<int64_t> shape;
};

/// Fails for a malformed dictionary, and for elements that no tensor has.
NpyHeader parseNpyHeader(std::string_view dictionary);

/// The dictionary of a little-endian row-major array.
std::string formatNpyHeader(ElementType type, std::span<const int64_t> shape,
                            int64_t characters = 0);

/// Whether NumPy has the type. One that it lacks travels as a void array.
bool isNumpyType(ElementType type);

}  // namespace rlx::tools
