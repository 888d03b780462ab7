#include "compiler/stablehlo/reader/constants.h"

#include <bit>
#include <charconv>
#include <cstring>
#include <span>
#include <utility>

#include "compiler/error.h"

namespace rlx::compiler::stablehlo {
namespace {

static_assert(std::endian::native == std::endian::little, "hexadecimal constants are copied as is");

/// The tensor of `type` that `flat` holds, or that repeats its one element.
Tensor arranged(const Tensor& flat, const TensorType& type) {
  Extents shape = type.shape;
  if (type.isComplex) shape.push_back(2);
  if (flat.count() == elementCount(shape)) return flat.reshaped(shape);
  Extents strides(shape.size(), 0);
  if (type.isComplex) strides.back() = 1;
  return flat.view(shape, strides);
}

/// Of the text after "0x".
Tensor bytesOf(Lexer& lexer, std::string_view hex) {
  if (hex.size() % 2 != 0) lexer.fail("a hexadecimal constant has an odd number of digits");
  Tensor bytes = Tensor::allocate(ElementType::Uint8, {std::ssize(hex) / 2});
  auto* target = bytes.mutableData<uint8_t>();
  for (size_t index = 0; index < hex.size(); index += 2) {
    const int high = hexDigit(hex[index]);
    const int low = hexDigit(hex[index + 1]);
    if (high < 0 || low < 0) lexer.fail("a hexadecimal constant has another character in it");
    *target++ = static_cast<uint8_t>(high * 16 + low);
  }
  return bytes;
}

Tensor fromBytes(Lexer& lexer, const Tensor& bytes, const TensorType& type) {
  const int64_t count = elementCount(type.shape);
  const int64_t size = bytes.count();
  const int64_t numberBytes = elementSize(type.element) * (type.isComplex ? 2 : 1);
  const bool isBool = type.element == ElementType::Bool;
  const auto* source = bytes.data<uint8_t>();
  if (isBool && size != count && size == (count + 7) / 8) {  // Eight to a byte, in older versions.
    Tensor flat = Tensor::allocate(type.element, {count});
    for (int64_t index = 0; index < count; ++index) {
      flat.mutableData<uint8_t>()[index] = (source[index / 8] >> (index % 8)) & 1;
    }
    return arranged(flat, type);
  }
  if (size != numberBytes && (size % numberBytes != 0 || size / numberBytes != count)) {
    lexer.fail(text("a constant of {} can't be made of {} bytes", type.text(), size));
  }
  const Extents shape = {size / elementSize(type.element)};
  const int bits = traitsOf(type.element).bits;
  if (!isBool && bits >= 8) {
    return arranged(Tensor(type.element, shape, std::make_shared<Tensor>(bytes), source), type);
  }
  Tensor flat = Tensor::copyOf(type.element, shape, source);
  for (uint8_t& byte : std::span(flat.mutableData<uint8_t>(), size)) {
    byte = isBool ? static_cast<uint8_t>(byte != 0) : byte & ((1 << bits) - 1);
  }
  return arranged(flat, type);
}

/// The numbers of a literal, in nested lists.
class Literal {
 public:
  Literal(Lexer& lexer, const TensorType& type) : lexer_(lexer), type_(type) {}

  Tensor read() {
    if (lexer_.peek() == '[') {
      readAxis(0);
    } else if (lexer_.peek() != '>' || elementCount(type_.shape) > 0) {
      readElement();
    }
    const Extents shape = {std::ssize(reals_)};
    Tensor flat = isFloat(type_.element) ? Tensor::fromDoubles(type_.element, shape, reals_)
                                         : Tensor::allocate(type_.element, shape);
    const int size = elementSize(type_.element);
    for (const auto& [index, bits] : patterns_) {
      std::memcpy(flat.mutableData() + index * size, &bits, size);
    }
    return arranged(flat, type_);
  }

 private:
  void readAxis(int axis) {
    if (axis == type_.rank()) return readElement();
    int64_t length = 0;
    lexer_.list("[", "]", [&] {
      readAxis(axis + 1);
      ++length;
    });
    if (length == type_.shape[axis]) return;
    lexer_.fail(text("axis {} of a constant of {} has {} entries", axis, type_.text(), length));
  }

  void readElement() {
    if (!type_.isComplex) return readNumber();
    lexer_.expect("(");
    readNumber();
    lexer_.expect(",");
    readNumber();
    lexer_.expect(")");
  }

  void readNumber() {
    const size_t start = lexer_.offset();
    if (type_.element == ElementType::Bool && lexer_.acceptWord("true")) return addPattern(1);
    if (type_.element == ElementType::Bool && lexer_.acceptWord("false")) return addPattern(0);
    const std::string_view number = lexer_.number();
    const bool isDecimalFloat = isFloat(type_.element) && !number.starts_with("0x");
    if (isDecimalFloat ? addReal(number) : addInteger(number)) return;
    lexer_.seek(start);
    lexer_.failExpecting(text("a number of type {}", nameOf(type_.element)));
  }

  bool addReal(std::string_view number) {
    const char* end = number.data() + number.size();
    const auto result =
        std::from_chars(number.data(), number.data() + number.size(), reals_.emplace_back());
    return result.ec == std::errc() && result.ptr == end;
  }

  /// An integer with no sign of its own may be written either way, as may a float's bits.
  bool addInteger(std::string_view number) {
    const bool isNegative = number.starts_with('-');
    if (isNegative) number.remove_prefix(1);
    const bool isHex = number.starts_with("0x");
    const char* end = number.data() + number.size();
    uint64_t size = 0;
    const auto result =
        std::from_chars(number.data() + (isHex ? 2 : 0), end, size, isHex ? 16 : 10);
    const int bits = type_.element == ElementType::Bool ? 1 : traitsOf(type_.element).bits;
    const uint64_t mask = ~uint64_t{0} >> (64 - bits);
    const uint64_t mostNegative = isUnsignedInteger(type_.element) ? 0 : mask / 2 + 1;
    addPattern((isNegative ? 0 - size : size) & mask);
    return result.ec == std::errc() && result.ptr == end &&
           size <= (isNegative ? mostNegative : mask);
  }

  void addPattern(uint64_t bits) {
    patterns_.emplace_back(reals_.size(), bits);
    reals_.push_back(1);
  }

  Lexer& lexer_;
  const TensorType& type_;
  std::vector<double> reals_;  ///< An entry for each number.
  /// The numbers that are given as bits, and where they go.
  std::vector<std::pair<size_t, uint64_t>> patterns_;
};

std::string_view hexDigitsOf(Lexer& lexer, std::string_view quoted) {
  if (!quoted.starts_with("0x")) lexer.fail("a constant's string must start with 0x");
  return quoted.substr(2);
}

}  // namespace

TensorType ConstantReader::staticType() {
  lexer_.expect(":");
  TensorType type = types_.tensorType();
  if (!type.isStatic()) lexer_.fail("a constant's shape must have no \"?\"");
  if (type.isComplex && type.rank() == kMaxRank) {
    lexer_.fail(text("a complex tensor's rank is over the limit of {}", kMaxRank - 1));
  }
  return type;
}

std::shared_ptr<DenseConstant> ConstantReader::dense() {
  // The type comes last, and says how to read the numbers.
  const size_t start = lexer_.offset();
  lexer_.skipGroup();
  const TensorType type = staticType();
  const size_t end = lexer_.offset();
  lexer_.seek(start);
  lexer_.expect("<");
  const Tensor tensor =
      lexer_.peek() == '"'
          ? fromBytes(lexer_, bytesOf(lexer_, hexDigitsOf(lexer_, lexer_.rawString())), type)
          : Literal(lexer_, type).read();
  lexer_.expect(">");
  lexer_.seek(end);
  return std::make_shared<DenseConstant>(type, tensor);
}

std::string ConstantReader::key() {
  return lexer_.peek() == '"' ? lexer_.string() : std::string(lexer_.word());
}

std::shared_ptr<DenseConstant> ConstantReader::resource() {
  lexer_.expect("<");
  Reference reference{.offset = lexer_.offset()};
  reference.key = key();
  reference.operation = lexer_.operation();
  lexer_.expect(">");
  reference.constant = std::make_shared<DenseConstant>(staticType());
  return references_.emplace_back(std::move(reference)).constant;
}

void ConstantReader::metadataEntry() {
  const std::string name = key();
  lexer_.expect(":");
  if (lexer_.peek() == '{') {
    lexer_.list("{", "}", [this] { metadataEntry(); });
  } else if (lexer_.peek() == '"') {
    resources_[name] = lexer_.rawString();
  } else {
    lexer_.word();
  }
}

void ConstantReader::metadata() {
  lexer_.list("{-#", "#-}", [this] { metadataEntry(); });
}

void ConstantReader::resolveResources() {
  constexpr size_t kAlignmentDigits = 8;  // A resource starts with the alignment that it wants.
  std::map<std::string_view, Tensor> decoded;
  for (const auto& [key, offset, operation, constant] : references_) {
    lexer_.enter(operation);
    lexer_.seek(offset);
    const auto found = resources_.find(key);
    if (found == resources_.end()) {
      lexer_.fail(
          text("the file lacks the resource \"{}\"\n"
               "  print the program with its large constants, not with them elided",
               key));
    }
    const auto [entry, isNew] = decoded.try_emplace(key);
    if (isNew) {
      const std::string_view hex = hexDigitsOf(lexer_, found->second);
      if (hex.size() < kAlignmentDigits) lexer_.fail(text("the resource \"{}\" is cut short", key));
      entry->second = bytesOf(lexer_, hex.substr(kAlignmentDigits));
    }
    constant->tensor = fromBytes(lexer_, entry->second, constant->type);
  }
}

}  // namespace rlx::compiler::stablehlo
