// Strings and look-ups. To a bound operand a string is a uint64, its handle.
#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "kernels/cpu/text/characters.h"
#include "kernels/cpu/text/lookup.h"
#include "runtime/text/numbers.h"
#include "runtime/text/quoted.h"
#include "runtime/text/splitter.h"
#include "runtime/text/string_pool.h"
#include "runtime/thunks/families.h"

namespace rlx::runtime {
namespace {

using cpu::StringHandle;

/// A dense operand of eight-byte elements.
struct Words {
  Words() = default;
  explicit Words(const BoundOperand& operand) : address(operand.address), count(operand.count) {
    require(elementSize(operand.type) == sizeof(uint64_t), "strings, or numbers of 64 bits");
  }

  std::span<uint64_t> get() const { return {address.get<uint64_t>(), static_cast<size_t>(count)}; }

  Address address;
  int64_t count = 0;
};

void requireAlike(int64_t count, int64_t other) {
  require(count == other, "operands with one number of elements");
}

StringHandle concatenate(StringPool& pool, StringHandle first, StringHandle second) {
  if (pool[first].empty() || pool[second].empty()) return pool[first].empty() ? second : first;
  // So a loop that appends to one string takes no more than that string's length.
  const size_t continued = pool.endsWith(first) ? cpu::lengthOf(first) : 0;
  const size_t size = cpu::lengthOf(first) - continued + cpu::lengthOf(second);
  char* room = pool.makeRoom(size);
  if (continued == 0) room = std::ranges::copy(pool[first], room).out;
  std::ranges::copy(pool[second], room);
  return pool.keep(size, continued);
}

StringHandle inCase(StringPool& pool, StringHandle handle, cpu::LetterCase wanted) {
  char* room = pool.makeRoom(cpu::mostBytesInOtherCase(cpu::lengthOf(handle)));
  const std::optional<size_t> size = cpu::changeCase(pool[handle], wanted, room);
  if (!size) failNotUtf8(pool[handle]);
  return pool[handle] == std::string_view(room, *size) ? handle : pool.keep(*size);
}

void rankStrings(const cpu::StringPools& pools, std::span<const StringHandle> x, int64_t* order,
                 uint64_t* ranks) {
  const auto textAt = [&](int64_t index) { return pools[x[index]]; };
  const std::span sorted(order, x.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  // A heap stays inside its range even if a mapped plan's strings change meanwhile.
  std::ranges::make_heap(sorted, {}, textAt);
  std::ranges::sort_heap(sorted, {}, textAt);
  uint64_t rank = 0;
  for (size_t index = 0; index < x.size(); ++index) {
    if (index > 0 && textAt(order[index]) != textAt(order[index - 1])) ++rank;
    ranks[order[index]] = rank;
  }
}

class MapTextThunk final : public Thunk {
 public:
  explicit MapTextThunk(const fb::MapText& fields)
      : fields_(fields), function_(fields.operation()) {
    require(function_ <= fb::TextFunction::MAX, "a known function of strings");
    if (function_ == fb::TextFunction::FullMatch) {
      regex_.emplace(flatbuffers::GetStringView(fields.pattern()));
    }
  }

  void bind(Binder& binder) override {
    using enum fb::TextFunction;
    const BoundOperand x = binder.denseInput(fields_.x());
    const BoundOperand result = binder.denseOutput(fields_.result());
    x_ = Words(x);
    y_ = function_ == Equal || function_ == Concat ? Words(binder.denseInput(fields_.y())) : x_;
    requireAlike(x.count, y_.count);
    requireAlike(x.count, result.count);
    const bool givesBool = function_ == Equal || function_ == FullMatch;
    require(givesBool == (result.type == ElementType::Bool), "a result of the function's type");
    result_ = givesBool ? result.address : Words(result).address;
    numberType_ = function_ == Format ? x.type : result.type;
    if (function_ == Rank) binder.needScratch(x.bytes());
  }

  void run(Executor& executor) override {
    using enum fb::TextFunction;
    StringPool& pool = *executor.strings;
    const std::span<const uint64_t> x = x_.get();
    const std::span<const uint64_t> y = y_.get();
    auto* words = result_.get<uint64_t>();
    auto* flags = result_.get<bool>();
    if (function_ == Format) return formatNumbers(numberType_, x, pool, words);
    if (function_ == Parse) return parseNumbers(numberType_, x, pool, words);
    if (function_ == Rank) {
      return rankStrings(pool.pools(), x, reinterpret_cast<int64_t*>(executor.cpu.scratch), words);
    }
    cpu::StopPoll poll(executor.cpu);
    for (size_t index = 0; index < x.size(); ++index) {
      if (poll.mustStopAfter(std::ssize(pool[x[index]]) + 1)) return;
      switch (function_) {
        case Equal: flags[index] = pool[x[index]] == pool[y[index]]; break;
        case FullMatch: flags[index] = regex_->matchesWhole(pool[x[index]]); break;
        case Concat: words[index] = concatenate(pool, x[index], y[index]); break;
        default:
          words[index] = inCase(
              pool, x[index], function_ == Lower ? cpu::LetterCase::Lower : cpu::LetterCase::Upper);
      }
    }
  }

 private:
  const fb::MapText& fields_;
  fb::TextFunction function_;
  std::optional<Regex> regex_;
  ElementType numberType_ = ElementType::Int64;
  Words x_;
  Words y_;
  Address result_;
};

class SplitTextThunk final : public Thunk {
 public:
  explicit SplitTextThunk(const fb::SplitText& fields) : fields_(fields), splitter_(fields) {}

  void bind(Binder& binder) override {
    x_ = Words(binder.denseInput(fields_.x()));
    spans_ = Words(binder.denseOutput(fields_.spans()));
    counts_ = Words(binder.denseOutput(fields_.counts()));
    requireAlike(x_.count, spans_.count);
    requireAlike(x_.count, counts_.count);
  }

  void run(Executor& executor) override {
    StringPool& pool = *executor.strings;
    cpu::StopPoll poll(executor.cpu);
    for (int64_t index = 0; index < x_.count; ++index) {
      const std::string_view text = pool[x_.get()[index]];
      if (poll.mustStopAfter(std::ssize(text) + 1)) return;
      const std::span<const TextSpan> pieces = splitter_.split(text, poll);
      counts_.get()[index] = pieces.size();
      spans_.get()[index] =
          pool.add({reinterpret_cast<const char*>(pieces.data()), pieces.size_bytes()});
    }
  }

 private:
  const fb::SplitText& fields_;
  Splitter splitter_;
  Words x_;
  Words spans_;
  Words counts_;
};

class TakePiecesThunk final : public Thunk {
 public:
  explicit TakePiecesThunk(const fb::TakePieces& fields) : fields_(fields) {}

  void bind(Binder& binder) override {
    x_ = Words(binder.denseInput(fields_.x()));
    spans_ = Words(binder.denseInput(fields_.spans()));
    filler_ = Words(binder.denseInput(fields_.filler()));
    result_ = Words(binder.denseOutput(fields_.result()));
    requireAlike(x_.count, spans_.count);
    requireAlike(filler_.count, 1);
    width_ = x_.count > 0 ? result_.count / x_.count : 0;
  }

  void run(Executor& executor) override {
    const cpu::StringPools pools = executor.strings->pools();
    for (int64_t index = 0; index < x_.count; ++index) {
      const StringHandle whole = x_.get()[index];
      const std::string_view spans = pools[spans_.get()[index]];
      const std::span<StringHandle> row = result_.get().subspan(index * width_, width_);
      const size_t count = std::min(spans.size() / sizeof(TextSpan), row.size());
      for (size_t piece = 0; piece < count; ++piece) {
        TextSpan span{};
        std::memcpy(&span, spans.data() + piece * sizeof span, sizeof span);
        row[piece] = cpu::substring(whole, span.start, span.length);
      }
      std::ranges::fill(row.subspan(count), StringHandle{filler_.get().front()});
    }
  }

 private:
  const fb::TakePieces& fields_;
  Words x_;
  Words spans_;
  Words filler_;
  Words result_;
  int64_t width_ = 0;
};

class LookupThunk final : public Thunk {
 public:
  explicit LookupThunk(const fb::Lookup& fields)
      : fields_(fields), type_(static_cast<ElementType>(fields.x()->elementType())) {}

  void bind(Binder& binder) override {
    x_ = Words(binder.denseInput(fields_.x()));
    keys_ = Words(binder.denseInput(fields_.keys()));
    slots_ = Words(binder.denseInput(fields_.slots()));
    result_ = Words(binder.denseOutput(fields_.result()));
    requireAlike(x_.count, result_.count);
    require(std::has_single_bit(static_cast<uint64_t>(slots_.count)), "a power of two of slots");
  }

  void run(Executor& executor) override {
    using enum cpu::KeyKind;
    const cpu::KeyKind kind =
        type_ == ElementType::String ? String : (isFloat(type_) ? Float : Integer);
    StringPool& pool = *executor.strings;
    cpu::lookUp(executor.cpu, {kind, keys_.get(), slots_.get(), pool.pools()}, x_.get(),
                result_.address.get<int64_t>());
    if (!fields_.mustFind()) return;
    const size_t missed = std::ranges::find(result_.get(), ~uint64_t{0}) - result_.get().begin();
    if (missed == result_.get().size()) return;
    StringHandle shown = x_.get()[missed];
    if (kind != String) formatNumbers(type_, x_.get().subspan(missed, 1), pool, &shown);
    fail(RLX_RUN_FAILED, "%s is not one of its categories", quoted(pool[shown]).c_str());
  }

 private:
  const fb::Lookup& fields_;
  ElementType type_;
  Words x_;
  Words keys_;
  Words slots_;
  Words result_;
};

}  // namespace

std::unique_ptr<Thunk> makeTextThunk(const fb::Thunk& thunk, Loader& /*loader*/) {
  if (const auto* fields = thunk.kind_as_MapText()) return std::make_unique<MapTextThunk>(*fields);
  if (const auto* fields = thunk.kind_as_Lookup()) return std::make_unique<LookupThunk>(*fields);
  if (const auto* fields = thunk.kind_as_SplitText()) {
    return std::make_unique<SplitTextThunk>(*fields);
  }
  const auto* fields = thunk.kind_as_TakePieces();
  return fields != nullptr ? std::make_unique<TakePiecesThunk>(*fields) : nullptr;
}

}  // namespace rlx::runtime
