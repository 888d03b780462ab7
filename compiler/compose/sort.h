// Stable sorts of several tensors of one shape, along one axis. Each gives the sorted tensors, and
// then the int64 position that each element came from.
#pragma once

#include <functional>

#include "compiler/ir/builder.h"

namespace rlx::compiler {

/// Whether the first element goes before the second. It is given both for each tensor in turn.
using Comparator = std::function<Value(const Values& pairs)>;

/// By the elements of `tensors[key]`, with the sorting kernel.
Values sortByKey(Builder& b, const Values& tensors, size_t key, int axis, bool descending);

/// By any order, with a sorting network.
Values sortBy(Builder& b, const Values& tensors, const Comparator& comparator, int axis,
              bool descending);

}  // namespace rlx::compiler
