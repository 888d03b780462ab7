#include "compiler/stablehlo/call.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "compiler/compose/sizes.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/views.h"
#include "compiler/stablehlo/importer.h"

namespace rlx::compiler::stablehlo {
namespace {

using Kind = Attribute::Kind;

/// No list of an operation is longer than two entries for each axis, or one for each operand.
constexpr size_t kMaxEntries = 1 << 16;

void appendIntegers(const Attribute& attribute, std::string_view name, Extents& values) {
  if (attribute.kind == Kind::Integer) {
    values.push_back(attribute.integer);
  } else if (attribute.kind == Kind::List) {
    for (const NamedAttribute& entry : *attribute.entries)
      appendIntegers(entry.value, name, values);
  } else if (attribute.dense && !isFloat(attribute.dense->type.element) &&
             attribute.dense->tensor.count() <= kMaxEntries) {
    for (const int64_t value : attribute.dense->tensor.integers()) values.push_back(value);
  } else {
    fail("its attribute \"{}\" must be a short list of integers", name);
  }
  if (values.size() > kMaxEntries) fail("its attribute \"{}\" is too long", name);
}

std::vector<TensorType> typesOf(const FunctionSpec& function, const Slots& slots) {
  std::vector<TensorType> types;
  for (const Slot slot : slots) types.push_back(function.types[slot]);
  return types;
}

Shape integersOf(Builder& b, const Array& x, int64_t count) {
  if (!isInteger(x.element())) fail("expected integers, not {}", x.real.type().text());
  b.require(isEqual(x.real.count(), count), "an operand lists {} sizes, where {} are needed",
            {x.real.count(), count});
  return readDims(b, reshape(b, x.real, {count}));
}

Shape asExtents(Builder& b, Shape shape) {
  for (Dim& extent : shape) extent = asExtent(b, extent);
  return shape;
}

}  // namespace

Call::Call(Importer& importer, Frame& frame, const Operation& operation, Arrays operands)
    : importer_(importer), frame_(frame), operation_(operation), operands_(std::move(operands)) {
  const std::vector<int> positions =
      axes("indices_of_shape_operands", static_cast<int>(operands_.size()));
  for (const int position : positions)
    resultShapes_.push_back(std::exchange(operands_[position], {}));
  std::erase(operands_, Array());
}

Call Call::with(Arrays operands) const {
  Call call = *this;
  call.operands_ = std::move(operands);
  return call;
}

void Call::requireOperands(size_t count) const {
  if (operands_.size() != count) fail("it has {} operands, but takes {}", operands_.size(), count);
}

const Array& Call::operand(size_t index) const {
  if (index >= operands_.size()) fail("it has {} operands, which is too few", operands_.size());
  return operands_[index];
}

Value Call::real(size_t index) const {
  if (operand(index).isComplex()) fail("complex operands are not supported for it");
  return operands_[index].real;
}

Shape Call::dims(size_t index, int64_t count) const {
  return integersOf(importer_.builder(), operand(index), count);
}

Shape Call::extents(size_t index, int64_t count) const {
  return asExtents(importer_.builder(), dims(index, count));
}

const TensorType& Call::resultType(size_t index) const {
  if (index >= resultCount()) fail("it has {} results, which is too few", resultCount());
  return frame_.function.types[operation_.results[index]];
}

Shape Call::resultShape(size_t index) const {
  const TensorType& type = resultType(index);
  if (type.isStatic()) return shapeOf(type.shape);
  if (index >= resultShapes_.size()) fail("nothing gives the shape of its result, {}", type.text());
  Builder& b = importer_.builder();
  return asExtents(b, integersOf(b, resultShapes_[index], type.rank()));
}

const Attribute* Call::find(std::string_view name) const {
  if (const Attribute* own = findAttribute(operation_.attributes, name)) return own;
  for (const auto& [key, value] : operation_.attributes) {
    if (key.ends_with("frontend_attributes")) continue;  // They may say anything.
    if (const Attribute* inner = value.find(name)) return inner;
  }
  return nullptr;
}

const Attribute& Call::attribute(std::string_view name) const {
  const Attribute* found = find(name);
  if (found == nullptr) fail("it lacks the attribute \"{}\"", name);
  return *found;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) const {
  if (fallback && find(name) == nullptr) return *fallback;
  const Attribute& found = attribute(name);
  if (found.kind != Kind::Integer) fail("its attribute \"{}\" must be an integer", name);
  return found.integer;
}

double Call::number(std::string_view name) const {
  const std::string_view digits = attribute(name).source;
  const char* end = digits.data() + digits.size();
  double value = 0;
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (result.ec != std::errc() || result.ptr != end) {
    fail("its attribute \"{}\" must be a decimal number", name);
  }
  return value;
}

std::string_view Call::word(std::string_view name, std::optional<std::string_view> fallback) const {
  if (fallback && find(name) == nullptr) return *fallback;
  const Attribute& found = attribute(name);
  if (found.kind != Kind::Word) fail("its attribute \"{}\" must be a name or a string", name);
  return *found.word;
}

Extents Call::integers(std::string_view name) const {
  Extents values;
  if (const Attribute* found = find(name)) appendIntegers(*found, name, values);
  for (const int64_t value : values) {
    if (value >= -kMaxExtent && value <= kMaxExtent) continue;
    fail("its attribute \"{}\" holds {}, which is beyond the limit of 2^40", name, value);
  }
  return values;
}

Extents Call::integers(std::string_view name, int count, int64_t fallback, int64_t least) const {
  Extents values = integers(name);
  if (values.empty()) values.assign(count, fallback);
  if (std::ssize(values) != count) {
    fail("its attribute \"{}\" has {} entries, but needs {}", name, values.size(), count);
  }
  for (const int64_t value : values) {
    if (value < least) fail("its attribute \"{}\" needs entries of at least {}", name, least);
  }
  return values;
}

int Call::axis(std::string_view name, int rank) const {
  const int64_t value = integer(name);
  if (value < 0 || value >= rank) fail("its \"{}\" is {}, but the rank is {}", name, value, rank);
  return static_cast<int>(value);
}

std::vector<int> Call::axes(std::string_view name, int rank) const {
  std::vector<int> axes;
  std::vector<bool> isListed(std::max(rank, 0));
  for (const int64_t value : integers(name)) {
    if (value < 0 || value >= rank || isListed[value]) {
      fail("its attribute \"{}\" holds {}, which is repeated or outside [0, {})", name, value,
           rank);
    }
    isListed[value] = true;
    axes.push_back(static_cast<int>(value));
  }
  return axes;
}

Body Call::body(size_t index) const {
  if (const Attribute* called = find("called_computations"); called != nullptr && called->entries) {
    const Attributes& names = *called->entries;
    if (index < names.size() && names[index].value.word) return function(*names[index].value.word);
  }
  if (index >= regionCount()) fail("it has {} regions, which is too few", regionCount());
  const Block& block = operation_.regions[index];
  return {typesOf(frame_.function, block.parameters),
          [&importer = importer_, &frame = frame_, &block](const Arrays& arguments) {
            return importer.inRegion([&] { return importer.importBlock(frame, block, arguments); });
          }};
}

Body Call::function(std::string_view name) const {
  const FunctionSpec& callee = importer_.calls().function(name);
  return {typesOf(callee, callee.body.parameters),
          [&importer = importer_, &callee](const Arrays& arguments) {
            return importer.inRegion([&] { return importer.call(callee, arguments); });
          }};
}

}  // namespace rlx::compiler::stablehlo
