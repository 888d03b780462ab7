#include "kernels/cpu/attention/many_queries.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>

#include "kernels/cpu/elementwise/convert.h"

namespace rlx::cpu::attention {
namespace {

constexpr int64_t kMaxBandPanels = 24;
/// Beyond kAmplePanels, a band's queries and sums should stay in the second cache.
constexpr int64_t kAmplePanels = 10;
constexpr int64_t kMaxStateFloats = int64_t{1} << 16;
/// With this many keys, a block's scores and one of its two factors stay in the first cache.
constexpr int64_t kMaxBlockKeys = 72;
/// A band's mask should stay in the second cache.
constexpr int64_t kMaxMaskFloats = int64_t{1} << 17;
constexpr int64_t kMaskColumns = 128;

/// What a worker knows of the mask in its scratch, at whose start this lies.
struct MaskState {
  std::array<int64_t, 3> identity{-1};
  std::array<Visibility, kMaxBandPanels> seen;
};

MaskState& maskStateOf(std::byte* scratch) {
  return *std::launder(reinterpret_cast<MaskState*>(scratch));
}

/// An odd number of cache lines, so that a column of a block spreads over all the sets of a cache.
int64_t spreadStride(int64_t columns) {
  constexpr int64_t kLineFloats = 16;
  return (divideRoundingUp(columns, kLineFloats) | 1) * kLineFloats;
}

/// Part `index` of `count` things cut into `parts` that differ by at most one.
IndexRange evenPart(int64_t count, int64_t parts, int64_t index) {
  const auto start = [&](int64_t part) {
    return part * (count / parts) + std::min(part, count % parts);
  };
  return {start(index), start(index + 1)};
}

}  // namespace

struct ManyQueries::Band {
  int64_t batch;
  int64_t head;
  IndexRange panels;
};

ManyQueries::ManyQueries(const AttentionProblem& problem, Isa isa, int workers)
    : problem_(problem),
      isa_(isa),
      workers_(workers),
      steps_(stepsFor(isa)),
      width_(int64_t{kPanelVectors} * steps_.lanes),
      vectors_(divideRoundingUp(problem.shape.queries, steps_.lanes)),
      panels_(divideRoundingUp(vectors_, kPanelVectors)),
      keyStride_(spreadStride(problem.shape.depth)),
      valueStride_(spreadStride(problem.shape.valueDepth)),
      panelRows_(problem.shape.depth + roundUp(problem.shape.valueDepth, kTileRows) + 2) {
  const AttentionShape& shape = problem.shape;
  const AttentionMask& mask = problem.mask;
  for (int index = 0; index < mask.inputCount; ++index) {
    maskVariesByBatch_ = maskVariesByBatch_ || mask.inputs[index].batchStride != 0;
    maskVariesByHead_ = maskVariesByHead_ || mask.inputs[index].headStride != 0;
  }
  const int64_t maskKeys = mask.program != nullptr ? shape.keys : 0;
  // Wide bands copy each key fewer times; narrow ones make enough tasks of few heads.
  const int64_t enoughTasks = int64_t{6} * std::max(workers, 2);
  constexpr int64_t kMinBandPanels = 3;
  const int64_t byTasks = divideRoundingUp(panels_ * shape.batch * shape.heads, enoughTasks);
  const int64_t byMask = kMaxMaskFloats / width_ / std::max<int64_t>(maskKeys, 1);
  const int64_t byState = std::max(kMaxStateFloats / width_ / panelRows_, kAmplePanels);
  bands_ = divideRoundingUp(
      panels_, std::clamp(std::min({byTasks, byMask, byState}), kMinBandPanels, kMaxBandPanels));
  const int64_t bandPanels = divideRoundingUp(panels_, bands_);
  const int64_t blocks = divideRoundingUp(shape.keys, kMaxBlockKeys);
  blockKeys_ = roundUp(divideRoundingUp(shape.keys, blocks), kTileRows);

  ScratchLayout layout;
  layout.addBytes(sizeof(MaskState));
  panelStates_ = layout.addFloats(panelRows_, bandPanels * width_);
  keys_ = layout.addFloats(blockKeys_ + kTileRows, keyStride_);
  values_ = layout.addFloats(blockKeys_, valueStride_);
  scores_ = layout.addFloats(blockKeys_, width_);
  room_ = layout.addFloats(width_, std::max({shape.depth, shape.valueDepth, kMaskColumns}));
  masks_ = layout.addFloats(maskKeys, bandPanels * width_);
  program_ = layout.addBytes(maskScratchBytes(mask));
  workerBytes_ = layout.bytes();
}

IndexRange ManyQueries::queriesOf(int64_t panel) const {
  const IndexRange vectors = evenPart(vectors_, panels_, panel);
  return {vectors.begin * steps_.lanes,
          std::min(vectors.end * steps_.lanes, problem_.shape.queries)};
}

Panel ManyQueries::panelAt(std::byte* scratch, int64_t slot, int64_t panel) const {
  const AttentionShape& shape = problem_.shape;
  float* const rows = floatsAt(scratch, panelStates_) + slot * panelRows_ * width_;
  return {.vectors = static_cast<int>(evenPart(vectors_, panels_, panel).size()),
          .depth = shape.depth,
          .valueDepth = shape.valueDepth,
          .queries = rows + 2 * width_,
          .sums = rows + (2 + shape.depth) * width_,
          .greatest = rows,
          .total = rows + width_};
}

float* ManyQueries::maskAt(std::byte* scratch, int64_t slot) const {
  return floatsAt(scratch, masks_) + slot * problem_.shape.keys * width_;
}

void ManyQueries::prepareMask(const Band& band, std::byte* scratch) const {
  const int64_t keys = problem_.shape.keys;
  MaskState& state = maskStateOf(scratch);
  const std::array identity{band.panels.begin, maskVariesByBatch_ ? band.batch : 0,
                            maskVariesByHead_ ? band.head : 0};
  if (state.identity == identity) return;
  state.identity = identity;
  state.seen.fill({0, keys, keys});
  if (problem_.mask.program == nullptr) return;

  float* const room = floatsAt(scratch, room_);
  for (int64_t slot = 0; slot < band.panels.size(); ++slot) {
    const HeadRows queries{band.batch, band.head, queriesOf(band.panels.begin + slot)};
    const int64_t count = queries.rows.size();
    const int64_t lanes = roundUp(count, steps_.lanes);
    float* const mask = maskAt(scratch, slot);
    for (int64_t key = 0; key < keys; key += kMaskColumns) {
      const IndexRange part{key, std::min(key + kMaskColumns, keys)};
      evaluateMask(problem_.mask, queries, part, room, kMaskColumns, scratch + program_);
      // Spare lanes repeat a query, so that they keep no key from being skipped.
      for (int64_t lane = count; lane < lanes; ++lane) {
        std::copy_n(room, part.size(), room + lane * kMaskColumns);
      }
      transposeRows(isa_, {room, kMaskColumns}, lanes, part.size(), mask + key * width_, width_);
    }
    state.seen[slot] = steps_.surveyMask(mask, keys, static_cast<int>(lanes / steps_.lanes));
  }
}

void ManyQueries::loadQueries(const Panel& panel, HeadRows place, std::byte* scratch) const {
  if (place.rows.size() % steps_.lanes != 0) std::fill_n(panel.queries, panel.depth * width_, 0.0F);
  const Rows queries = floatRows(isa_, problem_.q, place, panel.depth, floatsAt(scratch, room_));
  transposeRows(isa_, queries, place.rows.size(), panel.depth, panel.queries, width_);
  steps_.startPanel(panel, queryScaleOf(problem_.scoring));
}

void ManyQueries::storeResults(const Panel& panel, HeadRows place, std::byte* scratch) const {
  const HeadTensor& y = problem_.y;
  const int64_t depth = panel.valueDepth;
  const auto rowOf = [&](int64_t row) {
    return y.at(place.batch, place.head, place.rows.begin + row);
  };
  if (y.type == ElementType::Float32) {
    transposeRows(isa_, {panel.sums, width_}, depth, place.rows.size(), floatsAt(rowOf(0), 0),
                  y.rowStride);
    return;
  }
  float* const room = floatsAt(scratch, room_);
  transposeRows(isa_, {panel.sums, width_}, depth, place.rows.size(), room, depth);
  for (int64_t row = 0; row < place.rows.size(); ++row) {
    convert(isa_, ElementType::Float32, room + row * depth, y.type, rowOf(row), depth);
  }
}

void ManyQueries::attendKeys(const Band& band, IndexRange keys, float valueScale,
                             std::byte* scratch) const {
  const AttentionShape& shape = problem_.shape;
  float* const keyRows = floatsAt(scratch, keys_);
  float* const valueRows = floatsAt(scratch, values_);
  const HeadRows place{band.batch, band.head / shape.group(), keys};
  loadRows(isa_, problem_.k, place, shape.depth, keyRows, keyStride_);
  loadRows(isa_, problem_.v, place, shape.valueDepth, valueRows, valueStride_);
  for (int64_t key = 0; valueScale != 1 && key < keys.size(); ++key) {
    steps_.scale(valueRows + key * valueStride_, shape.valueDepth, valueScale);
  }
  // Stale bits might be subnormal numbers, which slow some CPUs down.
  std::fill_n(keyRows + keys.size() * keyStride_, (kTileRows - 1) * keyStride_, 0.0F);

  for (int64_t slot = 0; slot < band.panels.size(); ++slot) {
    const Visibility& seen = maskStateOf(scratch).seen[slot];
    const int64_t first = std::max(seen.begin, keys.begin);
    const int64_t count = std::min(seen.end, keys.end) - first;
    if (count <= 0) continue;
    KeyBlock block{.count = count,
                   .keys = Rows{keyRows, keyStride_}.from(first - keys.begin),
                   .values = Rows{valueRows, valueStride_}.from(first - keys.begin),
                   .firstMasked = std::clamp<int64_t>(seen.firstMasked - first, 0, count),
                   .scores = floatsAt(scratch, scores_)};
    if (block.firstMasked < count) block.mask = maskAt(scratch, slot) + first * width_;
    steps_.attendBlock(panelAt(scratch, slot, band.panels.begin + slot), block, problem_.scoring);
  }
}

uint32_t ManyQueries::attendBand(const Band& band, float valueScale, uint32_t slots,
                                 std::byte* scratch) const {
  prepareMask(band, scratch);
  IndexRange seen{problem_.shape.keys, 0};
  for (int64_t slot = 0; slot < band.panels.size(); ++slot) {
    const int64_t panel = band.panels.begin + slot;
    loadQueries(panelAt(scratch, slot, panel), {band.batch, band.head, queriesOf(panel)}, scratch);
    seen.begin = std::min(seen.begin, maskStateOf(scratch).seen[slot].begin);
    seen.end = std::max(seen.end, maskStateOf(scratch).seen[slot].end);
  }
  for (int64_t key = seen.begin / blockKeys_ * blockKeys_; key < seen.end; key += blockKeys_) {
    attendKeys(band, {std::max(key, seen.begin), std::min(key + blockKeys_, seen.end)}, valueScale,
               scratch);
  }
  uint32_t overflowed = 0;
  for (int64_t slot = 0; slot < band.panels.size(); ++slot) {
    if ((slots >> slot & 1) == 0) continue;
    const int64_t panel = band.panels.begin + slot;
    const Panel state = panelAt(scratch, slot, panel);
    if (!steps_.finishPanel(state, problem_.zeroesNan, 1 / valueScale)) overflowed |= 1U << slot;
    storeResults(state, {band.batch, band.head, queriesOf(panel)}, scratch);
  }
  return overflowed;
}

void ManyQueries::run(const Context& context) const {
  const AttentionShape& shape = problem_.shape;
  const int workers = context.workerCount();
  for (int worker = 0; worker < workers; ++worker) {
    new (context.scratch + worker * workerBytes_) MaskState;
  }
  // Heads stay together where there are tasks enough, so that one worker computes their mask. How
  // they are shared out changes no result.
  constexpr int64_t kTasksPerWorker = 8;
  const int64_t bands = shape.batch * bands_;
  const int64_t parts = std::min(shape.heads, divideRoundingUp(kTasksPerWorker * workers, bands));
  parallelFor(context, bands * parts, [&](int64_t task, int worker) {
    // Under a causal mask the last band has the most to do, so it starts first.
    const int64_t band = bands - 1 - task / parts;
    const IndexRange heads = evenPart(shape.heads, parts, task % parts);
    for (int64_t head = heads.begin; head < heads.end && !context.mustStop(); ++head) {
      const Band place{band / bands_, head, evenPart(panels_, bands_, band % bands_)};
      std::byte* const scratch = context.scratch + worker * workerBytes_;
      const uint32_t overflowed = attendBand(place, 1, ~0U, scratch);
      if (overflowed == 0) continue;
      // Until they are divided by their total, the weights add up to as much as there are keys.
      attendBand(place, 1 / static_cast<float>(std::bit_ceil<uint64_t>(shape.keys)), overflowed,
                 scratch);
    }
  });
}

}  // namespace rlx::cpu::attention
