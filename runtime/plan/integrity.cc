// Whether a plan's weights, and the file that they lie in, are what they were written as.
#include <algorithm>
#include <cstring>
#include <thread>

#include "kernels/shape.h"
#include "runtime/plan/plan.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

/// Holds a claim, and waits for it first. A mutex could stay locked for ever in a forked child.
class Turn {
 public:
  explicit Turn(Claim& claim) : claim_(claim) {
    while (!claim_.tryTake()) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { claim_.release(); }

 private:
  Claim& claim_;
};

uint64_t piecewiseChecksum(std::span<const std::byte> bytes, cpu::Workers* workers) {
  constexpr int64_t kPiece = PiecewiseChecksum::kPieceBytes;
  const int64_t size = std::ssize(bytes);
  std::atomic<uint64_t> sum = 0;
  cpu::parallelFor({.workers = workers}, divideRoundingUp(size, kPiece), [&](int64_t piece, int) {
    const int64_t start = piece * kPiece;
    sum += PiecewiseChecksum::termOf(piece, bytes.subspan(start, std::min(kPiece, size - start)));
  });
  return sum;
}

}  // namespace

bool Plan::weightsMatch(cpu::Workers* workers) const {
  if (header_.formatVersion > 1) return piecewiseChecksum(weights(), workers) == weightsChecksum_;
  Checksum checksum;
  checksum.update(weights());
  return checksum.value() == weightsChecksum_;
}

void Plan::verifyWeights(cpu::Workers* workers) const {
  isVerified_ = weightsMatch(workers);
  if (isVerified_) return;
  if (isMapped_) {
    const PlanFile::Revision revision = file_->revision();
    if (revision.isCut || revision.written != file_->firstRevision().written) failChanged();
  }
  Error error(RLX_INVALID_PLAN,
              "the plan is damaged: its weights don't match their checksum\n"
              "  copy it again, or compile the model again");
  error.locate(path_);
  throw Error(error);
}

void Plan::verifyWeightsOnce(cpu::Workers* workers) const {
  if (isVerified_) return;
  requireUnchanged(workers);
  const Turn turn(reading_);
  if (!isVerified_) verifyWeights(workers);
}

uint64_t Plan::checkFile(cpu::Workers* workers) const {
  const PlanFile::Revision revision = file_->revision();
  if (revision.isCut) failChanged();
  if (revision.touched == intactAt_) return revision.written;

  // Times can't tell chmod from a copy that keeps the time of writing, so the content decides.
  const Turn turn(reading_);
  if (revision.touched == intactAt_) return revision.written;
  const bool isIntact = revision.touched != changedAt_ &&
                        std::memcmp(bytes_.data(), head_.data(), header_.weightsOffset) == 0 &&
                        weightsMatch(workers);
  (isIntact ? intactAt_ : changedAt_) = revision.touched;
  if (!isIntact) failChanged();
  isVerified_ = true;
  return revision.written;
}

void Plan::failChanged() const {
  Error error(RLX_IO_ERROR,
              "the plan's file was changed or truncated while in use\n"
              "  load it again; to replace a plan that is in use, rename the new file over it");
  error.locate(path_);
  throw Error(error);
}

}  // namespace rlx::runtime
