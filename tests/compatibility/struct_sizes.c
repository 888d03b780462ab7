/* Calls the library as programs would whose headers are earlier or later than its own. Its
 * arguments are a plan with an input, and a plan with an endpoint. */
#include <rlx/host.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition)

enum { kUntouched = 0xAB, kLaterBytes = 24 };

typedef union Room {
  size_t size;
  rlx_session_options options;
  unsigned char bytes[1024];
} Room;

typedef struct Subjects {
  rlx_plan* plan;
  rlx_plan* planWithEndpoint;
  rlx_session* session;
} Subjects;

typedef enum Query { kPlan, kInput, kOutput, kThunk, kEndpoint, kSession } Query;

static void expect(int holds, const char* condition) {
  if (holds) return;
  fprintf(stderr, "not so: %s\nthe last error: %s\n", condition, rlx_last_error());
  exit(1);
}

static rlx_status ask(const Subjects* subjects, Query query, Room* room, size_t size) {
  memset(room, kUntouched, sizeof *room);
  room->size = size;
  void* info = room;
  switch (query) {
    case kPlan: return rlx_plan_describe(subjects->plan, info);
    case kInput: return rlx_plan_input(subjects->plan, 0, info);
    case kOutput: return rlx_plan_output(subjects->plan, 0, info);
    case kThunk: return rlx_plan_thunk(subjects->plan, 0, info);
    case kEndpoint: return rlx_plan_endpoint(subjects->planWithEndpoint, 0, info);
    case kSession: break;
  }
  return rlx_session_describe(subjects->session, info);
}

/* The library fills in what both sides know, and touches nothing else. */
static void checkQuery(const Subjects* subjects, Query query, size_t ownSize) {
  const size_t word = sizeof(size_t);
  Room whole;
  EXPECT(ask(subjects, query, &whole, 0) == RLX_INVALID_ARGUMENT);
  EXPECT(ask(subjects, query, &whole, ownSize) == RLX_OK);
  for (size_t size = 2 * word; size <= ownSize + kLaterBytes; size += word) {
    Room room;
    EXPECT(ask(subjects, query, &room, size) == RLX_OK);
    EXPECT(room.size == size);
    const size_t shared = size < ownSize ? size : ownSize;
    /* Only the first half of a word is sure not to be padding. */
    for (size_t start = word; start < shared; start += word) {
      EXPECT(memcmp(room.bytes + start, whole.bytes + start, word / 2) == 0);
    }
    for (size_t byte = shared; byte < sizeof room; ++byte) EXPECT(room.bytes[byte] == kUntouched);
  }
}

/* The threads of a session made with these options, or 0 if they are refused. */
static int threadsWith(const rlx_plan* plan, const Room* room) {
  rlx_session* session = NULL;
  if (rlx_session_create(plan, &room->options, &session) != RLX_OK) return 0;
  rlx_session_stats stats = RLX_INIT(rlx_session_stats);
  EXPECT(rlx_session_describe(session, &stats) == RLX_OK);
  rlx_session_destroy(session);
  return stats.threads;
}

static void checkOptions(const rlx_plan* plan) {
  const size_t ownSize = sizeof(rlx_session_options);
  Room room;
  for (size_t size = offsetof(rlx_session_options, pool); size <= ownSize + kLaterBytes;
       size += sizeof(size_t)) {
    memset(&room, kUntouched, sizeof room);
    memset(&room, 0, size);
    room.size = size;
    room.options.threads = 3;
    EXPECT(threadsWith(plan, &room) == 3);
  }
  room.bytes[ownSize] = 1;
  EXPECT(threadsWith(plan, &room) == 0);
  EXPECT(strstr(rlx_last_error(), "use a newer library") != NULL);
  room.size = 0;
  EXPECT(threadsWith(plan, &room) == 0);
  EXPECT(strstr(rlx_last_error(), "RLX_INIT") != NULL);
}

int main(int argc, char** argv) {
  EXPECT(argc == 3);
  Subjects subjects;
  EXPECT(rlx_plan_load(argv[1], &subjects.plan) == RLX_OK);
  EXPECT(rlx_plan_load(argv[2], &subjects.planWithEndpoint) == RLX_OK);
  EXPECT(rlx_session_create(subjects.plan, NULL, &subjects.session) == RLX_OK);
  checkQuery(&subjects, kPlan, sizeof(rlx_plan_info));
  checkQuery(&subjects, kInput, sizeof(rlx_tensor_info));
  checkQuery(&subjects, kOutput, sizeof(rlx_tensor_info));
  checkQuery(&subjects, kThunk, sizeof(rlx_thunk_info));
  checkQuery(&subjects, kEndpoint, sizeof(rlx_endpoint_info));
  checkQuery(&subjects, kSession, sizeof(rlx_session_stats));
  checkOptions(subjects.plan);
  rlx_session_destroy(subjects.session);
  rlx_plan_destroy(subjects.planWithEndpoint);
  rlx_plan_destroy(subjects.plan);
  return 0;
}
