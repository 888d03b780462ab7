#include "tools/provider/part.h"

#include <algorithm>
#include <set>
#include <utility>

#include "tools/provider/lent_threads.h"

namespace rlx::provider {
namespace {

constexpr size_t kMostVariants = 8;
constexpr size_t kMostRemembered = 256;

std::vector<int64_t> shapesOf(const Call& call) {
  std::vector<int64_t> numbers;
  for (const Tensor& input : call.inputs()) {
    numbers.push_back(std::ssize(input.shape));
    numbers.insert(numbers.end(), input.shape.begin(), input.shape.end());
  }
  return numbers;
}

bool asksForSizes(const std::string& message) {
  return message.find("with --dim") != std::string::npos;
}

/// The names that stand for two sizes in this call.
std::set<std::string> clashingNames(const std::vector<Port>& ports, const Call& call) {
  std::map<std::string, int64_t> sizes;
  std::set<std::string> names;
  for (size_t index = 0; index < ports.size(); ++index) {
    const std::vector<int64_t>& shape = call.inputs()[index].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& name = ports[index].shape->at(axis).name;
      if (sizes.emplace(name, shape[axis]).first->second != shape[axis]) names.insert(name);
    }
  }
  return names;
}

}  // namespace

std::vector<std::string> namesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

Part::Part(std::unique_ptr<Subgraph> subgraph, const std::optional<Plan>& first,
           const Shared& shared)
    : subgraph_(std::move(subgraph)), shared_(shared), first_(first ? runnerOf(*first) : nullptr) {
  subgraph_->weights.keep(shared.compiler->folder());
}

std::shared_ptr<Runner> Part::runnerOf(const Plan& plan) const {
  return std::make_shared<Runner>(plan, namesOf(subgraph_->inputs), namesOf(subgraph_->outputs),
                                  shared_.settings, shared_.pool, Runner::Maker::Provider);
}

/// As declared, less what the call contradicts. An extent with no name is one of its own.
std::vector<Port> Part::portsFor(const Call& call, Fixing fixing) const {
  std::vector<Port> ports = subgraph_->inputs;
  for (size_t index = 0; index < ports.size(); ++index) {
    const size_t rank = call.inputs()[index].shape.size();
    if (!ports[index].shape || ports[index].shape->size() != rank) ports[index].shape.emplace(rank);
  }
  const std::set<std::string> clashing = clashingNames(ports, call);
  for (size_t index = 0; index < ports.size(); ++index) {
    const std::vector<int64_t>& shape = call.inputs()[index].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Extent& extent = ports[index].shape->at(axis);
      if (extent.size != shape[axis]) extent.size = -1;
      if (clashing.contains(extent.name)) extent.name.clear();
      if (fixing == Fixing::Ones && shape[axis] == 1) extent.size = 1;
    }
  }
  return ports;
}

Part::Variant Part::compileVariant(const std::vector<Port>& ports) const {
  log(shared_.logger, ORT_LOGGING_LEVEL_INFO, "compiles a variant for the shapes of a run");
  try {
    const Compiler::Outcome outcome =
        shared_.compiler->compile(subgraph_->model(ports), subgraph_->weights);
    if (const auto* plan = std::get_if<Plan>(&outcome)) return {runnerOf(*plan)};
    return {nullptr, std::get<Refusal>(outcome).error};
  } catch (const std::runtime_error& error) {
    return {nullptr, error.what()};
  }
}

Part::Variant Part::variantFor(const std::vector<Port>& ports) {
  std::string key;
  for (const Port& port : ports) key += valueProto(port).bytes();
  const auto known = [&]() -> std::optional<Variant> {
    const std::scoped_lock lock(tables_);
    const auto found = variants_.find(key);
    if (found == variants_.end()) return std::nullopt;
    found->second.lastUse = ++uses_;
    return found->second;
  };
  if (std::optional<Variant> variant = known()) return *variant;
  const std::scoped_lock making(making_);
  if (std::optional<Variant> variant = known()) return *variant;
  Variant variant = compileVariant(ports);

  const std::scoped_lock lock(tables_);
  if (variants_.size() >= kMostVariants) {
    const auto lastUse = [](const auto& entry) { return entry.second.lastUse; };
    variants_.erase(std::ranges::min_element(variants_, {}, lastUse));
  }
  variant.lastUse = ++uses_;
  return variants_[key] = variant;
}

Part::Fixing Part::fixingOf(const Call& call) {
  const Fixing least = first_ ? Fixing::Declared : Fixing::Ranks;
  if (!hasFixings_) return least;
  const std::scoped_lock lock(tables_);
  const auto found = fixings_.find(shapesOf(call));
  return found != fixings_.end() ? found->second : least;
}

void Part::remember(const Call& call, Fixing fixing) {
  const std::scoped_lock lock(tables_);
  if (fixings_.size() >= kMostRemembered) fixings_.clear();
  fixings_[shapesOf(call)] = fixing;
  hasFixings_ = true;
}

void Part::fallBack(const Call& call, const std::string& cause) {
  if (!shared_.settings.mayFallBack) throw Failure(cause);
  std::unique_lock lock(making_);
  if (!fallback_) {
    log(shared_.logger, ORT_LOGGING_LEVEL_WARNING,
        "hands this run, and any like it, to ONNX Runtime's own kernels: " + cause);
    const std::optional<int>& threads = shared_.settings.threads;
    fallback_ =
        std::make_unique<Fallback>(*subgraph_, threads ? *threads : threadsSeenIn(call.context()));
  }
  lock.unlock();
  fallback_->run(call);
}

void Part::run(const Call& call) {
  for (Fixing fixing = fixingOf(call);; remember(call, fixing)) {
    const bool isDeclared = fixing == Fixing::Declared;
    const Variant variant = isDeclared ? Variant{first_} : variantFor(portsFor(call, fixing));
    std::string cause = variant.refusal;
    bool isMisfit = false;
    try {
      if (variant.runner) return variant.runner->run(call);
    } catch (const Error& error) {
      if (error.status() != RLX_INVALID_ARGUMENT && error.status() != RLX_RUN_FAILED) throw;
      cause = error.what();
      isMisfit = isDeclared && (cause.starts_with("input \"") || cause.starts_with("dimension \""));
    }
    if (fixing == Fixing::Ones || !(isMisfit || asksForSizes(cause))) return fallBack(call, cause);
    fixing = isMisfit ? Fixing::Ranks : Fixing::Ones;
  }
}

}  // namespace rlx::provider
