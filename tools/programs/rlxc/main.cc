#include <algorithm>
#include <cstdio>
#include <optional>

#include "compiler/compile.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/program.h"
#include "tools/programs/cli/signature.h"
#include "tools/programs/cli/text.h"
#include "tools/programs/files/output_file.h"
#include "tools/programs/rlxc/check.h"
#include "tools/programs/rlxc/host_notice.h"
#include "tools/programs/rlxc/large_stack.h"
#include "tools/programs/rlxc/options.h"
#include "tools/programs/rlxc/progress.h"
#include "tools/programs/rlxc/small_objects.h"
#include "tools/programs/rlxc/sources.h"

namespace rlx::tools {
namespace {

compiler::CompileOptions optionsFor(const CompilerRequest& request, Sources& sources,
                                    Progress& progress) {
  compiler::CompileOptions options = request.options;
  sources.addTo(options);
  options.reporter.step = [&progress](std::string_view step) { progress.start(step); };
  options.reporter.notice = [&progress](std::string_view message) {
    progress.erase();
    notice(message);
  };
  options.reporter.showIr = [&progress](std::string_view ir) {
    progress.erase();
    fmt::print("{}", ir);
    std::fflush(stdout);
  };
  return options;
}

/// Linux caches a file in pieces as large as the aligned writes that made it. Writing whole huge
/// pages lets the runtime map the plan with them, which makes its weights faster to read.
void writePlan(const compiler::PlanImage& image, OutputFile& file, Progress& progress) {
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  progress.start("pack and write");
  const int64_t size = image.size();
  int64_t written = 0;
  std::string page;
  image.write([&](std::span<const std::byte> bytes) {
    written += static_cast<int64_t>(bytes.size());
    while (!bytes.empty()) {
      const size_t count = std::min(bytes.size(), kHugePageBytes - page.size());
      page.append(reinterpret_cast<const char*>(bytes.data()), count);
      bytes = bytes.subspan(count);
      if (page.size() < kHugePageBytes) break;
      file.write(page);
      page.clear();
    }
    progress.setPercent(static_cast<int>(100 * written / size));
  });
  file.write(page);
}

/// Loads the plan as a user would, so that one which the runtime refuses never replaces a good one.
std::string describeDraft(const OutputFile& file) {
  if (file.draftPath().empty()) return "";
  const Plan plan = at("the runtime refuses the new plan, which is a fault of rlxc",
                       [&] { return Plan::load(file.draftPath()); });
  noticeHostThunks(plan);
  return fmt::format("{}  {}\n", signatureText(plan), sizesText(plan.info()));
}

void onlyCheck(const CompilerRequest& request) {
  Sources sources(request);
  compiler::CompileOptions options = request.options;
  sources.addTo(options);
  options.reporter.notice = notice;
  options.reporter.showIr = [](std::string_view ir) { fmt::print("{}", ir); };
  checkModel(request, options);
}

void compileModel(const CompilerRequest& request) {
  Sources sources(request);
  OutputFile file(request.plan);
  std::optional<OutputFile> manifest;
  if (!request.manifest.empty()) manifest.emplace(request.manifest);
  // Standard output is kept clean where it carries the IR or the plan itself.
  const bool showsIr = request.options.showsAnyIr();
  std::FILE* summary = showsIr || file.isStandardOutput() ? stderr : stdout;

  Progress progress(request.model);
  const compiler::CompileOptions options = optionsFor(request, sources, progress);
  const compiler::PlanImage image =
      at(request.model, [&] { return compiler::compile(request.model, options); });
  writePlan(image, file, progress);
  file.setExecutable(image.hasNativeCode);
  progress.erase();
  const std::string description = describeDraft(file);
  if (manifest) manifest->write(sources.manifest());
  file.commit();
  if (manifest) manifest->commit();
  progress.finish();

  fmt::print(summary, "{}: {}, compiled in {}\n{}", printable(request.plan), byteText(image.size()),
             durationText(progress.seconds()), description);
  if (request.timings) fmt::print(summary, "\nTimings:\n{}", progress.timingsText());
}

}  // namespace
}  // namespace rlx::tools

int main(int argc, char** argv) {
  using namespace rlx::tools;
  return runProgram("rlxc", [&] {
    if (const std::optional<CompilerRequest> request = parseCompilerRequest(argc, argv)) {
      callOnLargeStack([&] {
        keepSmallObjectsTogether(spareAddressBytes() / 2);
        request->onlyChecks ? onlyCheck(*request) : compileModel(*request);
      });
    }
  });
}
