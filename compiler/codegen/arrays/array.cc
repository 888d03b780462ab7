#include "compiler/codegen/arrays/array.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "compiler/ir/ops/reduction.h"
#include "compiler/ir/ops/views.h"

namespace rlx::compiler::codegen {
namespace {

/// A bool takes a byte in memory.
ElementType storedType(ElementType element) {
  return element == ElementType::Bool ? ElementType::Uint8 : element;
}

Ref addressAt(const Storage& storage, Ref offset) {
  return advance(storage.address, offset, elementSize(storage.element));
}

Ref loadAdjacent(const Storage& storage, Ref offset, int lanes) {
  return offset.builder().add(Operation::Load, {storedType(storage.element), lanes},
                              {addressAt(storage, offset)}, {storage.isReadOnly ? 1 : 0});
}

Ref loadStored(const Storage& storage, const Place& place) {
  if (place.offset.lanes() > 1) {
    return place.offset.builder().add(Operation::Gather, {storedType(storage.element), place.lanes},
                                      {storage.address, laneOffsets(place)});
  }
  const std::optional<int64_t> stride = place.laneStride.known();
  if (place.lanes == 1 || stride == 0) return loadAdjacent(storage, place.offset, 1);
  if (stride == 1) return loadAdjacent(storage, place.offset, place.lanes);
  constexpr int64_t kMostSkipped = 4;
  if (stride && *stride >= -1 && *stride <= kMostSkipped) {
    // All from the lowest lane to the highest, and nothing beyond.
    const int64_t span = (place.lanes - 1) * *stride;
    const int64_t lowest = std::min<int64_t>(span, 0);
    std::vector<int64_t> wanted(place.lanes);
    for (int lane = 0; lane < place.lanes; ++lane) wanted[lane] = lane * *stride - lowest;
    const auto count = static_cast<int>(std::abs(span) + 1);
    return shuffle(loadAdjacent(storage, place.offset + lowest, count), {}, wanted);
  }
  Refs scalars;
  for (int lane = 0; lane < place.lanes; ++lane) {
    scalars.push_back(loadAdjacent(storage, place.offset + place.laneStride * lane, 1));
  }
  return pack(scalars);
}

}  // namespace

Ref laneOffsets(const Place& place) {
  if (place.lanes == 1 || place.laneStride.known() == 0) return place.offset;
  return place.offset +
         place.offset.builder().laneNumbers(ElementType::Int64, place.lanes) * place.laneStride;
}

Ref load(const Storage& storage, const Place& place) {
  const Ref stored = loadStored(storage, place);
  return storage.element == ElementType::Bool ? stored > 0 : stored;
}

void store(const Storage& storage, const Place& place, Ref value) {
  value = convert(value, storedType(storage.element));
  const auto put = [&](Ref offset, Ref part) {
    value.builder().add(Operation::Store, {}, {addressAt(storage, offset), part});
  };
  if (place.laneStride.known() == 1) return put(place.offset, splat(value, place.lanes));
  for (int lane = 0; lane < place.lanes; ++lane) {
    const Ref offset = place.offset + place.laneStride * lane;
    put(offset, laneOf(value, lane));
  }
}

bool Array::reads(Ref buffer) const {
  return std::ranges::count(tracks, buffer, &Track::buffer) > 0;
}

bool Array::isSame(const Array& other) const {
  if (!storage || !other.storage || element != other.element || shape != other.shape ||
      storage->address != other.storage->address || tracks[0].offset != other.tracks[0].offset) {
    return false;
  }
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1 && tracks[0].strides[axis] != other.tracks[0].strides[axis]) return false;
  }
  return true;
}

Array storedArray(const Storage& storage, Shape shape, Shape strides) {
  const auto read = [storage](std::span<const Place> places) {
    return Refs{load(storage, places.front())};
  };
  const Track track{storage.address.builder().index(0), std::move(strides), storage.address};
  return {
      {{track}, read, 1, elementSize(storage.element)}, storage.element, std::move(shape), storage};
}

Array repeatedArray(Ref scalar, Shape shape) {
  const auto read = [scalar](std::span<const Place> /*none*/) { return Refs{scalar}; };
  return {{.read = read}, scalar.element(), std::move(shape)};
}

Array positionArray(KernelWriter& writer, Shape shape, int axis) {
  Track track{writer.index(0), Shape(shape.size(), 0)};
  track.strides[axis] = 1;
  const auto read = [](std::span<const Place> places) { return Refs{laneOffsets(places.front())}; };
  return {{{track}, read, 1}, ElementType::Int64, std::move(shape)};
}

Expression combine(KernelWriter& writer, const Shape& shape, const std::vector<Array>& operands,
                   int cost, std::function<Refs(const Refs&)> work) {
  Expression result{.cost = cost};
  std::vector<std::pair<decltype(Expression::read), size_t>> readers;
  for (const Array& operand : operands) {
    const Array whole = broadcast(writer, operand, shape);
    result.tracks.insert(result.tracks.end(), whole.tracks.begin(), whole.tracks.end());
    result.cost += whole.cost;
    result.widestBytes = std::max(result.widestBytes, whole.widestBytes);
    readers.emplace_back(whole.read, whole.tracks.size());
  }
  result.read = [readers, work = std::move(work)](std::span<const Place> places) {
    Refs values;
    for (const auto& [read, tracks] : readers) {
      values.push_back(read(places.first(tracks)).front());
      places = places.subspan(tracks);
    }
    return work(values);
  };
  return result;
}

Array mapped(KernelWriter& writer, const Type& type, const std::vector<Array>& operands, int cost,
             const std::function<Ref(const Refs&)>& work) {
  const auto single = [work](const Refs& values) { return Refs{work(values)}; };
  Array result = {combine(writer, type.shape, operands, cost, single), type.element, type.shape};
  result.widestBytes = std::max(result.widestBytes, elementSize(type.element));
  return result;
}

Array broadcast(KernelWriter& writer, Array array, const Shape& shape) {
  for (int axis = 0; axis < array.rank(); ++axis) {
    if (array.shape[axis] == 1) {
      for (Track& track : array.tracks) track.strides[axis] = 0;
    } else {
      writer.assume(isEqual(array.shape[axis], shape[axis]));
    }
  }
  array.shape = shape;
  return array;
}

Array sliced(KernelWriter& writer, Array array, int axis, Argument start, Dim extent, Dim step) {
  for (Track& track : array.tracks) {
    const Ref distance = writer.size(track.strides[axis]) * start;
    track.offset = track.offset + distance;
    // The step of a single position is never taken, and may be too large to multiply by.
    if (extent != 1) track.strides[axis] = track.strides[axis] * step;
  }
  array.shape[axis] = extent;
  return array;
}

Array reversed(KernelWriter& writer, const Array& array, int axis) {
  return sliced(writer, array, axis, writer.size(array.shape[axis] - 1), array.shape[axis], -1);
}

Array rearranged(Array array, const std::vector<int>& sources) {
  const auto rearrange = [&](Shape& entries, Dim added) {
    Shape result;
    for (const int source : sources) result.push_back(source < 0 ? added : entries[source]);
    entries = std::move(result);
  };
  for (Track& track : array.tracks) rearrange(track.strides, 0);
  rearrange(array.shape, 1);
  return array;
}

Array rowOf(KernelWriter& writer, const Array& array, Ref row) {
  return rearranged(sliced(writer, array, 0, row, 1), axisRange(1, array.rank()));
}

std::optional<Array> reshaped(Array array, const Shape& shape) {
  for (Track& track : array.tracks) {
    std::optional<Shape> strides = reshapedStrides(array.shape, track.strides, shape);
    if (!strides) return {};
    track.strides = std::move(*strides);
  }
  array.shape = shape;
  return array;
}

}  // namespace rlx::compiler::codegen
