// Random programs on random views, against a plain evaluation of each point.
#include <bit>
#include <cmath>
#include <deque>

#include "kernels/cpu/elementwise/recurrence.h"
#include "tests/kernels/elementwise/random_views.h"
#include "tests/support/kernel_harness.h"

namespace rlx::cpu {
namespace {
using enum ElementType;
using enum Function;
using testing::Extents;
using testing::Guarded;
using testing::RandomView;

/// Inputs and outputs are float32. Values stay bounded, so they never become infinite or NaN.
Program randomProgram(std::mt19937& random, int inputs, int outputs) {
  Program program{.inputs = std::vector(inputs, Float32)};
  std::vector<uint16_t> floats(inputs);
  std::iota(floats.begin(), floats.end(), 0);
  const auto any = [&] { return floats[random() % floats.size()]; };
  const auto add = [&](const Instruction& instruction) {
    program.instructions.push_back(instruction);
    return static_cast<uint16_t>(inputs + program.instructions.size() - 1);
  };
  const auto constant = [&](float value) {
    return add({Constant, Float32, {}, std::bit_cast<uint32_t>(value)});
  };
  for (size_t left = random() % 8; left > 0; --left) {
    constexpr std::array kBinary = {Add, Subtract, Multiply, Min, Max};
    const size_t choice = random() % 9;
    if (choice < kBinary.size()) {
      floats.push_back(add({kBinary[choice], Float32, {any(), floats.back()}}));
    } else if (choice == 5) {
      floats.push_back(constant(0.75F));
    } else if (choice == 6) {
      uint16_t condition = add({Less, Bool, {any(), any()}});
      if (random() % 2 == 0) condition = add({Not, Bool, {condition}});
      floats.push_back(add({Select, Float32, {condition, any(), any()}}));
    } else {
      const uint16_t whole = add({Cast, Int32, {any()}});
      floats.push_back(add({Cast, Float32, {add({Negate, Int32, {whole}})}}));
    }
  }
  for (int output = 0; output < outputs; ++output) {
    program.outputs.push_back(output == 0 ? floats.back() : any());
  }
  return program;
}

float evaluate(const Instruction& instruction, const std::vector<float>& values) {
  const float a = values[instruction.operands[0]];
  const float b = values[instruction.operands[1]];
  switch (instruction.function) {
    case Constant: return std::bit_cast<float>(static_cast<uint32_t>(instruction.bits));
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Min: return std::min(a, b);
    case Max: return std::max(a, b);
    case Less: return a < b ? 1 : 0;
    case Not: return 1 - a;
    case Negate: return -a;
    case Select: return a != 0 ? b : values[instruction.operands[2]];
    default: return std::trunc(a);
  }
}

std::vector<float> evaluate(const Program& program, std::vector<float> values) {
  for (const Instruction& step : program.instructions) values.push_back(evaluate(step, values));
  std::vector<float> results;
  results.reserve(program.outputs.size());
  for (const uint16_t output : program.outputs) results.push_back(values[output]);
  return results;
}

/// The views of a program's operands, what they hold before it runs, and what they should after.
struct Operands {
  void add(std::mt19937& random, const RandomView& view) {
    views.push_back(view);
    std::vector<float>& values = before.emplace_back(view.capacity);
    std::ranges::generate(values, [&] { return static_cast<float>(random() % 256) / 100 - 1.25F; });
    after.push_back(values);
  }

  /// Calls `run(pointers)` on a copy, in which operand `aliased`, if any, is operand 0's memory.
  template <typename Run>
  void check(int aliased, const Run& run) const {
    std::deque<Guarded<float>> buffers;
    std::vector<std::byte*> pointers;
    for (size_t index = 0; index < views.size(); ++index) {
      float* data = buffers.emplace_back(before[index]).data();
      pointers.push_back(reinterpret_cast<std::byte*>(data + views[index].origin));
    }
    if (aliased > 0) {
      for (const int64_t place : views[0].places) buffers[aliased][place] = before[0][place];
      pointers[0] = pointers[aliased];
    }
    REQUIRE(run(pointers.data()));
    for (size_t index = 0; index < views.size(); ++index) {
      INFO("operand " << index);
      REQUIRE(
          std::ranges::equal(std::span(buffers[index].data(), after[index].size()), after[index]));
    }
  }

  std::vector<RandomView> views;
  std::vector<std::vector<float>> before;
  std::vector<std::vector<float>> after;
};

TEST_CASE("programs run on any views, in place too") {
  std::mt19937 random(4);
  for (int trial = 0; trial < 500; ++trial) {
    INFO("trial " << trial);
    const int inputs = 1 + trial % 4;
    const int outputs = 1 + trial % 3;
    const Program program = randomProgram(random, inputs, outputs);
    REQUIRE(isValid(program));
    const Extents extents = testing::randomExtents(random, trial % 50 == 0 ? 100000 : 4200);
    const int aliased = random() % 2 == 0 ? inputs + static_cast<int>(random() % outputs) : 0;
    ElementwiseShape shape{static_cast<int>(extents.size())};
    std::ranges::copy(extents, shape.extents.begin());
    Operands operands;
    for (int index = 0; index < inputs + outputs; ++index) {
      const bool isReadOnly = index < inputs && (index > 0 || aliased == 0);
      operands.add(random, index > 0 && index == aliased ? operands.views[0]
                                                         : RandomView(random, extents, isReadOnly));
      shape.strides[index] = operands.views[index].strides;
    }
    for (size_t point = 0; point < operands.views[0].places.size(); ++point) {
      std::vector<float> values(inputs);
      for (int index = 0; index < inputs; ++index) {
        values[index] = operands.before[index][operands.views[index].places[point]];
      }
      int index = inputs;
      for (const float result : evaluate(program, values)) {
        operands.after[index][operands.views[index].places[point]] = result;
        ++index;
      }
    }

    testing::forEachContext([&](Context context) {
      ElementwiseKernel kernel(program, context.isa);
      kernel.bind(shape);
      const Guarded<std::byte> scratch(kernel.scratchBytes(context.workerCount()));
      context.scratch = scratch.data();
      operands.check(aliased, [&](std::byte** data) { return kernel.run(context, data); });
      if (shape.rank != 2) return;
      operands.check(aliased, [&](std::byte** data) {
        std::vector<BlockOperand> block(inputs + outputs);
        for (size_t index = 0; index < block.size(); ++index) {
          block[index] = {data[index], shape.strides[index][0], shape.strides[index][1]};
        }
        return kernel.runBlock(extents[0], extents[1], block.data(), scratch.data());
      });
    });
  }
}

/// Adds the clamps that keep carries bounded over many trips, and stacks the first carry.
void boundCarries(Program& program, int carries) {
  const auto add = [&](const Instruction& instruction) {
    program.instructions.push_back(instruction);
    return static_cast<uint16_t>(program.inputs.size() + program.instructions.size() - 1);
  };
  const uint16_t high = add({Constant, Float32, {}, std::bit_cast<uint32_t>(1.25F)});
  const uint16_t low = add({Negate, Float32, {high}});
  for (int carry = 0; carry < carries; ++carry) {
    uint16_t& output = program.outputs[carry];
    if (output < program.inputs.size()) continue;
    output = add({Max, Float32, {add({Min, Float32, {output, high}}), low}});
  }
  if (program.outputs.size() > carries) program.outputs.back() = program.outputs[0];
}

TEST_CASE("a recurrence matches a loop over its program, whole or in pieces") {
  std::mt19937 random(5);
  for (int trial = 0; trial < 300; ++trial) {
    INFO("trial " << trial);
    const bool isLinear = trial % 4 == 0;
    const int carries = 1 + trial % 2;
    const int inputs = isLinear ? 3 : carries + trial % 3;
    const int outputs = carries + trial % 5 / 2;
    Program program = randomProgram(random, inputs, outputs);
    boundCarries(program, carries);
    if (isLinear) {
      program.instructions = {{Multiply, Float32, {2, 0}}, {Add, Float32, {3, 1}}};
      program.outputs.assign(outputs, 4);
    }
    const bool isLong = trial % 30 == 1;
    const Extents lanes =
        isLong ? Extents{3, 130} : testing::randomExtents(random, trial % 8 < 3 ? 32 : 1200);
    const int64_t trips = isLong ? 200 : trial % (isLinear ? 19 : 7);
    Extents stacked = lanes;
    stacked.push_back(std::max<int64_t>(trips, 1));
    std::ranges::rotate(stacked, stacked.end() - 1);

    RecurrenceShape shape{{static_cast<int>(lanes.size())}};
    std::ranges::copy(lanes, shape.lanes.extents.begin());
    Operands operands;
    const auto isCarry = [&](int index) {
      return (index < inputs ? index : index - inputs) < carries;
    };
    for (int index = 0; index < inputs + outputs; ++index) {
      operands.add(random, RandomView(random, isCarry(index) ? lanes : stacked, index < inputs));
      AxisArray strides = operands.views[index].strides;
      shape.tripStrides[index] = strides[0];
      if (!isCarry(index)) std::ranges::rotate(strides, strides.begin() + 1);
      shape.lanes.strides[index] = strides;
    }
    const size_t width = operands.views[0].places.size();
    for (size_t lane = 0; lane < width; ++lane) {
      const auto place = [&](int index, int64_t trip) {
        return operands.views[index].places[trip * width + lane];
      };
      std::vector<float> values(inputs);
      for (int index = 0; index < carries; ++index) {
        values[index] = operands.before[index][place(index, 0)];
      }
      for (int64_t trip = 0; trip < trips; ++trip) {
        for (int index = carries; index < inputs; ++index) {
          values[index] = operands.before[index][place(index, trip)];
        }
        const std::vector<float> results = evaluate(program, values);
        std::copy_n(results.begin(), carries, values.begin());
        for (int index = carries; index < outputs; ++index) {
          operands.after[inputs + index][place(inputs + index, trip)] = results[index];
        }
      }
      for (int index = 0; index < carries; ++index) {
        operands.after[inputs + index][place(inputs + index, 0)] = values[index];
      }
    }

    testing::forEachContext([&](Context context) {
      RecurrenceKernel kernel(program, carries, context.isa);
      kernel.bind(shape);
      const Guarded<std::byte> scratch(kernel.scratchBytes(context.workerCount()));
      context.scratch = scratch.data();
      operands.check(0, [&](std::byte** data) { return kernel.run(context, data, 0, trips); });
      operands.check(0, [&](std::byte** data) {
        return kernel.run(context, data, 0, trips / 2) &&
               kernel.run(context, data, trips / 2, trips);
      });
    });
  }
}

}  // namespace
}  // namespace rlx::cpu
