#include "tools/programs/cli/text.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/tools/scratch_folder.h"
#include "tools/programs/cli/error.h"
#include "tools/programs/cli/option_values.h"

namespace rlx::tools {
namespace {

TEST_CASE("Names keep their letters and lose their control characters") {
  CHECK(printable("größe/入力") == "größe/入力");
  CHECK(printable("a\x1b[2J\n\xFF") == R"(a\x1b[2J\x0a\xff)");
  CHECK(printableLines("a\n\r") == "a\n\\x0d");
  CHECK(printable("\xC0\x80") == "\\xc0\\x80");
  CHECK(printable("\xE5\x85") == "\\xe5\\x85");
}

TEST_CASE("Amounts get a fitting unit") {
  CHECK(byteText(1023) == "1023 B");
  CHECK(byteText(3 << 19) == "1.5 MiB");
  CHECK(durationText(850e-9) == "850 ns");
  CHECK(durationText(0.9999e-3) == "1.00 ms");
  CHECK(durationText(12.34) == "12.3 s");
}

TEST_CASE("A number in an option is read whole, or refused") {
  CHECK(parseInteger("010", 0) == 10);
  for (const char* text : {"", "-1", "1x", "1.5", "99999999999999999999"}) {
    CHECK_THROWS_AS(parseInteger(text, 0), UsageError);
  }
  CHECK(parseSeed("18446744073709551615") == parseSeed("-1"));
  CHECK(parseSeconds("2.5e-1") == 0.25);
  for (const char* text : {"nan", "inf", "-1", "1s"}) {
    CHECK_THROWS_AS(parseSeconds(text), UsageError);
  }
}

TEST_CASE("A name and a path may both hold an equals sign") {
  const ScratchFolder folder;
  const std::string path = folder.write("k=5.npy", "x");
  const Assignment assignment = parseFileAssignment("a=b=" + path);
  CHECK(assignment.name == "a=b");
  CHECK(assignment.value == path);
  CHECK(parseAssignment("a=b=3").name == "a=b");
  CHECK_THROWS_AS(parseAssignment("batch"), UsageError);
}

}  // namespace
}  // namespace rlx::tools
