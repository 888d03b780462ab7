#include "tools/programs/cli/error.h"
#include "tools/programs/cli/option_values.h"
#include "tools/programs/cli/program.h"
#include "tools/programs/cli/run_options.h"
#include "tools/programs/cli/signature.h"
#include "tools/programs/files/output_file.h"
#include "tools/programs/rlx-inspect/description.h"
#include "tools/programs/rlx-inspect/page.h"

namespace rlx::tools {
namespace {

struct InspectOptions {
  std::string plan;
  bool json = false;
  bool verify = false;
  std::string html;
  std::string profile;
  SizesByName dims;
};

void writePage(const Plan& plan, const Json& description, const InspectOptions& options) {
  requireDistinct(options.html, options.plan);
  requireDistinct(options.html, options.profile);
  OutputFile file(options.html);
  const std::string title = options.plan.substr(options.plan.rfind('/') + 1);
  file.write(pageHtml(description, title, sizesText(plan.info())));
  file.commit();
}

void inspect(const InspectOptions& options) {
  const bool isText = !options.json && options.html.empty();
  if (isText && !options.profile.empty()) throw UsageError("--profile needs --html or --json");
  if (isText && !options.dims.empty()) throw UsageError("--dim needs --html or --json");
  const Plan plan = loadPlan(options.plan);
  if (options.verify) at(options.plan, [&] { plan.verifyWeights(); });
  if (isText) {
    fmt::print("{}", describeAsText(plan, options.plan));
    if (options.verify) fmt::print("\nVerified: the schedule and the weights are intact.\n");
    return;
  }
  StoredProfile profile;
  if (!options.profile.empty()) profile = readStoredProfile(plan, options.profile);
  const Json description =
      at(options.plan, [&] { return describeAsJson(plan, options.dims, profile); });
  if (!options.html.empty()) writePage(plan, description, options);
  if (options.json) fmt::print("{}\n", jsonText(description));
}

void parseAndInspect(int argumentCount, const char* const* arguments) {
  CommandLine commandLine("rlx-inspect", "Shows a plan's signature, sizes, metadata and schedule.",
                          "  rlx-inspect model.plan --verify\n"
                          "  rlx-inspect model.plan --html model.html --dim sequence=512");
  InspectOptions options;
  commandLine.add({.names = "PLAN", .help = "A plan made by rlxc", .required = true}, options.plan);
  commandLine.addFlag("--json", "Print JSON", options.json);
  commandLine.addFlag("--verify", "Also check the weights against their checksum", options.verify);
  commandLine.add({.names = "--html", .value = "FILE", .help = "Write one self-contained page"},
                  options.html);
  commandLine.add({.names = "--profile",
                   .value = "FILE",
                   .help = "Add the times that rlx-bench --profile --json printed"},
                  options.profile);
  commandLine.add({.names = "--dim",
                   .value = "NAME=N",
                   .help = "Lay the arena out at this size of a dimension; repeatable",
                   .repeated = true},
                  [&](const std::string& text) {
                    const Assignment dim = parseAssignment(text);
                    options.dims[dim.name] = parseInteger(dim.value, 0);
                  });
  if (commandLine.parse(argumentCount, arguments)) inspect(options);
}

}  // namespace
}  // namespace rlx::tools

int main(int argc, char** argv) {
  return rlx::tools::runProgram("rlx-inspect", [&] { rlx::tools::parseAndInspect(argc, argv); });
}
