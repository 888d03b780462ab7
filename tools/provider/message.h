#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace rlx::provider {

/// Writes a message in Protobuf's encoding. The library itself can't be loaded into an application,
/// which may have another version of it, or have registered ONNX's types with it already.
///
/// Messages that are joined merge: the later one's repeated fields follow the earlier one's.
class Message {
 public:
  Message& integer(int field, int64_t value) {
    addKey(field, Kind::Varint);
    addVarint(value);
    return *this;
  }
  Message& real(int field, float value) {
    addKey(field, Kind::Fixed32);
    const auto bits = std::bit_cast<uint32_t>(value);
    for (unsigned shift = 0; shift < 32; shift += 8) bytes_ += static_cast<char>(bits >> shift);
    return *this;
  }
  Message& text(int field, std::string_view value) {
    addKey(field, Kind::Sized);
    addVarint(value.size());
    bytes_ += value;
    return *this;
  }
  Message& message(int field, const Message& value) { return text(field, value.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  enum class Kind : uint8_t { Varint = 0, Sized = 2, Fixed32 = 5 };

  void addKey(int field, Kind kind) { addVarint(field << 3U | static_cast<int>(kind)); }
  void addVarint(uint64_t value) {
    constexpr uint64_t kMore = 0x80;
    for (; value >= kMore; value >>= 7U) bytes_ += static_cast<char>(value | kMore);
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

/// The numbers of the fields of onnx.proto.
namespace field {
namespace model {
constexpr int kIrVersion = 1, kGraph = 7, kOpsetImport = 8;
}
namespace opset {
constexpr int kDomain = 1, kVersion = 2;
}
namespace graph {
constexpr int kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12;
}
namespace node {
constexpr int kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7;
}
namespace attribute {
constexpr int kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7,
              kInts = 8, kStrings = 9, kType = 20;
}
namespace tensor {
constexpr int kDims = 1, kDataType = 2, kName = 8, kRawData = 9, kExternalData = 13,
              kDataLocation = 14;
}
namespace entry {
constexpr int kKey = 1, kValue = 2;
}
namespace value {
constexpr int kName = 1, kType = 2;
}
namespace type {
constexpr int kTensor = 1, kElement = 1, kShape = 2;
}
namespace shape {
constexpr int kDim = 1, kSize = 1, kName = 2;
}
}  // namespace field

}  // namespace rlx::provider
