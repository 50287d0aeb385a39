#include "../rms_norm.hip"
#include "launch.h"

static const char *describe(cudaError_t error) {
  return error ? cudaGetErrorString(error) : nullptr;
}

const char *find_rms_norm(int device, void **kernel) {
  cudaFunction_t function = nullptr;
  cudaError_t error = cudaSetDevice(device);
  if (!error) error = cudaGetFuncBySymbol(&function, (const void *)rms_norm);
  *kernel = function;
  return describe(error);
}

const char *launch_rms_norm(const norm_arguments &arguments, int blocks, void *stream) {
  // Whole waves, with a thread for every 16 columns.
  rms_norm<<<blocks, (arguments.hidden + 1023) / 1024 * 64, 0, (cudaStream_t)stream>>>(arguments);
  return describe(cudaGetLastError());
}
