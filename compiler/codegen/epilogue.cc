#include "compiler/codegen/epilogue.h"

#include <algorithm>
#include <array>

#include "compiler/codegen/arrays/array.h"
#include "compiler/codegen/nest/scalar_rules.h"

namespace rlx::compiler::codegen {
namespace {

/// An activation is one long chain of steps, whose latency four vectors of AVX2 hide.
constexpr std::array kLaneCounts = {32, 8, 1};

void writeRow(KernelWriter& writer, const Program& program,
              const std::vector<int64_t>& columnStrides, Ref row) {
  const auto size = [&](int64_t index) { return writer.add(Operation::Size, {}, {}, {index}); };
  std::vector<Storage> lines;
  for (int64_t index = 0; index < std::ssize(program.inputs); ++index) {
    const ElementType element = program.inputs[index];
    const Ref block = writer.add(Operation::Operand, kAddress, {}, {index});
    lines.push_back({advance(block, row * size(index + 1), elementSize(element)), element});
  }
  Ref done = writer.index(0);
  for (const int lanes : kLaneCounts) {
    const Ref end = size(0) & -lanes;
    writer.forRange(done, end, lanes, [&](Ref column) {
      const auto placeOf = [&](size_t index) {
        return Place{column * columnStrides[index], writer.index(columnStrides[index]), lanes};
      };
      Refs inputs;
      for (size_t index = 0; index < lines.size(); ++index) {
        inputs.push_back(load(lines[index], placeOf(index)));
      }
      store(lines.front(), placeOf(0), evaluate(writer, program, inputs).front());
    });
    done = end;
  }
}

}  // namespace

std::optional<Nest> generateEpilogue(const Program& program,
                                     const std::vector<int64_t>& columnStrides,
                                     size_t mostStatements) {
  if (!std::ranges::all_of(program.inputs, isGenerated) ||
      !std::ranges::all_of(program.instructions, isGenerated, &Instruction::type)) {
    return {};
  }
  try {
    KernelWriter writer(mostStatements);
    writer.forRange(writer.firstItem(), writer.add(Operation::EndItem, {}), 1,
                    [&](Ref row) { writeRow(writer, program, columnStrides, row); });
    return writer.finish().nest;
  } catch (const NestTooLarge&) {
    return {};
  }
}

}  // namespace rlx::compiler::codegen
