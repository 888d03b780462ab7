#include "compiler/lower/cuda/program_source.h"

#include <algorithm>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

constexpr std::array kEnumeratorNames = {
#define RLX_NAME(enumerator, name, arity, signature) #enumerator,
    RLX_FUNCTIONS(RLX_NAME)
#undef RLX_NAME
};

/// kernels/cuda/generated.cuh has no body for the functions after this.
constexpr Function kLastDeviceFunction = Function::ShiftRightArithmetic;

std::string expressionOf(const Instruction& instruction) {
  const std::string_view type = deviceTypeName(instruction.type);
  const auto [first, second, third] = instruction.operands;
  const int bits = traitsOf(instruction.type).bits;
  std::string arguments;
  for (int index = 0; index < traitsOf(instruction.function).arity; ++index) {
    arguments += text("{}widen(v{})", index > 0 ? ", " : "", instruction.operands[index]);
  }
  switch (instruction.function) {
    case Function::Constant: return text("fromBits<{}>({}ULL)", type, instruction.bits);
    case Function::Cast:
    case Function::SaturatingCast: return text("convert<{}>(v{})", type, first);
    case Function::Select: return text("v{} ? v{} : v{}", first, second, third);
    case Function::Not:
      if (instruction.type == ElementType::Bool) return text("!v{}", first);
      break;
    case Function::Divide:
    case Function::Remainder:
    case Function::Modulo: arguments += ", reporter"; break;
    case Function::ShiftRight:
    case Function::LeadingZeros:
    case Function::PopulationCount: arguments += text(", {}", bits); break;
    default: break;
  }
  return text("convert<{}>(apply{}({}))", type,
              kEnumeratorNames[static_cast<size_t>(instruction.function)], arguments);
}

/// The types of a program's inputs and then of its outputs.
std::vector<std::string_view> operandTypes(const Program& program) {
  std::vector<std::string_view> types;
  types.reserve(program.inputs.size() + program.outputs.size());
  for (const ElementType type : program.inputs) types.push_back(deviceTypeName(type));
  for (const uint16_t value : program.outputs)
    types.push_back(deviceTypeName(program.typeOf(value)));
  return types;
}

/// Repeats a pattern for a range of operands. In it {0} is an operand's number and {1} its type.
class OperandText {
 public:
  explicit OperandText(const Program& program) : types_(operandTypes(program)) {}

  int count() const { return static_cast<int>(types_.size()); }

  std::string each(int begin, int end, std::string_view pattern) const {
    std::string all;
    for (int operand = begin; operand < end; ++operand) {
      all += formatArguments(pattern, fmt::make_format_args(operand, types_[operand]));
    }
    return all;
  }

 private:
  std::vector<std::string_view> types_;
};

/// Each of the arguments is followed by a comma and a space.
std::string callOf(const std::string& arguments) {
  return text("compute({});\n", arguments.substr(0, arguments.size() - 2));
}

std::string openingOf(const Program& program) {
  return "const Reporter reporter = arguments.reporter;\n" + programLambda(program) +
         text(
             "if (threadNumber() >= arguments.items) return;\n"
             "const Item<{}> item(arguments, threadNumber());\n",
             program.inputs.size() + program.outputs.size());
}

}  // namespace

std::string_view deviceTypeName(ElementType type) {
  switch (type) {
    case ElementType::Bool: return "bool";
    case ElementType::Int8: return "signed char";
    case ElementType::Uint8: return "unsigned char";
    case ElementType::Int16: return "short";
    case ElementType::Uint16: return "unsigned short";
    case ElementType::Int32: return "int";
    case ElementType::Uint32: return "unsigned";
    case ElementType::Int64: return "long long";
    case ElementType::Uint64: return "unsigned long long";
    case ElementType::Float16: return "Half";
    case ElementType::Bfloat16: return "Bfloat16";
    case ElementType::Float32: return "float";
    case ElementType::Float64: return "double";
    default: return {};
  }
}

std::optional<std::string> obstacleIn(const Program& program) {
  for (size_t value = 0; value < program.inputs.size() + program.instructions.size(); ++value) {
    if (deviceTypeName(program.typeOf(value)).empty())
      return std::string(nameOf(program.typeOf(value)));
  }
  for (const Instruction& instruction : program.instructions) {
    if (instruction.function > kLastDeviceFunction)
      return std::string(traitsOf(instruction.function).name);
  }
  return {};
}

std::string programLambda(const Program& program) {
  const OperandText operands(program);
  const auto inputs = static_cast<int>(program.inputs.size());
  std::string parameters = operands.each(0, inputs, "{1} v{0}, ") +
                           operands.each(inputs, operands.count(), "{1}& out{0}, ");
  parameters.resize(parameters.size() - 2);
  std::string source = text("const auto compute = [&]({}) {{\n", parameters);
  int value = inputs;
  for (const Instruction& instruction : program.instructions) {
    source += text("  const auto v{} = {};\n", value++, expressionOf(instruction));
  }
  int operand = inputs;
  for (const uint16_t output : program.outputs)
    source += text("  out{} = v{};\n", operand++, output);
  return source + "};\n";
}

KernelSource elementwiseKernel(const Program& program) {
  const OperandText operands(program);
  const auto inputs = static_cast<int>(program.inputs.size());
  const int count = operands.count();
  std::string body = openingOf(program);
  body +=
      "if (!arguments.isPacked) return " + callOf(operands.each(0, count, "item.at<{1}>({0}), "));
  body += operands.each(0, inputs, "const auto pack{0} = item.loadPack<{1}>({0});\n");
  body += operands.each(inputs, count, "Pack<{1}> pack{0};\n");
  body += "#pragma unroll\nfor (int lane = 0; lane < kPackElements; ++lane) ";
  body += callOf(operands.each(0, count, "pack{0}.elements[lane], "));
  body += operands.each(inputs, count, "item.packAt<{1}>({0}) = pack{0};\n");
  return {"ProgramArguments", 256, body};
}

KernelSource recurrenceKernel(const Program& program, int carries, int scanned) {
  const OperandText operands(program);
  const auto inputs = static_cast<int>(program.inputs.size());
  const int invariants = carries + scanned;
  const int stacks = inputs + carries;
  // The rows of a tile of trips are loaded together, as they don't wait for the carries.
  const int tile =
      std::clamp(256 / static_cast<int>(program.instructions.size() + operands.count()), 2, 32);
  std::string body = openingOf(program);
  body += operands.each(0, carries, "{1} held{0} = item.at<{1}>({0});\n");
  body += operands.each(invariants, inputs, "const {1} held{0} = item.at<{1}>({0});\n");
  body += text("constexpr int kTile = {};\n", tile);
  body +=
      "for (Index first = 0; first < arguments.trips; first += kTile) {\n"
      "if ((first / kTile + 1) % 4096 == 0 && mustStop(arguments.reporter)) return;\n"
      "const int left = static_cast<int>(minimum<Index>(arguments.trips - first, kTile));\n";
  body += operands.each(carries, invariants, "{1} rows{0}[kTile];\n");
  const std::string eachTrip =
      "#pragma unroll\nfor (int trip = 0; trip < kTile; ++trip) if (trip < left) {\n";
  body += eachTrip +
          operands.each(carries, invariants, "rows{0}[trip] = item.at<{1}>({0}, first + trip);\n") +
          "}\n";
  body += eachTrip +
          callOf(operands.each(0, carries, "held{0}, ") +
                 operands.each(carries, invariants, "rows{0}[trip], ") +
                 operands.each(invariants, inputs, "held{0}, ") +
                 operands.each(0, carries, "held{0}, ") +
                 operands.each(stacks, operands.count(), "item.at<{1}>({0}, first + trip), "));
  body += "}\n}\n";
  for (int carry = 0; carry < carries; ++carry) {
    body += operands.each(inputs + carry, inputs + carry + 1, "item.at<{1}>({0})") +
            text(" = held{};\n", carry);
  }
  return {"ProgramArguments", 32, body};
}

}  // namespace rlx::compiler
