// The thunks that evaluate an elementwise program: once, or as the body of a loop.
#include "kernels/cpu/elementwise/elementwise.h"

#include <algorithm>
#include <array>

#include "kernels/cpu/elementwise/recurrence.h"
#include "runtime/thunks/families.h"
#include "runtime/thunks/program.h"

namespace rlx::runtime {
namespace {

/// The operands of a program, inputs first, bound one at a time against the shape of its outputs.
class ProgramOperands {
 public:
  using Pointers = std::array<std::byte*, Program::kMaxOperands>;

  explicit ProgramOperands(const fb::Program& source) : program_(readProgram(source)) {}

  const Program& program() const { return program_; }

  /// `lanes` is an output.
  void start(const BoundOperand& lanes, cpu::ElementwiseShape& shape) {
    shape.rank = lanes.rank;
    shape.extents = lanes.shape;
    count_ = 0;
  }

  void add(const BoundOperand& operand, cpu::ElementwiseShape& shape) {
    const size_t inputs = program_.inputs.size();
    const std::span<const int64_t> extents = std::span(shape.extents).first(shape.rank);
    const bool isInput = count_ < inputs;
    require(operand.type == program_.typeOf(isInput ? count_ : program_.outputs[count_ - inputs]),
            "the operand types of the program");
    require(isInput || std::ranges::equal(operand.extents(), extents), "outputs of one shape");
    shape.strides[count_] = operand.broadcastStrides(extents);
    addresses_[count_++] = operand.address;
  }

  size_t count() const { return count_; }

  void resolve(Pointers& pointers) const {
    for (size_t index = 0; index < count_; ++index) pointers[index] = addresses_[index].get();
  }

 private:
  Program program_;
  size_t count_ = 0;
  std::array<Address, Program::kMaxOperands> addresses_;
};

class ElementwiseThunk final : public Thunk {
 public:
  ElementwiseThunk(const fb::Elementwise& fields, const Loader& loader)
      : fields_(fields), operands_(*fields.program()), kernel_(operands_.program(), loader.isa()) {
    require(fields.inputs()->size() == operands_.program().inputs.size() &&
                fields.outputs()->size() == operands_.program().outputs.size(),
            "the operands of the program");
  }

  void bind(Binder& binder) override {
    cpu::ElementwiseShape shape;
    const BoundOperand first = binder.output(fields_.outputs()->Get(0));
    operands_.start(first, shape);
    for (const fb::Operand* input : *fields_.inputs()) operands_.add(binder.input(input), shape);
    operands_.add(first, shape);
    for (uint32_t index = 1; index < fields_.outputs()->size(); ++index) {
      operands_.add(binder.output(fields_.outputs()->Get(index)), shape);
    }
    kernel_.bind(shape);
    binder.needScratch(kernel_.scratchBytes(binder.workerCount()));
  }

  void run(Executor& executor) override {
    ProgramOperands::Pointers pointers;
    operands_.resolve(pointers);
    if (!kernel_.run(executor.cpu, pointers.data())) failDivisionByZero();
  }

 private:
  const fb::Elementwise& fields_;
  ProgramOperands operands_;
  cpu::ElementwiseKernel kernel_;
};

class RecurrenceThunk final : public Thunk {
 public:
  RecurrenceThunk(const fb::Recurrence& fields, const Loader& loader)
      : fields_(fields),
        operands_(*fields.program()),
        kernel_(operands_.program(), countCarries(fields, operands_.program()), loader.isa()) {}

  void bind(Binder& binder) override {
    trips_ = binder.value(fields_.trips());
    require(trips_ >= 0, "a number of trips");
    cpu::RecurrenceShape shape;
    const auto addRows = [&](const BoundOperand& whole) {
      require(whole.rank > 0 && whole.shape[0] == trips_, "a row for each trip");
      shape.tripStrides[operands_.count()] = whole.strides[0];
      operands_.add(whole.row(), shape.lanes);
    };
    const BoundOperand lanes = binder.output(fields_.final()->Get(0));
    operands_.start(lanes, shape.lanes);
    for (const fb::Operand* one : *fields_.initial()) operands_.add(binder.input(one), shape.lanes);
    for (const fb::Operand* one : *fields_.scanned()) addRows(binder.input(one));
    for (const fb::Operand* one : *fields_.invariants()) {
      operands_.add(binder.input(one), shape.lanes);
    }
    for (const fb::Operand* one : *fields_.final()) operands_.add(binder.output(one), shape.lanes);
    for (const fb::Operand* one : *fields_.stacks()) addRows(binder.output(one));
    kernel_.bind(shape);
    binder.needScratch(kernel_.scratchBytes(binder.workerCount()));
    constexpr int64_t kElementsPerPoll = int64_t{1} << 22;
    tripsPerPoll_ = divideRoundingUp(kElementsPerPoll, std::max<int64_t>(lanes.count, 16));
  }

  void run(Executor& executor) override {
    ProgramOperands::Pointers pointers;
    operands_.resolve(pointers);
    int64_t trip = 0;
    do {
      executor.supervisor.poll();
      const int64_t end = trip + std::min(tripsPerPoll_, trips_ - trip);
      if (!kernel_.run(executor.cpu, pointers.data(), trip, end)) failDivisionByZero();
      trip = end;
    } while (trip < trips_);
  }

 private:
  static int countCarries(const fb::Recurrence& fields, const Program& program) {
    const uint32_t carries = fields.initial()->size();
    require(carries > 0 && fields.final()->size() == carries &&
                program.inputs.size() ==
                    size_t{carries} + fields.scanned()->size() + fields.invariants()->size() &&
                program.outputs.size() == size_t{carries} + fields.stacks()->size(),
            "the operands of the program");
    for (uint32_t carry = 0; carry < carries; ++carry) {
      require(program.inputs[carry] == program.typeOf(program.outputs[carry]),
              "carries that keep their type");
    }
    return static_cast<int>(carries);
  }

  const fb::Recurrence& fields_;
  ProgramOperands operands_;
  cpu::RecurrenceKernel kernel_;
  int64_t trips_ = 0;
  int64_t tripsPerPoll_ = 1;
};

}  // namespace

std::unique_ptr<Thunk> makeElementwiseThunk(const fb::Thunk& thunk, Loader& loader) {
  if (const auto* fields = thunk.kind_as_Elementwise()) {
    return std::make_unique<ElementwiseThunk>(*fields, loader);
  }
  if (const auto* fields = thunk.kind_as_Recurrence()) {
    return std::make_unique<RecurrenceThunk>(*fields, loader);
  }
  return nullptr;
}

}  // namespace rlx::runtime
