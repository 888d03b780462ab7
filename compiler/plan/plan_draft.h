#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schemas/plan_generated.h"

namespace rlx::compiler {

/// A thunk whose fields are written, but not yet the table around them.
struct ThunkDraft {
  fb::ThunkKind kind;
  flatbuffers::Offset<void> fields;
  uint32_t origin = 0;
  std::vector<uint32_t> reads;
  std::vector<uint32_t> writes;
  flatbuffers::Offset<fb::Native> native;
  std::string interpretedReason;

  // These are set only in a device plan, and at most one of the first two.
  std::string hostReason;
  std::string kernelName;
  std::vector<uint32_t> kernelBuffers;
};

struct StageDraft {
  std::vector<uint32_t> symbols;
  std::vector<flatbuffers::Offset<fb::Check>> checks;
  std::vector<ThunkDraft> thunks;
};

using ScheduleDraft = std::vector<StageDraft>;

}  // namespace rlx::compiler
