// A plug-in for custom.onnxtxt: cc -shared -fPIC scale.c -o scale.so
#include <rlx/host.h>
#include <stdio.h>

static const char* scale(void* user, const rlx_call* call) {
  (void)user;
  float factor;
  if (sscanf(call->config, "factor=%f", &factor) != 1) return "it needs a factor";
  if (call->inputs[0].dtype != RLX_FLOAT32 || call->inputs[0].rank != 1)
    return "it takes a float32 vector";
  const float* x = call->inputs[0].data;
  float* y = call->results[0].data;
  for (int64_t i = 0; i < call->inputs[0].shape[0]; ++i) y[i] = factor * x[i];
  return NULL;
}

const rlx_function* rlx_plugin_functions(size_t* count) {
  static const rlx_function functions[] = {{.name = "scale", .call = scale}};
  *count = 1;
  return functions;
}
