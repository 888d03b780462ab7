// The counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
// StableHLO leaves it open which element gets which bits. Here they lie as in XLA on a CPU.

#include <algorithm>
#include <array>

#include "compiler/compose/sizes.h"
#include "compiler/ir/ops/assembly.h"
#include "compiler/ir/ops/random.h"
#include "compiler/ir/ops/views.h"
#include "compiler/stablehlo/importer.h"
#include "compiler/stablehlo/operations/bits.h"
#include "compiler/stablehlo/registry.h"

namespace rlx::compiler::stablehlo {
namespace {

using enum ElementType;
using enum Function;

/// The halves of a uint64.
struct Words {
  Term low;
  Term high;
};

Words wordsOf(Term x) {
  return {x.as(Uint32), applied(ShiftRight, x, 32).as(Uint32)};
}

Term joinedWords(Words words) {
  return words.low.as(Uint64) | applied(ShiftLeft, words.high.as(Uint64), 32);
}

Term mixed(Term x, Term y) {
  return applied(Xor, x, y);
}

/// Threefry-2x32 with 20 rounds.
Words threefry(Words counter, Words key) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array keys = {key.low, key.high,
                           mixed(mixed(key.low, key.high), key.low.like(0x1BD11BDA))};
  auto [x, y] = Words{counter.low + keys[0], counter.high + keys[1]};
  for (int round = 0; round < 20; ++round) {
    const int rotation = kRotations[round % 8];
    x = x + y;
    y = mixed(x, applied(ShiftLeft, y, rotation) | applied(ShiftRight, y, 32 - rotation));
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    x = x + keys[injection % 3];
    y = y + (keys[(injection + 1) % 3] + injection);
  }
  return {x, y};
}

/// Philox-4x32 with 10 rounds.
std::array<Words, 2> philox(Words first, Words second, Words key) {
  for (int round = 0; round < 10; ++round) {
    const Words ofFirst = wordsOf(first.low.as(Uint64) * 0xD2511F53);
    const Words ofSecond = wordsOf(second.low.as(Uint64) * 0xCD9E8D57);
    first = {mixed(mixed(ofSecond.high, first.high), key.low), ofSecond.low};
    second = {mixed(mixed(ofFirst.high, second.high), key.high), ofFirst.low};
    key = {key.low + 0x9E3779B9, key.high + 0xBB67AE85};
  }
  return {first, second};
}

/// The tensors in turn, along a new axis after `axis`, which then joins it and is cut to `extent`.
Value inTurn(Builder& b, Values tensors, int axis, Dim extent) {
  Shape shape = tensors.front().shape();
  shape[axis] = shape[axis] * std::ssize(tensors);
  for (Value& tensor : tensors) tensor = unsqueeze(b, tensor, axis + 1);
  return sliceAxis(b, reshape(b, concat(b, tensors, axis + 1), shape), axis, 0, extent);
}

/// The axis whose neighbours share a counter: the first even one, or else the longest.
int pairedAxis(const Shape& shape) {
  const auto isEven = [](Dim extent) {
    const Dim rest = modulo(extent, 2);
    if (!rest.isConstant()) {
      fail("THREE_FRY's order of bits depends on whether {} is even\n  fix it with --dim",
           extent.text());
    }
    return rest == 0;
  };
  if (shape.size() == 1) return 0;
  auto found = std::ranges::find_if(shape, isEven);
  if (found == shape.end()) {
    found = std::ranges::max_element(shape, {}, [](Dim extent) { return extent.range().upper; });
  }
  return static_cast<int>(found - shape.begin());
}

struct Drawn {
  Value bits;      ///< Of uint32 or uint64.
  Values counter;  ///< The state's words after the key.
};

Drawn drawThreefry(Term state, Shape shape, bool isWide) {
  Builder& b = state.builder();
  if (shape.empty()) shape = {1};
  const int axis = isWide ? 0 : pairedAxis(shape);
  Shape counted = shape;
  if (!isWide) counted[axis] = ceilDivide(shape[axis], 2);
  const Term start = entryOf(state, 1);
  const Term counters = (start + positions(b, product(counted), Uint64)).reshaped(counted);
  const Words words = threefry(wordsOf(counters), wordsOf(entryOf(state, 0)));
  return {isWide ? joinedWords(words) : inTurn(b, {words.low, words.high}, axis, shape[axis]),
          {start + start.likeDim(product(counted))}};
}

Drawn drawPhilox(Term state, const Shape& shape, bool isWide) {
  Builder& b = state.builder();
  const Dim count = ceilDivide(product(shape), isWide ? 2 : 4);
  // A state of two words has its key as the counter's upper half too.
  const bool isLong = state.value().count() == 3;
  const Term low = entryOf(state, 1);
  const Term high = entryOf(state, isLong ? 2 : 0);
  const auto highAt = [&](Term later) { return high + (later < low).as(Uint64); };
  const Term lows = low + positions(b, count, Uint64);
  const auto [first, second] =
      philox(wordsOf(lows), wordsOf(highAt(lows)), wordsOf(entryOf(state, 0)));
  const Values words = isWide ? Values{joinedWords(first), joinedWords(second)}
                              : Values{first.low, first.high, second.low, second.high};
  const Term next = low + low.likeDim(count);
  Drawn drawn{inTurn(b, words, 0, product(shape)), {next}};
  if (isLong) drawn.counter.push_back(highAt(next));
  return drawn;
}

Arrays importBitGenerator(const Call& call, Builder& b) {
  const Term state(b, call.real(0));
  const std::string_view algorithm = call.word("rng_algorithm");
  const bool isThreefry = algorithm == "THREE_FRY";
  if (!isThreefry && algorithm != "PHILOX" && algorithm != "DEFAULT") {
    fail("there is no algorithm \"{}\"", algorithm);
  }
  const Type& given = state.value().type();
  if (given != Type{Uint64, {2}} && (isThreefry || given != Type{Uint64, {3}})) {
    fail("its state is {}, but must be uint64[2], or uint64[3] for Philox", given.text());
  }
  const TensorType& type = call.resultType(1);
  const Shape shape = call.operandCount() > 1 ? call.extents(1, type.rank()) : call.resultShape(1);
  const int width = traitsOf(type.element).bits;
  const Drawn drawn =
      isThreefry ? drawThreefry(state, shape, width == 64) : drawPhilox(state, shape, width == 64);
  Values next = {sliceAxis(b, state, 0, 0, 1)};
  for (const Value word : drawn.counter) next.push_back(reshape(b, word, {1}));
  const Term bits = Term(b, drawn.bits).reshaped(shape).as(integerType(width, false));
  if (type.element == Bool) return {concat(b, next, 0), (bits & 1).as(Bool).value()};
  return {concat(b, next, 0), withBits(bits, type.element).value()};
}

/// It has no state of its own, so it draws from the session's seed.
Array importStatefulRandom(const Call& call, Builder& b) {
  const TensorType& type = call.resultType();
  const std::string_view distribution = call.word("rng_distribution");
  const bool isNormal = distribution == "NORMAL";
  if (isNormal ? !isFloat(type.element) : distribution != "UNIFORM") {
    fail("there is no distribution \"{}\" of {}", distribution, nameOf(type.element));
  }
  const ElementType wide = type.element == Float32 ? Float32 : Float64;
  const Term first = Term(b, asScalar(b, call.real(0), "a bound")).as(wide);
  const Term second = Term(b, asScalar(b, call.real(1), "a bound")).as(wide);
  const Random op{
      {call.importer().newRandomStream()}, isNormal, {wide, call.extents(2, type.rank())}};
  const Term draws(b, b.add(op, {}));
  if (isNormal) return (first + second * draws).as(type.element).value();
  const Term spread = first + (second - first) * draws;
  const Term result = (isFloat(type.element) ? spread : spread.apply(Floor)).as(type.element);
  // Rounding may reach the upper bound, which is left out.
  return choose(result.as(wide) < second, result, first.as(type.element)).value();
}

}  // namespace

OperationTable randomOperations() {
  return {
      {"@stablehlo.dynamic_rng_bit_generator", importBitGenerator},
      {"stablehlo.rng", importStatefulRandom},
      {"stablehlo.rng_bit_generator", importBitGenerator},
  };
}

}  // namespace rlx::compiler::stablehlo
