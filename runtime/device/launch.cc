// Launches a kernel that came with the model. All that is the same on any device is here.
#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/plan/plan.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

using Kind = fb::ArgumentKind;

/// Kernels are compiled to assume it of their pointers, as Triton's are, and then load 16 bytes at
/// once.
constexpr int64_t kPointerAlignment = 16;
constexpr uint64_t kMaxBlockThreads = 1024;
constexpr DeviceKernel::Grid kMaxGrid = {std::numeric_limits<int32_t>::max(), 65535, 65535};

size_t sizeOf(Kind kind) {
  return kind == Kind::Int32 || kind == Kind::Bits32 ? sizeof(int32_t) : sizeof(int64_t);
}

/// A copy, since the plan's verifier doesn't align a list to its 64-bit members.
std::vector<fb::KernelArgument> argumentsOf(const fb::Launch& fields) {
  std::vector<fb::KernelArgument> arguments(fields.arguments()->size());
  if (!arguments.empty()) {
    std::memcpy(arguments.data(), fields.arguments()->Data(), std::span(arguments).size_bytes());
  }
  for (const fb::KernelArgument& argument : arguments) {
    const Kind kind = argument.kind();
    require(kind <= Kind::MAX, "a known kind of kernel argument");
    require(kind != Kind::Input || argument.value() < fields.inputs()->size(), "a known input");
    require(kind != Kind::Output || argument.value() < fields.outputs()->size(), "a known output");
    require(
        (kind != Kind::Int32 && kind != Kind::Int64) || std::in_range<uint32_t>(argument.value()),
        "a known expression");
  }
  return arguments;
}

void requirePossibleBlock(const fb::Launch& fields) {
  const fb::LaunchExtents& block = *fields.block();
  uint64_t threads = 1;
  for (const uint32_t extent : {block.x(), block.y(), block.z()}) {
    threads *= extent;
    require(threads >= 1 && threads <= kMaxBlockThreads, "a block of a possible size");
  }
  require(std::in_range<int32_t>(fields.sharedBytes()), "shared memory of a possible size");
}

class KernelLaunchThunk final : public Thunk {
 public:
  KernelLaunchThunk(const fb::Launch& fields, const Loader& loader)
      : fields_(fields),
        plan_(loader.executor.plan),
        arguments_(argumentsOf(fields)),
        arrays_(fields.inputs()->size() + fields.outputs()->size()),
        values_(arguments_.size()) {
    require(!fields.image()->empty(), "a kernel's code");
    requirePossibleBlock(fields);
    kernel_ = loader.executor.buffers.device()->loadKernel(fields);
    requireParametersToMatch();
    for (uint64_t& value : values_) pointers_.push_back(&value);
  }

  void bind(Binder& binder) override {
    int64_t scratchBytes = 0;
    auto next = arrays_.begin();
    for (const fb::Operand* input : *fields_.inputs()) {
      *next++ = arrayOf(binder.denseInput(input), input->buffer(), scratchBytes);
    }
    for (const fb::Operand* output : *fields_.outputs()) {
      *next++ = arrayOf(binder.denseOutput(output), output->buffer(), scratchBytes);
    }
    binder.needScratch(scratchBytes);
    bindGrid(binder);
    bindScalars(binder);
  }

  void run(Executor& executor) override {
    if (std::ranges::count(grid_, 0U) > 0) return;
    for (Array& array : arrays_) align(array, executor);
    const std::span<const Array> outputs = std::span(arrays_).subspan(fields_.inputs()->size());
    for (size_t index = 0; index < arguments_.size(); ++index) {
      const Kind kind = arguments_[index].kind();
      if (kind != Kind::Input && kind != Kind::Output) continue;
      const uint64_t position = arguments_[index].value();
      const Array& array = kind == Kind::Input ? arrays_[position] : outputs[position];
      values_[index] = reinterpret_cast<uintptr_t>(array.aligned);
    }
    kernel_->launch(grid_, pointers_.data());
    for (const Array& output : outputs) {
      if (output.aligned == output.address.get()) continue;
      executor.buffers.copy(output.address.get(), output.aligned, output.bytes);
    }
  }

  bool isRecordable() const override { return true; }

 private:
  struct Array {
    Address address;
    int64_t bytes = 0;
    /// Where the scratch has room for it, if the plan itself may put it at an odd address.
    std::optional<int64_t> spareOffset;
    std::byte* aligned = nullptr;  ///< What the kernel is given.
  };

  const char* entry() const { return fields_.entry()->c_str(); }

  /// A launch reads an argument for each parameter that the code has, whatever the plan lists.
  void requireParametersToMatch() const {
    const std::vector<size_t> sizes = kernel_->parameterSizes();
    if (sizes.size() != arguments_.size()) {
      fail(RLX_INVALID_ARGUMENT,
           "the kernel \"%s\" has %zu parameters, but the model gives it %zu arguments", entry(),
           sizes.size(), arguments_.size());
    }
    for (size_t index = 0; index < sizes.size(); ++index) {
      const size_t given = sizeOf(arguments_[index].kind());
      if (sizes[index] == given) continue;
      fail(RLX_INVALID_ARGUMENT,
           "parameter %zu of the kernel \"%s\" has %zu bytes, but the model gives it %zu", index,
           entry(), sizes[index], given);
    }
  }

  Array arrayOf(const BoundOperand& operand, uint32_t buffer, int64_t& scratchBytes) const {
    Array array{operand.address, operand.bytes()};
    const bool moves = plan_.root().buffers()->Get(buffer)->kind() == fb::BufferKind::Window;
    if (moves || operand.address.offset % kPointerAlignment != 0) {
      array.spareOffset = scratchBytes;
      scratchBytes += roundUp(array.bytes, kBufferAlignment);
      require(scratchBytes <= kMaxBufferBytes, "scratch of a possible size");
    }
    return array;
  }

  void bindGrid(Binder& binder) {
    const fb::LaunchExtents& grid = *fields_.grid();
    const std::array extents = {binder.value(grid.x()), binder.value(grid.y()),
                                binder.value(grid.z())};
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] < 0 || extents[axis] > kMaxGrid[axis]) {
        fail(RLX_RUN_FAILED, "the grid is %s, but its axis %zu must be from 0 to %" PRIu32,
             shapeText(extents).c_str(), axis, kMaxGrid[axis]);
      }
      grid_[axis] = static_cast<uint32_t>(extents[axis]);
    }
  }

  /// A 32-bit argument is read from the low half of its value.
  void bindScalars(Binder& binder) {
    for (size_t index = 0; index < arguments_.size(); ++index) {
      const Kind kind = arguments_[index].kind();
      values_[index] = arguments_[index].value();
      if (kind != Kind::Int32 && kind != Kind::Int64) continue;
      const int64_t value = binder.value(static_cast<uint32_t>(values_[index]));
      if (kind == Kind::Int32 && !std::in_range<int32_t>(value)) {
        fail(RLX_RUN_FAILED, "argument %zu of the kernel is %" PRId64 ", which int32 can't hold",
             index, value);
      }
      values_[index] = static_cast<uint64_t>(value);
    }
  }

  /// An output is copied in too, as the kernel may update it or write only a part.
  void align(Array& array, Executor& executor) const {
    array.aligned = array.address.get();
    if (array.bytes == 0 || reinterpret_cast<uintptr_t>(array.aligned) % kPointerAlignment == 0) {
      return;
    }
    if (!array.spareOffset) {
      fail(RLX_INVALID_ARGUMENT,
           "the kernel \"%s\" needs the device memory of inputs and outputs aligned to %" PRId64
           " bytes",
           entry(), kPointerAlignment);
    }
    array.aligned = executor.cpu.scratch + *array.spareOffset;
    executor.buffers.copy(array.aligned, array.address.get(), array.bytes);
  }

  const fb::Launch& fields_;
  const Plan& plan_;
  std::vector<fb::KernelArgument> arguments_;
  std::unique_ptr<DeviceKernel> kernel_;
  std::vector<Array> arrays_;  ///< The inputs, then the outputs.
  DeviceKernel::Grid grid_{};
  std::vector<uint64_t> values_;
  std::vector<void*> pointers_;  ///< To each of `values_`.
};

}  // namespace

std::unique_ptr<Thunk> makeKernelLaunchThunk(const fb::Thunk& thunk, Loader& loader) {
  const fb::Launch* fields = thunk.kind_as_Launch();
  return fields != nullptr ? std::make_unique<KernelLaunchThunk>(*fields, loader) : nullptr;
}

}  // namespace rlx::runtime
