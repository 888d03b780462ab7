// Feeds the plan of totals.onnxtxt one chunk, and prints what its hook and its Outfeed show.
#include <rlx/host.h>
#include <stdio.h>

static int show(void* user, const char* name, const rlx_tensor* tensor) {
  (void)user;
  printf("%s %g\n", name, *(const float*)tensor->data);
  return 0;
}

int main(int argc, char** argv) {
  const int64_t shape[] = {2};
  const float pair[] = {1, 10};
  const rlx_tensor tensor = {RLX_FLOAT32, 1, shape, pair};
  rlx_plan* plan = NULL;
  rlx_session* session = NULL;
  const int failed = argc != 2 || rlx_plan_load(argv[1], &plan) ||
                     rlx_session_create(plan, NULL, &session) ||
                     rlx_session_set_input(session, 0, &tensor) ||
                     rlx_session_set_hook(session, "sum", show, NULL) ||
                     rlx_session_push(session, "in", &tensor, -1) ||
                     rlx_session_close(session, "in") || rlx_session_run(session);
  if (failed) fprintf(stderr, "%s\n", rlx_last_error());
  rlx_tensor chunk;
  while (!failed && rlx_session_pop(session, "out", &chunk, -1) == RLX_OK)
    show(NULL, "out", &chunk);
  rlx_session_destroy(session);
  rlx_plan_destroy(plan);
  return failed;
}
