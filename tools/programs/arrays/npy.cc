#include "tools/programs/arrays/npy.h"

#include <algorithm>
#include <cstring>

#include "kernels/complex_types.h"
#include "runtime/system/error.h"
#include "tools/programs/arrays/little_endian.h"
#include "tools/programs/arrays/npy_header.h"
#include "tools/programs/arrays/npy_strings.h"
#include "tools/programs/cli/error.h"

namespace rlx::tools {
namespace {

std::string readHeaderPart(ByteSource& source, uint64_t count) {
  if (count > source.remaining()) fail("the file is truncated inside its .npy header");
  std::string bytes(count, '\0');
  source.read(bytes.data(), count);
  return bytes;
}

NpyHeader readHeader(ByteSource& source) {
  if (source.remaining() == 0) fail("the file is empty");
  const std::string magic = readHeaderPart(source, std::min(source.remaining(), kNpyMagic.size()));
  if (!kNpyMagic.starts_with(magic)) fail("it is not a .npy array");
  const int version = static_cast<uint8_t>(readHeaderPart(source, 2).front());
  if (version < 1 || version > 3) {
    fail("it is of .npy format version {}, and only versions 1 to 3 are known", version);
  }
  const uint64_t length = readLittleEndian(readHeaderPart(source, version == 1 ? 2 : 4));
  constexpr uint64_t kLongestHeader = 1U << 20U;
  if (length > kLongestHeader) fail("the .npy header is damaged: it claims {} bytes", length);
  return parseNpyHeader(readHeaderPart(source, length));
}

Array allocate(const NpyHeader& header) {
  if (header.untyped) return Array::untyped(elementSize(header.type), header.shape);
  return {header.type, header.shape};
}

void swapBytes(Array& array) {
  const int width = elementSize(partTypeOf(array.type()));
  for (size_t offset = 0; offset < array.byteCount(); offset += width) {
    std::reverse(array.data() + offset, array.data() + offset + width);
  }
}

/// Reads elements whose first axis runs fastest, and puts each at its row-major place.
void readFortranOrder(ByteSource& source, Array& array) {
  const std::vector<int64_t>& shape = array.shape();
  const int width = elementSize(array.type());
  std::vector<int64_t> strides(shape.size(), width);
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  std::vector<int64_t> index(shape.size());
  int64_t destination = 0;
  std::vector<std::byte> block(65536);
  while (source.remaining() > 0) {
    const size_t count = std::min(source.remaining(), block.size());
    source.read(block.data(), count);
    for (size_t offset = 0; offset < count; offset += width) {
      std::memcpy(array.data() + destination, &block[offset], width);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        destination += strides[axis];
        if (++index[axis] < shape[axis]) break;
        destination -= strides[axis] * shape[axis];
        index[axis] = 0;
      }
    }
  }
}

}  // namespace

Array readNpy(ByteSource& source) {
  const NpyHeader header = readHeader(source);
  const bool isText = header.type == ElementType::String;
  const uint64_t needed =
      isText ? storedBytesOfStrings(header) : byteCountOf(header.type, header.shape);
  if (needed != source.remaining()) {
    fail("the file {}: an array of shape {} takes {} bytes, and {} follow the header",
         needed > source.remaining() ? "is truncated" : "holds more than its header says",
         runtime::shapeText(header.shape), needed, source.remaining());
  }
  if (isText) return readStrings(source, header);
  Array array = allocate(header);
  if (header.fortranOrder && header.shape.size() > 1) {
    readFortranOrder(source, array);
  } else {
    source.read(array.data(), needed);
  }
  if (header.bigEndian) swapBytes(array);
  if (!header.untyped) array.reinterpret(header.type);
  return array;
}

NpyBytes npyBytesOf(const rlx_tensor& tensor) {
  const ElementType type = typeOf(tensor.dtype);
  std::string header(kNpyMagic);
  appendLittleEndian(header, 1, 2);  // Version 1.0.
  const PaddedStrings strings =
      type == ElementType::String ? paddedStrings(tensor) : PaddedStrings();
  std::string dictionary = formatNpyHeader(type, shapeOf(tensor), strings.characters);
  // Spaces and a line end bring the elements to a multiple of 64 bytes.
  const size_t unpadded = header.size() + 2 + dictionary.size() + 1;
  dictionary.append((64 - unpadded % 64) % 64, ' ');
  dictionary += '\n';
  appendLittleEndian(header, dictionary.size(), 2);
  if (strings.bytes) return {header + dictionary, *strings.bytes, strings.bytes};
  return {.header = header + dictionary,
          .elements = {static_cast<const char*>(tensor.data), byteCountOf(type, shapeOf(tensor))}};
}

}  // namespace rlx::tools
