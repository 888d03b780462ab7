// plan_runner PLAN SEED THREADS runs a plan once, with nothing but the runtime. It stands in for
// rlx-run on a target for which only the runtime is built. It exits with the rlx_status.
//
// Standard input has, for each input that is set, its index and then its array. Standard output
// gets each output's array. An array is its type, rank and extents as int64, and then its bytes.
#include <iostream>
#include <list>
#include <string>
#include <vector>

#include "rlx/rlx.hpp"

namespace {

int64_t readNumber() {
  int64_t number = 0;
  std::cin.read(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

void writeNumber(int64_t number) {
  std::cout.write(reinterpret_cast<const char*>(&number), sizeof number);
}

std::streamsize byteCount(const rlx::TensorView& array) {
  return static_cast<std::streamsize>(array.size() * rlx_dtype_size(array.dtype));
}

void setInput(rlx::Session& session, std::vector<char>& storage) {
  const auto index = static_cast<size_t>(readNumber());
  const auto dtype = static_cast<rlx_dtype>(readNumber());
  std::vector<int64_t> shape(readNumber());
  for (int64_t& extent : shape) extent = readNumber();
  rlx::TensorView input = {{dtype, shape.size(), shape.data(), nullptr}};
  storage.resize(byteCount(input));
  std::cin.read(storage.data(), byteCount(input));
  input.data = storage.data();
  session.setInput(index, input);
}

void writeOutput(const rlx::Output& output) {
  writeNumber(output.dtype);
  writeNumber(static_cast<int64_t>(output.rank));
  for (size_t axis = 0; axis < output.rank; ++axis) writeNumber(output.shape[axis]);
  std::cout.write(static_cast<const char*>(output.data), byteCount(output));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return RLX_INVALID_ARGUMENT;
  try {
    const rlx::Plan plan = rlx::Plan::load(argv[1]);
    rlx::Session session(plan, {.threads = std::stoi(argv[3]), .seed = std::stoull(argv[2])});
    std::list<std::vector<char>> inputs;
    while (std::cin.peek() != EOF) setInput(session, inputs.emplace_back());
    session.run();
    for (size_t index = 0; index < plan.info().output_count; ++index) {
      writeOutput(session.output(index));
    }
  } catch (const rlx::Error& error) {
    std::cerr << error.what() << '\n';
    return error.status();
  }
}
