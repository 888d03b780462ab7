#include <limits>

#include <fmt/format.h>

#include "tools/programs/cli/json.h"
#include "tools/programs/cli/signature.h"
#include "tools/programs/rlx-inspect/description.h"

namespace rlx::tools {
namespace {

Json tensorsJson(const std::vector<rlx_tensor_info>& tensors) {
  Json list = Json::array();
  for (const rlx_tensor_info& tensor : tensors) {
    Json shape = Json::array();
    Json bounds;
    for (size_t axis = 0; axis < tensor.rank; ++axis) {
      const rlx_dim& dim = tensor.dims[axis];
      shape.push_back(isFixed(dim) ? Json(dim.min) : Json(dim.name));
      if (!isFixed(dim) && dim.max != std::numeric_limits<int64_t>::max()) {
        bounds[dim.name] = Json::array({dim.min, dim.max});
      }
    }
    Json& entry = list.emplace_back();
    entry["name"] = tensor.name;
    entry["dtype"] = rlx_dtype_name(tensor.dtype);
    entry["shape"] = std::move(shape);
    if (!bounds.empty()) entry["bounds"] = std::move(bounds);
    if (tensor.optional != 0) entry["optional"] = true;
  }
  return list;
}

Json scheduleJson(const Plan& plan) {
  Json list = Json::array();
  for (const rlx_thunk_info& thunk : plan.thunks()) {
    Json& entry = list.emplace_back();
    entry["kind"] = thunk.kind;
    entry["op_type"] = thunk.op_type;
    entry["node"] = thunk.node;
    entry["depth"] = thunk.depth;
    if (*thunk.host_reason != '\0') entry["host_reason"] = thunk.host_reason;
  }
  return list;
}

}  // namespace

std::string describeAsJson(const Plan& plan) {
  const rlx_plan_info info = plan.info();
  Json json;
  json["format_version"] = info.format_version;
  json["target"] = info.target;
  json["compiler_version"] = info.compiler_version;
  json["model_hash"] = fmt::format("{:016x}", info.model_hash);
  json["inputs"] = tensorsJson(plan.inputs());
  json["outputs"] = tensorsJson(plan.outputs());
  json["weight_bytes"] = info.weight_bytes;
  json["thunk_count"] = info.thunk_count;
  json["host_thunk_count"] = info.host_thunk_count;
  if (info.arena_bytes >= 0) json["arena_bytes"] = info.arena_bytes;
  if (info.peak_live_bytes >= 0) json["peak_live_bytes"] = info.peak_live_bytes;
  Json& metadata = json["metadata"] = Json::object();
  for (const auto& [key, value] : plan.metadata()) metadata[key] = value;
  json["schedule"] = scheduleJson(plan);
  return jsonText(json) + '\n';
}

}  // namespace rlx::tools
