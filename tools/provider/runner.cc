#include "tools/provider/runner.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "runtime/api/c_api_pool.h"

namespace rlx::provider {
namespace {

/// Up to here, copying an output from the arena is quicker than placing it elsewhere.
constexpr size_t kMostBytesCopied = 16384;
/// Sets the seeds of one plan's sessions far apart, so that concurrent runs draw different numbers.
constexpr uint64_t kSeedStep = 0x9E3779B97F4A7C15;

std::span<std::byte> memoryFor(const Call& call, size_t index, const Output& output) {
  return call.output(index, output.dtype, {output.shape, output.rank});
}

rlx_native_policy policyFor(const Settings& settings, Runner::Maker maker) {
  if (settings.runsNativeCode)
    return *settings.runsNativeCode ? RLX_NATIVE_ALWAYS : RLX_NATIVE_NEVER;
  return maker == Runner::Maker::Provider ? RLX_NATIVE_ALWAYS : RLX_NATIVE_IF_EXECUTABLE;
}

}  // namespace

bool isSharedType(int type) {
  // ONNX Runtime packs the later ones, which are narrower than a byte, and has its own strings.
  const bool isComplex = type == ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX64 ||
                         type == ONNX_TENSOR_ELEMENT_DATA_TYPE_COMPLEX128;
  return type >= RLX_FLOAT32 && type <= RLX_FLOAT8_E5M2FNUZ &&
         type != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING && !isComplex;
}

struct Runner::Seat {
  std::shared_ptr<LentThreads> threads;
  std::optional<Session> session;
};

Runner::Runner(Plan plan, std::span<const std::string> inputNames,
               std::span<const std::string> outputNames, const Settings& settings,
               std::optional<Pool> pool, Maker maker)
    : plan_(std::move(plan)),
      settings_(settings),
      pool_(std::move(pool)),
      policy_(policyFor(settings, maker)) {
  const auto requireShared = [](const rlx_tensor_info& tensor) {
    if (isSharedType(tensor.dtype)) return;
    throw Failure(std::string("\"") + tensor.name + "\" is of a type that the provider can't pass");
  };
  for (const rlx_tensor_info& input : plan_.inputs()) {
    requireShared(input);
    sources_.push_back(std::ranges::find(inputNames, input.name) - inputNames.begin());
    if (sources_.back() == inputNames.size()) {
      throw Failure(std::string("the plan has the unknown input \"") + input.name + "\"");
    }
  }
  for (const std::string& name : outputNames) {
    requireShared(plan_.output(results_.emplace_back(plan_.findOutput(name))));
  }
  idle_.push_back(takeSeat());
}

Runner::~Runner() = default;

bool Runner::isHeldBack() const {
  return policy_ == RLX_NATIVE_IF_EXECUTABLE &&
         idle_.front()->session->stats().native_code == RLX_NATIVE_UNTRUSTED;
}

std::unique_ptr<Runner::Seat> Runner::takeSeat() {
  const int threadCount = census_.count();
  std::unique_lock lock(mutex_);
  while (!idle_.empty()) {
    std::unique_ptr<Seat> seat = std::move(idle_.back());
    idle_.pop_back();
    if (!seat->threads || seat->threads->count() == threadCount) return seat;
  }
  const uint64_t number = seatCount_++;
  lock.unlock();

  auto seat = std::make_unique<Seat>();
  const Pool pool = pool_ ? *pool_ : Pool(1);
  if (!pool_) pool.get()->pool = seat->threads = std::make_shared<LentThreads>(threadCount);
  // The weights were verified when the plan was loaded.
  SessionOptions options{.pool = &pool, .device = settings_.device, .verifyWeights = false};
  options.nativeCode = policy_;
  if (settings_.seed) options.seed = *settings_.seed + number * kSeedStep;
  seat->session.emplace(plan_, options).setTimeout(settings_.timeoutSeconds);
  return seat;
}

/// Has large outputs written straight into ONNX Runtime's tensors, where their shapes are known.
void Runner::placeOutputs(Session& session, const Call& call, std::vector<bool>& isPlaced) const {
  session.prepare();
  for (size_t index = 0; index < results_.size(); ++index) {
    Output output = {};
    if (rlx_session_output(session.get(), results_[index], &output) != RLX_OK) return;
    if (!call.wantsOutput(index)) continue;
    if (output.size() * rlx_dtype_size(output.dtype) <= kMostBytesCopied) continue;
    const std::span<std::byte> memory = memoryFor(call, index, output);
    isPlaced[index] = true;
    session.setOutput(results_[index], memory.data(), memory.size());
  }
}

void Runner::runIn(Session& session, const Call& call) const {
  for (size_t index = 0; index < sources_.size(); ++index) {
    const Tensor& input = call.inputs()[sources_[index]];
    session.setInput(index, {static_cast<rlx_dtype>(input.type), input.shape.size(),
                             input.shape.data(), input.data});
  }
  std::vector<bool> isPlaced(results_.size());
  const auto withdraw = [&](Session* used) {
    for (size_t index = 0; index < results_.size(); ++index) {
      if (isPlaced[index]) rlx_session_set_output(used->get(), results_[index], nullptr, 0);
    }
  };
  const std::unique_ptr<Session, decltype(withdraw)> withdrawing(&session, withdraw);
  if (!settings_.targetsCuda) placeOutputs(session, call, isPlaced);
  session.run();
  for (size_t index = 0; index < results_.size(); ++index) {
    if (isPlaced[index] || !call.wantsOutput(index)) continue;
    const Output output = session.output(results_[index]);
    const std::span<std::byte> memory = memoryFor(call, index, output);
    if (!memory.empty()) std::memcpy(memory.data(), output.data, memory.size());
  }
}

void Runner::run(const Call& call) {
  std::unique_ptr<Seat> seat = takeSeat();
  const auto giveBack = [&] {
    if (seat->threads) seat->threads->borrowFrom(nullptr);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(seat));
  };
  if (seat->threads) seat->threads->borrowFrom(call.context());
  const auto start = std::chrono::steady_clock::now();
  try {
    runIn(*seat->session, call);
  } catch (...) {
    giveBack();
    throw;
  }
  giveBack();
  // Another count makes new sessions, which would break off a seed's random streams.
  if (!pool_ && !settings_.seed && !settings_.targetsCuda) {
    census_.noteRun(call.context(), std::chrono::steady_clock::now() - start);
  }
}

}  // namespace rlx::provider
