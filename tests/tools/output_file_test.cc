#include "tools/programs/files/output_file.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/tools/scratch_folder.h"

namespace rlx::tools {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

void replace(const std::string& path, const std::string& bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

TEST_CASE("Without a commit the old file stays, and nothing is left beside it") {
  const ScratchFolder folder;
  OutputFile(folder.write("out", "old")).write("new");
  OutputFile(folder.path("other")).write("new");
  CHECK(folder.read("out") == "old");
  CHECK(folder.fileCount() == 1);
}

TEST_CASE("A replaced file keeps its permissions") {
  const ScratchFolder folder;
  const std::string path = folder.write("out", "old and longer");
  const fs::perms permissions = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(path, permissions);
  replace(path, "new");
  CHECK(folder.read("out") == "new");
  CHECK(fs::status(path).permissions() == permissions);
  CHECK(folder.fileCount() == 1);
}

TEST_CASE("A link is written through, even where its target is new") {
  const ScratchFolder folder;
  fs::create_symlink("target", folder.path("link"));
  replace(folder.path("link"), "new");
  CHECK(fs::is_symlink(folder.path("link")));
  CHECK(folder.read("target") == "new");
}

TEST_CASE("A file that can't be written is refused with its cause") {
  const ScratchFolder folder;
  CHECK_THROWS_WITH(OutputFile(folder.path(".")), ContainsSubstring("is a directory"));
  CHECK_THROWS_WITH(OutputFile(folder.path("no/out")), ContainsSubstring("is missing"));
  CHECK_THROWS_WITH(requireDistinct(folder.write("in", "x"), folder.path("./in")),
                    ContainsSubstring("overwrite"));
}

}  // namespace
}  // namespace rlx::tools
