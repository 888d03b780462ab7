#include "tools/programs/rlxc/check.h"

#include <filesystem>

#include "compiler/error.h"
#include "compiler/onnx/file/declaration.h"
#include "compiler/onnx/verdicts.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/json.h"
#include "tools/programs/cli/text.h"

namespace rlx::tools {
namespace {

Json reportOn(const std::string& model, const std::string& failure) {
  Json report;
  report["compiles"] = failure.empty();
  report["error"] = failure.empty() ? Json() : Json(failure);
  report["model"] = nullptr;
  Json& nodes = report["nodes"] = Json::array();
  std::error_code unreachable;
  // A pipe has been read to its end.
  if (!std::filesystem::is_regular_file(model, unreachable)) return report;
  try {
    for (const compiler::NodeVerdict& verdict : compiler::verdictsOn(model, failure)) {
      Json& node = nodes.emplace_back();
      node["name"] = verdict.name;
      node["op_type"] = verdict.opType;
      node["refusal"] = verdict.refusal.empty() ? Json() : Json(verdict.refusal);
    }
  } catch (const compiler::CompileError&) {
    return report;  // It is no ONNX model, or the failure says what is wrong with it.
  }
  report["model"] = Json::parse(compiler::declarationOf(model));
  return report;
}

}  // namespace

void checkModel(const CompilerRequest& request, const compiler::CompileOptions& options) {
  std::string failure;
  try {
    compiler::compile(request.model, options);
  } catch (const compiler::CompileError& error) {
    failure = error.what();
  }
  if (request.json) {
    fmt::print("{}\n", jsonText(reportOn(request.model, failure)));
  } else if (failure.empty()) {
    fmt::print("{}: it compiles\n", printable(request.model));
  }
  if (!failure.empty()) fail("{}: {}", request.model, failure);
}

}  // namespace rlx::tools
