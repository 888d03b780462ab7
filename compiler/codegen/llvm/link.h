#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rlx::compiler::codegen {

struct Image {
  std::vector<uint8_t> bytes;
  std::vector<uint32_t> entries;
};

/// Joins the code and constants of an ELF object for x86-64 or aarch64, so that they run from any
/// page boundary. Throws CompileError for an object that needs anything from outside itself.
Image link(std::string_view object, std::span<const std::string> functions);

}  // namespace rlx::compiler::codegen
