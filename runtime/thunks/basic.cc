// Copies, and the thunks that move numbers between tensors and symbols.
#include <cstring>
#include <numeric>
#include <vector>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/elementwise/copy.h"
#include "runtime/thunks/checks/movement_operands.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

class CopyThunk final : public Thunk {
 public:
  explicit CopyThunk(const fb::Copy& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const auto [source, sourceStrides, target] = bindCopyOperands(fields_, binder);
    copy_ = cpu::StridedCopy({.rank = target.rank,
                              .extents = target.shape,
                              .sourceStrides = sourceStrides,
                              .targetStrides = target.strides,
                              .elementSize = elementSize(target.type)},
                             binder.isa());
    source_ = source;
    target_ = target.address;
  }

  void run(Executor& executor) override { copy_.run(executor.cpu, source_.get(), target_.get()); }

 private:
  const fb::Copy& fields_;
  Address source_;
  Address target_;
  cpu::StridedCopy copy_;
};

class IotaThunk final : public Thunk {
 public:
  explicit IotaThunk(const fb::Iota& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    const BoundOperand target = bindTarget(fields_, binder);
    target_ = target.address;
    count_ = target.count;
  }

  void run(Executor& /*executor*/) override {
    auto* target = target_.get<int64_t>();
    std::iota(target, target + count_, int64_t{0});
  }

 private:
  const fb::Iota& fields_;
  Address target_;
  int64_t count_ = 0;
};

class WriteDimsThunk final : public Thunk {
 public:
  explicit WriteDimsThunk(const fb::WriteDims& fields)
      : fields_(fields), values_(fields.values()->size()) {}

  void bind(Binder& binder) override {
    const BoundOperand target = bindTarget(fields_, binder, values_);
    target_ = target.address;
    type_ = target.type;
  }

  void run(Executor& executor) override {
    cpu::convert(executor.cpu.isa, ElementType::Int64, values_.data(), type_, target_.get(),
                 std::ssize(values_));
  }

 private:
  const fb::WriteDims& fields_;
  std::vector<int64_t> values_;
  Address target_;
  ElementType type_ = ElementType::Int64;
};

class ReadDimsThunk final : public Thunk {
 public:
  ReadDimsThunk(const fb::ReadDims& fields, const Loader& loader) : fields_(fields) {
    for (const uint32_t symbol : *fields.symbols()) symbols_.push_back(loader.symbol(symbol));
    values_.resize(symbols_.size());
  }

  void bind(Binder& binder) override {
    const BoundOperand source = binder.denseInput(fields_.source());
    require(source.type == ElementType::Int64 && source.count == std::ssize(symbols_),
            "an int64 for each symbol");
    source_ = source.address;
  }

  void run(Executor& executor) override {
    executor.fetch(values_.data(), source_.get(), std::ssize(values_) * sizeof(int64_t));
    const int64_t* value = values_.data();
    for (const uint32_t symbol : symbols_) executor.dims.setSymbol(symbol, *value++);
  }

 private:
  const fb::ReadDims& fields_;
  std::vector<uint32_t> symbols_;
  std::vector<int64_t> values_;
  Address source_;
};

class DefineSymbolsThunk final : public Thunk {
 public:
  DefineSymbolsThunk(const fb::DefineSymbols& fields, const Loader& loader) {
    require(fields.symbols()->size() == fields.values()->size(), "a value for each symbol");
    for (uint32_t index = 0; index < fields.symbols()->size(); ++index) {
      definitions_.push_back(
          {loader.symbol(fields.symbols()->Get(index)), fields.values()->Get(index)});
    }
  }

  void bind(Binder& binder) override {
    for (Definition& one : definitions_) one.value = binder.value(one.expression);
  }

  void run(Executor& executor) override {
    for (const Definition& one : definitions_) executor.dims.setSymbol(one.symbol, one.value);
  }

 private:
  struct Definition {
    uint32_t symbol;
    uint32_t expression;
    int64_t value = 0;
  };

  std::vector<Definition> definitions_;
};

}  // namespace

std::unique_ptr<Thunk> makeBasicThunk(const fb::Thunk& thunk, Loader& loader) {
  switch (thunk.kind_type()) {
    case fb::ThunkKind::Copy: return std::make_unique<CopyThunk>(*thunk.kind_as_Copy());
    case fb::ThunkKind::Iota: return std::make_unique<IotaThunk>(*thunk.kind_as_Iota());
    case fb::ThunkKind::WriteDims:
      return std::make_unique<WriteDimsThunk>(*thunk.kind_as_WriteDims());
    case fb::ThunkKind::ReadDims:
      return std::make_unique<ReadDimsThunk>(*thunk.kind_as_ReadDims(), loader);
    case fb::ThunkKind::DefineSymbols:
      return std::make_unique<DefineSymbolsThunk>(*thunk.kind_as_DefineSymbols(), loader);
    default: return nullptr;
  }
}

}  // namespace rlx::runtime
