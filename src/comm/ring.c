// Rings doorbells, waits for the answers, and lets kernels do the same.
#include "comm/comm.h"

// A rank with a core of its own spins for this long, which is several small collectives.
#define SPIN_NS 50000U

static ccl_persistent *persistent_of(ccl_comm *comm) { return atomic_load(&comm->persistent); }

// It outlasts the persistent kernel's own deadline, since that kernel knows whom to blame.
static ccl_watch watch_of(const ccl_persistent *self, ccl_memory memory) {
  ccl_watch watch = self->twin->monitor.watches[memory];
  if (watch.timeout_ns) watch.timeout_ns += 2ULL * CCL_DEFERENCE_NS;
  return watch;
}

static ccl_status check_doorbell(const ccl_plan *plan) {
  if (plan->doorbell.plan) return CCL_SUCCESS;
  return CCL_REFUSE(plan->agenda.comm, "the plan has no doorbell: call ccl_plan_persist");
}

ccl_status ccl_vigil_test(ccl_vigil *vigil) {
  const ccl_persistent *const self = persistent_of(vigil->comm);
  const uint64_t served = ccl_resident_served(&self->resident);
  if (served >= vigil->count) return CCL_SUCCESS;
  const uint64_t now_ns = ccl_host_now_ns();
  if (!vigil->since_ns || served != vigil->served) vigil->since_ns = now_ns;
  vigil->served = served;
  const ccl_watch watch = watch_of(self, CCL_MEMORY_HOST);
  (void)ccl_watch_allows(&watch, watch.rank, now_ns - vigil->since_ns);
  CCL_TRY(ccl_comm_check(vigil->comm));
  return CCL_IN_PROGRESS;
}

ccl_status ccl_vigil_keep(ccl_vigil *vigil) {
  const bool spins = vigil->comm->monitor.watches[CCL_MEMORY_HOST].patience;
  for (;;) {
    const ccl_status status = ccl_vigil_test(vigil);
    if (status != CCL_IN_PROGRESS) return status;
    const uint64_t waited_ns = ccl_host_now_ns() - vigil->since_ns;
    if (!spins || waited_ns >= SPIN_NS) ccl_host_rest(waited_ns);
  }
}

ccl_status ccl_ring_from_host(ccl_plan *plan, ccl_vigil *vigil) {
  CCL_TRY(check_doorbell(plan));
  ccl_comm *const comm = plan->agenda.comm;
  ccl_resident *const resident = &persistent_of(comm)->resident;
  if (ccl_resident_sees_capture(resident, plan->stream)) return ccl_plan_start(plan);
  CCL_TRY(ccl_comm_check(comm));
  CCL_TRY(ccl_comm_health(comm));
  const uint64_t count = resident->desk->rung + 1;
  if (count > CCL_DESK_CELLS)
    CCL_TRY(ccl_vigil_keep(&(ccl_vigil){.comm = comm, .count = count - CCL_DESK_CELLS}));
  *vigil = (ccl_vigil){.comm = comm, .count = count};
  return ccl_comm_fail(comm,
                       ccl_resident_ring(resident, ccl_comm_reporter(comm), plan->doorbell.plan));
}

ccl_status ccl_plan_get_doorbell_view(const ccl_plan *plan, int layout, ccl_doorbell_view *view) {
  CCL_REQUIRE(NULL, plan);
  ccl_comm *const comm = plan->agenda.comm;
  CCL_REQUIRE(ccl_comm_reporter(comm), view);
  CCL_TRY(ccl_check_layout(ccl_comm_reporter(comm), layout));
  CCL_TRY(check_doorbell(plan));
  const ccl_persistent *const self = persistent_of(comm);
  *view = (ccl_doorbell_view){self->resident.term.kernel_desk, CCL_ADDRESS(plan->doorbell.plan),
                              watch_of(self, CCL_MEMORY_GPU)};
  return CCL_SUCCESS;
}

ccl_status ccl_comm_escort(ccl_comm *comm, ccl_stream stream) {
  CCL_REQUIRE(NULL, comm);
  ccl_persistent *const self = persistent_of(comm);
  if (!self) return CCL_REFUSE(comm, "the comm has no persistent kernel: call ccl_comm_persist");
  if (ccl_resident_sees_capture(&self->resident, stream))
    return CCL_REFUSE(comm, "stream is being captured: escort each replay of the graph instead");
  CCL_TRY(ccl_comm_check(comm));
  CCL_TRY(ccl_comm_health(comm));
  const ccl_status status = ccl_resident_escort(&self->resident, ccl_comm_reporter(comm), stream);
  // The caller's kernel may be waiting already.
  if (ccl_comm_fail(comm, status) != CCL_SUCCESS) ccl_persistent_share_failure(comm);
  return status;
}
