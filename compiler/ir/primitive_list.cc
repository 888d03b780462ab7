#include "compiler/ir/primitive_list.h"

namespace rlx::compiler {
namespace {

template <typename Wanted>
constexpr size_t rowOf() {
#define RLX_IS_WANTED(Primitive) std::is_same_v<Wanted, Primitive>,
  constexpr std::array kIsWanted = {RLX_PRIMITIVES(RLX_IS_WANTED)};
#undef RLX_IS_WANTED
  size_t row = 0;
  while (!kIsWanted[row]) ++row;
  return row;
}

}  // namespace

template <typename Primitive>
const size_t Listed<Primitive>::kRow = rowOf<Primitive>();

#define RLX_INSTANTIATE(Primitive) template struct Listed<Primitive>;
RLX_PRIMITIVES(RLX_INSTANTIATE)
#undef RLX_INSTANTIATE

}  // namespace rlx::compiler
