#include "compiler/codegen/arrays/sweep.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace rlx::compiler::codegen {
namespace {

constexpr int64_t kTypicalCount = 256;

int64_t typicalOf(Dim extent) {
  return extent.isConstant() ? extent.constant() : std::min(extent.range().upper, kTypicalCount);
}

/// What it costs, for each lane, to move a vector that has this stride.
double penaltyOf(const Track& track, Dim stride) {
  if (stride == 0) return 0;
  if (track.use == Track::Use::Serial) return std::numeric_limits<double>::infinity();
  const double gathering = track.use == Track::Use::Index ? 0.9 : 0;
  if (!track.buffer || stride == 1) return gathering;
  const bool isNear = stride.isConstant() && stride.constant() >= -1 && stride.constant() <= 4;
  return gathering + (isNear ? 0.3 : 1.5);
}

int64_t stepsAlong(const LoopAxis& axis) {
  constexpr int64_t kTooMany = 1024;
  const std::optional<int64_t> count = axis.count.known();
  return count ? std::min((*count + axis.width - 1) / axis.width, kTooMany) : kTooMany;
}

class Sweeper {
 public:
  Sweeper(KernelWriter& writer, std::span<const LoopAxis> axes, int cost, const Step& step)
      : writer_(writer), axes_(axes), step_(step), widths_(axes.size()) {
    // Only a tensor whose every position is a constant can live in registers.
    constexpr int64_t kFewSteps = 4;
    constexpr int64_t kMostStatements = 96;
    constexpr int64_t kMostStatementsOfFew = 512;
    int64_t steps = 1;
    for (firstUnrolled_ = axes.size(); firstUnrolled_ > 0; --firstUnrolled_) {
      steps *= stepsAlong(axes[firstUnrolled_ - 1]);
      const bool isTiny = firstUnrolled_ == 1 && steps <= kFewSteps;
      if (steps * std::max(cost, 4) > (isTiny ? kMostStatementsOfFew : kMostStatements)) break;
    }
  }

  void visit(size_t depth, const Refs& offsets) {
    if (depth == axes_.size()) return step_(offsets, widths_);
    const LoopAxis& axis = axes_[depth];
    const auto stepAt = [&](Argument position, int64_t width) {
      widths_[depth] = static_cast<int>(width);
      visit(depth + 1, movedAlong(writer_, offsets, axis, position));
    };
    const auto loop = [&](Argument begin, Argument end, int width) {
      writer_.forRange(begin, end, width, [&](Ref position) { stepAt(position, width); });
    };
    if (const std::optional<int64_t> count = axis.count.known()) {
      const int64_t whole = *count - *count % axis.width;
      if (depth >= firstUnrolled_ || whole <= axis.width) {
        for (int64_t at = 0; at < whole; at += axis.width) stepAt(at, axis.width);
      } else {
        loop(0, whole, axis.width);
      }
      if (whole < *count) stepAt(whole, *count - whole);
      return;
    }
    if (axis.width == 1) return loop(0, axis.count, 1);
    const Ref whole = axis.count & -axis.width;
    loop(0, whole, axis.width);
    loop(whole, axis.count, 1);
  }

 private:
  KernelWriter& writer_;
  std::span<const LoopAxis> axes_;
  const Step& step_;
  std::vector<int> widths_;
  size_t firstUnrolled_;
};

}  // namespace

Space::Space(KernelWriter& writer, const Domain& domain, std::vector<Track> allTracks,
             const std::vector<int>& reducedAxes)
    : tracks(std::move(allTracks)) {
  for (const Track& track : tracks) offsets.push_back(track.offset);
  for (int index = 0; index < std::ssize(domain.shape); ++index) {
    const Dim extent = domain.shape[index];
    const bool isCut = index == domain.itemAxis;
    if (extent == 1 && !isCut) continue;
    const Dim most = isCut ? writer.kernel().itemsPerTask : extent;
    LoopAxis axis{isCut && most != 1 && most != extent ? writer.itemCount() : writer.size(most),
                  typicalOf(most),
                  {},
                  std::ranges::count(reducedAxes, index) > 0};
    for (const Track& track : tracks) axis.strides.push_back(track.strides[index]);
    if (isCut) offsets = movedAlong(writer, offsets, axis, writer.firstItem());
    if (most == 1) continue;
    const auto continues = [&](Dim outer, Dim inner) { return outer == inner * extent; };
    if (!isCut && !axes.empty() && axes.back().isReduced == axis.isReduced &&
        std::ranges::equal(axes.back().strides, axis.strides, continues)) {
      axis.count = axes.back().count * axis.count;
      axis.typicalCount = std::min(axis.typicalCount, kTypicalCount << 16) *
                          std::min(axes.back().typicalCount, kTypicalCount << 16);
      axes.pop_back();
    }
    axes.push_back(std::move(axis));
  }
}

LoopAxis* Space::vectorAxis(const Expression& expression) {
  constexpr int64_t kFewestLanes = 4;
  const double statements = expression.cost + 1;
  double least = statements;
  LoopAxis* best = nullptr;
  for (LoopAxis& axis : axes) {
    if (axis.typicalCount < kFewestLanes) continue;
    const auto count = static_cast<double>(axis.typicalCount);
    const double lanesAtOnce = naturalLanes(expression) / 2.0;
    double cost = statements * std::ceil(count / lanesAtOnce) / count;
    // Lanes that are reduced must be combined in the end.
    if (axis.isReduced) cost += 4 / count;
    for (size_t index = 0; index < tracks.size(); ++index) {
      cost += penaltyOf(tracks[index], axis.strides[index]);
    }
    // Memory is best walked in its own order, so the last axis wins what is nearly a tie.
    if (cost > least * (best != nullptr ? 1.25 : 1)) continue;
    least = cost;
    best = &axis;
  }
  return best;
}

int naturalLanes(const Expression& expression) {
  return 64 / std::max(expression.widestBytes, 2);
}

std::vector<Place> placesAt(KernelWriter& writer, const Refs& offsets, const LoopAxis* axis,
                            int lanes) {
  std::vector<Place> places;
  places.reserve(offsets.size());
  for (size_t index = 0; index < offsets.size(); ++index) {
    places.push_back({offsets[index], writer.size(lanes > 1 ? axis->strides[index] : 0), lanes});
  }
  return places;
}

Refs movedAlong(KernelWriter& writer, Refs offsets, const LoopAxis& axis, Argument positions) {
  for (size_t index = 0; index < offsets.size(); ++index) {
    offsets[index] = offsets[index] + writer.size(axis.strides[index]) * positions;
  }
  return offsets;
}

void sweep(KernelWriter& writer, std::span<const LoopAxis> axes, const Refs& offsets, int cost,
           const Step& step) {
  Sweeper(writer, axes, cost, step).visit(0, offsets);
}

void assign(KernelWriter& writer, const Domain& domain, const std::vector<Array>& targets,
            const Expression& source) {
  std::vector<Track> tracks = source.tracks;
  for (const Array& target : targets) tracks.push_back(target.tracks.front());
  Space space(writer, domain, std::move(tracks));
  LoopAxis* axis = space.vectorAxis(source);
  if (axis != nullptr) axis->width = naturalLanes(source);
  const auto step = [&](const Refs& offsets, const std::vector<int>& widths) {
    const int lanes = axis != nullptr ? widths[axis - space.axes.data()] : 1;
    const std::vector<Place> places = placesAt(writer, offsets, axis, lanes);
    const Refs values = source.read(places);
    for (size_t index = 0; index < targets.size(); ++index) {
      store(*targets[index].storage, places[source.tracks.size() + index], values[index]);
    }
  };
  sweep(writer, space.axes, space.offsets, source.cost + 1, step);
}

}  // namespace rlx::compiler::codegen
