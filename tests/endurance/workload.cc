#include "tests/endurance/workload.h"

#include <cstring>
#include <numeric>
#include <random>

namespace rlx::testing {
namespace {

constexpr int kWidth = 16;
constexpr int kModulus = 7;

std::vector<int> timesWeights(const std::vector<int>& matrix) {
  std::vector<int> product(matrix.size());
  for (size_t start = 0; start < matrix.size(); start += kWidth) {
    for (int k = 0; k < kWidth; ++k) {
      for (int column = 0; column < kWidth; ++column) {
        product[start + column] += matrix[start + k] * ((k * column + k + 2 * column) % 5);
      }
    }
  }
  return product;
}

template <typename T>
bool hasBits(const Output& output, const T* expected, size_t count) {
  return output.size() == count &&
         (count == 0 || std::memcmp(output.data, expected, count * sizeof(T)) == 0);
}

}  // namespace

Plan loadEndurancePlan() {
  return Plan::load(RLX_STORED_PLANS "/endurance/model.plan");
}

Workload::Workload(int64_t rows, int64_t trips, uint32_t seed) : rows_(rows), trips_(trips) {
  std::mt19937 random(seed);
  std::vector<int> state(rows * kWidth);
  for (int& value : state) value = static_cast<int>(random() % kModulus);
  x_.assign(state.begin(), state.end());
  state = timesWeights(state);
  for (int64_t trip = 0; trip < trips; ++trip) {
    state = timesWeights(state);
    for (int& value : state) value %= kModulus;
    sums_.push_back(static_cast<float>(std::accumulate(state.begin(), state.end(), 0)));
  }
  y_.assign(state.begin(), state.end());
  for (int64_t position = 0; position < std::ssize(state); ++position) {
    if (state[position] != 0) positions_.push_back(position);
  }
}

bool Workload::runsRightOn(Session& session, const uint8_t* tag, int64_t tagLength) const {
  session.setInput(size_t{0}, x_.data(), {rows_, kWidth});
  session.setInput(size_t{1}, &trips_, {});
  session.setInput(size_t{2}, tag, {tagLength});
  session.run();
  return hasBits(session.output(size_t{0}), y_.data(), y_.size()) &&
         hasBits(session.output(size_t{1}), sums_.data(), sums_.size()) &&
         hasBits(session.output(size_t{2}), positions_.data(), positions_.size()) &&
         hasBits(session.output(size_t{3}), &tagLength, 1);
}

}  // namespace rlx::testing
