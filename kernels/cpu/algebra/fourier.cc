// A length whose prime factors are small is transformed by passes. Any other becomes a convolution
// with a chirp (Bluestein's algorithm), at a length that is. Several signals lie side by side, so
// that vectors are full from the first pass on.
#include "kernels/cpu/algebra/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/cpu/algebra/fourier_pass.h"
#include "kernels/shape.h"

namespace rlx::cpu {
namespace {

/// The radix of the next pass, or 0 if there is none. Fours come first: they widen the rows most.
int64_t radixFor(int64_t length) {
  if (length % 4 == 0) return 4;
  for (int64_t radix = 2; radix <= kMaxRadix; ++radix) {
    if (length % radix == 0) return radix;
  }
  return 0;
}

/// The length at which passes run.
int64_t workingLength(int64_t length) {
  int64_t rest = length;
  while (const int64_t radix = radixFor(rest)) rest /= radix;
  if (rest == 1) return length;
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  for (const int64_t eighths : {5, 6}) {
    if (power / 8 * eighths >= 2 * length - 1) return power / 8 * eighths;
  }
  return power;
}

struct Complex {
  double real;
  double imaginary;

  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary,
            real * other.imaginary + imaginary * other.real};
  }
};

template <typename T>
Complex read(SplitComplex<T> array, int64_t index) {
  return {array.real[index], array.imaginary[index]};
}

template <typename T>
void write(SplitComplex<T> array, int64_t index, Complex z) {
  array.real[index] = static_cast<T>(z.real);
  array.imaginary[index] = static_cast<T>(z.imaginary);
}

/// exp(-2 pi i n / period), as the product of two entries of short tables. Scratch doesn't outlive
/// a run, so roots are made afresh in each, and this takes only about 2 sqrt(period) sines.
class RootsOfUnity {
 public:
  static int64_t tableSize(int64_t period) { return int64_t{2} << digitBits(period); }

  RootsOfUnity(int64_t period, Complex* table)
      : bits_(digitBits(period)), fine_(table), coarse_(table + (int64_t{1} << bits_)) {
    const auto exact = [&](int64_t power) {
      const auto nearest = static_cast<double>(2 * power > period ? power - period : power);
      const double angle = -2 * std::numbers::pi * nearest / static_cast<double>(period);
      return Complex{std::cos(angle), std::sin(angle)};
    };
    for (int64_t digit = 0; digit < int64_t{1} << bits_; ++digit) {
      fine_[digit] = exact(digit);
      if (digit << bits_ < period) coarse_[digit] = exact(digit << bits_);
    }
  }

  /// `power` is below the period.
  Complex operator[](int64_t power) const {
    return coarse_[power >> bits_] * fine_[power & ((int64_t{1} << bits_) - 1)];
  }

 private:
  static int digitBits(int64_t period) {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(period - 1)) + 1) / 2;
  }

  int bits_;
  Complex* fine_;
  Complex* coarse_;
};

/// How the work is cut, and where things lie in the scratch: the short tables, the roots, for
/// Bluestein's algorithm the chirp and its spectrum, then two buffers for each worker.
struct Arrangement {
  explicit Arrangement(const FourierProblem& problem)
      : length(workingLength(problem.length)), usesChirp(length != problem.length) {
    constexpr int64_t kMaxLanes = 16;
    constexpr int64_t kCachedBytes = int64_t{1} << 20;
    const int64_t size = elementSize(problem.type);
    const auto fitting = static_cast<uint64_t>(kCachedBytes / (4 * length * size));
    lanes = std::clamp(static_cast<int64_t>(std::bit_floor(fitting)), int64_t{1},
                       std::min(kMaxLanes, problem.signals));
    tasks = divideRoundingUp(problem.signals, lanes);
    // The extra lines keep the arrays from falling into the same sets of the cache.
    const auto padded = [&](int64_t count) {
      return (roundUp(count * size, kScratchAlignment) + 5 * kScratchAlignment) / size;
    };
    tablePart = padded(length);
    bufferPart = padded(length * lanes);
    shortTableBytes =
        roundUp(RootsOfUnity::tableSize(length + 1) * int64_t{sizeof(Complex)}, kScratchAlignment);
    tableElements = (usesChirp ? 6 : 2) * tablePart;
  }

  int64_t length;
  bool usesChirp;
  int64_t lanes;  ///< Signals in one task.
  int64_t tasks;
  int64_t tablePart;  ///< Elements in the real or imaginary part of a table.
  int64_t bufferPart;
  int64_t shortTableBytes;
  int64_t tableElements;
};

/// Gives each sample's place in [lanes, length] and in [length, lanes]. It goes by blocks, because
/// signals that lie a power of two apart would drive each other out of the cache.
template <typename Body>
void forEachSample(int64_t length, int64_t lanes, const Body& body) {
  constexpr int64_t kBlock = 32;
  for (int64_t start = 0; start < length; start += kBlock) {
    const int64_t end = std::min(start + kBlock, length);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for (int64_t at = start; at < end; ++at) body(lane * length + at, at * lanes + lane);
    }
  }
}

template <typename T>
class Transform {
 public:
  Transform(const Context& context, const FourierProblem& problem)
      : context_(context),
        problem_(problem),
        arrangement_(problem),
        tables_(reinterpret_cast<T*>(context.scratch + arrangement_.shortTableBytes)) {}

  void run(const T* x, T* y) const {
    const RootsOfUnity roots(arrangement_.length, shortTable());
    StopPoll poll(context_);
    for (int64_t power = 0; power < arrangement_.length; ++power) {
      if (poll.mustStopAfter(1)) return;
      write(table(kRoots), power, roots[power]);
    }
    if (arrangement_.usesChirp) prepareChirp();
    if (poll.mustStopAfter(arrangement_.length)) return;
    parallelFor(context_, arrangement_.tasks, [&](int64_t task, int worker) {
      const int64_t first = task * arrangement_.lanes;
      transformSignals(x + first * problem_.length * parts(), y + first * problem_.bins * 2,
                       buffersOf(worker, std::min(arrangement_.lanes, problem_.signals - first)));
    });
  }

 private:
  static constexpr int kRoots = 0;
  static constexpr int kChirp = 1;
  static constexpr int kChirpSpectrum = 2;

  /// Each is [length, lanes].
  struct Buffers {
    SplitComplex<T> data;
    SplitComplex<T> spare;
    int64_t lanes;
  };

  int64_t parts() const { return problem_.isReal ? 1 : 2; }
  Complex* shortTable() const { return reinterpret_cast<Complex*>(context_.scratch); }

  SplitComplex<T> table(int64_t number) const {
    T* real = tables_ + 2 * number * arrangement_.tablePart;
    return {real, real + arrangement_.tablePart};
  }

  Buffers buffersOf(int64_t worker, int64_t lanes) const {
    const int64_t part = arrangement_.bufferPart;
    T* first = tables_ + arrangement_.tableElements + 4 * worker * part;
    return {{first, first + part}, {first + 2 * part, first + 3 * part}, lanes};
  }

  void runPasses(Buffers& buffers) const {
    int64_t done = 1;
    StopPoll poll(context_);
    for (int64_t rest = arrangement_.length; rest > 1;) {
      if (poll.mustStopAfter(arrangement_.length)) return;
      const int64_t radix = radixFor(rest);
      rest /= radix;
      runPass<T>(context_.isa, {radix, rest, done * buffers.lanes, buffers.data, buffers.spare,
                                table(kRoots), done});
      std::swap(buffers.data, buffers.spare);
      done *= radix;
    }
  }

  void clearFrom(const Buffers& buffers, int64_t position) const {
    for (T* part : {buffers.data.real, buffers.data.imaginary}) {
      std::fill(part + position * buffers.lanes, part + arrangement_.length * buffers.lanes, 0);
    }
  }

  /// The chirp is exp(-pi i j^2 / length). Its conjugate, mirrored around 0, is the filter.
  void prepareChirp() const {
    const int64_t period = 2 * problem_.length;
    const RootsOfUnity roots(period, shortTable());
    const double scale = 1 / static_cast<double>(arrangement_.length);
    Buffers filter = buffersOf(0, 1);
    clearFrom(filter, 0);
    int64_t square = 0;
    StopPoll poll(context_);
    for (int64_t index = 0; index < problem_.length; ++index) {
      if (poll.mustStopAfter(1)) return;
      const Complex chirp = roots[square];
      write(table(kChirp), index, chirp);
      const Complex tap{chirp.real * scale, -chirp.imaginary * scale};
      write(filter.data, index, tap);
      if (index > 0) write(filter.data, arrangement_.length - index, tap);
      square += 2 * index + 1;
      if (square >= period) square -= period;
    }
    runPasses(filter);
    std::copy_n(filter.data.real, arrangement_.length, table(kChirpSpectrum).real);
    std::copy_n(filter.data.imaginary, arrangement_.length, table(kChirpSpectrum).imaginary);
  }

  void multiplyBy(int tableNumber, const Buffers& buffers, int64_t length) const {
    for (int64_t position = 0; position < length; ++position) {
      const Complex factor = read(table(tableNumber), position);
      const SplitComplex<T> row = buffers.data + position * buffers.lanes;
      for (int64_t lane = 0; lane < buffers.lanes; ++lane) {
        write(row, lane, read(row, lane) * factor);
      }
    }
  }

  void convolveWithChirp(Buffers& buffers) const {
    multiplyBy(kChirp, buffers, problem_.length);
    clearFrom(buffers, problem_.length);
    runPasses(buffers);
    multiplyBy(kChirpSpectrum, buffers, arrangement_.length);
    buffers.data = buffers.data.swapped();
    runPasses(buffers);
    buffers.data = buffers.data.swapped();
    multiplyBy(kChirp, buffers, problem_.bins);
  }

  void transformSignals(const T* x, T* y, Buffers buffers) const {
    const int64_t lanes = buffers.lanes;
    const int64_t length = problem_.length;
    const int64_t bins = problem_.bins;
    const int64_t step = parts();
    const SplitComplex<T> input = buffers.data;
    forEachSample(length, lanes, [&](int64_t outside, int64_t inside) {
      input.real[inside] = x[outside * step];
      input.imaginary[inside] = step == 2 ? x[outside * 2 + 1] : 0;
    });
    if (problem_.isInverse) buffers.data = buffers.data.swapped();
    arrangement_.usesChirp ? convolveWithChirp(buffers) : runPasses(buffers);
    const SplitComplex<T> output = problem_.isInverse ? buffers.data.swapped() : buffers.data;
    if (problem_.isReal) {
      // These two bins are real. A rounding error there would decide between the phases pi and -pi.
      std::fill_n(output.imaginary, lanes, 0);
      if (length % 2 == 0) std::fill_n(output.imaginary + length / 2 * lanes, lanes, 0);
    }
    forEachSample(bins, lanes, [&](int64_t outside, int64_t inside) {
      y[outside * 2] = output.real[inside];
      y[outside * 2 + 1] = output.imaginary[inside];
    });
  }

  const Context& context_;
  const FourierProblem& problem_;
  Arrangement arrangement_;
  T* tables_;
};

bool isEmpty(const FourierProblem& problem) {
  return problem.signals == 0 || problem.bins == 0;
}

}  // namespace

int64_t fourierScratchBytes(const FourierProblem& problem, int workerCount) {
  if (isEmpty(problem)) return 0;
  const Arrangement arrangement(problem);
  const int64_t workers = arrangement.tasks > 1 ? workerCount : 1;
  const int64_t elements = arrangement.tableElements + 4 * workers * arrangement.bufferPart;
  return arrangement.shortTableBytes + elements * elementSize(problem.type);
}

void fourier(const Context& context, const FourierProblem& problem, const std::byte* x,
             std::byte* y) {
  if (isEmpty(problem)) return;
  if (problem.type == ElementType::Float32) {
    Transform<float>(context, problem)
        .run(reinterpret_cast<const float*>(x), reinterpret_cast<float*>(y));
  } else {
    Transform<double>(context, problem)
        .run(reinterpret_cast<const double*>(x), reinterpret_cast<double*>(y));
  }
}

}  // namespace rlx::cpu
