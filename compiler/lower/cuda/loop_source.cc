#include "compiler/lower/cuda/loop_source.h"

#include <algorithm>
#include <set>

#include "compiler/error.h"
#include "compiler/lower/cuda/step_source.h"
#include "kernels/cuda/arguments.h"
#include "kernels/shape.h"

namespace rlx::compiler {
namespace {

/// One multiprocessor does this many operations in about the time that a few launches take.
constexpr int64_t kMostWork = int64_t{1} << 17;
constexpr int64_t kMostSteps = 128;
constexpr int64_t kMostSharedBytes = int64_t{48} << 10;
constexpr int64_t kMostThreads = 512;
/// A longer row is read where it lies, as it would not fit in the threads' registers.
constexpr int64_t kMostPrefetched = 2048;

/// Every trip ends with one step that stores the stacks' rows, hands the carries over and brings in
/// the next rows.
class LoopWriter {
 public:
  LoopWriter(const fb::Loop& loop, const DraftReader& draft)
      : loop_(loop), draft_(draft), steps_(draft) {}

  std::optional<LoopKernel> write(const StageDraft& stage) {
    declared_.insert(loop_.trip());
    for (const fb::Carry* carry : *loop_.carries()) addCarry(*carry);
    for (const fb::Rows* rows : *loop_.inputs()) addInput(*rows);
    for (const fb::Rows* rows : *loop_.stacks()) addStack(*rows);
    std::string steps;
    for (const ThunkDraft& thunk : stage.thunks) {
      for (const uint32_t buffer : thunk.writes) declare(buffer, true);
      for (const uint32_t buffer : thunk.reads) declare(buffer, false);
      steps += text(
          "{{\n[[maybe_unused]] const Reporter reporter = {{arguments.reporter.status, "
          "{}}};\n{}}}\nbarrier<kThreads>();\n",
          thunk.origin, steps_.write(thunk));
    }
    if (!fits_ || !steps_.succeeded() || steps_.work() > kMostWork ||
        sharedBytes_ > kMostSharedBytes || operands_ > cuda::kLoopOperands) {
      return {};
    }
    const int64_t threads =
        std::min(roundUp(std::max(steps_.width(), widestRow_), 32), kMostThreads);
    return LoopKernel{{"LoopArguments", static_cast<int>(threads), bodyAround(steps, threads)},
                      captured_};
  }

 private:
  using Fixed = StepWriter::Fixed;

  static std::string copyText(const Fixed& row, const std::string& source,
                              const std::string& target) {
    return text("copyRow<{}, kThreads, {}>({}, {});\n", row.type(), row.count(), source, target);
  }
  static std::string nameOf(uint32_t buffer) { return text("buffer{}", buffer); }
  static std::string rowOf(int operand, std::string_view trip) {
    return text("arguments.operands[{0}] + {1} * arguments.rowBytes[{0}]", operand, trip);
  }

  void share(uint32_t buffer, int64_t bytes) {
    if (!declared_.insert(buffer).second) return;
    sharedBytes_ += roundUp(std::min(bytes, 2 * kMostSharedBytes), 16);
    declarations_ += text("__shared__ __align__(16) char {}[{}];\n", nameOf(buffer), bytes);
  }
  void share(uint32_t buffer, const Fixed& row) {
    share(buffer, row.count() * elementSize(row.element));
    widestRow_ = std::max(widestRow_, row.count());
  }

  void declare(uint32_t buffer, bool isWritten) {
    if (declared_.contains(buffer)) return;
    const DraftReader::Buffer& entry = draft_.buffers[buffer];
    if (entry.schedule == loop_.body() && entry.bytes) return share(buffer, *entry.bytes);
    fits_ = fits_ && entry.schedule != loop_.body() && !isWritten;
    declared_.insert(buffer);
    captured_.push_back(buffer);
    declarations_ += text("const char* __restrict__ {} = arguments.operands[{}];\n", nameOf(buffer),
                          operands_++);
  }

  void addCarry(const fb::Carry& carry) {
    fits_ = fits_ && carry.handover() != fb::Handover::Swap;
    if (!fits_) return;
    const Fixed value = steps_.fixed(carry.storage());
    const std::string storage = text("arguments.operands[{}]", operands_++);
    share(carry.current(), value);
    share(carry.next(), value);
    before_ += copyText(value, storage, nameOf(carry.current()));
    if (carry.next() != carry.current())
      tripEnd_ += copyText(value, nameOf(carry.next()), nameOf(carry.current()));
    after_ += copyText(value, nameOf(carry.current()), storage);
  }

  void addInput(const fb::Rows& rows) {
    const Fixed row = steps_.fixed(rows.whole(), 1);
    const int operand = operands_++;
    if (!row.isDense() || row.count() > kMostPrefetched) {
      declared_.insert(rows.window());
      tripStart_ += text("const char* {} = {};\n", nameOf(rows.window()), rowOf(operand, "trip"));
      return;
    }
    share(rows.window(), row);
    declarations_ +=
        text("Prefetch<{}, kThreads, {}> ahead{};\n", row.type(), row.count(), operand);
    before_ +=
        "if (arguments.maxTrips > 0) " + copyText(row, rowOf(operand, "0"), nameOf(rows.window()));
    tripStart_ += text("ahead{}.load({});\n", operand,
                       rowOf(operand, "minimum(trip + 1, arguments.maxTrips - 1)"));
    tripEnd_ += text("ahead{}.commit({});\n", operand, nameOf(rows.window()));
  }

  void addStack(const fb::Rows& rows) {
    const Fixed row = steps_.fixed(rows.whole(), 1);
    fits_ = fits_ && row.isDense();
    share(rows.window(), row);
    tripEnd_ += copyText(row, nameOf(rows.window()), rowOf(operands_++, "trip"));
  }

  std::string bodyAround(const std::string& steps, int64_t threads) const {
    std::string body = text("constexpr int kThreads = {};\n{}{}barrier<kThreads>();\n", threads,
                            declarations_, before_);
    body +=
        "constexpr int kTripsPerPoll = 4096;\n"
        "for (Index first = 0; first < arguments.maxTrips; first += kTripsPerPoll) {\n"
        "if (first > 0 && __syncthreads_or(threadIdx.x == 0 && mustStop(arguments.reporter))) "
        "break;\n"
        "const int trips = minimum<Index>(arguments.maxTrips - first, kTripsPerPoll);\n"
        "for (int made = 0; made < trips; ++made) {\n"
        "const Index trip = first + made;\n";
    if (loop_.conditional()) {
      // The barrier keeps a step from overwriting the condition before every thread has read it.
      body += text("if (!*(bool*){}) goto ended;\nbarrier<kThreads>();\n",
                   nameOf(loop_.carries()->Get(0)->current()));
    }
    body += text("const Index tripCopy = trip;\n[[maybe_unused]] const Index* {} = &tripCopy;\n",
                 nameOf(loop_.trip()));
    body += tripStart_ + steps + tripEnd_ + (tripEnd_.empty() ? "" : "barrier<kThreads>();\n");
    return body + "}\n}\nended:;\n" + after_;
  }

  const fb::Loop& loop_;
  const DraftReader& draft_;
  StepWriter steps_;
  bool fits_ = true;
  std::set<uint32_t> declared_;
  std::vector<uint32_t> captured_;
  int operands_ = 0;
  int64_t sharedBytes_ = 0;
  int64_t widestRow_ = 1;
  std::string declarations_;
  std::string before_;
  std::string tripStart_;
  std::string tripEnd_;
  std::string after_;
};

}  // namespace

std::optional<LoopKernel> smallLoopKernel(const fb::Loop& loop, const ScheduleDraft& body,
                                          const DraftReader& draft) {
  if (body.size() != 1 || !body.front().checks.empty() ||
      std::ssize(body.front().thunks) > kMostSteps || loop.tripsSymbol() >= 0) {
    return {};
  }
  return LoopWriter(loop, draft).write(body.front());
}

}  // namespace rlx::compiler
