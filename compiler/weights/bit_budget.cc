// The rules follow the Fisher information of SmolLM2's and GPT-2's weights, which gives the loss
// that an error in each causes. A bit more divides a matrix's share of that loss by four.
#include "compiler/weights/bit_budget.h"

#include <algorithm>
#include <functional>

#include "compiler/weights/block_packing.h"

namespace rlx::compiler {
namespace {

using cpu::BlockFormat;

/// The errors of successive matrices add up, and a wide one averages more of them away.
bool isDeepAndNarrow(const std::vector<MatrixRole>& roles) {
  // Narrower matrices count as this wide, so that a few of them make no deep model.
  constexpr int64_t kLeastWidth = 512;
  constexpr double kLimit = 1e-4;
  double exposure = 0;
  for (const MatrixRole& role : roles) {
    const auto width =
        static_cast<double>(std::max(std::ranges::min(role.matrix.shape()), kLeastWidth));
    if (role.isMultiplied) exposure += 1 / (width * width);
  }
  return exposure > kLimit;
}

/// Scores a vocabulary, so that its errors reach the result undiluted.
bool isOutputMatrix(const MatrixRole& role) {
  constexpr int64_t kColumnsPerRow = 10;
  return role.isMultiplied && role.matrix.shape()[1] >= kColumnsPerRow * role.matrix.shape()[0];
}

/// The products of about the first layer and the last.
std::vector<const MatrixRole*> outermostOf(const std::vector<MatrixRole>& roles) {
  constexpr size_t kShare = 25;
  std::vector<const MatrixRole*> products;
  for (const MatrixRole& role : roles) {
    if (role.isMultiplied) products.push_back(&role);
  }
  const size_t count = products.size() / kShare;
  products.erase(products.begin() + count, products.end() - count);
  return products;
}

/// Those that meet huge inputs, the worst first.
std::vector<const MatrixRole*> mostExposedOf(const std::vector<MatrixRole>& roles) {
  constexpr double kHeavy = 12;
  std::vector<const MatrixRole*> exposed;
  for (const MatrixRole& role : roles) {
    if (role.heaviestInput >= kHeavy) exposed.push_back(&role);
  }
  std::ranges::stable_sort(exposed, std::greater{}, &MatrixRole::heaviestInput);
  return exposed;
}

int64_t bytesOf(const MatrixRole& role, BlockFormat format) {
  return layoutFor(role.matrix, format).bytes();
}

}  // namespace

std::map<std::string, BlockFormat> shareOutBits(const std::vector<MatrixRole>& roles,
                                                const Target& target) {
  const bool isNarrow = isDeepAndNarrow(roles);
  const BlockFormat budgeted = isNarrow ? BlockFormat::Int5 : BlockFormat::Int4;
  // A device's kernels read only codes of 4 and 8 bits.
  const BlockFormat usual = target.isCpu() ? budgeted : BlockFormat::Int4;
  const BlockFormat finerOnCpu = isNarrow ? BlockFormat::Int6 : BlockFormat::Int5;
  const BlockFormat finer = target.isCpu() ? finerOnCpu : BlockFormat::Int8;

  const int64_t spareTenthsOfBits = isNarrow ? 6 : 5;
  std::map<std::string, BlockFormat> formats;
  int64_t spareBytes = 0;
  for (const MatrixRole& role : roles) {
    formats[role.matrix.identity()] = usual;
    spareBytes += bytesOf(role, budgeted) - bytesOf(role, usual) +
                  role.matrix.count() * spareTenthsOfBits / 80;
  }
  const auto offer = [&](const MatrixRole& role, BlockFormat better) {
    BlockFormat& format = formats[role.matrix.identity()];
    const int64_t cost = bytesOf(role, better) - bytesOf(role, format);
    if (cost <= 0 || cost >= spareBytes) return;
    spareBytes -= cost;
    format = better;
  };
  for (const MatrixRole& role : roles) {
    if (isOutputMatrix(role)) offer(role, finer);
  }
  for (const MatrixRole& role : roles) {
    if (role.feedsAttention) offer(role, finer);
  }
  for (const MatrixRole* role : outermostOf(roles)) offer(*role, finer);
  for (const MatrixRole* role : mostExposedOf(roles)) offer(*role, BlockFormat::Int8);
  // What is left goes to the earliest layers, whose errors pass through all the others.
  for (const MatrixRole& role : roles) {
    if (isNarrow && role.isMultiplied) offer(role, finer);
  }
  return formats;
}

}  // namespace rlx::compiler
