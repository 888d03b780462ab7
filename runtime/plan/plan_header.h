// The bytes of a plan around its schedule:
//
//   header | schedule (a FlatBuffer) | zeros to a page boundary | weights | checksum of the weights
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/plan/checksum.h"

namespace rlx::runtime {

inline constexpr uint32_t kFormatVersion = 2;
inline constexpr std::array<char, 8> kPlanMagic = {'R', 'L', 'X', 'P', 'L', 'A', 'N', '\0'};
inline constexpr int64_t kWeightSegmentAlignment = 4096;
/// Of weights within their segment, and of buffers within the arena.
inline constexpr int64_t kBufferAlignment = 64;

/// Little-endian.
struct PlanHeader {
  std::array<char, 8> magic = kPlanMagic;
  uint32_t formatVersion = kFormatVersion;
  uint32_t reserved = 0;
  uint64_t scheduleBytes = 0;
  uint64_t weightsOffset = 0;
  uint64_t weightBytes = 0;
  std::array<uint64_t, 2> unused{};
  /// Of all the bytes before the weights, with this field taken as zero.
  uint64_t checksum = 0;
};
static_assert(sizeof(PlanHeader) == 64);

/// `afterHeader` is the schedule and its padding.
inline uint64_t scheduleChecksum(PlanHeader header, std::span<const std::byte> afterHeader) {
  header.checksum = 0;
  Checksum checksum;
  checksum.update(std::as_bytes(std::span(&header, 1)));
  checksum.update(afterHeader);
  return checksum.value();
}

}  // namespace rlx::runtime
