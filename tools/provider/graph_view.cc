#include "tools/provider/graph_view.h"

#include <algorithm>
#include <map>

namespace rlx::provider {
namespace {

GraphView::Node viewOf(const OrtNode* handle) {
  GraphView::Node node{handle, query<const char*>(ort().Node_GetOperatorType, handle)};
  node.reads = inputsOf(handle);
  std::erase(node.reads, nullptr);
  node.inputCount = node.reads.size();
  const Values captures = capturesOf(handle);
  node.reads.insert(node.reads.end(), captures.begin(), captures.end());
  node.writes = outputsOf(handle);
  std::erase(node.writes, nullptr);
  std::string label = query<const char*>(ort().Node_GetName, handle);
  if (label.empty() && !node.writes.empty()) label = nameOf(node.writes.front());
  node.text = "node \"" + label + "\" (" + node.opType + ")";
  const char* provider = query<const char*>(ort().Node_GetEpName, handle);
  node.isTaken = provider != nullptr && *provider != '\0';
  return node;
}

/// What AddInitializer gave can't be read back, and isn't in the graph. But it refuses a name that
/// it has been given before.
std::unordered_set<std::string> suppliedInitializers(const OrtGraph* graph,
                                                     const OrtSessionOptions* options) {
  const auto copy = create<OrtSessionOptions>(ort().CloneSessionOptions, options);
  auto* allocator = query<OrtAllocator*>(ort().GetAllocatorWithDefaultOptions);
  float number = 0;
  const auto value =
      create<OrtValue>(ort().CreateTensorWithDataAsOrtValue,
                       query<const OrtMemoryInfo*>(ort().AllocatorGetInfo, allocator), &number,
                       sizeof number, nullptr, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  std::unordered_set<std::string> names;
  for (const OrtValueInfo* stored : queryList<const OrtValueInfo*>(
           ort().Graph_GetNumInitializers, ort().Graph_GetInitializers, graph)) {
    const std::string name = nameOf(stored);
    const Owned<OrtStatus> refusal(ort().AddInitializer(copy.get(), name.c_str(), value.get()));
    if (refusal) names.insert(name);
  }
  return names;
}

}  // namespace

GraphView::GraphView(const OrtGraph* graph, const OrtSessionOptions* options)
    : handle_(graph), supplied_(suppliedInitializers(graph, options)) {
  for (const OrtNode* handle : nodesOf(graph)) {
    const size_t position = nodes_.size();
    const Node& node = nodes_.emplace_back(viewOf(handle));
    for (const OrtValueInfo* value : node.reads) readers_[nameOf(value)].push_back(position);
    for (const OrtValueInfo* value : node.writes) producers_[nameOf(value)] = position;
  }
}

bool GraphView::isConstant(const OrtValueInfo* value) const {
  return query<bool>(ort().ValueInfo_IsConstantInitializer, value) &&
         !supplied_.contains(nameOf(value));
}

GraphView::Boundary GraphView::boundaryOf(const Group& group) const {
  const auto isOutside = [&](size_t node) { return !std::ranges::binary_search(group, node); };
  Boundary boundary;
  std::unordered_set<std::string> seen;
  for (const size_t position : group) {
    for (const OrtValueInfo* value : nodes_[position].reads) {
      const std::string name = nameOf(value);
      if (!seen.insert(name).second) continue;
      (isConstant(value) ? boundary.constants : boundary.inputs).push_back(value);
      boundary.hasSupplied |= supplied_.contains(name);
    }
    for (const OrtValueInfo* value : nodes_[position].writes) {
      const std::string name = nameOf(value);
      seen.insert(name);
      const auto readers = readers_.find(name);
      if (query<bool>(ort().ValueInfo_IsGraphOutput, value) ||
          (readers != readers_.end() && std::ranges::any_of(readers->second, isOutside))) {
        boundary.outputs.push_back(value);
      }
    }
  }
  return boundary;
}

std::vector<Group> GraphView::without(const Group& group,
                                      const std::unordered_set<size_t>& left) const {
  // The stages alternate: an even one is of nodes that are left, and an odd one is a group.
  std::unordered_map<size_t, int> stages;
  std::map<int, Group> groups;
  for (const size_t position : group) {
    int stage = 0;
    for (const OrtValueInfo* value : nodes_[position].reads) {
      const auto producer = producers_.find(nameOf(value));
      const auto before =
          producer != producers_.end() ? stages.find(producer->second) : stages.end();
      if (before != stages.end()) stage = std::max(stage, before->second);
    }
    const bool isKept = !left.contains(position);
    if ((stage % 2 == 1) != isKept) ++stage;
    stages[position] = stage;
    if (isKept) groups[stage].push_back(position);
  }
  std::vector<Group> result;
  result.reserve(groups.size());
  for (auto& [stage, members] : groups) result.push_back(std::move(members));
  return result;
}

}  // namespace rlx::provider
