// A plug-in for custom.onnxtxt in a CUDA plan: nvcc -shared -Xcompiler -fPIC scale.cu -o scale.so
#include <rlx/host.h>
#include <stdio.h>

__global__ void scaleElements(const float* x, float* y, int64_t count, float factor) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) y[index] = factor * x[index];
}

static const char* scale(void*, const rlx_call* call) {
  float factor;
  if (sscanf(call->config, "factor=%f", &factor) != 1) return "it needs a factor";
  if (call->inputs[0].dtype != RLX_FLOAT32 || call->inputs[0].rank != 1)
    return "it takes a float32 vector";
  const int64_t count = call->inputs[0].shape[0];
  scaleElements<<<count / 256 + 1, 256, 0, (cudaStream_t)call->stream>>>(
      (const float*)call->inputs[0].data, (float*)call->results[0].data, count, factor);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? NULL : cudaGetErrorString(error);
}

const rlx_function* rlx_plugin_functions(size_t* count) {
  static const rlx_function functions[] = {{"scale", scale, NULL, /* on_device */ 1}};
  *count = 1;
  return functions;
}
