#include "compiler/codegen/llvm/child_process.h"

#include <csignal>
#include <string>

#include <catch2/catch_test_macros.hpp>

namespace rlx::compiler::codegen {
namespace {

TEST_CASE("a child process gives a result of any length, or none if it dies") {
  const std::string longer(1 << 20, 'x');
  const ChildProcess working([&] { return longer + "y"; });
  const ChildProcess dying([] { return std::to_string(std::raise(SIGKILL)); });
  CHECK(!dying.result());
  CHECK(working.result() == longer + "y");
}

}  // namespace
}  // namespace rlx::compiler::codegen
