// A fusion lets your own kernel run collectives among a comm's ranks, a tile at a time; see
// <ccl/device/tile.h>. It has staging of its own, so your kernels and the comm's may overlap.
// Failures go to the comm.
#ifndef CCL_FUSION_H
#define CCL_FUSION_H

#include "comm.h"

CCL_BEGIN_API

typedef struct ccl_fusion ccl_fusion;

// Defined in <ccl/device/fusion.h>.
typedef struct ccl_fusion_view ccl_fusion_view;

// All ranks give the same values, apart from `device`.
typedef struct ccl_fusion_config {
  size_t size;
  int device;              // The GPU's ordinal.
  ccl_protocol protocol;   // LL, which is the default; Simple; or on xGMI and NVLink, LL128.
  ccl_algorithm algorithm; // For all-reduce: one-shot, two-shot, or by the size of a launch.
  int tracks;              // One for each team that works at once, up to 4,096. Default: 64.
  size_t tile_bytes;       // The most in one part of a tile, up to 1 MiB. Default: 16 KiB.
} ccl_fusion_config;

// Every rank calls this, in order with its other calls. It takes up to 8 ranks, on one host.
CCL_API ccl_status ccl_fusion_create(ccl_comm *comm, const ccl_fusion_config *config,
                                     ccl_fusion **fusion);

// Fills the plain struct that your kernel takes by value. Pass CCL_DEVICE_LAYOUT: code compiled
// against another layout is refused. `launch_bytes`, the same on all ranks, is about how much one
// rank's launch will all-reduce. The view serves while the fusion and its comm both last.
CCL_API ccl_status ccl_fusion_get_view(const ccl_fusion *fusion, int layout, size_t launch_bytes,
                                       ccl_fusion_view *view);

// The largest grid of `kernel` that stays resident beside those of the ranks that share the GPU,
// and has a track for each block. `kernel` is a hipFunction_t or a CUfunction, and not the address
// of a __global__ function. The emulator takes any pointer but NULL.
CCL_API ccl_status ccl_fusion_fit_grid(const ccl_fusion *fusion, void *kernel, int threads,
                                       size_t shared_bytes, int *blocks);

// Local. Waits for this rank's kernels.
CCL_API ccl_status ccl_fusion_destroy(ccl_fusion *fusion);

CCL_END_API
#endif
