#include "tools/provider/execution_provider.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <utility>

#include "tools/provider/claims.h"
#include "tools/provider/context_node.h"

namespace rlx::provider {
namespace {

/// What ONNX Runtime calls in place of a fused node.
class Kernel : public OrtNodeComputeInfo {
 public:
  Kernel(Wiring wiring, std::function<void(const Call&)> run)
      : OrtNodeComputeInfo{}, wiring_(std::move(wiring)), run_(std::move(run)) {
    ort_version_supported = sharedVersion();
    CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = self;
      return nullptr;
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
      const Kernel& kernel = *static_cast<Kernel*>(self);
      return guarded([&] { kernel.run_(Call(context, kernel.wiring_)); });
    };
  }

 private:
  Wiring wiring_;
  std::function<void(const Call&)> run_;
};

void fuse(OrtEpGraphSupportInfo* support, const std::vector<const OrtNode*>& nodes,
          bool dropsConstants) {
  const OrtNodeFusionOptions options{sharedVersion(), dropsConstants};
  check(ort().GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(),
                                                            &options));
}

/// An early version's body that captures nothing passes for a main graph, which does no harm.
bool isBody(const OrtGraph* graph) {
  if (query<const OrtNode*>(ort().Graph_GetParentNode, graph) != nullptr) return true;
  const auto isCaptured = [](const OrtValueInfo* value) {
    return value != nullptr && query<bool>(ort().ValueInfo_IsFromOuterScope, value);
  };
  return std::ranges::any_of(nodesOf(graph), [&](const OrtNode* node) {
    return std::ranges::any_of(inputsOf(node), isCaptured) ||
           std::ranges::any_of(capturesOf(node), isCaptured);
  });
}

template <typename Item, typename NameOf>
std::vector<std::string> names(const std::vector<Item>& items, NameOf nameOf) {
  std::vector<std::string> list;
  list.reserve(items.size());
  for (const Item& item : items) list.emplace_back(std::invoke(nameOf, item));
  return list;
}

}  // namespace

ExecutionProvider::ExecutionProvider(const OrtSessionOptions* options, const OrtLogger* logger)
    : OrtEp{},
      options_(create<OrtSessionOptions>(ort().CloneSessionOptions, options)),
      shared_{Settings(options), logger} {
  const Settings& settings = shared_.settings;
  if (settings.threads) shared_.pool.emplace(*settings.threads);
  Compiler::requireValidFlags(settings.flags);

  ort_version_supported = sharedVersion();
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<ExecutionProvider*>(self)->claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode** contextNodes) noexcept {
    auto& provider = *static_cast<ExecutionProvider*>(self);
    return guarded([&] {
      for (size_t index = 0; index < count; ++index) {
        kernels[index] = provider.kernelFor(graphs[index], fused[index], contextNodes[index]);
      }
      provider.hasCompiled_ = true;
      provider.claimed_.clear();
      provider.reportLeft();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (size_t index = 0; index < count; ++index) delete static_cast<Kernel*>(kernels[index]);
  };
}

void ExecutionProvider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  claimed_.clear();
  // Bodies are offered first. Taking their nodes would keep a Loop or an If from being taken whole.
  if (isBody(graph) || (hasEarlyPlugIns() && hasCompiled_)) return;
  const GraphView view(graph, options_.get());
  size_t offered = 0;
  for (const GraphView::Node& node : view.nodes()) {
    if (node.isTaken) continue;
    if (isOwnContextNode(node.handle)) fuse(support, {node.handle}, false);
    if (node.opType != "EPContext") ++offered;
  }
  if (offered == 0) return;

  const Settings& settings = shared_.settings;
  if (!shared_.compiler) {
    shared_.compiler.emplace(settings.flags, settings.cacheFolder(!modelPathOf(graph).empty()));
  }
  Claims claims = claimParts(view, shared_);
  size_t taken = 0;
  for (Claim& claim : claims.parts) {
    std::vector<const OrtNode*> nodes;
    nodes.reserve(claim.group.size());
    for (const size_t position : claim.group) nodes.push_back(view.nodes()[position].handle);
    const std::shared_ptr<Part> part = std::move(claim.part);
    for (const Port& output : part->subgraph().outputs) claimed_[output.name] = part;
    fuse(support, nodes, !claim.needsConstants);
    taken += nodes.size();
  }
  log(shared_.logger, ORT_LOGGING_LEVEL_INFO,
      "takes " + std::to_string(taken) + " of " + std::to_string(offered) + " nodes, in " +
          std::to_string(claims.parts.size()) + (claims.parts.size() == 1 ? " part" : " parts"));
  left_ = std::move(claims.left);
  if (claims.parts.empty()) reportLeft();
}

void ExecutionProvider::reportLeft() {
  constexpr size_t kMostWarnedOf = 5;
  const std::vector<std::string> left = std::exchange(left_, {});
  if (left.empty()) return;
  std::string warning = "leaves to ONNX Runtime:";
  for (size_t index = 0; index < std::min(left.size(), kMostWarnedOf); ++index) {
    warning += "\n  " + left[index];
  }
  if (left.size() > kMostWarnedOf) {
    warning +=
        "\n  and " + std::to_string(left.size() - kMostWarnedOf) + " more, at the level INFO";
  }
  log(shared_.logger, ORT_LOGGING_LEVEL_WARNING, warning);
  for (size_t index = kMostWarnedOf; index < left.size(); ++index) {
    log(shared_.logger, ORT_LOGGING_LEVEL_INFO, "also leaves " + left[index]);
  }
}

OrtNodeComputeInfo* ExecutionProvider::kernelFor(const OrtGraph* graph, const OrtNode* fused,
                                                 OrtNode*& contextNode) {
  if (isOwnContextNode(nodesOf(graph).at(0))) return storedKernelFor(graph, fused);
  const std::shared_ptr<Part> part = claimed_.at(nameOf(outputsOf(fused).at(0)));
  const Subgraph& subgraph = part->subgraph();
  Wiring wiring(fused, namesOf(subgraph.inputs), namesOf(subgraph.outputs));
  if (shared_.settings.writesContext) {
    contextNode = makeContextNode(graph, fused, part->firstPlan(), shared_.settings);
  }
  return new Kernel(std::move(wiring), [part](const Call& call) { part->run(call); });
}

OrtNodeComputeInfo* ExecutionProvider::storedKernelFor(const OrtGraph* graph,
                                                       const OrtNode* fused) const {
  static std::atomic<bool> hasAdvised = false;
  struct Loaded {
    StoredPlan stored;
    std::optional<Runner> runner;
  };
  const OrtNode* node = nodesOf(graph).front();
  try {
    const auto loaded = std::make_shared<Loaded>(loadContextNode(graph, node, shared_.settings));
    const Plan& plan = loaded->stored.plan;
    loaded->runner.emplace(plan, names(plan.inputs(), &rlx_tensor_info::name),
                           names(plan.outputs(), &rlx_tensor_info::name), shared_.settings,
                           shared_.pool, Runner::Maker::Unknown);
    if (loaded->runner->isHeldBack() && !hasAdvised.exchange(true)) {
      log(shared_.logger, ORT_LOGGING_LEVEL_WARNING,
          "a plan runs without its machine code, as it didn't come from an executable file\n"
          "  if you trust it, chmod +x makes it faster, as does the option native_code=1");
    }
    // Tools may have renamed the node's values since the plan was made.
    return new Kernel(Wiring(fused, names(inputsOf(node), nameOf), names(outputsOf(node), nameOf)),
                      [loaded](const Call& call) { loaded->runner->run(call); });
  } catch (const std::runtime_error& error) {
    const std::string name = query<const char*>(ort().Node_GetName, node);
    throw Failure("node \"" + name + "\" (EPContext): " + error.what(), ORT_INVALID_GRAPH);
  }
}

}  // namespace rlx::provider
