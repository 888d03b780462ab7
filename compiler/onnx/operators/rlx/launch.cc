// ai.rlx.Launch: a precompiled CUDA kernel that travels with the model.
#include <algorithm>
#include <bit>

#include "compiler/ir/ops/constants.h"
#include "compiler/ir/ops/host.h"
#include "compiler/onnx/graph/dim_lists.h"
#include "compiler/onnx/graph/errors.h"
#include "compiler/onnx/graph/graph_importer.h"
#include "compiler/onnx/operators/rlx/host.h"
#include "compiler/onnx/operators/rlx/kernel_image.h"

namespace rlx::compiler {
namespace {

using Kind = Launch::ArgumentKind;

constexpr size_t kLaunchAxes = 3;
/// The plan's schedule holds the image, and must stay under 2 GB.
constexpr size_t kMaxImageBytes = size_t{256} << 20;

std::string imageOf(const OnnxNode& node) {
  if (node.has("image") == node.has("image_file")) {
    fail("it needs one of the attributes \"image\" and \"image_file\", and not both");
  }
  const auto bounded = [](std::string_view image) {
    if (image.size() > kMaxImageBytes) {
      fail("its image has {} bytes, but the limit is {}", image.size(), kMaxImageBytes);
    }
    return std::string(image);
  };
  if (node.has("image")) return bounded(node.word("image"));
  const auto bytes = node.call().importer.files().whole(node.word("image_file")).bytes;
  return bounded({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::vector<Kind> kindsOf(const OnnxNode& node) {
  std::vector<Kind> kinds;
  for (const std::string& word : node.words("arguments")) {
    const auto* found = std::ranges::find(Launch::kArgumentNames, word);
    if (found == Launch::kArgumentNames.end()) {
      std::string known;
      for (const std::string_view name : Launch::kArgumentNames) known += text(" \"{}\"", name);
      fail("its argument {} is \"{}\", which is none of{}", kinds.size(), word, known);
    }
    kinds.push_back(static_cast<Kind>(found - Launch::kArgumentNames.begin()));
  }
  return kinds;
}

Extents blockOf(const OnnxNode& node) {
  Extents block = node.integers("block");
  if (block.empty() || block.size() > kLaunchAxes) {
    fail("its block has {} extents, not 1 to {}", block.size(), kLaunchAxes);
  }
  block.resize(kLaunchAxes, 1);
  return block;
}

int64_t sizeOf(Kind kind) {
  return kind == Kind::Int32 || kind == Kind::Float32 ? sizeof(int32_t) : sizeof(int64_t);
}

void requireDeclaredAs(const Launch& op, KernelDeclaration declaration) {
  const std::vector<int64_t>& sizes = declaration.parameterSizes;
  if (sizes.size() != op.arguments.size()) {
    fail("the kernel \"{}\" has {} parameters, but `arguments` lists {}{}", op.entry, sizes.size(),
         op.arguments.size(),
         sizes.size() > op.arguments.size()
             ? "\n  Triton appends pointers to scratch memory: list \"null\" for each unused one"
             : "");
  }
  for (size_t index = 0; index < sizes.size(); ++index) {
    const Kind kind = op.arguments[index].kind;
    if (sizes[index] == sizeOf(kind)) continue;
    fail("parameter {} of the kernel \"{}\" has {} bytes, but an argument \"{}\" has {}", index,
         op.entry, sizes[index], Launch::nameOf(kind), sizeOf(kind));
  }
  Extents& block = declaration.requiredBlock;
  if (block.empty()) return;
  block.resize(kLaunchAxes, 1);
  if (block == op.block) return;
  fail("the kernel \"{}\" was compiled for the block [{}, {}, {}], not [{}, {}, {}]", op.entry,
       block[0], block[1], block[2], op.block[0], op.block[1], op.block[2]);
}

/// All that doesn't depend on the node's inputs. No branch excuses what is wrong here.
Launch kernelOf(const OnnxNode& node) {
  try {
    Launch op{.entry = node.word("entry"),
              .block = blockOf(node),
              .sharedBytes = node.integer("shared_bytes", 0)};
    for (const Kind kind : kindsOf(node)) op.arguments.push_back({kind});
    std::string image = imageOf(node);
    if (const std::optional<KernelDeclaration> declaration = findKernel(image, op.entry)) {
      requireDeclaredAs(op, *declaration);
      image.push_back('\0');
    }
    op.image = Tensor::copyOf(ElementType::Uint8, {std::ssize(image)}, image.data());
    return op;
  } catch (const CompileError& error) {
    throw FatalError(error.what());
  }
}

size_t countOf(const Launch& op, Kind kind) {
  return std::ranges::count(op.arguments, kind, &Launch::Argument::kind);
}

void requireCounts(const OnnxNode& node, const Launch& op) {
  const size_t fresh = countOf(op, Kind::Output);
  const size_t outputs = fresh + countOf(op, Kind::Update);
  if (node.outputCount() != outputs) {
    throw FatalError(
        text("it has {} outputs, but its arguments give {}", node.outputCount(), outputs));
  }
  const size_t passed = op.arguments.size() - fresh - countOf(op, Kind::Null);
  const size_t shapes = node.flag("shape_inputs") ? fresh : 0;
  if (node.inputCount() == 1 + passed + shapes) return;
  throw FatalError(
      text("it has {} inputs, but takes {}: the grid, {} for its arguments and {} shapes",
           node.inputCount(), 1 + passed + shapes, passed, shapes));
}

Shape gridOf(const OnnxNode& node, Builder& b) {
  const Value given = node.input(0);
  const Dim count = given.count();
  if (!isInteger(given.element()) || !count.isConstant() || count.constant() < 1 ||
      count.constant() > int64_t{kLaunchAxes}) {
    fail("its grid is {}, not 1 to {} integers", given.type().text(), kLaunchAxes);
  }
  Shape grid = readDims(b, given);
  grid.resize(kLaunchAxes, 1);
  return grid;
}

/// Gives each scalar argument its value, and returns the arrays that the others read.
Values bindArguments(const OnnxNode& node, Builder& b, Launch& op) {
  Values arrays;
  size_t next = 1;
  for (Launch::Argument& argument : op.arguments) {
    switch (argument.kind) {
      case Kind::Input:
      case Kind::Update: arrays.push_back(node.input(next++)); break;
      case Kind::Int32:
      case Kind::Int64: argument.integer = inputDim(node, b, next++); break;
      case Kind::Float32:
        argument.bits = std::bit_cast<uint32_t>(static_cast<float>(node.constantReal(next++)));
        break;
      case Kind::Float64: argument.bits = std::bit_cast<uint64_t>(node.constantReal(next++)); break;
      case Kind::Output:
      case Kind::Null: break;
    }
  }
  return arrays;
}

}  // namespace

Values importLaunch(const OnnxNode& node, Builder& b) {
  Launch op = kernelOf(node);
  requireCounts(node, op);
  op.grid = gridOf(node, b);
  const Values arrays = bindArguments(node, b, op);
  Values inputs = node.inputs();
  const size_t count = countOf(op, Kind::Output);
  op.outputs = resultTypes(node, b, count, arrays.empty() ? Value() : arrays.front(),
                           takeShapeInputs(node, inputs, count));
  return b.addNode(op, arrays);
}

}  // namespace rlx::compiler
