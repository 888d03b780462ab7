#include "tools/programs/cli/signature.h"

#include <limits>

#include <fmt/format.h>

#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

std::string dimText(const rlx_dim& dim) {
  if (isFixed(dim)) return std::to_string(dim.min);
  const char* name = *dim.name == '\0' ? "?" : dim.name;
  if (dim.max == std::numeric_limits<int64_t>::max()) return name;
  return fmt::format("{}={}..{}", name, dim.min, dim.max);
}

}  // namespace

std::string typeText(const rlx_tensor_info& tensor) {
  std::vector<std::string> dims;
  for (const rlx_dim& dim : std::span(tensor.dims, tensor.rank)) dims.push_back(dimText(dim));
  return fmt::format("{}[{}]", rlx_dtype_name(tensor.dtype), printable(join(dims)));
}

std::string signatureText(const Plan& plan) {
  std::vector<std::vector<std::string>> rows;
  for (const rlx_tensor_info& input : plan.inputs()) {
    rows.push_back(
        {"  input", printable(input.name), typeText(input), input.optional != 0 ? "optional" : ""});
  }
  for (const rlx_tensor_info& output : plan.outputs()) {
    rows.push_back({"  output", printable(output.name), typeText(output)});
  }
  return tableText(rows, "<<<<");
}

std::string siteText(const rlx_thunk_info& thunk) {
  if (*thunk.host_reason != '\0') return "on the host: " + printable(thunk.host_reason);
  if (*thunk.interpreted_reason != '\0')
    return "no machine code: " + printable(thunk.interpreted_reason);
  return thunk.has_native_code != 0 ? "machine code" : "";
}

std::string sizesText(const rlx_plan_info& info) {
  std::string text = countText(static_cast<int64_t>(info.thunk_count), "thunk");
  if (info.host_thunk_count > 0) text += fmt::format(" ({} on the host)", info.host_thunk_count);
  text += fmt::format(", weights {}, ", byteText(info.weight_bytes));
  if (info.native_code_bytes > 0)
    text += fmt::format("machine code {}, ", byteText(info.native_code_bytes));
  if (info.arena_bytes < 0) return text + "arena sized at run time";
  text += fmt::format("arena {} (peak live {})", byteText(info.arena_bytes),
                      byteText(info.peak_live_bytes));
  if (info.native_arena_bytes < 0 || info.native_arena_bytes == info.arena_bytes) return text;
  return text + fmt::format(", or {} with the code", byteText(info.native_arena_bytes));
}

}  // namespace rlx::tools
