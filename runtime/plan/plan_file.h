#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/plan/guarded_mapping.h"
#include "runtime/system/pages.h"

namespace rlx::runtime {

/// A whole regular file. A small one is read, so nothing that later happens to the file matters. A
/// large one is mapped, so that processes share it, and stays open, so that a change can be
/// noticed.
class PlanFile {
 public:
  static constexpr int64_t kMostBytesRead = int64_t{8} << 20;

  /// What the file system says of the file, as numbers to compare.
  struct Revision {
    uint64_t written = 0;  ///< Changes with the content, unless the writer sets the time back.
    uint64_t touched = 0;  ///< Changes with anything: the content, permissions, links or the name.
    bool isCut = false;    ///< The size has changed, or the mapping is lost.
  };

  /// Throws an Error that says why, but doesn't name the file.
  explicit PlanFile(const char* path);

  std::span<const std::byte> bytes() const { return bytes_; }
  bool isMapped() const { return mapping_.has_value(); }
  /// Whether, when it was opened, this process could have executed it.
  bool isExecutable() const { return isExecutable_; }
  /// These two concern a mapped file.
  const Revision& firstRevision() const { return firstRevision_; }
  Revision revision() const;

 private:
  struct Descriptor {
    explicit Descriptor(const char* path);
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    int number;
  };

  void read(int descriptor, int64_t size);

  std::optional<Descriptor> descriptor_;
  std::optional<GuardedMapping> mapping_;
  Pages copy_;
  std::span<const std::byte> bytes_;
  bool isExecutable_ = false;
  uint64_t inode_ = 0;
  Revision firstRevision_;
};

}  // namespace rlx::runtime
