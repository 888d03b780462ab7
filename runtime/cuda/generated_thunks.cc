// The thunks whose kernels the compiler generated: elementwise programs, recurrences, small loops.
#include <algorithm>
#include <array>

#include "kernels/cpu/elementwise/axes.h"
#include "runtime/cuda/thunks.h"
#include "runtime/plan/plan.h"

namespace rlx::runtime {
namespace {

using cuda::Context;
using OperandList = flatbuffers::Vector<flatbuffers::Offset<fb::Operand>>;

static_assert(cuda::kProgramAxes == kMaxRank);

void launch(const Context& context, cudaKernel_t kernel, int64_t blocks, int threads,
            void* arguments) {
  if (blocks == 0) return;
  const dim3 grid(static_cast<unsigned>(std::min<int64_t>(blocks, UINT32_MAX)));
  check(cudaLaunchKernel(kernel, grid, dim3(threads), &arguments, 0, context.stream),
        "launching a generated kernel");
}

/// The operands of a program, in its order, over the shape of its outputs.
class ProgramLaunch {
 public:
  ProgramLaunch(cudaKernel_t kernel, const BoundOperand& lanes) : kernel_(kernel), lanes_(lanes) {}

  void addInputs(Binder& binder, const OperandList& operands, bool hasTrips = false) {
    for (const fb::Operand* operand : operands) add(binder.input(operand), hasTrips);
  }
  void addOutputs(Binder& binder, const OperandList& operands, bool hasTrips = false) {
    for (const fb::Operand* operand : operands) add(binder.output(operand), hasTrips);
  }

  /// A recurrence has `trips`, and its threads run long, so they are spread thinly.
  void finish(std::optional<int64_t> trips) {
    trips_ = trips;
    extents_ = lanes_.shape;
    rank_ = cpu::simplifyAxes(lanes_.rank, extents_, std::span(strides_).first(count_));
  }

  void operator()(const Context& context) const {
    cuda::ProgramArguments arguments{
        .reporter = context.reporter, .rank = rank_, .trips = trips_.value_or(0)};
    const int last = rank_ - 1;
    bool packs = !trips_ && extents_[last] % cuda::kPackElements == 0;
    for (int operand = 0; operand < count_; ++operand) {
      arguments.operands[operand] = addresses_[operand].get();
      arguments.tripStrides[operand] = tripStrides_[operand];
      if (strides_[operand][last] == 0) arguments.repeats |= 1U << operand;
      packs = packs && (strides_[operand][last] == 0 || hasAlignedPacks(operand));
    }
    const int width = packs ? cuda::kPackElements : 1;
    arguments.isPacked = packs ? 1 : 0;
    arguments.items = lanes_.count / width;
    for (int axis = 0; axis < rank_; ++axis) {
      arguments.extents[axis] = extents_[axis] / (axis == last ? width : 1);
      for (int operand = 0; operand < count_; ++operand) {
        arguments.strides[axis][operand] = strides_[operand][axis] * (axis == last ? width : 1);
      }
    }
    const int threads = trips_ ? 32 : 256;
    launch(context, kernel_, divideRoundingUp(arguments.items, threads), threads, &arguments);
  }

 private:
  void add(const BoundOperand& whole, bool hasTrips) {
    require(count_ < cuda::kProgramOperands, "the operands of a program");
    strides_[count_] = (hasTrips ? whole.row() : whole).broadcastStrides(lanes_.extents());
    tripStrides_[count_] = hasTrips ? whole.strides[0] : 0;
    sizes_[count_] = elementSize(whole.type);
    addresses_[count_++] = whole.address;
  }

  bool hasAlignedPacks(int operand) const {
    const AxisArray& strides = strides_[operand];
    const auto address = reinterpret_cast<uintptr_t>(addresses_[operand].get());
    return strides[rank_ - 1] == 1 && address % (cuda::kPackElements * sizes_[operand]) == 0 &&
           std::all_of(strides.begin(), strides.begin() + rank_ - 1,
                       [](int64_t stride) { return stride % cuda::kPackElements == 0; });
  }

  template <typename T>
  using PerOperand = std::array<T, cuda::kProgramOperands>;

  cudaKernel_t kernel_;
  BoundOperand lanes_;
  std::optional<int64_t> trips_;
  int rank_ = 1;
  AxisArray extents_{};
  int count_ = 0;
  PerOperand<Address> addresses_{};
  PerOperand<AxisArray> strides_{};
  PerOperand<int64_t> tripStrides_{};
  PerOperand<int> sizes_{};
};

ProgramLaunch bindElementwise(const fb::Elementwise& fields, Binder& binder, cudaKernel_t kernel) {
  require(!fields.outputs()->empty(), "an output of the program");
  ProgramLaunch program(kernel, Binder(binder).output(fields.outputs()->Get(0)));
  program.addInputs(binder, *fields.inputs());
  program.addOutputs(binder, *fields.outputs());
  program.finish({});
  return program;
}

ProgramLaunch bindRecurrence(const fb::Recurrence& fields, Binder& binder, cudaKernel_t kernel) {
  require(!fields.final()->empty(), "a carry");
  ProgramLaunch program(kernel, Binder(binder).output(fields.final()->Get(0)));
  program.addInputs(binder, *fields.initial());
  program.addInputs(binder, *fields.scanned(), true);
  program.addInputs(binder, *fields.invariants());
  program.addOutputs(binder, *fields.final());
  program.addOutputs(binder, *fields.stacks(), true);
  program.finish(binder.value(fields.trips()));
  return program;
}

struct LoopKernel {
  cudaKernel_t kernel;
  int threads;
  std::vector<Address> captured;
};

auto bindLoop(const fb::Loop& fields, Binder& binder, const LoopKernel& loop) {
  cuda::LoopArguments arguments{.maxTrips = binder.value(fields.maxTrips())};
  std::array<Address, cuda::kLoopOperands> addresses;
  int count = 0;
  const auto add = [&](Address address, int64_t rowBytes = 0) {
    require(count < cuda::kLoopOperands, "the operands of a small loop");
    arguments.rowBytes[count] = rowBytes;
    addresses[count++] = address;
  };
  const auto addRows = [&](const BoundOperand& whole) {
    require(whole.rank > 0 && whole.shape[0] >= arguments.maxTrips, "a row for each trip");
    add(whole.address, whole.strides[0] * elementSize(whole.type));
  };
  for (const fb::Carry* carry : *fields.carries())
    add(binder.denseOutput(carry->storage()).address);
  for (const fb::Rows* rows : *fields.inputs()) addRows(binder.input(rows->whole()));
  for (const fb::Rows* rows : *fields.stacks()) addRows(binder.output(rows->whole()));
  for (const Address address : loop.captured) add(address);
  return [=, &loop](const Context& context) mutable {
    arguments.reporter = context.reporter;
    for (int index = 0; index < count; ++index)
      arguments.operands[index] = addresses[index].get<char>();
    launch(context, loop.kernel, 1, loop.threads, &arguments);
  };
}

LoopKernel loopKernelOf(const fb::Thunk& thunk, cudaKernel_t kernel, Loader& loader) {
  // The kernel's launch bounds say how many threads it was written for.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, static_cast<const void*>(kernel)),
        "examining a generated kernel");
  LoopKernel loop{kernel, attributes.maxThreadsPerBlock};
  for (const uint32_t buffer : *thunk.kernel()->buffers()) {
    loop.captured.push_back({&loader.executor.buffers.at(buffer).address});
  }
  // The body's thunks are never made, but they keep their numbers.
  const fb::Schedule& body =
      *loader.executor.plan.root().schedules()->Get(thunk.kind_as_Loop()->body());
  loader.thunksMade += body.stages()->Get(0)->thunks()->size();
  return loop;
}

}  // namespace

std::unique_ptr<DeviceThunk> makeGeneratedThunk(const fb::Thunk& thunk, CudaDevice& device,
                                                Loader& loader) {
  cudaKernel_t kernel = device.resident().kernel(thunk.kernel()->name()->c_str());
  switch (thunk.kind_type()) {
    case fb::ThunkKind::Elementwise: return launching(thunk, device, bindElementwise, kernel);
    case fb::ThunkKind::Recurrence: return launching(thunk, device, bindRecurrence, kernel);
    case fb::ThunkKind::Loop:
      return launching(thunk, device, bindLoop, loopKernelOf(thunk, kernel, loader));
    default: failMalformed("a kind of thunk that can have a generated kernel");
  }
}

}  // namespace rlx::runtime
