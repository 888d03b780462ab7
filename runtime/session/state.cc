// Saved state, in 64-bit little-endian words:
//
//   magic | version | the plan's identity | count | (rank | extents | bytes, padded)... | checksum
//
// The count is 0 for state that has no value yet. A cache's tensors follow the state's.
#include "runtime/session/state.h"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstring>

#include "runtime/session/input_shape.h"

namespace rlx::runtime {
namespace {

constexpr auto kMagic = std::bit_cast<uint64_t>(std::array{'R', 'L', 'X', 'S', 'T', 'A', 'T', 'E'});
constexpr uint64_t kVersion = 1;
constexpr int64_t kWord = sizeof(uint64_t);

uint64_t checksumOf(std::span<const std::byte> bytes) {
  Checksum checksum;
  checksum.update(bytes);
  return checksum.value();
}

class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::span<const std::byte> take(int64_t count) {
    if (roundUp(count, kWord) > std::ssize(rest_))
      fail(RLX_INVALID_ARGUMENT, "the saved state is truncated");
    return std::exchange(rest_, rest_.subspan(roundUp(count, kWord))).first(count);
  }
  uint64_t word() {
    uint64_t value = 0;
    std::memcpy(&value, take(kWord).data(), kWord);
    return value;
  }
  std::vector<int64_t> shape() {
    std::vector<int64_t> extents(std::min<uint64_t>(word(), kMaxRank + 1));
    for (int64_t& extent : extents) extent = static_cast<int64_t>(word());
    return extents;
  }

 private:
  std::span<const std::byte> rest_;
};

void readHeader(Reader& reader, std::span<const std::byte> saved, const Plan& plan) {
  if (reader.word() != kMagic) fail(RLX_INVALID_ARGUMENT, "it is not saved state");
  if (const uint64_t version = reader.word(); version > kVersion) {
    fail(RLX_INVALID_ARGUMENT,
         "the saved state has version %" PRIu64 ", but this runtime reads up to version %" PRIu64
         "\n  use a newer runtime",
         version, kVersion);
  }
  if (Reader(saved.last(kWord)).word() != checksumOf(saved.first(saved.size() - kWord))) {
    fail(RLX_INVALID_ARGUMENT, "the saved state is truncated or damaged");
  }
  if (const uint64_t owner = reader.word(); owner != plan.identity()) {
    fail(RLX_INVALID_ARGUMENT,
         "the state was saved for another plan: %016" PRIx64 ", not %016" PRIx64, owner,
         plan.identity());
  }
}

/// Fills `target`, of `shape`, from `source`, whose extents are the same or 1.
void repeat(std::span<const std::byte> source, const int64_t* sourceShape,
            std::span<std::byte> target, const int64_t* shape) {
  if (target.empty()) return;
  if (source.size() == target.size()) {
    std::ranges::copy(source, target.begin());
    return;
  }
  const size_t sourceRow = source.size() / *sourceShape;
  const size_t targetRow = target.size() / *shape;
  for (int64_t row = 0; row < *shape; ++row) {
    repeat(source.subspan(row % *sourceShape * sourceRow, sourceRow), sourceShape + 1,
           target.subspan(row * targetRow, targetRow), shape + 1);
  }
}

}  // namespace

State::State(const Plan& plan, Session& session)
    : plan_(plan), session_(session), kept_(plan.root().stateCount()) {}

KeptCache::Part State::soundPart() const {
  const std::vector<int64_t>& shape = kept_.front().shape;
  return {std::min(shape[0], session_.cache().soundPositions()), shape[1]};
}

void State::shorten() {
  const int64_t positions = soundPart().positions;
  if (std::exchange(kept_.front().shape[0], positions) != positions) setInputs();
}

const fb::Input& State::inputOf(size_t index) const {
  return *plan_.root().inputs()->Get(plan_.inputCount() + index);
}

rlx_tensor State::tensorOf(size_t index, const Kept& kept) const {
  return {static_cast<rlx_dtype>(inputOf(index).elementType()), kept.shape.size(),
          kept.shape.data(), kept.onDevice != nullptr ? kept.onDevice : kept.bytes.data()};
}

int64_t State::initialExtent(size_t index, uint32_t axis) const {
  const fb::Input& input = inputOf(index);
  const auto* shape = input.initialShape() != nullptr ? input.initialShape() : input.shape();
  const fb::Expression& extent = plan_.expressions()[shape->Get(axis)];
  if (extent.operation() == fb::Operation::Constant) return extent.value();
  return session_.givenExtent(shape->Get(axis)).value_or(input.dimensions()->Get(axis)->min());
}

void State::start(size_t index) {
  const fb::Input& input = inputOf(index);
  std::optional<Session::Default> value;
  if (input.defaultValue() != nullptr) value = session_.defaultOf(plan_.inputCount() + index);
  Kept& kept = kept_[index];
  kept.shape.resize(input.shape()->size());
  for (uint32_t axis = 0; axis < kept.shape.size(); ++axis) {
    if (!value) {
      kept.shape[axis] = initialExtent(index, axis);
    } else if (value->shape[axis] == 1) {
      kept.shape[axis] = session_.givenExtent(input.shape()->Get(axis)).value_or(1);
    } else {
      kept.shape[axis] = value->shape[axis];
    }
  }
  kept.onDevice = nullptr;
  kept.bytes.assign(bytesOfInput(input, tensorOf(index, kept)), std::byte{0});
  if (value) repeat(value->bytes, value->shape.data(), kept.bytes, kept.shape.data());
}

void State::setInputs() {
  for (size_t index = 0; index < kept_.size(); ++index) {
    const rlx_tensor tensor = tensorOf(index, kept_[index]);
    session_.setInput(plan_.inputCount() + index, &tensor);
  }
}

void State::startAll() {
  for (size_t index = 0; index < kept_.size(); ++index) start(index);
  setInputs();
}

void State::keepOutputs() {
  // In each, whatever can fail comes first, so that the state changes whole or not at all.
  if (Device* device = session_.device()) {
    keepOnDevice(*device);
  } else {
    keepOnHost();
  }
  hasValue_ = true;
  session_.cache().noteSound();
  setInputs();
}

void State::keepOnHost() {
  for (size_t index = 0; index < kept_.size(); ++index) {
    const size_t bytes = bytesOfInput(inputOf(index), session_.output(plan_.outputCount() + index));
    std::vector<std::byte>& room = kept_[index].bytes;
    if (bytes <= room.capacity()) continue;
    room.reserve(std::max(bytes, 2 * room.capacity()));
    setInputs();
  }
  for (size_t index = 0; index < kept_.size(); ++index) {
    const rlx_tensor output = session_.output(plan_.outputCount() + index);
    const auto* data = static_cast<const std::byte*>(output.data);
    kept_[index].shape.assign(output.shape, output.shape + output.rank);
    kept_[index].bytes.assign(data, data + bytesOfInput(inputOf(index), output));
  }
}

void State::keepOnDevice(Device& device) {
  const auto reserve = [&](size_t index, const rlx_tensor& output) {
    return kept_[index].nextRoom.reserve(device, MemoryKind::Device,
                                         bytesOfInput(inputOf(index), output));
  };
  for (size_t index = 0; index < kept_.size(); ++index) {
    reserve(index, session_.output(plan_.outputCount() + index));
  }
  for (size_t index = 0; index < kept_.size(); ++index) {
    const rlx_tensor output = session_.output(plan_.outputCount() + index);
    std::byte* room = reserve(index, output);
    device.copy(room, output.data, bytesOfInput(inputOf(index), output));
    Kept& kept = kept_[index];
    kept.shape.assign(output.shape, output.shape + output.rank);
    kept.onDevice = room;
    kept.room = kept.nextRoom;
  }
  // A caller's arena is the caller's again when the run returns.
  Supervisor unstoppable;
  if (session_.arena().isCallers()) device.wait(unstoppable);
}

void State::reset() {
  hasValue_ = false;
  const DeviceScope scope(session_.device());
  session_.cache().drop();
}

std::vector<std::byte> State::save() const {
  const DeviceScope scope(session_.device());
  std::vector<std::byte> saved;
  const auto addWord = [&](uint64_t word) {
    std::ranges::copy(std::as_bytes(std::span(&word, 1)), std::back_inserter(saved));
  };
  // Gives where its bytes go.
  const auto addTensor = [&](const std::vector<int64_t>& shape, int64_t bytes) {
    addWord(shape.size());
    std::ranges::for_each(shape, addWord);
    const size_t start = saved.size();
    saved.resize(start + roundUp(bytes, kWord));
    return saved.data() + start;
  };
  const KeptCache& cache = session_.cache();
  const bool isEmpty = !hasValue_ || (hasCache() && soundPart().positions == 0);
  const size_t count = isEmpty ? 0 : kept_.size() + cache.tensorCount();
  for (const uint64_t word : {kMagic, kVersion, plan_.identity(), uint64_t{count}}) addWord(word);
  for (size_t index = 0; !isEmpty && index < kept_.size(); ++index) {
    std::vector<int64_t> shape = kept_[index].shape;
    if (hasCache()) shape[0] = soundPart().positions;
    rlx_tensor tensor = tensorOf(index, kept_[index]);
    tensor.shape = shape.data();
    const int64_t bytes = bytesOfInput(inputOf(index), tensor);
    std::byte* target = addTensor(shape, bytes);
    if (kept_[index].onDevice != nullptr) {
      Supervisor unstoppable;
      session_.device()->fetch(target, tensor.data, bytes, unstoppable);
    } else {
      std::copy_n(kept_[index].bytes.begin(), bytes, target);
    }
  }
  for (size_t index = 0; !isEmpty && index < cache.tensorCount(); ++index) {
    const std::vector<int64_t> shape = cache.shapeOf(index, soundPart());
    cache.save(index, soundPart(), addTensor(shape, cache.bytesOf(index, shape)));
  }
  addWord(checksumOf(saved));
  return saved;
}

void State::restore(std::span<const std::byte> saved) {
  Reader reader(saved);
  readHeader(reader, saved, plan_);
  const uint64_t count = reader.word();
  if (count == 0) {
    reset();
    return;
  }
  KeptCache& cache = session_.cache();
  if (count != kept_.size() + cache.tensorCount()) {
    fail(RLX_INVALID_ARGUMENT, "the saved state is damaged");
  }
  std::vector<Kept> restored(kept_.size());
  for (size_t index = 0; index < restored.size(); ++index) {
    Kept& kept = restored[index];
    kept.shape = reader.shape();
    const std::span<const std::byte> bytes =
        reader.take(bytesOfInput(inputOf(index), tensorOf(index, kept)));
    kept.bytes.assign(bytes.begin(), bytes.end());
  }
  std::vector<KeptCache::Saved> cached(cache.tensorCount());
  for (size_t index = 0; index < cached.size(); ++index) {
    cached[index].shape = reader.shape();
    cached[index].bytes = reader.take(cache.bytesOf(index, cached[index].shape));
  }
  const DeviceScope scope(session_.device());
  if (hasCache()) cache.restore(cached, {restored[0].shape[0], restored[0].shape[1]});
  kept_ = std::move(restored);
  hasValue_ = true;
  setInputs();
}

}  // namespace rlx::runtime
