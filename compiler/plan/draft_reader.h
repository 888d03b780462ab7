#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/plan/plan_draft.h"

namespace rlx::compiler {

/// Reads a plan while it is being built. Nothing may be added to its FlatBuffer meanwhile.
struct DraftReader {
  struct Buffer {
    uint32_t schedule;             ///< The one that it was made for.
    std::optional<int64_t> bytes;  ///< Of an arena buffer of constant size.
  };

  template <typename Table>
  const Table* fieldsOf(const ThunkDraft& thunk) const {
    if (thunk.kind != fb::ThunkKindTraits<Table>::enum_value) return nullptr;
    return flatbuffers::GetTemporaryPointer(flatBuffer, flatbuffers::Offset<Table>(thunk.fields.o));
  }

  std::optional<int64_t> constant(uint32_t expression) const {
    const fb::Expression& entry = expressions[expression];
    if (entry.operation() != fb::Operation::Constant) return {};
    return entry.value();
  }

  flatbuffers::FlatBufferBuilder& flatBuffer;
  std::span<const fb::Expression> expressions;
  std::vector<Buffer> buffers;
};

}  // namespace rlx::compiler
