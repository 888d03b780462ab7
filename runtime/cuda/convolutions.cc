#include "runtime/cuda/convolutions.h"

#include <algorithm>
#include <array>
#include <deque>
#include <span>

namespace rlx::runtime {
namespace {

constexpr int64_t kWorkspaceAlignment = 256;
constexpr int64_t kMostWorkspaceBytes = int64_t{256} << 20;
constexpr uint32_t kTensorAlignment = 16;
constexpr size_t kMostEngines = 4096;

/// The numbers by which cuDNN knows the tensors. The last three exist only inside a fused engine.
enum TensorId : int64_t {
  kImage = 1,
  kFilter,
  kResult,
  kBias,
  kResidual,
  kSums,
  kWithResidual,
  kWithBias
};

using Numbers = std::vector<int64_t>;

bool isOfBrokenInstall(cudnnStatus_t status) {
  constexpr std::array kStatuses = {CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED,
                                    CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH,
                                    CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE,
                                    CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER,
                                    CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART};
  return std::ranges::count(kStatuses, status) > 0;
}

void checkDnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (isOfBrokenInstall(status)) {
    fail(RLX_UNAVAILABLE,
         "cuDNN can't load its parts: %s\n"
         "  install cuDNN 9 for CUDA %d again, with all its libraries in one folder of the library "
         "path",
         cudnnGetErrorString(status), CUDART_VERSION / 1000);
  }
  const bool lacksMemory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                           status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  fail(lacksMemory ? RLX_OUT_OF_MEMORY : RLX_RUN_FAILED, "cuDNN failed: %s",
       cudnnGetErrorString(status));
}

/// Whether cuDNN works, but can't do what it was asked to.
bool isRefusal(cudnnStatus_t status) {
  const int category = CUDNN_STATUS_CATEGORY(status);
  return !isOfBrokenInstall(status) &&
         (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM);
}

cudnnDataType_t dataTypeOf(ElementType type) {
  switch (type) {
    case ElementType::Float16: return CUDNN_DATA_HALF;
    case ElementType::Bfloat16: return CUDNN_DATA_BFLOAT16;
    case ElementType::Float64: return CUDNN_DATA_DOUBLE;
    default: return CUDNN_DATA_FLOAT;
  }
}

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    checkDnn(cudnnBackendCreateDescriptor(type, &created));
    handle_.reset(created);
  }

  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <typename Range>
  void setAll(Name name, Type type, const Range& values) const {
    checkDnn(cudnnBackendSetAttribute(get(), name, type, std::ssize(values), std::data(values)));
  }
  template <typename T>
  void set(Name name, Type type, T value) const {
    setAll(name, type, std::array{value});
  }
  void set(Name name, const Descriptor& other) const {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get());
  }

  /// Fills the start of `values`, and returns that part.
  template <typename T>
  std::span<T> read(Name name, Type type, std::span<T> values) const {
    int64_t count = 0;
    checkDnn(
        cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count, values.data()));
    return values.first(std::min<size_t>(count, values.size()));
  }

  /// False where cuDNN can't do what is described.
  bool tryToFinalize() const {
    const cudnnStatus_t status = cudnnBackendFinalize(get());
    if (isRefusal(status)) return false;
    checkDnn(status);
    return true;
  }

 private:
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
};

/// Describes y = activation(convolution + residual + bias), or the convolution alone.
class GraphBuilder {
 public:
  GraphBuilder(const cuda::ConvolutionShape& shape, const ProductOperands& operands,
               std::deque<Descriptor>& parts)
      : shape_(shape),
        operands_(operands),
        parts_(parts),
        axes_(std::span(shape.window.axes).last(std::max(operands.y.rank - 2, 2))),
        computeType_(dataTypeOf(computeTypeOf(operands.y.type))) {}

  /// Null where cuDNN refuses it.
  const Descriptor* build(cudnnHandle_t handle, bool fuses) {
    const Descriptor* value =
        &result(fuses && hasEpilogue(operands_) ? kSums : kResult,
                fuses && !hasEpilogue(operands_) ? shape_.yStride : shape_.outputs);
    convolve(*value);
    if (fuses && hasEpilogue(operands_)) {
      if (operands_.hasResidual()) {
        value =
            &apply(CUDNN_POINTWISE_ADD, *value, &result(kResidual, operands_.residual.rowStride()),
                   kWithResidual, shape_.outputs);
      }
      const Descriptor& bias =
          tensor(kBias, 1, shape_.outputs, shape_.outputs, Numbers(axes_.size(), 1));
      value = &apply(CUDNN_POINTWISE_ADD, *value, &bias, kWithBias, shape_.outputs);
      apply(operands_.rectifies() ? CUDNN_POINTWISE_RELU_FWD : CUDNN_POINTWISE_IDENTITY, *value,
            nullptr, kResult, shape_.yStride);
    }
    const Descriptor& graph = parts_.emplace_back(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    if (!isAccepted_) return nullptr;
    graph.setAll(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations_);
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
    return graph.tryToFinalize() ? &graph : nullptr;
  }

  static bool hasEpilogue(const ProductOperands& operands) {
    return operands.hasBias() || operands.hasResidual() || operands.clamps();
  }

 private:
  Numbers along(int64_t cpu::WindowAxis::* field) const {
    Numbers numbers;
    for (const cpu::WindowAxis& axis : axes_) numbers.push_back(axis.*field);
    return numbers;
  }

  void finalize(const Descriptor& descriptor) {
    isAccepted_ = isAccepted_ && descriptor.tryToFinalize();
  }

  /// cuDNN lists the channels before the spatial axes, whatever the order in memory.
  const Descriptor& tensor(TensorId id, int64_t images, int64_t channels, int64_t pixelStride,
                           Numbers extents) {
    extents.insert(extents.begin(), {images, channels});
    Numbers strides(extents.size(), 1);
    strides[0] = pixelStride;
    for (size_t axis = extents.size(); axis-- > 2; strides[0] *= extents[axis])
      strides[axis] = strides[0];
    const bool isVirtual = id >= kSums;
    const Descriptor& made = parts_.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    made.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             isVirtual ? computeType_ : dataTypeOf(operands_.y.type));
    made.setAll(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, extents);
    made.setAll(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides);
    made.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, int64_t{id});
    made.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kTensorAlignment});
    made.set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, isVirtual);
    finalize(made);
    return made;
  }

  const Descriptor& result(TensorId id, int64_t pixelStride) {
    return tensor(id, shape_.window.batch, shape_.outputs, pixelStride,
                  along(&cpu::WindowAxis::output));
  }

  void convolve(const Descriptor& sums) {
    using Axis = cpu::WindowAxis;
    const int64_t channels = shape_.groups * shape_.groupInputs;
    const Descriptor& image =
        tensor(kImage, shape_.window.batch, channels, channels, along(&Axis::input));
    const Descriptor& filter = tensor(kFilter, shape_.outputs, shape_.groupInputs,
                                      shape_.groupInputs, along(&Axis::kernel));
    const Descriptor& window = parts_.emplace_back(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, computeType_);
    window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION);
    window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64,
               static_cast<int64_t>(axes_.size()));
    window.setAll(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, along(&Axis::padBefore));
    window.setAll(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, along(&Axis::padAfter));
    window.setAll(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, along(&Axis::dilation));
    window.setAll(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, along(&Axis::stride));
    finalize(window);
    if (!isAccepted_) return;
    const Descriptor& operation =
        parts_.emplace_back(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, image);
    operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, filter);
    operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, sums);
    operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window);
    for (const auto& [name, factor] :
         {std::pair(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0),
          std::pair(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0)}) {
      if (computeType_ == CUDNN_DATA_DOUBLE) {
        operation.set(name, CUDNN_TYPE_DOUBLE, factor);
      } else {
        operation.set(name, CUDNN_TYPE_FLOAT, static_cast<float>(factor));
      }
    }
    finalize(operation);
    operations_.push_back(operation.get());
  }

  const Descriptor& apply(cudnnPointwiseMode_t mode, const Descriptor& first,
                          const Descriptor* second, TensorId id, int64_t pixelStride) {
    const Descriptor& output = result(id, pixelStride);
    const Descriptor& function = parts_.emplace_back(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode);
    function.set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, computeType_);
    finalize(function);
    if (!isAccepted_) return output;
    const Descriptor& operation = parts_.emplace_back(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, first);
    if (second != nullptr) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *second);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, output);
    finalize(operation);
    operations_.push_back(operation.get());
    return output;
  }

  const cuda::ConvolutionShape& shape_;
  const ProductOperands& operands_;
  std::deque<Descriptor>& parts_;
  std::span<const cpu::WindowAxis> axes_;
  cudnnDataType_t computeType_;
  std::vector<cudnnBackendDescriptor_t> operations_;
  bool isAccepted_ = true;
};

/// Refuses an engine that loses precision unasked, varies from run to run, or runs a compiler.
bool isAdmissible(const Descriptor& configuration, bool mayRound) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  std::array handles = {engine.get()};
  configuration.read<void*>(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> numerical{};
  for (const auto note : engine.read<cudnnBackendNumericalNote_t>(
           CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, numerical)) {
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
        note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
        note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
        (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !mayRound)) {
      return false;
    }
  }
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> behavior{};
  const auto notes = engine.read<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                             CUDNN_TYPE_BEHAVIOR_NOTE, behavior);
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

/// Best first.
std::vector<Descriptor> suggestConfigurations(const Descriptor& graph,
                                              cudnnBackendHeurMode_t mode) {
  constexpr size_t kMostSuggestions = 32;
  const Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  std::vector<Descriptor> configurations;
  if (!heuristics.tryToFinalize()) return configurations;
  std::array<cudnnBackendDescriptor_t, kMostSuggestions> handles{};
  for (cudnnBackendDescriptor_t& handle : handles)
    handle = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  const size_t count =
      heuristics.read<void*>(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles)
          .size();
  while (configurations.size() > count) configurations.pop_back();
  return configurations;
}

}  // namespace

struct ConvolutionEngine {
  std::deque<Descriptor> parts;  ///< What the plan, which is the last, was made from.
  int64_t workspaceBytes = 0;
  /// Why a suggestion failed, where that was no refusal. It is an error if nothing else works.
  cudnnStatus_t failure = CUDNN_STATUS_SUCCESS;

  /// Takes the first suggestion that works.
  bool choose(cudnnHandle_t handle, const Descriptor& graph, bool mayRound) {
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (Descriptor& configuration : suggestConfigurations(graph, mode)) {
        if (!isAdmissible(configuration, mayRound)) continue;
        Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
        if (const cudnnStatus_t status = cudnnBackendFinalize(plan.get());
            status != CUDNN_STATUS_SUCCESS) {
          if (!isRefusal(status)) failure = status;
          continue;
        }
        plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                  std::span(&workspaceBytes, std::size_t{1}));
        if (workspaceBytes > kMostWorkspaceBytes) continue;
        parts.push_back(std::move(configuration));
        parts.push_back(std::move(plan));
        return true;
      }
    }
    return false;
  }
};

Convolutions::Convolutions(bool allowsTf32) : allowsTf32_(allowsTf32) {
  cudnnHandle_t handle = nullptr;
  checkDnn(cudnnCreate(&handle));
  handle_.reset(handle);
}

std::shared_ptr<const ConvolutionEngine> Convolutions::engineFor(
    const cuda::ConvolutionShape& shape, const ProductOperands& operands, bool fuses) {
  Numbers key = {static_cast<int64_t>(operands.y.type),
                 operands.y.rank,
                 shape.window.batch,
                 shape.groups,
                 shape.groupInputs,
                 shape.outputs};
  for (const cpu::WindowAxis& axis : shape.window.axes) {
    key.insert(key.end(), {axis.input, axis.kernel, axis.stride, axis.dilation, axis.padBefore,
                           axis.padAfter});
  }
  if (fuses) {
    key.insert(key.end(), {shape.yStride, operands.hasBias(), operands.rectifies(),
                           operands.hasResidual() ? operands.residual.rowStride() : -1});
  }
  if (const auto found = engines_.find(key); found != engines_.end()) return found->second;
  auto engine = std::make_shared<ConvolutionEngine>();
  const Descriptor* graph =
      GraphBuilder(shape, operands, engine->parts).build(handle_.get(), fuses);
  const bool mayRound = allowsTf32_ || operands.y.type != ElementType::Float32;
  if (graph == nullptr || !engine->choose(handle_.get(), *graph, mayRound)) {
    if (!fuses) checkDnn(engine->failure);
    engine.reset();
  }
  if (engines_.size() >= kMostEngines) engines_.clear();
  return engines_[key] = std::move(engine);
}

ConvolutionProduct::ConvolutionProduct(Convolutions& library, const cuda::ConvolutionShape& shape,
                                       const ProductOperands& operands, Binder& binder)
    : library_(&library), shape_(shape), operands_(operands) {
  if (operands.x.count == 0 || operands.y.count == 0) return;
  const auto isAligned = [](const Address& address) {
    return address.offset % kTensorAlignment == 0;
  };
  const bool mayFuse = isAligned(operands.y.address) && isAligned(operands.residual.address) &&
                       isAligned(operands.bias) &&
                       (operands.hasBias() ? operands.rectifies() || !operands.clamps()
                                           : !GraphBuilder::hasEpilogue(operands));
  if (mayFuse) engine_ = library.engineFor(shape, operands, true);
  fuses_ = engine_ != nullptr;
  if (!fuses_) engine_ = library.engineFor(shape, operands, false);
  if (!engine_) return;
  binder.needScratch(2 * kWorkspaceAlignment + engine_->workspaceBytes +
                     (fuses_ ? 0 : operands.y.bytes()));
}

SlowPath ConvolutionProduct::operator()(const cuda::Context& context) const {
  const ElementType type = operands_.y.type;
  const cuda::Epilogue epilogue = operands_.epilogue();
  std::byte* y = operands_.y.address.get();
  std::byte* workspace =
      context.scratch + -reinterpret_cast<uintptr_t>(context.scratch) % kWorkspaceAlignment;
  std::byte* sums =
      fuses_ || !engine_ ? y : workspace + roundUp(engine_->workspaceBytes, kWorkspaceAlignment);
  constexpr std::array<int64_t, 5> kIds = {kImage, kFilter, kResult, kBias, kResidual};
  const std::array<const void*, 5> pointers = {operands_.x.address.get(),
                                               operands_.weights.address.get(), sums, epilogue.bias,
                                               epilogue.residual};
  const size_t count =
      3 + (fuses_ && operands_.hasBias() ? 1 : 0) + (fuses_ && operands_.hasResidual() ? 1 : 0);
  const auto isAligned = [](const void* pointer) {
    return alignmentOf(pointer, kTensorAlignment) == kTensorAlignment;
  };
  if (!engine_ || !std::all_of(pointers.begin(), pointers.begin() + count, isAligned)) {
    cuda::plainConvolution(context, type, shape_, epilogue, pointers[0], pointers[1], y);
    if (operands_.x.count == 0 || operands_.y.count == 0) return nullptr;
    return engine_ ? "cuDNN needs its operands aligned to 16 bytes" : "cuDNN has no engine for it";
  }
  const Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.setAll(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, std::span(kIds).first(count));
  pack.setAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
              std::span(pointers).first(count));
  pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
  checkDnn(cudnnBackendFinalize(pack.get()));
  checkDnn(cudnnSetStream(library_->handle_.get(), context.stream));
  checkDnn(cudnnBackendExecute(library_->handle_.get(), engine_->parts.back().get(), pack.get()));
  if (!fuses_) cuda::finish(context, type, epilogue, sums, shape_.outputs, operands_.matrix(), y);
  return nullptr;
}

}  // namespace rlx::runtime
