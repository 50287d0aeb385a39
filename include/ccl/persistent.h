// The persistent kernel: one block that stays on a comm's GPU, and runs plans when their doorbells
// ring, with no launch. It leaves by itself when idle, and the host brings it back.
//
// A ring is in no stream: the input must be ready, and the output free. Every rank rings the same
// plans in the same order. Rings have staging and counters of their own, so they are in no order
// with the comm's other calls, which are launched as ever. Failures go to the comm.
#ifndef CCL_PERSISTENT_H
#define CCL_PERSISTENT_H

#include "request.h"

CCL_BEGIN_API

// Defined in <ccl/device/doorbell.h>.
typedef struct ccl_doorbell_view ccl_doorbell_view;

typedef struct ccl_persistent_config {
  size_t size;
  // How long the kernel stays with nothing to do, up to a second. A free or a device-wide
  // synchronise waits for as long. Default: 1,000.
  int64_t idle_us;
} ccl_persistent_config;

// Gives the comm a persistent kernel, on its GPU or else the calling thread's. Every rank calls
// this once, in order with its other calls. `config` may be NULL.
CCL_API ccl_status ccl_comm_persist(ccl_comm *comm, const ccl_persistent_config *config);

// Gives a plan on GPU memory a doorbell. The ranks that made it call this, in order with their
// other calls, and while its schedule exists. ccl_plan_start and ccl_plan_submit still launch it in
// its stream. ccl_plan_destroy now waits for the GPU, as a free does.
CCL_API ccl_status ccl_plan_persist(ccl_plan *plan);

// Rings from the host. The request ends when the output is complete, and must be waited for before
// the comm is destroyed. While the plan's stream is being captured, this is ccl_plan_start.
CCL_API ccl_status ccl_plan_ring(ccl_plan *plan, ccl_request **request);

// Fills the plain struct with which a kernel rings. Pass CCL_DEVICE_LAYOUT: code compiled against
// another layout is refused. The view serves while the plan and its comm both last.
CCL_API ccl_status ccl_plan_get_doorbell_view(const ccl_plan *plan, int layout,
                                              ccl_doorbell_view *view);

// Keeps the persistent kernel on the GPU until all that is now in `stream` has ended. A kernel
// cannot bring it back, so call this straight after launching one that rings, or replaying a graph
// of such. It is local, waits for nothing, and cannot be captured. It lapses if nothing rings
// within the comm's deadline.
CCL_API ccl_status ccl_comm_escort(ccl_comm *comm, ccl_stream stream);

CCL_END_API
#endif
