#include "compiler/codegen/nest/nest.h"

#include <array>

#include "compiler/error.h"

namespace rlx::compiler::codegen {
namespace {

constexpr std::array kNames = {
#define RLX_NAME(name) std::string_view(#name),
    RLX_NEST_OPERATIONS(RLX_NAME)
#undef RLX_NAME
};

std::string formText(Form form) {
  if (form.isAddress) return "address";
  return form.lanes == 1 ? std::string(nameOf(form.element))
                         : text("{} x {}", form.lanes, nameOf(form.element));
}

}  // namespace

std::string print(const Nest& nest) {
  using enum Operation;
  std::string lines;
  size_t depth = 1;
  for (size_t position = 0; position < nest.size(); ++position) {
    const auto& [operation, form, operands, numbers] = nest[position];
    if (operation == Else || operation == End) --depth;
    lines.append(2 * depth, ' ');
    if (operation != Store && operation <= For)
      lines += text("%{}: {} = ", position, formText(form));
    lines += kNames.at(static_cast<size_t>(operation));
    for (const uint32_t operand : operands) lines += text(" %{}", operand);
    for (const int64_t number : numbers) lines += text(" {}", number);
    lines += '\n';
    if (operation == For || operation == If || operation == Else) ++depth;
  }
  return lines;
}

}  // namespace rlx::compiler::codegen
