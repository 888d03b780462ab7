#include "compiler/ir/ops/tabular/lookup.h"

#include <algorithm>
#include <bit>

#include "compiler/error.h"
#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/elementwise.h"
#include "compiler/ir/ops/tabular/strings.h"
#include "kernels/cpu/text/lookup.h"

namespace rlx::compiler {

Value lookUp(Builder& b, Value x, const Tensor& keys, bool mustFind) {
  using enum ElementType;
  constexpr int64_t kMostKeys = int64_t{1} << 30;
  const int64_t count = keys.count();
  if (isString(x) != (keys.type() == String)) {
    fail("its input is {}, but its keys are {}", nameOf(x.element()), nameOf(keys.type()));
  }
  if (count > kMostKeys) fail("it has {} keys; the limit is {}", count, kMostKeys);
  // At most half are taken, so that a search ends within a few.
  const uint64_t slotCount = std::bit_ceil(static_cast<uint64_t>(2 * count + 1));
  Tensor slots = Tensor::allocate(Uint64, {static_cast<int64_t>(slotCount)});
  const std::span freeSlots(slots.mutableData<uint64_t>(), slotCount);
  Tensor stored = keys.reshaped({count});
  if (isString(x)) {
    cpu::fillSlots(stringsOf(keys), freeSlots);
  } else {
    const bool isReal = isFloat(x.element()) || isFloat(keys.type());
    x = cast(b, x, isReal ? Float64 : Int64);
    stored = Tensor::allocate(Uint64, {count});
    auto* bits = stored.mutableData<uint64_t>();
    if (isReal) {
      std::ranges::transform(keys.doubles(), bits, cpu::lookupKey);
    } else {
      std::ranges::copy(keys.integers(), bits);
    }
    cpu::fillSlots(std::span<const uint64_t>(bits, count), freeSlots);
  }
  return b.add(Lookup{mustFind}, {x, constant(b, stored), constant(b, slots)});
}

}  // namespace rlx::compiler
