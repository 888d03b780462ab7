#include "compiler/codegen/llvm/printer.h"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "compiler/error.h"
#include "kernels/native_frame.h"

namespace rlx::compiler::codegen {
namespace {

using enum Operation;

bool isReal(ElementType element) {
  return element == ElementType::Float32 || element == ElementType::Float64;
}

int bitsOf(ElementType element) {
  return element == ElementType::Bool ? 1 : traitsOf(element).bits;
}

std::string vectorOf(int lanes, const std::string& scalar) {
  return lanes == 1 ? scalar : text("<{} x {}>", lanes, scalar);
}

std::string typeOf(Form form) {
  if (form.isAddress) return "ptr";
  if (isReal(form.element))
    return vectorOf(form.lanes, bitsOf(form.element) == 32 ? "float" : "double");
  return vectorOf(form.lanes, text("i{}", bitsOf(form.element)));
}

std::string scalarConstant(ElementType element, int64_t bits) {
  const int spare = 64 - bitsOf(element);
  const int64_t number = static_cast<int64_t>(static_cast<uint64_t>(bits) << spare) >> spare;
  if (!isReal(element)) return std::to_string(number);
  return text("bitcast (i{} {} to {})", bitsOf(element), number, typeOf({element}));
}

std::string listOf(const std::vector<std::string>& entries) {
  std::string list;
  for (const std::string& entry : entries) list += (list.empty() ? "" : ", ") + entry;
  return list;
}

std::string constantOf(Form form, const std::vector<int64_t>& numbers) {
  if (form.lanes == 1) return scalarConstant(form.element, numbers.front());
  std::vector<std::string> lanes;
  lanes.reserve(numbers.size());
  for (const int64_t bits : numbers)
    lanes.push_back(typeOf({form.element}) + " " + scalarConstant(form.element, bits));
  return lanes.size() == 1 ? text("splat ({})", lanes.front()) : text("<{}>", listOf(lanes));
}

struct Spelling {
  Operation operation;
  std::string_view real;
  std::string_view signedInteger = {};
  std::string_view unsignedInteger = signedInteger;
};

// An intrinsic starts with "@". None of these becomes a call on any of the targets.
constexpr Spelling kSpellings[] = {
    {Add, "fadd", "add"},
    {Subtract, "fsub", "sub"},
    {Multiply, "fmul", "mul"},
    {Divide, "fdiv", "sdiv", "udiv"},
    {Remainder, "", "srem", "urem"},
    {And, "", "and"},
    {Or, "", "or"},
    {Xor, "", "xor"},
    {ShiftLeft, "", "shl"},
    {ShiftRight, "", "ashr", "lshr"},
    {Equal, "fcmp oeq", "icmp eq"},
    {Less, "fcmp olt", "icmp slt", "icmp ult"},
    {LessOrEqual, "fcmp ole", "icmp sle", "icmp ule"},
    {EitherIsNan, "fcmp uno"},
    {Negate, "fneg"},
    {Abs, "@llvm.fabs"},
    {CopySign, "@llvm.copysign"},
    {Sqrt, "@llvm.sqrt"},
    {Floor, "@llvm.floor"},
    {Ceil, "@llvm.ceil"},
    {Round, "@llvm.roundeven"},
    {Fma, "@llvm.fma"},
    {LeadingZeros, "", "@llvm.ctlz"},
    {PopulationCount, "", "@llvm.ctpop"},
};

std::string_view conversionBetween(ElementType from, ElementType to) {
  const bool grows = bitsOf(to) > bitsOf(from);
  if (isFloat(from) && isFloat(to)) return grows ? "fpext" : "fptrunc";
  if (isFloat(from)) return isSignedInteger(to) ? "fptosi" : "fptoui";
  if (isFloat(to)) return isSignedInteger(from) ? "sitofp" : "uitofp";
  if (grows) return isSignedInteger(from) ? "sext" : "zext";
  return bitsOf(to) == bitsOf(from) ? "bitcast" : "trunc";
}

class Printer {
 public:
  explicit Printer(const Nest& nest) : nest_(nest), names_(nest.size()) {}

  std::string run(std::string_view name) {
    text_ = text("define i64 @{}(ptr %frame, i64 %begin, i64 %end) #0 {{\n", name);
    startBlock("start");
    for (const bool atStart : {true, false}) {
      for (at_ = 0; at_ < nest_.size(); ++at_) {
        if (isKnownAtStart(nest_[at_].operation) == atStart) names_[at_] = print(nest_[at_]);
      }
    }
    return text_ + "  unreachable\n}\n";
  }

 private:
  void line(const std::string& instruction) { text_ += "  " + instruction + "\n"; }

  std::string value(const std::string& instruction) {
    std::string name = text("%v{}", values_++);
    line(name + " = " + instruction);
    return name;
  }

  void startBlock(const std::string& label) {
    text_ += label + ":\n";
    block_ = label;
  }

  Form formOf(size_t operand) const { return nest_[nest_[at_].operands[operand]].form; }
  const std::string& bare(size_t operand) const { return names_[nest_[at_].operands[operand]]; }
  std::string typed(size_t operand) const { return typeOf(formOf(operand)) + " " + bare(operand); }

  std::vector<std::string> allTyped() const {
    std::vector<std::string> all(nest_[at_].operands.size());
    for (size_t operand = 0; operand < all.size(); ++operand) all[operand] = typed(operand);
    return all;
  }

  std::string word(std::string_view type, const std::string& base, size_t offset) {
    const std::string address = value(text("getelementptr i8, ptr {}, i64 {}", base, offset));
    return value(text("load {}, ptr {}, !invariant.load !{{}}", type, address));
  }

  std::string entryOf(size_t field, std::string_view type, int64_t index) {
    return word(type, word("ptr", "%frame", field), index * sizeof(int64_t));
  }

  std::string lanewise(const Statement& statement) {
    const Spelling& row = *std::ranges::find(kSpellings, statement.operation, &Spelling::operation);
    const ElementType element = formOf(0).element;
    const std::string_view name = isReal(element)            ? row.real
                                  : isSignedInteger(element) ? row.signedInteger
                                                             : row.unsignedInteger;
    if (name.starts_with('@')) {
      const char* flag = statement.operation == LeadingZeros ? ", i1 false" : "";
      return value(
          text("call {} {}({}{})", typeOf(statement.form), name, listOf(allTyped()), flag));
    }
    return value(
        text("{} {}{}", name, typed(0), statement.operands.size() > 1 ? ", " + bare(1) : ""));
  }

  std::string conversion(Form to) {
    const std::string halves = vectorOf(to.lanes, "half");
    std::string source = typed(0);
    if (formOf(0).element == ElementType::Float16)
      source = halves + " " + value(text("bitcast {} to {}", source, halves));
    if (to.element != ElementType::Float16) {
      return value(text("{} {} to {}", conversionBetween(formOf(0).element, to.element), source,
                        typeOf(to)));
    }
    const std::string narrow = value(text("fptrunc {} to {}", source, halves));
    return value(text("bitcast {} {} to {}", halves, narrow, typeOf(to)));
  }

  std::string packed(const Statement& statement) {
    const std::string type = typeOf(statement.form);
    std::string vector = "poison";
    for (size_t lane = 0; lane < statement.operands.size(); ++lane) {
      vector = value(text("insertelement {} {}, {}, i64 {}", type, vector, typed(lane), lane));
    }
    if (statement.operation == Pack) return vector;
    return value(text("shufflevector {0} {1}, {0} poison, <{2} x i32> zeroinitializer", type,
                      vector, statement.form.lanes));
  }

  std::string firstLane() {
    const int lanes = formOf(0).lanes;
    const std::string bits = value(text("bitcast {} to i{}", typed(0), lanes));
    const std::string wide = value(text("zext i{} {} to i64", lanes, bits));
    return value(text("call i64 @llvm.cttz(i64 {}, i1 true)", wide));
  }

  std::string gather(Form form) {
    const std::string addresses =
        value(text("getelementptr {}, {}, {}", typeOf({form.element}), typed(0), typed(1)));
    return value(
        text("call {0} @llvm.masked.gather(<{1} x ptr> align {2} {3}, <{1} x i1> splat (i1 true), "
             "{0} poison)",
             typeOf(form), form.lanes, elementSize(form.element), addresses));
  }

  std::string call(const Statement& statement) {
    std::vector<std::string> arguments = allTyped();
    if (statement.numbers[1] != 0) arguments.insert(arguments.begin(), "ptr %frame");
    const std::string helper =
        entryOf(offsetof(native::Frame, helpers), "ptr", statement.numbers[0]);
    return value(text("call i64 {}({}) nounwind", helper, listOf(arguments)));
  }

  std::string openLoop() {
    std::string counter = text("%counter{}", at_);
    const std::string before = block_;
    line(text("br label %test{}", at_));
    startBlock(text("test{}", at_));
    line(text("{0} = phi i64 [{1}, %{2}], [%next{3}, %step{3}]", counter, bare(0), before, at_));
    // A test that can't fail would hide from LLVM what a While's own condition tells of its
    // carries.
    const bool isEndless = bare(1) == std::to_string(std::numeric_limits<int64_t>::max());
    const std::string continues =
        isEndless ? "true" : value(text("icmp slt i64 {}, {}", counter, bare(1)));
    line(text("br i1 {0}, label %body{1}, label %after{1}", continues, at_));
    startBlock(text("body{}", at_));
    open_.push_back(at_);
    return counter;
  }

  void close() {
    const size_t opener = open_.back();
    open_.pop_back();
    if (nest_[opener].operation == For) {
      line(text("br label %step{}", opener));
      startBlock(text("step{}", opener));
      line(text("%next{0} = add nsw i64 %counter{0}, {1}", opener, nest_[opener].numbers.front()));
      line(text("br label %test{}", opener));
    } else {
      line(text("br label %after{}", opener));
    }
    startBlock(text("after{}", opener));
  }

  void leave(int64_t status) {
    for (size_t index = 0; index < nest_[at_].operands.size(); ++index) {
      const size_t offset = offsetof(native::Frame, faultNumbers) + index * sizeof(int64_t);
      const std::string address = value(text("getelementptr i8, ptr %frame, i64 {}", offset));
      line(text("store {}, ptr {}", typed(index), address));
    }
    line(text("ret i64 {}", status));
    startBlock(text("unreached{}", at_));
  }

  void control(const Statement& statement) {
    const auto isLoop = [&](size_t opener) { return nest_[opener].operation == For; };
    switch (statement.operation) {
      case If:
        line(text("br {0}, label %then{1}, label %else{1}{2}", typed(0), at_,
                  statement.numbers.front() != 0
                      ? R"(, !prof !{!"branch_weights", i32 1, i32 100000})"
                      : ""));
        open_.push_back(at_);
        return startBlock(text("then{}", at_));
      case Else:
        line(text("br label %after{}", open_.back()));
        return startBlock(text("else{}", open_.back()));
      case BreakIf:
        line(text("br {}, label %after{}, label %on{}", typed(0),
                  *std::find_if(open_.rbegin(), open_.rend(), isLoop), at_));
        return startBlock(text("on{}", at_));
      case Return: return leave(statement.numbers.front());
      default: return close();
    }
  }

  /// Gives the name of its value.
  std::string print(const Statement& statement) {
    const auto& [operation, form, operands, numbers] = statement;
    switch (operation) {
      case Constant: return constantOf(form, numbers);
      case FirstItem: return "%begin";
      case EndItem: return "%end";
      case Operand: return entryOf(offsetof(native::Frame, operands), "ptr", numbers.front());
      case Size: return entryOf(offsetof(native::Frame, sizes), "i64", numbers.front());
      case Scratch: return word("ptr", "%frame", offsetof(native::Frame, scratch));
      case Shared: return word("ptr", "%frame", offsetof(native::Frame, shared));
      case Local:
        return value(
            text("alloca [{} x i8], align {}", numbers.front(), numbers.front() >= 32 ? 64 : 16));
      case Select: return value("select " + listOf(allTyped()));
      case Convert: return conversion(form);
      case Bitcast: return value(text("bitcast {} to {}", typed(0), typeOf(form)));
      case Splat:
      case Pack: return packed(statement);
      case Shuffle:
        return value(text("shufflevector {}, <{} x i32> {}", listOf(allTyped()), form.lanes,
                          constantOf({ElementType::Int32, form.lanes}, numbers)));
      case Extract: return value("extractelement " + listOf(allTyped()));
      case AnyLane: return value(text("call i1 @llvm.vector.reduce.or({})", typed(0)));
      case FirstLane: return firstLane();
      case Advance:
        return value(text("getelementptr i{}, {}", 8 * numbers.front(), listOf(allTyped())));
      case Load:
        return value(text("load {}, {}, align {}{}", typeOf(form), typed(0),
                          elementSize(form.element),
                          numbers.front() != 0 ? ", !invariant.load !{}" : ""));
      case Gather: return gather(form);
      case Store:
        line(text("store {}, {}, align {}", typed(1), typed(0), elementSize(formOf(1).element)));
        return {};
      case Call: return call(statement);
      case For: return openLoop();
      default: break;
    }
    if (operation < For) return lanewise(statement);
    control(statement);
    return {};
  }

  const Nest& nest_;
  std::vector<std::string> names_;
  std::string text_;
  std::string block_;
  std::vector<size_t> open_;  ///< The For and If statements around the current one.
  size_t at_ = 0;
  int values_ = 0;
};

}  // namespace

std::string printLlvm(const Nest& nest, std::string_view name) {
  return Printer(nest).run(name);
}

}  // namespace rlx::compiler::codegen
