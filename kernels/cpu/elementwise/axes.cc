#include "kernels/cpu/elementwise/axes.h"

#include <algorithm>
#include <cstdlib>

namespace rlx::cpu {

void moveAxis(int from, int to, AxisArray& extents, std::span<AxisArray> strides) {
  const auto move = [&](AxisArray& values) {
    const int64_t moved = values[from];
    const int direction = to > from ? 1 : -1;
    for (int axis = from; axis != to; axis += direction) values[axis] = values[axis + direction];
    values[to] = moved;
  };
  move(extents);
  for (AxisArray& operand : strides) move(operand);
}

int simplifyAxes(int rank, AxisArray& extents, std::span<AxisArray> strides) {
  const auto makeFlat = [&](int64_t extent) {
    extents[0] = extent;
    for (AxisArray& operand : strides) operand[0] = 1;
    return 1;
  };
  const AxisArray& order = strides.back();
  int kept = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] == 0) return makeFlat(0);
    if (extents[axis] == 1) continue;
    int place = kept++;
    while (place > 0 && std::abs(order[place - 1]) < std::abs(order[axis])) --place;
    moveAxis(axis, place, extents, strides);
  }
  if (kept == 0) return makeFlat(1);

  int last = 0;
  for (int axis = 1; axis < kept; ++axis) {
    const bool merges = std::ranges::all_of(strides, [&](const AxisArray& operand) {
      return operand[last] == operand[axis] * extents[axis];
    });
    if (merges) {
      extents[last] *= extents[axis];
    } else {
      extents[++last] = extents[axis];
    }
    for (AxisArray& operand : strides) operand[last] = operand[axis];
  }
  return last + 1;
}

int findTransposedAxis(int rank, const AxisArray& strides) {
  if (std::abs(strides[rank - 1]) <= 1) return -1;
  for (int axis = rank - 2; axis >= 0; --axis) {
    if (strides[axis] == 1) return axis;
  }
  return -1;
}

int chooseRowAxis(int rank, const AxisArray& extents) {
  constexpr int64_t kSmallPlane = 32;
  if (extents[rank - 2] * extents[rank - 1] >= kSmallPlane) return rank - 2;
  int longest = rank - 2;
  for (int axis = rank - 3; axis >= 0; --axis) {
    if (extents[axis] > extents[longest]) longest = axis;
  }
  return longest;
}

}  // namespace rlx::cpu
