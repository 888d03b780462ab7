#include "compiler/lower/cuda/placement.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "compiler/error.h"
#include "compiler/lower/cuda/loop_source.h"
#include "compiler/lower/cuda/nvrtc.h"
#include "runtime/thunks/checks/device_types.h"
#include "runtime/thunks/checks/ordered_mask.h"
#include "runtime/thunks/program.h"

namespace rlx::compiler {
namespace {

using Kind = fb::ThunkKind;

std::string lacks(std::string_view what) {
  return text("no device kernel takes {}", what);
}

std::string reasonOfType(Kind kind, const fb::Operand* first) {
  const auto type = static_cast<ElementType>(first->elementType());
  return runtime::deviceTakes(kind, type) ? "" : lacks(nameOf(type));
}

template <typename Product>
std::string reasonOfProduct(Kind kind, const Product& fields) {
  if (fields.layout() != fb::WeightLayout::Plain)
    return lacks("weights that are packed for the CPU");
  return fields.epilogue() != nullptr && fields.epilogue()->program() != nullptr
             ? lacks("an epilogue's program")
             : reasonOfType(kind, fields.y());
}

/// The session decides whether these leave the device, and their reason states on what.
bool isLeftToSession(const ThunkDraft& thunk) {
  return thunk.kind == Kind::Hook || thunk.kind == Kind::CustomCall;
}

/// Heavy work gains from the device, and was lowered for it alone. The model's own code may have no
/// form for the host.
bool keepsLoopOnDevice(const ThunkDraft& thunk) {
  constexpr std::array kKinds = {Kind::MatMul, Kind::BlockedMatMul, Kind::Convolution,
                                 Kind::Pool,   Kind::Attention,     Kind::CustomCall,
                                 Kind::Launch};
  return std::ranges::count(kKinds, thunk.kind) > 0;
}

class Placement {
 public:
  Placement(std::vector<ScheduleDraft>& schedules, const DraftReader& draft,
            const CudaOptions& options)
      : schedules_(schedules), draft_(draft), options_(options) {}

  void placeAll() {
    for (StageDraft& stage : schedules_.front()) {
      for (ThunkDraft& thunk : stage.thunks) place(thunk);
    }
    for (StageDraft& stage : schedules_.front()) {
      for (ThunkDraft& thunk : stage.thunks) generate(thunk);
    }
  }

  /// Empty where no thunk needs a generated kernel.
  std::string source() const {
    if (names_.empty()) return {};
    std::string all = "#include \"kernels/cuda/small_loop.cuh\"\nusing namespace rlx::cuda;\n";
    for (const auto& [kernel, name] : names_) {
      all += text(
          "extern \"C\" __global__ __launch_bounds__({}) void {}(const __grid_constant__ {} "
          "arguments) {{\n{}}}\n",
          kernel.threads, name, kernel.parameter, kernel.body);
    }
    return all;
  }

 private:
  using Visit = std::function<void(ThunkDraft&)>;

  void forEachChild(const ThunkDraft& thunk, const Visit& visit) {
    std::vector<uint32_t> nested;
    if (const auto* loop = draft_.fieldsOf<fb::Loop>(thunk)) nested.push_back(loop->body());
    if (const auto* choice = draft_.fieldsOf<fb::Case>(thunk))
      nested.assign(choice->branches()->begin(), choice->branches()->end());
    for (const uint32_t schedule : nested) {
      for (StageDraft& stage : schedules_[schedule]) std::ranges::for_each(stage.thunks, visit);
    }
  }

  void forEachNested(const ThunkDraft& thunk, const Visit& visit) {
    forEachChild(thunk, [&](ThunkDraft& child) {
      visit(child);
      forEachNested(child, visit);
    });
  }

  void place(ThunkDraft& thunk) {
    forEachChild(thunk, [&](ThunkDraft& child) { place(child); });
    thunk.hostReason = hostReason(thunk);
    if (thunk.hostReason.empty()) return;
    const bool wasAskedFor = options_.scanPlacement == ScanPlacement::Host;
    forEachNested(thunk, [&](ThunkDraft& nested) {
      if (wasAskedFor || nested.hostReason.empty() || isLeftToSession(nested)) {
        nested.hostReason = "its loop runs there";
      }
    });
  }

  /// Staging on every trip costs more than the device can gain from a light body.
  std::string reasonOfLoop(const ThunkDraft& thunk) {
    const ThunkDraft* hosted = nullptr;
    bool staysOnDevice = options_.scanPlacement == ScanPlacement::Device;
    forEachNested(thunk, [&](const ThunkDraft& nested) {
      const bool needsHost = !nested.hostReason.empty() && !isLeftToSession(nested);
      if (hosted == nullptr && needsHost) hosted = &nested;
      staysOnDevice = staysOnDevice || keepsLoopOnDevice(nested);
    });
    if (hosted == nullptr || staysOnDevice) return {};
    return text("each trip needs the host for its {}", fb::EnumNameThunkKind(hosted->kind));
  }

  std::string reasonOfAttention(const fb::Attention& fields) const {
    constexpr int64_t kMostDepth = runtime::kDeepestDeviceHead;
    for (const fb::Operand* operand : {fields.k(), fields.v()}) {
      if (draft_.constant(operand->shape()->Get(3)).value_or(kMostDepth + 1) <= kMostDepth)
        continue;
      return lacks(text("heads that may be more than {} deep", kMostDepth));
    }
    const fb::Program* mask = fields.maskProgram();
    const bool suits =
        mask == nullptr || runtime::readProgram(*mask) == runtime::orderedMaskProgram();
    return suits ? reasonOfType(Kind::Attention, fields.q()) : lacks("a mask's program");
  }

  std::optional<Program> programOf(const ThunkDraft& thunk) const {
    if (const auto* fields = draft_.fieldsOf<fb::Elementwise>(thunk))
      return runtime::readProgram(*fields->program());
    if (const auto* fields = draft_.fieldsOf<fb::Recurrence>(thunk))
      return runtime::readProgram(*fields->program());
    return {};
  }

  /// Empty for a thunk that runs on the device.
  std::string hostReason(const ThunkDraft& thunk) {
    const bool isScan = thunk.kind == Kind::Loop || thunk.kind == Kind::Recurrence;
    if (isScan && options_.scanPlacement == ScanPlacement::Host) return "--scan-on host was given";
    if (const std::optional<Program> program = programOf(thunk)) {
      const std::optional<std::string> obstacle = obstacleIn(*program);
      return obstacle ? lacks(*obstacle) : "";
    }
    switch (thunk.kind) {
      case Kind::Copy:
      case Kind::Iota:
      case Kind::WriteDims:
      case Kind::ReadDims:
      case Kind::DefineSymbols:
      case Kind::Case:
      case Kind::Append:
      case Kind::OpenCache:
      case Kind::ArgReduce:
      case Kind::TopK:
      case Kind::Random:
      case Kind::Gather:
      case Kind::GatherElements:
      case Kind::GatherColumns:
      case Kind::BlockedMatMul:
      case Kind::Launch:
      case Kind::Scatter: return {};
      case Kind::Hook: return "only while a callback is set for it";
      case Kind::CustomCall: return "unless its function is registered with on_device";
      case Kind::Loop: return reasonOfLoop(thunk);
      case Kind::MatMul: return reasonOfProduct(thunk.kind, *draft_.fieldsOf<fb::MatMul>(thunk));
      case Kind::Convolution:
        return reasonOfProduct(thunk.kind, *draft_.fieldsOf<fb::Convolution>(thunk));
      case Kind::Attention: return reasonOfAttention(*draft_.fieldsOf<fb::Attention>(thunk));
      case Kind::Pool: return reasonOfType(thunk.kind, draft_.fieldsOf<fb::Pool>(thunk)->x());
      case Kind::Softmax: return reasonOfType(thunk.kind, draft_.fieldsOf<fb::Softmax>(thunk)->x());
      case Kind::Norm: return reasonOfType(thunk.kind, draft_.fieldsOf<fb::Norm>(thunk)->x());
      case Kind::Sample:
        return reasonOfType(thunk.kind, draft_.fieldsOf<fb::Sample>(thunk)->logits());
      case Kind::Reduce: return reasonOfType(thunk.kind, draft_.fieldsOf<fb::Reduce>(thunk)->x());
      case Kind::Cumulative:
        return reasonOfType(thunk.kind, draft_.fieldsOf<fb::Cumulative>(thunk)->x());
      case Kind::Histogram:
        return reasonOfType(thunk.kind, draft_.fieldsOf<fb::Histogram>(thunk)->x());
      default: return text("{} has no device kernel", fb::EnumNameThunkKind(thunk.kind));
    }
  }

  void name(ThunkDraft& thunk, const KernelSource& kernel) {
    const std::string fresh = text("{}{}", fb::EnumNameThunkKind(thunk.kind), names_.size());
    thunk.kernelName = names_.try_emplace(kernel, fresh).first->second;
  }

  void generate(ThunkDraft& thunk) {
    if (!thunk.hostReason.empty()) return;
    if (const auto* fields = draft_.fieldsOf<fb::Recurrence>(thunk)) {
      return name(thunk,
                  recurrenceKernel(*programOf(thunk), static_cast<int>(fields->initial()->size()),
                                   static_cast<int>(fields->scanned()->size())));
    }
    if (thunk.kind == Kind::Elementwise) return name(thunk, elementwiseKernel(*programOf(thunk)));
    if (const auto* loop = draft_.fieldsOf<fb::Loop>(thunk)) {
      if (const std::optional<LoopKernel> kernel =
              smallLoopKernel(*loop, schedules_[loop->body()], draft_)) {
        thunk.kernelBuffers = kernel->capturedBuffers;
        return name(thunk, kernel->source);
      }
    }
    forEachChild(thunk, [&](ThunkDraft& child) { generate(child); });
  }

  std::vector<ScheduleDraft>& schedules_;
  const DraftReader& draft_;
  const CudaOptions& options_;
  std::map<KernelSource, std::string> names_;
};

}  // namespace

flatbuffers::Offset<fb::DeviceCode> placeOnCuda(std::vector<ScheduleDraft>& schedules,
                                                const DraftReader& draft, const Target& target) {
  Placement placement(schedules, draft, target.cuda);
  placement.placeAll();
  std::vector<flatbuffers::Offset<fb::KernelImage>> images;
  if (const std::string source = placement.source(); !source.empty()) {
    for (const KernelImage& image : compileKernels(source, target.cuda.architectures)) {
      images.push_back(fb::CreateKernelImageDirect(draft.flatBuffer, image.architecture,
                                                   image.isPtx, &image.bytes));
    }
  }
  return fb::CreateDeviceCodeDirect(draft.flatBuffer, &images,
                                    target.precision != Precision::Float32);
}

}  // namespace rlx::compiler
