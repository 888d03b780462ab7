/* Serves the stored plan "host_calls": feeds it the pairs of floats on standard input, and writes
 * out what its hook was shown and then what it sent. */
#include <rlx/host.h>
#include <stdio.h>
#include <stdlib.h>

enum { kChunkLength = 2 };

static void check(rlx_status status) {
  if (status == RLX_OK) return;
  fprintf(stderr, "%s\n", rlx_last_error());
  exit(1);
}

static const char* scale(void* user, const rlx_call* call) {
  (void)user;
  const float* x = call->inputs[0].data;
  float* y = call->results[0].data;
  for (int index = 0; index < kChunkLength; ++index)
    y[index] = x[index] * strtof(call->config, NULL);
  return NULL;
}

static int show(void* user, const char* name, const rlx_tensor* tensor) {
  (void)user;
  (void)name;
  fwrite(tensor->data, sizeof(float), kChunkLength, stdout);
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  rlx_plan* plan = NULL;
  check(rlx_plan_load(argv[1], &plan));
  const rlx_function function = {.name = "scale", .call = scale};
  rlx_session_options options = RLX_INIT(rlx_session_options);
  options.functions = &function;
  options.function_count = 1;
  rlx_session* session = NULL;
  check(rlx_session_create(plan, &options, &session));
  check(rlx_session_set_hook(session, "sum", show, NULL));

  float values[kChunkLength];
  const int64_t shape[] = {kChunkLength};
  rlx_tensor chunk = {RLX_FLOAT32, 1, shape, values};
  while (fread(values, sizeof values, 1, stdin) == 1) {
    check(rlx_session_push(session, "in", &chunk, 0));
  }
  check(rlx_session_close(session, "in"));
  check(rlx_session_run(session));
  while (rlx_session_pop(session, "out", &chunk, 0) == RLX_OK) show(NULL, NULL, &chunk);
  rlx_session_destroy(session);
  rlx_plan_destroy(plan);
  return 0;
}
