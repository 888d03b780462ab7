#include <sys/prctl.h>

#include <array>
#include <fstream>
#include <future>
#include <latch>
#include <string>

#include <catch2/catch_test_macros.hpp>

#include "tests/endurance/workload.h"

namespace rlx::testing {
namespace {

constexpr int kThreads = 8;
constexpr int kRunsOfAThread = 10'000;

std::vector<Workload> smallWorkloads(int count, int mostRows, int mostTrips) {
  std::vector<Workload> workloads;
  workloads.reserve(count);
  for (int index = 0; index < count; ++index) {
    workloads.emplace_back(1 + index % mostRows, 1 + index % mostTrips, index);
  }
  return workloads;
}

/// Each thread makes its own session, all at once, and goes through the workloads in its own order.
int rightRunsOfAllThreads(const SessionOptions& options) {
  const Plan plan = loadEndurancePlan();
  const std::vector<Workload> small = smallWorkloads(35, 7, 5);
  // Only this one is large enough to be split among a pool's threads.
  const Workload large(4096, 2, 0);
  constexpr int kRunsBetweenLargeOnes = 250;
  const std::array<uint8_t, kThreads> tag{};
  std::latch start(kThreads);
  const auto rightRunsOf = [&](int thread) {
    start.arrive_and_wait();
    Session session(plan, options);
    int right = 0;
    for (int run = 0; run < kRunsOfAThread; ++run) {
      const bool isLarge = run % kRunsBetweenLargeOnes == thread;
      const Workload& workload = isLarge ? large : small[(run * (thread + 1)) % small.size()];
      right += workload.runsRightOn(session, tag.data(), thread) ? 1 : 0;
    }
    return right;
  };
  std::array<std::future<int>, kThreads> results;
  for (int thread = 0; thread < kThreads; ++thread) {
    results[thread] = std::async(std::launch::async, rightRunsOf, thread);
  }
  int right = 0;
  for (std::future<int>& result : results) right += result.get();
  return right;
}

TEST_CASE("Eight threads with a session each make 10,000 right runs of one plan") {
  CHECK(rightRunsOfAllThreads({.threads = 1}) == kThreads * kRunsOfAThread);
}

TEST_CASE("So they do when the sessions share a pool") {
  const Pool pool(3);
  CHECK(rightRunsOfAllThreads({.pool = &pool}) == kThreads * kRunsOfAThread);
}

int64_t residentKibibytes() {
  // Unlike the counts in statm, this one is exact.
  std::ifstream summary("/proc/self/smaps_rollup");
  std::string word;
  while (summary >> word && word != "Rss:") {
  }
  int64_t kibibytes = 0;
  summary >> kibibytes;
  return kibibytes;
}

TEST_CASE("A million runs with changing shapes don't grow resident memory") {
#ifdef __SANITIZE_THREAD__
  SKIP("it has one thread, and would measure the sanitizer's memory");
#endif
  // Otherwise the kernel may, at any time, fill a touched page up to a huge one.
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  constexpr int kRuns = 1'000'000;
  const std::vector<Workload> workloads = smallWorkloads(12, 4, 3);
  const std::vector<uint8_t> tag(kRuns);
  Session session(loadEndurancePlan(), {.threads = 1});
  // No two runs have the same shapes, so whatever is kept for each would add up.
  const auto rightRuns = [&](int count) {
    int right = 0;
    for (int run = 0; run < count; ++run) {
      right += workloads[run % workloads.size()].runsRightOn(session, tag.data(), run) ? 1 : 0;
    }
    return right;
  };
  REQUIRE(rightRuns(100) == 100);
  REQUIRE(residentKibibytes() > 0);
  const int64_t arenaBytes = session.stats().arena_bytes;
  const int64_t before = residentKibibytes();
  const int right = rightRuns(kRuns);
  const int64_t growth = residentKibibytes() - before;

  CHECK(right == kRuns);
  CHECK(growth <= 64);
  CHECK(session.stats().arena_bytes == arenaBytes);
}

}  // namespace
}  // namespace rlx::testing
