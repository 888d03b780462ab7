#include <limits>

#include <fmt/format.h>

#include "runtime/api/c_api.h"
#include "tools/programs/cli/signature.h"
#include "tools/programs/rlx-inspect/description.h"
#include "tools/programs/rlx-inspect/layout.h"
#include "tools/programs/rlx-inspect/thunk_detail.h"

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
    if (thunk.has_native_code != 0) entry["native_code"] = true;
    if (*thunk.interpreted_reason != '\0') entry["interpreted_reason"] = thunk.interpreted_reason;
  }
  return list;
}

const char* sourceText(SizeSource source) {
  switch (source) {
    case SizeSource::Flag: return "given";
    case SizeSource::Profile: return "as profiled";
    case SizeSource::Bound: return "its bound";
    case SizeSource::Typical: break;
  }
  return "typical";
}

Json layoutJson(const runtime::Plan& plan, const SizesByName& dims, const StoredProfile& profile) {
  const Layout layout = layOut(plan, chooseSizes(plan, dims, profile.sizes));
  Json sizes = Json::array();
  for (const ChosenSize& size : layout.sizes) {
    sizes.push_back({{"name", size.name},
                     {"value", size.value},
                     {"source", sourceText(size.source)},
                     {"of_input", size.isOfInput}});
  }
  Json buffers = Json::array();
  for (const Layout::Buffer& buffer : layout.buffers) {
    buffers.push_back({{"offset", buffer.offset},
                       {"bytes", buffer.bytes},
                       {"first", buffer.begin},
                       {"last", buffer.end - 1},
                       {"is_output", buffer.isOutput}});
  }
  const std::vector<std::string> sites = sitesOf(plan);
  Json steps = Json::array();
  for (size_t number = 0; number < layout.steps.size(); ++number) {
    const Layout::Step& step = layout.steps[number];
    steps.push_back({{"result", step.detail},
                     {"runs_on", sites[number]},
                     {"nested", step.end - number - 1},
                     {"opens", step.opens},
                     {"opens_stage", step.opensStage},
                     {"live_bytes", step.liveBytes}});
    if (profile.thunks.empty()) continue;
    steps.back()["ms"] = profile.thunks[number].ms;
    steps.back()["calls"] = profile.thunks[number].calls;
  }
  return {{"bytes", layout.arenaBytes},
          {"peak_bytes", layout.peakLiveBytes},
          {"passes_checks", layout.passesChecks},
          {"growable_buffers", layout.growableCount},
          {"unsized_buffers", layout.unsizedCount},
          {"sizes", std::move(sizes)},
          {"buffers", std::move(buffers)},
          {"steps", std::move(steps)}};
}

}  // namespace

Json describeAsJson(const Plan& plan, const SizesByName& dims, const StoredProfile& profile) {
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
  json["native_code_bytes"] = info.native_code_bytes;
  if (info.native_arena_bytes >= 0) json["native_arena_bytes"] = info.native_arena_bytes;
  if (info.peak_live_bytes >= 0) json["peak_live_bytes"] = info.peak_live_bytes;
  Json& metadata = json["metadata"] = Json::object();
  for (const auto& [key, value] : plan.metadata()) metadata[key] = value;
  json["schedule"] = scheduleJson(plan);
  json["layout"] = layoutJson(*plan.get()->plan, dims, profile);
  return json;
}

}  // namespace rlx::tools
