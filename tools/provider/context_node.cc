#include "tools/provider/context_node.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <new>
#include <string_view>
#include <tuple>

#include "tools/provider/digest.h"
#include "tools/provider/files.h"
#include "tools/provider/protos.h"

namespace rlx::provider {
namespace {

namespace fs = std::filesystem;

constexpr const char* kContent = "ep_cache_context";
constexpr const char* kEmbedMode = "embed_mode";
constexpr const char* kSource = "source";

/// Null where it has none. Versions differ in whether that is a failure.
const OrtOpAttr* attributeOf(const OrtNode* node, const char* name) {
  const OrtOpAttr* attribute = nullptr;
  const Owned<OrtStatus> absent(ort().Node_GetAttributeByName(node, name, &attribute));
  return absent ? nullptr : attribute;
}

std::string textOf(const OrtNode* node, const char* name) {
  const OrtOpAttr* attribute = attributeOf(node, name);
  return attribute != nullptr ? contentOf(attribute, ORT_OP_ATTR_STRING) : "";
}

bool isEmbedded(const OrtNode* node) {
  int64_t mode = 1;
  if (const OrtOpAttr* attribute = attributeOf(node, kEmbedMode)) {
    query<size_t>(ort().ReadOpAttr, attribute, ORT_OP_ATTR_INT, &mode, sizeof mode);
  }
  return mode != 0;
}

std::string_view bytesOf(const Plan& plan) {
  const void* bytes = nullptr;
  size_t size = 0;
  detail::check(rlx_plan_bytes(plan.get(), &bytes, &size));
  return {static_cast<const char*>(bytes), size};
}

/// The file is named by its content, so it replaces none that another model needs.
std::string writeBeside(const fs::path& model, const Plan& made) {
  const std::string_view plan = bytesOf(made);
  constexpr size_t kDigits = 16;
  std::string name =
      model.stem().string() + "_" + Digest().addPart(plan).text().substr(0, kDigits) + ".plan";
  const int mode = made.info().native_code_bytes > 0 ? 0777 : 0666;
  writeWhole(model.parent_path() / name, mode, [&](const File& file) { file.write(plan); });
  return name;
}

std::vector<const char*> namesOf(const std::vector<rlx_tensor_info>& tensors) {
  std::vector<const char*> names;
  names.reserve(tensors.size());
  for (const rlx_tensor_info& tensor : tensors) names.push_back(tensor.name);
  return names;
}

bool liesUnder(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// By the rule for a model's external data, which allows for the links of Hugging Face's cache.
fs::path fileBeside(const fs::path& model, const std::string& location) {
  if (model.empty()) {
    throw Failure("its plan is the file \"" + location +
                  "\", but a model in memory has no folder\n"
                  "  give the model's path in the session option ep.context_file_path");
  }
  const fs::path folder = fs::absolute(model).parent_path();
  const fs::path file = fs::weakly_canonical(folder / location);
  const fs::path written = fs::path(location).lexically_normal();
  if (written.empty() || written.is_absolute() || *written.begin() == ".." ||
      location.find('\0') != std::string::npos ||
      !(liesUnder(file, fs::weakly_canonical(folder)) ||
        liesUnder(file, fs::weakly_canonical(folder / model.filename()).parent_path()))) {
    throw Failure("its plan \"" + location + "\" is outside the model's folder", ORT_INVALID_GRAPH);
  }
  return file;
}

StoredPlan planIn(const std::string& content) {
  static constexpr std::align_val_t kAlignment{64};
  std::shared_ptr<void> bytes(operator new(content.size(), kAlignment),
                              [](void* start) { operator delete(start, kAlignment); });
  std::memcpy(bytes.get(), content.data(), content.size());
  return {bytes, Plan::fromMemory(bytes.get(), content.size())};
}

}  // namespace

fs::path modelPathOf(const OrtGraph* graph) {
  const char* path = query<const char*>(ort().Graph_GetModelPath, graph);
  return path != nullptr ? path : "";
}

bool isOwnContextNode(const OrtNode* node) {
  return std::string_view(query<const char*>(ort().Node_GetOperatorType, node)) == "EPContext" &&
         textOf(node, kSource) == kProviderName;
}

OrtNode* makeContextNode(const OrtGraph* graph, const OrtNode* fused, const Plan& plan,
                         const Settings& settings) {
  const fs::path model = settings.contextModel.empty() ? modelPathOf(graph) : settings.contextModel;
  const int64_t embeds = settings.embedsContext || model.empty() ? 1 : 0;
  const std::string file = embeds != 0 ? "" : writeBeside(model, plan);
  const std::string_view content = embeds != 0 ? bytesOf(plan) : file;
  if (content.size() > INT_MAX) throw Failure("a plan of over 2 GB can't be embedded in a model");

  std::vector<Owned<OrtOpAttr>> owned;
  std::vector<OrtOpAttr*> attributes;
  const auto add = [&](const char* name, const void* data, size_t count, OrtOpAttrType type) {
    owned.push_back(
        create<OrtOpAttr>(ort().CreateOpAttr, name, data, static_cast<int>(count), type));
    attributes.push_back(owned.back().get());
  };
  const auto addText = [&](const char* name, std::string_view text) {
    add(name, text.data(), text.size(), ORT_OP_ATTR_STRING);
  };
  const char* name = query<const char*>(ort().Node_GetName, fused);
  addText(kContent, content);
  addText(kSource, kProviderName);
  addText("ep_sdk_version", rlx_version());
  addText("partition_name", name);
  add(kEmbedMode, &embeds, 1, ORT_OP_ATTR_INT);

  const std::vector<const char*> inputs = namesOf(plan.inputs());
  const std::vector<const char*> outputs = namesOf(plan.outputs());
  auto* node = query<OrtNode*>(ort().GetModelEditorApi()->CreateNode, "EPContext", "com.microsoft",
                               name, inputs.data(), inputs.size(), outputs.data(), outputs.size(),
                               attributes.data(), attributes.size());
  // The node has taken the attributes.
  for (Owned<OrtOpAttr>& attribute : owned) std::ignore = attribute.release();
  return node;
}

StoredPlan loadContextNode(const OrtGraph* graph, const OrtNode* node, const Settings& settings) {
  const std::string content = textOf(node, kContent);
  const fs::path model = modelPathOf(graph).empty() ? settings.contextModel : modelPathOf(graph);
  StoredPlan stored = isEmbedded(node)
                          ? planIn(content)
                          : StoredPlan{nullptr, Plan::load(fileBeside(model, content))};
  stored.plan.verifyWeights();
  const rlx_plan_info info = stored.plan.info();
  if (info.input_count != inputsOf(node).size() || info.output_count != outputsOf(node).size() ||
      info.endpoint_count > 0 || info.state_count > 0) {
    throw Failure("its plan is not one that the provider made for it", ORT_INVALID_GRAPH);
  }
  if (std::string_view(info.target) != "cpu" && !settings.targetsCuda) {
    throw Failure("its plan holds code for a GPU\n  if you trust it, give the option target=cuda");
  }
  return stored;
}

}  // namespace rlx::provider
