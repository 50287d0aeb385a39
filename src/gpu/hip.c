// The runtime table for HIP, from ROCm 5.2 on.
#include "gpu/runtime.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#define VERSION_6 60000000

// HIP remembers a failed call, and the program would take it for one of its own.
static int forget(const ccl_gpu_runtime *runtime, int error) {
  if (error) runtime->hip.hipGetLastError();
  return error;
}

static ccl_location hip_locate(const ccl_gpu_runtime *runtime, const void *pointer) {
  ccl_hip_pointer_attributes found = {0};
  // ROCm 6 put "unregistered" ahead of "host" and "device".
  const int host = runtime->hip.has_version_6_types;
  if (forget(runtime, runtime->hip.hipPointerGetAttributes(&found, pointer)) || found.type < host)
    return (ccl_location){CCL_RESIDENCE_PAGEABLE, 0, false};
  if (found.is_managed) return (ccl_location){CCL_RESIDENCE_MANAGED, found.device, false};
  return (ccl_location){found.type == host ? CCL_RESIDENCE_PINNED : CCL_RESIDENCE_DEVICE,
                        found.device, false};
}

static int hip_attach(const ccl_gpu_runtime *runtime, ccl_gpu_device *device) {
  (void)runtime;
  (void)device;
  return 0;
}

static void hip_detach(const ccl_gpu_runtime *runtime, const ccl_gpu_device *device) {
  (void)runtime;
  (void)device;
}

static int hip_enter(const ccl_gpu_runtime *runtime, const ccl_gpu_device *device,
                     ccl_gpu_device *previous) {
  const int error = runtime->current_device(&previous->ordinal);
  previous->context = NULL;
  if (error || previous->ordinal == device->ordinal) return error;
  return runtime->hip.hipSetDevice(device->ordinal);
}

// What a peer writes during a kernel must bypass this GPU's L2.
static int hip_allocate(const ccl_gpu_runtime *runtime, void **memory, size_t bytes,
                        bool peers_write) {
  const unsigned coherent =
      runtime->hip.has_version_6_types ? CCL_HIP_UNCACHED : CCL_HIP_FINE_GRAINED;
  return runtime->hip.hipExtMallocWithFlags(memory, bytes, peers_write ? coherent : 0);
}

static int hip_enable_peer(const ccl_gpu_runtime *runtime, int peer) {
  const int error = forget(runtime, runtime->hip.hipDeviceEnablePeerAccess(peer, 0));
  return error == CCL_GPU_PEER_ALREADY_ENABLED ? 0 : error;
}

static bool hip_lines_arrive_whole(const ccl_gpu_runtime *runtime, int device, int peer) {
  uint32_t type = 0;
  uint32_t hops = 0;
  return !forget(runtime, runtime->hip.hipExtGetLinkTypeAndHopCount(device, peer, &type, &hops)) &&
         type == CCL_HIP_LINK_XGMI && hops == 1;
}

static int hip_launch(const ccl_gpu_runtime *runtime, const ccl_gpu_device *device,
                      const ccl_gpu_grid *grid, void *argument) {
  (void)device;
  return runtime->hip.hipModuleLaunchKernel(grid->function, grid->blocks, 1, 1, grid->threads, 1, 1,
                                            0, grid->stream, &argument, NULL);
}

// The full name is in a struct that changes with the version. The library runs on only one GPU of
// each of these generations, so the generation tells it.
static void hip_architecture(const ccl_gpu_runtime *runtime, int device, char *name, size_t bytes) {
  int major = 0;
  int minor = 0;
  if (forget(runtime, runtime->hip.hipDeviceComputeCapability(&major, &minor, device))) return;
  const char *last = "0";
  if (major == 9 && minor == 0) last = "a";
  if (major == 9 && minor == 4) last = "2";
  (void)snprintf(name, bytes, "gfx%d%d%s", major, minor, last);
}

static const char *hip_error_name(const ccl_gpu_runtime *runtime, int error) {
  return runtime->hip.hipGetErrorName(error);
}

// Prefers the runtime that the program already uses: a second one would not know its memory.
// ROCm does not always tell the loader of its folder.
static void *open_hip(void) {
  static const char names[][32] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5",
                                   "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"};
  const size_t count = sizeof names / sizeof *names;
  void *library = NULL;
  for (size_t i = 0; !library && i < count; i++) library = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
  if (access("/dev/kfd", F_OK) != 0) return library;
  for (size_t i = 0; !library && i < count; i++) library = dlopen(names[i], RTLD_NOW);
  return library;
}

const char *ccl_hip_load(ccl_gpu_runtime *runtime) {
  void *const library = open_hip();
  if (!library) return "/dev/kfd or libamdhip64.so";
  *runtime = (ccl_gpu_runtime){.name = "HIP",
                               .line_bytes = 64,
                               .processor_count_attribute = CCL_HIP_PROCESSOR_COUNT,
                               .locate = hip_locate,
                               .attach = hip_attach,
                               .detach = hip_detach,
                               .enter = hip_enter,
                               .allocate = hip_allocate,
                               .enable_peer = hip_enable_peer,
                               .lines_arrive_whole = hip_lines_arrive_whole,
                               .launch = hip_launch,
                               .architecture = hip_architecture,
                               .error_name = hip_error_name};
  const char *missing = NULL;
#define BIND_COMMON(slot, parameters, cuda, hip) \
  missing = ccl_gpu_bind(library, (void *)&runtime->slot, #hip, missing);
#define BIND_OWN(name, parameters) \
  missing = ccl_gpu_bind(library, (void *)&runtime->hip.name, #name, missing);
  CCL_GPU_COMMON_CALLS(BIND_COMMON)
  CCL_HIP_CALLS(BIND_OWN)
  BIND_OWN(hipGetErrorName, ())
#undef BIND_COMMON
#undef BIND_OWN
  ccl_gpu_bind(library, (void *)&runtime->export_range, "hipMemGetHandleForAddressRange", NULL);
  int version = 0;
  if (!missing) forget(runtime, runtime->hip.hipRuntimeGetVersion(&version));
  runtime->hip.has_version_6_types = version >= VERSION_6;
  return missing;
}
