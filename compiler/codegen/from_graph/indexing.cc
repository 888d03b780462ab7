// Gathers and scatters.
#include "compiler/ir/ops/indexing.h"

#include "compiler/codegen/arrays/fold.h"
#include "compiler/codegen/from_graph/translator.h"
#include "compiler/ir/ops/reduction.h"

namespace rlx::compiler::codegen {
namespace {

/// The places that indices pick. Each has the rank of what is picked.
struct Picking {
  Array table;  ///< At index 0.
  std::vector<Array> indices;
  Shape bounds;
  Shape strides;

  void add(const Array& whole, int axis, Array index) {
    indices.push_back(std::move(index));
    bounds.push_back(whole.shape[axis]);
    strides.push_back(whole.tracks.front().strides[axis]);
  }
};

std::vector<int> joined(std::initializer_list<std::vector<int>> lists) {
  std::vector<int> all;
  for (const std::vector<int>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::vector<int> newAxes(int count) {
  return std::vector<int>(count, -1);  // NOLINT(modernize-return-braced-init-list)
}

Picking alongAxis(const Array& table, const Array& indices, int axis) {
  const int inner = table.rank() - axis - 1;
  Picking picking{rearranged(table, joined({axisRange(0, axis), newAxes(indices.rank()),
                                            axisRange(axis + 1, table.rank())}))};
  picking.add(
      table, axis,
      rearranged(indices, joined({newAxes(axis), axisRange(0, indices.rank()), newAxes(inner)})));
  return picking;
}

Picking byTuples(KernelWriter& writer, const Array& table, const Array& indices, int batchAxes) {
  const int last = indices.rank() - 1;
  const auto depth = static_cast<int>(indices.shape[last].constant());
  const std::vector<int> inner = axisRange(batchAxes + depth, table.rank());
  Picking picking{
      rearranged(table, joined({axisRange(0, batchAxes), newAxes(last - batchAxes), inner}))};
  for (int part = 0; part < depth; ++part) {
    picking.add(table, batchAxes + part,
                rearranged(sliced(writer, indices, last, part, 1),
                           joined({axisRange(0, last), newAxes(static_cast<int>(inner.size()))})));
  }
  return picking;
}

Picking byElements(const Array& table, const Array& indices, int axis) {
  std::vector<int> sources = axisRange(0, table.rank());
  sources[axis] = -1;
  Picking picking{rearranged(table, sources)};
  picking.add(table, axis, indices);
  return picking;
}

Ref checkedIndex(KernelWriter& writer, Ref given, Ref bound) {
  const Ref index = convert(given, ElementType::Int64);
  const Ref limit = bitcast(bound, ElementType::Uint64);
  const Variable checked(index);
  writer.whenRarely(anyLane(limit <= bitcast(index, ElementType::Uint64)), [&] {
    const Ref isNegative = index < 0;
    const Ref wrapped = choose(isNegative, index + bound, index);
    writer.faultIf(limit <= bitcast(wrapped, ElementType::Uint64),
                   "index {} is out of range for an axis of extent {}", {index, bound});
    checked.set(wrapped);
  });
  return checked.get();
}

/// What the indices add to the table's offset. The table's own track is the last.
Expression offsetsOf(KernelWriter& writer, const Node& node, const Picking& picking,
                     const Shape& shape, Track::Use use) {
  const auto work = [&writer, &node, bounds = picking.bounds,
                     strides = picking.strides](const Refs& indices) {
    writer.setOrigin(*node.origin);
    Ref sum = writer.index(0);
    for (size_t part = 0; part < indices.size(); ++part) {
      const Ref index = checkedIndex(writer, indices[part], writer.size(bounds[part]));
      sum = sum + index * writer.size(strides[part]);
    }
    return Refs{sum};
  };
  constexpr int kCostOfCheck = 6;
  Expression offsets = combine(writer, shape, picking.indices, kCostOfCheck, work);
  for (Track& track : offsets.tracks) track.use = use;
  offsets.tracks.push_back(picking.table.tracks.front());
  offsets.tracks.back().use = Track::Use::Table;
  offsets.widestBytes = std::max(elementSize(picking.table.element), 4);
  return offsets;
}

Place pickedPlace(const Expression& offsets, std::span<const Place> places) {
  Place place = places[offsets.tracks.size() - 1];
  place.offset = place.offset + offsets.read(places).front();
  return place;
}

void translateGather(Translator& translator, const Node& node, const Picking& picking) {
  const Expression offsets =
      offsetsOf(translator.writer(), node, picking, node.result().shape(), Track::Use::Index);
  if (node.operand(1).count() == std::ssize(picking.indices) && node.operand(1).count() != 0) {
    // One index picks a block, which is a view.
    KernelWriter& writer = translator.writer();
    Array block = picking.table;
    const Refs start = Space(writer, {}, offsets.tracks).offsets;
    block.tracks.front().offset = pickedPlace(offsets, placesAt(writer, start, nullptr, 1)).offset;
    return translator.define(node.result(), block);
  }
  Expression picked = offsets;
  picked.read = [offsets, storage = *picking.table.storage](std::span<const Place> places) {
    return Refs{load(storage, pickedPlace(offsets, places))};
  };
  translator.defineLazily(node.results, picked);
}

Reduction reductionOf(ScatterMode mode) {
  switch (mode) {
    case ScatterMode::Multiply: return Reduction::Product;
    case ScatterMode::Min: return Reduction::Min;
    case ScatterMode::Max: return Reduction::Max;
    default: return Reduction::Sum;
  }
}

void translateScatter(Translator& translator, const Node& node, const Picking& picking,
                      ScatterMode mode) {
  KernelWriter& writer = translator.writer();
  const Array updates = translator.arrayOf(node.operand(2));
  const Expression offsets = offsetsOf(writer, node, picking, updates.shape, Track::Use::Serial);
  std::vector<Track> tracks = offsets.tracks;
  tracks.insert(tracks.end(), updates.tracks.begin(), updates.tracks.end());
  Space space(writer, {updates.shape}, std::move(tracks));
  // Along an axis that has one index for all its positions, updates can't meet.
  LoopAxis* axis = space.vectorAxis(updates);
  const auto movesTable = [&](const LoopAxis& one) {
    return one.strides[offsets.tracks.size() - 1] != 0;
  };
  if (axis != nullptr && !movesTable(*axis)) axis = nullptr;
  if (axis != nullptr) axis->width = naturalLanes(updates);
  const Storage& storage = *picking.table.storage;
  const auto step = [&](const Refs& at, const std::vector<int>& widths) {
    const int lanes = axis != nullptr ? widths[axis - space.axes.data()] : 1;
    const std::vector<Place> places = placesAt(writer, at, axis, lanes);
    const Place place = pickedPlace(offsets, places);
    const Ref update = updates.one(std::span(places).subspan(offsets.tracks.size()));
    store(storage, place,
          mode == ScatterMode::Replace
              ? update
              : combineTerms(reductionOf(mode), update, load(storage, place)));
  };
  sweep(writer, space.axes, space.offsets, offsets.cost + updates.cost, step);
}

}  // namespace

bool translateIndexing(Translator& translator, const Node& node) {
  KernelWriter& writer = translator.writer();
  // The table comes first: taking it over may move the indices.
  const auto indices = [&] { return translator.arrayOf(node.operand(1)); };
  if (const auto* gather = node.as<Gather>()) {
    const Array table = translator.stored(node.operand(0));
    translateGather(translator, node, alongAxis(table, indices(), gather->axis));
  } else if (const auto* tuples = node.as<GatherTuples>()) {
    const Array table = translator.stored(node.operand(0));
    translateGather(translator, node, byTuples(writer, table, indices(), tuples->batchAxes));
  } else if (const auto* elements = node.as<GatherElements>()) {
    const Array table = translator.stored(node.operand(0));
    translateGather(translator, node, byElements(table, indices(), elements->axis));
  } else if (const auto* slices = node.as<ScatterTuples>()) {
    const Array table = translator.updated(node.result(), node.operand(0));
    translateScatter(translator, node, byTuples(writer, table, indices(), slices->batchAxes),
                     slices->mode);
  } else if (const auto* points = node.as<ScatterElements>()) {
    const Array table = translator.updated(node.result(), node.operand(0));
    translateScatter(translator, node, byElements(table, indices(), points->axis), points->mode);
  } else {
    return false;
  }
  return true;
}

}  // namespace rlx::compiler::codegen
