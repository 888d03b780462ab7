#include "runtime/plan/plan.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <string_view>

#include "kernels/element_type.h"
#include "runtime/execution/dims.h"
#include "runtime/plan/signature.h"
#include "runtime/system/error.h"

namespace rlx::runtime {
namespace {

constexpr size_t kMaxNesting = 256;

[[noreturn]] void failWrongKind(std::string_view start) {
  const char* kind = "";
  if (start.starts_with("\x93NUMPY")) kind = "; it looks like a NumPy array";
  if (start.starts_with("PK")) kind = "; it looks like a zip archive, such as an .npz file";
  if (start.starts_with("\x08") || start.starts_with("<")) {
    kind = "; it looks like an ONNX model\n  compile it first: rlxc MODEL -o PLAN";
  }
  fail(RLX_INVALID_PLAN, "it is not a plan%s", kind);
}

PlanHeader readHeader(std::span<const std::byte> bytes) {
  if (bytes.empty()) fail(RLX_INVALID_PLAN, "the file is empty");
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                               std::min(bytes.size(), kPlanMagic.size()));
  if (start != std::string_view(kPlanMagic.data(), start.size())) failWrongKind(start);
  // Only the magic and the version are sure to mean the same in a later format, so they come first.
  PlanHeader header;
  std::memcpy(static_cast<void*>(&header), bytes.data(), std::min(bytes.size(), sizeof header));
  if (header.formatVersion > kFormatVersion) {
    fail(RLX_INVALID_PLAN,
         "the plan has format version %u, but this runtime reads up to version %u\n"
         "  use a newer runtime, or compile the model again",
         header.formatVersion, kFormatVersion);
  }
  if (bytes.size() < sizeof header) {
    fail(RLX_INVALID_PLAN, "the plan is truncated: it has only %zu bytes", bytes.size());
  }
  constexpr uint64_t kMaxBytes = uint64_t{1} << 56;
  if (header.formatVersion == 0 || header.scheduleBytes >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      header.weightsOffset < sizeof header + header.scheduleBytes ||
      header.weightsOffset % kBufferAlignment != 0 || header.weightsOffset > kMaxBytes ||
      header.weightBytes > kMaxBytes) {
    fail(RLX_INVALID_PLAN, "the plan is damaged: its header makes no sense");
  }
  const size_t expected = header.weightsOffset + header.weightBytes + sizeof(uint64_t);
  if (bytes.size() != expected) {
    fail(RLX_INVALID_PLAN, "the plan is %s: it has %zu bytes, but its header says %zu",
         bytes.size() < expected ? "truncated" : "damaged", bytes.size(), expected);
  }
  return header;
}

void verifyBuffers(const fb::Plan& plan, int64_t weightBytes) {
  for (const fb::Buffer* buffer : *plan.buffers()) {
    require(buffer->kind() <= fb::BufferKind::MAX, "a known kind of buffer");
    if (buffer->kind() != fb::BufferKind::Weights) continue;
    require(buffer->offset() >= 0 && buffer->offset() % kBufferAlignment == 0 &&
                buffer->size() >= 0 && buffer->size() <= weightBytes - buffer->offset(),
            "weights inside their segment");
  }
}

/// Callers take a complex output's size from its other axes.
void verifyParts(const fb::Plan& plan, const fb::Operand& value) {
  const uint32_t last = value.shape()->Get(value.shape()->size() - 1);
  require(isPartOfComplex(static_cast<ElementType>(value.elementType())) &&
              last < plan.expressions()->size() &&
              plan.expressions()->Get(last)->operation() == fb::Operation::Constant &&
              plan.expressions()->Get(last)->value() == 2,
          "two floats for each complex number");
}

/// `left` counts this tensor and those after it, of which the last are state.
void requireType(ElementType type, const fb::Plan& plan, uint32_t left) {
  const bool takesStrings = plan.target() == fb::Target::Cpu && left > plan.stateCount();
  require(isValid(type) || (type == ElementType::String && takesStrings), "a known element type");
}

void verifySignature(const fb::Plan& plan) {
  require(plan.stateCount() <= std::min(plan.inputs()->size(), plan.outputs()->size()),
          "an input and an output for each state");
  uint32_t inputsLeft = plan.inputs()->size();
  uint32_t outputsLeft = plan.outputs()->size();
  for (const fb::Input* input : *plan.inputs()) {
    requireType(partTypeOf(static_cast<ElementType>(input->elementType())), plan, inputsLeft--);
    require(input->buffer() < plan.buffers()->size() &&
                plan.buffers()->Get(input->buffer())->kind() == fb::BufferKind::Input,
            "an input's buffer");
    require(
        input->shape()->size() <= kMaxRank && input->shape()->size() == input->dimensions()->size(),
        "an input's rank");
    require(input->presenceSymbol() < static_cast<int64_t>(plan.symbols()->size()),
            "a known symbol for an input's presence");
    for (const auto* shape : {input->shape(), input->initialShape()}) {
      if (shape == nullptr) continue;
      require(shape->size() == input->shape()->size(), "the rank that state starts with");
      for (const uint32_t extent : *shape) {
        require(extent < plan.expressions()->size() &&
                    plan.expressions()->Get(extent)->operation() <= fb::Operation::Symbol,
                "a constant or a symbol as an input's extent");
      }
    }
  }
  for (const fb::Output* output : *plan.outputs()) {
    const fb::Operand& value = *output->value();
    requireType(static_cast<ElementType>(value.elementType()), plan, outputsLeft--);
    require(value.buffer() < plan.buffers()->size(), "an output's buffer");
    if (isComplex(outputType(*output))) {
      verifyParts(plan, value);
    } else {
      require(value.shape()->size() == output->dimensions()->size(), "an output's rank");
    }
  }
}

}  // namespace

Plan::Plan(const char* path) : path_(path) {
  try {
    file_ = std::make_unique<PlanFile>(path);
    isMapped_ = file_->isMapped();
    intactAt_ = file_->firstRevision().touched;
    open(file_->bytes());
  } catch (Error& error) {
    error.locate(path);
    throw;
  }
}

Plan::Plan(std::span<const std::byte> bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % kBufferAlignment != 0) {
    fail(RLX_INVALID_ARGUMENT, "a plan in memory must be aligned to 64 bytes");
  }
  open(bytes);
}

void Plan::open(std::span<const std::byte> bytes) {
  bytes_ = bytes;
  header_ = readHeader(bytes);
  std::memcpy(&weightsChecksum_, bytes.last(sizeof(uint64_t)).data(), sizeof(uint64_t));
  std::span<const std::byte> head = bytes.first(header_.weightsOffset);
  if (isMapped_) {
    head_ = Pages(std::ssize(head), 0);
    std::ranges::copy(head, head_.data());
    head = head_.bytes().first(head.size());
  }
  if (scheduleChecksum(header_, head.subspan(sizeof header_)) != header_.checksum) {
    fail(RLX_INVALID_PLAN, "the plan is damaged: its schedule doesn't match its checksum");
  }
  const auto* schedule = reinterpret_cast<const uint8_t*>(head.data()) + sizeof header_;
  flatbuffers::Verifier::Options options;
  options.max_tables = static_cast<flatbuffers::uoffset_t>(header_.scheduleBytes);
  flatbuffers::Verifier verifier(schedule, header_.scheduleBytes, options);
  require(fb::VerifyPlanBuffer(verifier), "a well-formed schedule");
  root_ = fb::GetPlan(schedule);

  require(root_->target() <= fb::Target::MAX, "a known target");
  require(root_->kernels() <= fb::Kernels::MAX, "a known provider of kernels");
  require(reinterpret_cast<uintptr_t>(root_->expressions()->Data()) % alignof(int64_t) == 0 &&
              reinterpret_cast<uintptr_t>(root_->buffers()->Data()) % alignof(int64_t) == 0,
          "aligned tables");
  verifyExpressions(expressions(), root_->symbols()->size());
  verifyBuffers(*root_, static_cast<int64_t>(header_.weightBytes));
  verifySignature(*root_);
  std::vector<bool> isListed(root_->schedules()->size());
  listThunks(0, 0, isListed);
}

void Plan::listThunks(uint32_t schedule, size_t depth, std::vector<bool>& isListed) {
  require(schedule < isListed.size() && !isListed[schedule] && depth <= kMaxNesting,
          "schedules that form a tree");
  isListed[schedule] = true;
  const auto& stages = *root_->schedules()->Get(schedule)->stages();
  require(!stages.empty(), "a stage in every schedule");
  for (const fb::Stage* stage : stages) {
    for (const fb::Thunk* thunk : *stage->thunks()) {
      require(thunk->kind_type() != fb::ThunkKind::NONE && thunk->kind_type() <= fb::ThunkKind::MAX,
              "a known kind of thunk");
      require(thunk->origin() < root_->origins()->size(), "a thunk's origin");
      thunks_.push_back({thunk, depth});
      if (const fb::Loop* loop = thunk->kind_as_Loop())
        listThunks(loop->body(), depth + 1, isListed);
      if (const fb::Group* group = thunk->kind_as_Group())
        listThunks(group->body(), depth + 1, isListed);
      if (const fb::Case* choice = thunk->kind_as_Case()) {
        for (const uint32_t branch : *choice->branches()) listThunks(branch, depth + 1, isListed);
      }
    }
  }
}

std::span<const std::byte> Plan::weights() const {
  return bytes_.subspan(header_.weightsOffset, header_.weightBytes);
}

std::span<const fb::Expression> Plan::expressions() const {
  const auto& table = *root_->expressions();
  return {reinterpret_cast<const fb::Expression*>(table.Data()), table.size()};
}

std::string Plan::originText(uint32_t origin) const {
  if (origin >= root_->origins()->size()) return {};
  const fb::Origin& entry = *root_->origins()->Get(origin);
  if (entry.opType()->empty()) return entry.name()->str();
  return "node \"" + entry.name()->str() + "\" (" + entry.opType()->str() + ")";
}

NativeImages::Found Plan::nativeCode(cpu::Isa isa, rlx_native_policy policy) const {
  const bool isProgram = file_ != nullptr && file_->isExecutable();
  return nativeImages_.find(
      *root_, isa, policy == RLX_NATIVE_IF_EXECUTABLE ? isProgram : policy == RLX_NATIVE_ALWAYS);
}

uint64_t Plan::identity() const {
  // The state that was saved for a plan of format 1 names only its schedule.
  return header_.formatVersion == 1 ? header_.checksum : header_.checksum ^ weightsChecksum_;
}

}  // namespace rlx::runtime
