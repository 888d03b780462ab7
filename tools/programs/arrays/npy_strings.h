// NumPy's arrays of strings, in which each is padded with null characters to one width.
#pragma once

#include <memory>
#include <string>

#include "tools/programs/arrays/array.h"
#include "tools/programs/arrays/npy_header.h"
#include "tools/programs/files/input_file.h"

namespace rlx::tools {

uint64_t storedBytesOfStrings(const NpyHeader& header);
/// The source holds that many bytes.
Array readStrings(ByteSource& source, const NpyHeader& header);

struct PaddedStrings {
  int64_t characters = 0;
  std::shared_ptr<const std::string> bytes;  ///< Little-endian, four to a character.
};
/// Fails for a string that would not come back whole.
PaddedStrings paddedStrings(const rlx_tensor& tensor);

}  // namespace rlx::tools
