#include "compiler/error.h"
#include "compiler/ir/graph.h"

namespace rlx::compiler {
namespace {

class Printer {
 public:
  explicit Printer(const Graph& graph) : numbers_(graph.valueCount(), -1) {}

  /// Names the region's parameters and results where they have names.
  void printRegion(const Region& region, const ModelInfo* names, const std::string& indent) {
    out_ += '(';
    for (size_t index = 0; index < region.parameters.size(); ++index) {
      const Value parameter = region.parameters[index];
      out_ += text("{}{}: {}", index > 0 ? ", " : "", nameOf(parameter), parameter.type().text());
      if (names != nullptr) out_ += text(" \"{}\"", names->inputs[index].name);
    }
    out_ += ") {\n";
    const std::string inner = indent + "  ";
    for (const auto& node : region.nodes) printNode(*node, inner);
    out_ += inner + (region.failure.empty() ? "return" : text("fail \"{}\"", region.failure));
    for (size_t index = 0; index < region.results.size(); ++index) {
      out_ += (index > 0 ? ", " : " ") + nameOf(region.results[index]);
      if (names != nullptr) out_ += text(" \"{}\"", names->outputs[index]);
    }
    out_ += "\n" + indent + "}";
  }

  const std::string& output() const { return out_; }

 private:
  void printNode(const Node& node, const std::string& indent) {
    out_ += indent;
    if (!node.results.empty()) out_ += listOf(node.results) + " = ";
    out_ += node.op.name();
    const Fields fields = node.op.fields(Fields::Purpose::Print);
    if (!fields.text().empty()) out_ += "<" + fields.text() + ">";
    out_ += "(" + listOf(node.operands) + ")";
    for (size_t index = 0; index < node.results.size(); ++index) {
      out_ += (index > 0 ? ", " : " : ") + node.results[index].type().text();
    }
    for (const auto& region : node.regions) {
      out_ += ' ';
      printRegion(*region, nullptr, indent);
    }
    if (!node.origin->name.empty()) out_ += "  # " + node.origin->name;
    out_ += '\n';
  }

  std::string listOf(const Values& values) {
    std::string list;
    for (const Value value : values) list += (list.empty() ? "" : ", ") + nameOf(value);
    return list;
  }

  std::string nameOf(Value value) {
    if (!value) return "_";
    int& number = numbers_[value.id()];
    if (number < 0) number = nextNumber_++;
    return text("%{}", number);
  }

  std::vector<int> numbers_;
  int nextNumber_ = 0;
  std::string out_;
};

}  // namespace

std::string print(const Graph& graph) {
  Printer printer(graph);
  printer.printRegion(graph.body(), &graph.info, "");
  return "graph" + printer.output() + "\n";
}

}  // namespace rlx::compiler
