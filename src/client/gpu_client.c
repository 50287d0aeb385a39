#include "client/gpu_client.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// The Makefile passes its GPU variable.
static bool built_for(const char *vendor) { return strcmp(CCL_BUILT_FOR, vendor) == 0; }

static void *open_library(int flags) {
  static const char hip_names[][32] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                       "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"};
  if (built_for("cuda")) return dlopen("libcuda.so.1", RTLD_NOW | flags);
  void *library = NULL;
  for (size_t i = 0; built_for("hip") && !library && i < sizeof hip_names / sizeof *hip_names; i++)
    library = dlopen(hip_names[i], RTLD_NOW | flags);
  return library;
}

static bool bind_call(void *library, void *slot, const char *name) {
  void *const function = dlsym(library, name);
  memcpy(slot, (const void *)&function, sizeof function);
  return function != NULL;
}

static bool bind_calls(gpu_client *gpu, void *library) {
  const bool cuda = built_for("cuda");
  bool found = true;
#define BIND(slot, parameters, cuda_name, hip_name) \
  found &= bind_call(library, (void *)&gpu->slot, cuda ? #cuda_name : #hip_name);
#define BIND_OWN(slot, parameters, name) found &= bind_call(library, (void *)&gpu->slot, #name);
  GPU_CLIENT_CALLS(BIND)
  if (cuda) {
    GPU_CLIENT_CUDA_CALLS(BIND_OWN)
  } else {
    GPU_CLIENT_HIP_CALLS(BIND_OWN)
  }
#undef BIND
#undef BIND_OWN
  return found;
}

// HIP remembers a failed call, and the program would take it for one of its own.
static bool fails(const gpu_client *gpu, int error) {
  if (error && gpu->take_error) gpu->take_error();
  return error != 0;
}

const char *gpu_client_start(gpu_client *gpu) {
  *gpu = (gpu_client){0};
  if (built_for("none")) return "this build has no GPU code (make GPU=hip or GPU=cuda)";
  // The runtime that the program already has comes first: a second would not know its memory.
  void *library = open_library(RTLD_NOLOAD);
  if (!library) library = open_library(0);
  if (!library) return "the GPU runtime is not installed";
  if (!bind_calls(gpu, library)) return "the GPU runtime is too old";
  if (fails(gpu, gpu->initialise(0)) || fails(gpu, gpu->count_devices(&gpu->devices)) ||
      gpu->devices == 0)
    return "the GPU runtime finds no GPU";
  return NULL;
}

const char *gpu_client_open(gpu_client *gpu) {
  // Kernels that wait for each other on one GPU need hardware queues of their own.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  setenv("GPU_MAX_HW_QUEUES", "16", 0);
  return gpu_client_start(gpu);
}

int gpu_client_join(gpu_client *gpu, bool ccl_loaded_it) {
  *gpu = (gpu_client){0};
  if (built_for("hip") && ccl_loaded_it && !dlsym(RTLD_DEFAULT, "hipGetDevice")) return -1;
  void *const library = open_library(RTLD_NOLOAD);
  if (!library || !bind_calls(gpu, library) || fails(gpu, gpu->count_devices(&gpu->devices)) ||
      gpu->devices == 0)
    return -1;
  int device = 0;
  if (!fails(gpu, gpu->current_device(&device))) return device;
  // To CUDA's runtime, a thread with no context is on GPU 0.
  unsigned flags = 0;
  int active = 0;
  return gpu->context_state && gpu->context_state(0, &flags, &active) == 0 && active ? 0 : -1;
}

int gpu_client_device_of(const gpu_client *gpu, const void *pointer) {
  enum { MEMORY_TYPE = 2, IS_MANAGED = 8, DEVICE_ORDINAL = 9, HIP_6 = 60000000 };
  int version = HIP_6;
  if (gpu->version) gpu->version(&version);
  const int device_memory = version < HIP_6 ? 1 : 2; // From ROCm 6, as in CUDA.
  int type = 0;
  int managed = 0;
  int device = -1;
  if (fails(gpu, gpu->pointer_attribute(&type, MEMORY_TYPE, pointer)) || type != device_memory ||
      fails(gpu, gpu->pointer_attribute(&managed, IS_MANAGED, pointer)) || managed ||
      fails(gpu, gpu->pointer_attribute(&device, DEVICE_ORDINAL, pointer)))
    return -1;
  return device;
}

// Only gfx940 to gfx942 have.
bool gpu_client_has_fnuz(const gpu_client *gpu, int device) {
  int major = 0;
  int minor = 0;
  return gpu->capability && !fails(gpu, gpu->capability(&major, &minor, device)) && major == 9 &&
         minor == 4;
}

int gpu_client_use(const gpu_client *gpu, int device) {
  if (gpu->set_device) return gpu->set_device(device);
  void *context = NULL;
  const int error = gpu->retain_context(&context, device);
  return error ? error : gpu->set_context(context);
}

int gpu_client_finish_graph(const gpu_client *gpu, void *stream, void **replay) {
  void *graph = NULL;
  int error = gpu->end_capture(stream, &graph);
  if (error) return error;
  error = gpu->instantiate(replay, graph, 0);
  gpu->destroy_graph(graph);
  return error;
}
