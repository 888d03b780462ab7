#include "compiler/codegen/arrays/fold.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "compiler/codegen/nest/scalar_rules.h"
#include "compiler/ir/ops/reduction.h"

namespace rlx::compiler::codegen {
namespace {

/// The bytes of accumulators that fit in AVX2's registers beside what a step needs.
constexpr int kAccumulatorBytes = 256;
/// A term that takes more statements than this has enough to overlap by itself.
constexpr int kCheapTerm = 12;

/// Results are made in blocks, whose rows each have an accumulator and share what they load. Its
/// lanes are either more results, or terms of one result, which are combined in the end.
class Folder {
 public:
  Folder(KernelWriter& writer, const Domain& domain, const Fold& fold, const Array& target)
      : writer_(writer), fold_(fold), target_(*target.storage) {
    std::vector<Track> tracks = fold.terms.tracks;
    tracks.push_back(target.tracks.front());
    for (const int axis : fold.axes) tracks.back().strides[axis] = 0;
    Space space(writer, domain, std::move(tracks), fold.axes);
    offsets_ = space.offsets;
    const LoopAxis* vector = space.vectorAxis(fold.terms);
    foldsLanes_ = vector != nullptr && vector->isReduced;
    hasResultLanes_ = vector != nullptr && !foldsLanes_;
    for (const LoopAxis& axis : space.axes) {
      if (&axis != vector) (axis.isReduced ? reduced_ : kept_).push_back(axis);
    }
    const size_t others = kept_.size();
    if (vector != nullptr) (foldsLanes_ ? reduced_ : kept_).push_back(*vector);
    if (reduced_.empty()) reduced_.push_back({writer.index(1), 1, Shape(offsets_.size(), 0), true});
    chooseWidths(others);
  }

  void run() {
    const int rows = rowAxis_ ? kept_[*rowAxis_].width : 1;
    const auto steps = static_cast<int>(std::min<int64_t>(runSteps_, 16));
    const auto block = [&](const Refs& offsets, const std::vector<int>& widths) {
      makeBlock(offsets, rowAxis_ ? widths[*rowAxis_] : 1, hasResultLanes_ ? widths.back() : 1);
    };
    sweep(writer_, kept_, offsets_, (fold_.terms.cost + 1) * rows * steps + 4, block);
  }

 private:
  using Variables = std::vector<Variable>;

  static int lanesFor(const LoopAxis& axis, int most) {
    return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(axis.typicalCount, most)));
  }

  void chooseWidths(size_t otherKeptAxes) {
    const bool isCheap = fold_.terms.cost <= kCheapTerm;
    const int natural = naturalLanes(fold_.terms);
    if (isCheap && otherKeptAxes > 0 && (foldsLanes_ || hasResultLanes_))
      rowAxis_ = otherKeptAxes - 1;
    // Each row would repeat the code for a count that isn't constant, and its tail.
    if (rowAxis_ && hasResultLanes_ && !kept_.back().count.known()) rowAxis_.reset();
    int width = 1;
    if (foldsLanes_ || hasResultLanes_) {
      LoopAxis& vector = foldsLanes_ ? reduced_.back() : kept_.back();
      const int64_t count = vector.count.known().value_or(2 * natural);
      const bool isLong = count >= (foldsLanes_ ? 8 : 4) * natural;
      const int vectors = !isCheap || rowAxis_ ? 1 : isLong ? 4 : count >= 2 * natural ? 2 : 1;
      width = vector.width = lanesFor(vector, natural * vectors);
    }
    if (rowAxis_) {
      const int rows = kAccumulatorBytes / std::max(width * 64 / natural, 32);
      kept_[*rowAxis_].width = std::min(rows, 4);
    }
    runSteps_ = 1;
    for (const LoopAxis& axis : reduced_) {
      const int64_t count = std::min(axis.count.known().value_or(kManySteps), kManySteps);
      runSteps_ = std::min(runSteps_ * ((count + axis.width - 1) / axis.width), kManySteps);
    }
  }

  Ref identity(ElementType element, int lanes) const {
    return splat(identityOf(writer_, fold_.reduction, element), lanes);
  }

  Ref combined(Ref fresh, Ref running) const {
    return combineTerms(fold_.reduction, fresh, running);
  }

  /// `running`, which may be null, with the terms at `offsets`.
  Ref withTerms(Ref running, const Refs& offsets, int lanes, int allLanes) {
    const LoopAxis* axis = foldsLanes_       ? &reduced_.back()
                           : hasResultLanes_ ? &kept_.back()
                                             : nullptr;
    Refs factors = fold_.terms.read(placesAt(writer_, offsets, axis, lanes));
    for (Ref& factor : factors) {
      factor = splat(factor, lanes);
      if (lanes == allLanes) continue;
      std::vector<int64_t> padded(allLanes, lanes);
      std::iota(padded.begin(), padded.begin() + lanes, 0);
      factor = shuffle(factor, identity(fold_.element, lanes), padded);
    }
    if (fold_.isProduct && running && isFloat(fold_.element))
      return multiplyAdd(factors[0], factors[1], running);
    const Ref term = fold_.isProduct ? factors[0] * factors[1] : factors[0];
    return running ? combined(term, running) : term;
  }

  int termLanes(const std::vector<int>& widths, int allLanes) const {
    return foldsLanes_ ? widths.back() : allLanes;
  }

  Refs rowOffsets(const Refs& offsets, size_t row) {
    return row == 0 ? offsets : movedAlong(writer_, offsets, kept_[*rowAxis_], row);
  }

  /// Few enough terms to be written out, over several chains that hide each other's latency.
  Refs foldUnrolled(const Refs& offsets, int rows, int lanes) {
    const int bytes = std::max(lanes * elementSize(fold_.element), 32) * rows;
    const auto chains = static_cast<size_t>(
        std::clamp<int64_t>(std::min<int64_t>(kAccumulatorBytes / bytes, runSteps_ / 4), 1, 4));
    std::vector<Refs> running(rows, Refs(chains));
    size_t steps = 0;
    sweep(writer_, reduced_, offsets, 0, [&](const Refs& at, const std::vector<int>& widths) {
      for (int row = 0; row < rows; ++row) {
        Ref& chain = running[row][steps % chains];
        chain = withTerms(chain, rowOffsets(at, row), termLanes(widths, lanes), lanes);
      }
      ++steps;
    });
    Refs results;
    for (Refs& all : running) {
      for (size_t next = 0; next + 1 < all.size(); next += 2)
        all.push_back(combined(all[next], all[next + 1]));
      results.push_back(all.back());
    }
    return results;
  }

  Refs foldRun(std::span<const LoopAxis> axes, const Refs& offsets, int rows, int lanes) {
    Variables running;
    for (int row = 0; row < rows; ++row) running.emplace_back(identity(fold_.element, lanes));
    const auto step = [&](const Refs& at, const std::vector<int>& widths) {
      for (int row = 0; row < rows; ++row) {
        const Ref before = running[row].get();
        running[row].set(withTerms(before, rowOffsets(at, row), termLanes(widths, lanes), lanes));
      }
    };
    sweep(writer_, axes, offsets, (fold_.terms.cost + 3) * rows, step);
    return valuesOf(running);
  }

  Refs foldManyRuns(const Refs& offsets, int rows, int lanes) {
    const bool widens = fold_.element == ElementType::Float32 && fold_.reduction == Reduction::Sum;
    const ElementType wide = widens ? ElementType::Float64 : fold_.element;
    Variables totals;
    for (int row = 0; row < rows; ++row) totals.emplace_back(identity(wide, lanes));
    const LoopAxis& inner = reduced_.back();
    const int64_t length = kRunSteps * inner.width;
    const auto addRun = [&](const Refs& at, Argument start, Ref count) {
      LoopAxis run = inner;
      run.count = count;
      const Refs sums = foldRun({&run, 1}, movedAlong(writer_, at, inner, start), rows, lanes);
      for (int row = 0; row < rows; ++row) {
        const Ref sum = convert(sums[row], wide);
        totals[row].set(combined(sum, totals[row].get()));
      }
      writer_.countWork(kRunSteps * rows * (fold_.terms.cost + 1));
    };
    const auto addRuns = [&](const Refs& at, const std::vector<int>& /*widths*/) {
      const std::optional<int64_t> count = inner.count.known();
      if (!count) {
        return writer_.forRange(0, inner.count, length, [&](Ref start) {
          addRun(at, start, lesser(inner.count - start, length));
        });
      }
      const int64_t whole = *count - *count % length;
      if (whole > 0) {
        writer_.forRange(0, whole, length,
                         [&](Ref start) { addRun(at, start, writer_.index(length)); });
      }
      if (whole < *count) addRun(at, whole, writer_.index(*count - whole));
    };
    sweep(writer_, std::span(reduced_).first(reduced_.size() - 1), offsets, kManySteps, addRuns);
    return valuesOf(totals);
  }

  static Refs valuesOf(const Variables& variables) {
    Refs values;
    for (const Variable& variable : variables) values.push_back(variable.get());
    return values;
  }

  /// Gives a lane for each vector. Two vectors are halved in each step, which is the same tree as
  /// for one alone.
  Ref foldLanes(Refs vectors) const {
    const auto results = static_cast<int>(vectors.size());
    vectors.resize(std::bit_ceil(vectors.size()), vectors.back());
    for (int width = vectors.front().lanes(); width > 1; width /= 2) {
      Refs halved;
      for (size_t index = 0; index < vectors.size(); index += 2) {
        const Ref second = vectors.size() > 1 ? vectors[index + 1] : Ref();
        std::array<std::vector<int64_t>, 2> halves;
        for (int lane = 0; lane < vectors[index].lanes() * (second ? 2 : 1); ++lane) {
          halves[lane % width < width / 2 ? 0 : 1].push_back(lane);
        }
        const Ref low = shuffle(vectors[index], second, halves[0]);
        halved.push_back(combined(shuffle(vectors[index], second, halves[1]), low));
      }
      vectors = std::move(halved);
    }
    if (vectors.front().lanes() == results) return vectors.front();
    std::vector<int64_t> wanted(results);
    std::iota(wanted.begin(), wanted.end(), 0);
    return shuffle(vectors.front(), {}, wanted);
  }

  void storeResult(const Refs& offsets, const LoopAxis* axis, Ref result) {
    const Place place = placesAt(writer_, offsets, axis, result.lanes()).back();
    result = convert(result, fold_.element);
    store(target_, place, castTo(fold_.finish ? fold_.finish(result) : result, target_.element));
  }

  void makeBlock(const Refs& offsets, int rows, int resultLanes) {
    constexpr int64_t kMostUnrolledSteps = 16;
    constexpr int64_t kMostUnrolledStatements = 160;
    const int lanes = foldsLanes_ ? reduced_.back().width : resultLanes;
    const bool isFloatSum = isFloat(fold_.element) && fold_.reduction == Reduction::Sum;
    Refs results;
    if (runSteps_ > 0 && runSteps_ <= kMostUnrolledSteps &&
        runSteps_ * rows * (fold_.terms.cost + 1) <= kMostUnrolledStatements) {
      results = foldUnrolled(offsets, rows, lanes);
    } else if (runSteps_ <= (isFloatSum && !fold_.isProduct ? 2 : 8) * kRunSteps) {
      results = foldRun(reduced_, offsets, rows, lanes);
    } else {
      results = foldManyRuns(offsets, rows, lanes);
    }
    if (foldsLanes_) {
      return storeResult(offsets, rowAxis_ ? &kept_[*rowAxis_] : nullptr, foldLanes(results));
    }
    for (int row = 0; row < rows; ++row) {
      storeResult(rowOffsets(offsets, row), hasResultLanes_ ? &kept_.back() : nullptr,
                  results[row]);
    }
  }

  static constexpr int64_t kRunSteps = 32;
  static constexpr int64_t kManySteps = int64_t{1} << 20;

  KernelWriter& writer_;
  const Fold& fold_;
  Storage target_;
  Refs offsets_;
  /// The axis of the vectors, if any, is the last of one of these.
  std::vector<LoopAxis> kept_;
  std::vector<LoopAxis> reduced_;
  std::optional<size_t> rowAxis_;  ///< In `kept_`.
  bool foldsLanes_ = false;
  bool hasResultLanes_ = false;
  int64_t runSteps_ = 0;  ///< For one result, up to kManySteps.
};

}  // namespace

Ref identityOf(NestBuilder& builder, Reduction reduction, ElementType element) {
  if (isFloat(element))
    return Argument(compiler::identityOf(reduction, element)).as(builder, element);
  const int64_t lowest = isSignedInteger(element)
                             ? static_cast<int64_t>(uint64_t{1} << (traitsOf(element).bits - 1))
                             : 0;
  switch (reduction) {
    case Reduction::Max: return builder.constant(element, lowest);
    case Reduction::Min: return builder.constant(element, ~lowest);
    default: return builder.constant(element, reduction == Reduction::Product ? 1 : 0);
  }
}

Ref combineTerms(Reduction reduction, Ref fresh, Ref running) {
  switch (reduction) {
    case Reduction::Max: return maximumOf(fresh, running);
    case Reduction::Min: return minimumOf(fresh, running);
    case Reduction::Product: return running * fresh;
    default: return running + fresh;
  }
}

void fold(KernelWriter& writer, const Domain& domain, const Fold& fold, const Array& target) {
  Folder(writer, domain, fold, target).run();
}

}  // namespace rlx::compiler::codegen
