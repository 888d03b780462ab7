// The folder in which the Python package and the ONNX Runtime provider keep plans.
//
// A file's name starts with a key of 64 hexadecimal digits, which its maker derives from all that
// decided its content. Files appear by renaming, so none is ever seen in part.
//
//   KEY.plan      a plan; the time of KEY.json is that of its last use
//   KEY.source    the weights from which the provider can compile again
//   KEY.reads     the data files that a model makes the compiler read
//   KEY.verdicts  why a graph doesn't compile
//   *.draft*      a file that is being written
#pragma once

#include <cstdint>
#include <filesystem>

namespace rlx::cache {

constexpr uint64_t kMostBytes = uint64_t{16} << 30U;

/// The one that the environment chooses. Empty where it turns the cache off.
std::filesystem::path defaultFolder();

/// Removes the least recently used plans and sources but one until the rest fit, and what killed
/// processes have left. A file that can't be removed stays.
void makeRoom(const std::filesystem::path& folder, uint64_t mostBytes = kMostBytes);

}  // namespace rlx::cache
