// The persistent kernel, rung from the host.
#include "comm/comm.h"
#include "gpu/gpu_test.h"
#include "support/hosts.h"
#include "support/mail.h"

enum { BYTES = 3001 };

static void persist(const arena *place, int64_t idle_us) {
  const ccl_persistent_config config = {sizeof config, idle_us};
  SUCCEEDS(place->member, ccl_comm_persist(place->comm, &config));
}

static trial rung_trial(uint64_t seed, ccl_collective collective) {
  uint64_t random = random_of(seed);
  trial one = {.protocol = (ccl_protocol)(seed % (CCL_PROTOCOL_DIRECT + 1)),
               .type = (ccl_type)(next_random(&random) % TYPE_COUNT),
               .op = (ccl_op)(next_random(&random) % OP_COUNT),
               .count = 1 + next_random(&random) % 1500,
               .in_place = next_random(&random) % 2,
               .skewed = next_random(&random) % 2,
               .seed = seed,
               .collective = collective,
               .root = (unsigned)seed,
               .way = AS_PLAN_REQUEST};
  if (!reference_op_fits(one.type, one.op) || seed % 3 == 0) one.op = CCL_PREMUL_SUM;
  one.algorithm = (ccl_algorithm)(next_random(&random) % (CCL_ALGORITHM_HIERARCHICAL + 1));
  if (!(operation_of(collective)->algorithms >> one.algorithm & 1)) one.algorithm = 0;
  return one;
}

// Launches are in flight beside the rings, and then rings are captured.
static void doorbells_of_every_operation(crowd_member *self, const gpu_client *gpu) {
  arena place = arena_open(self, gpu, (ccl_comm_config){0}, 4 << 20, PLAIN_MEMORY);
  persist(&place, 0);
  place.rings = true;
  trial trials[CCL_SEND + 3];
  for (uint64_t pass = 0; pass < shrunk(16); pass++) {
    for (size_t i = 0; i < LENGTH(trials); i++) {
      trials[i] = rung_trial(((pass * 2 + self->processes) * 4 + self->ranks) * 101 + i,
                             CCL_ALL_REDUCE + i % CCL_SEND);
      if (self->between_hosts) leave_the_choice(&trials[i]);
    }
    trials[0].way = AS_CALL;
    trials[1].way = AS_PLAN;
    trials[2].way = AS_GROUP;
    run_trials(&place, trials, LENGTH(trials));
  }
  const uint64_t rung = place.comm->persistent->resident.desk->rung;
  CHECK(rung >= CCL_SEND - 1);
  place.replays = 2;
  run_trials(&place, trials + CCL_SEND, 2);
  CHECK(place.comm->persistent->resident.desk->rung == rung);
  arena_close(&place);
}

ON_THREADS(doorbells_of_every_operation, 3)
ON_PROCESSES(doorbells_of_every_operation, 2)
BETWEEN_HOSTS(doorbells_of_every_operation, ab)
GPU_TEST_AS(doorbells_of_every_operation_between_hosts, doorbells_of_every_operation_on_ab, 2,
            false)

// A sum of BYTES with a doorbell. Each use of `mail_sum` after a check finds the same buffers.
typedef struct rig {
  mail post;
  ccl_plan *plan;
} rig;

static ccl_plan *plan_sum(mail *post, size_t bytes) {
  const ccl_call call = mail_sum(post, bytes, 0);
  ccl_plan *plan = NULL;
  SUCCEEDS(post->place.member, ccl_plan_create(post->place.comm, &call, &plan));
  SUCCEEDS(post->place.member, ccl_plan_persist(plan));
  return plan;
}

static rig rig_open(crowd_member *self, const gpu_client *gpu, int64_t idle_us) {
  rig made = {mail_open(self, gpu, (ccl_comm_config){0}, 8 * BYTES)};
  persist(&made.post.place, idle_us);
  made.plan = plan_sum(&made.post, BYTES);
  made.post.used = 0;
  return made;
}

static void rig_close(rig *self) {
  crowd_meet();
  mail_close(&self->post);
  ccl_plan_destroy(self->plan);
}

static ccl_status ring_and_wait(ccl_plan *plan) {
  ccl_request *request = NULL;
  const ccl_status status = ccl_plan_ring(plan, &request);
  return status == CCL_SUCCESS ? ccl_request_wait(request) : status;
}

static void sum_once(rig *self, uint64_t tag) {
  mail_sum(&self->post, BYTES, tag);
  mail_post(&self->post);
  SUCCEEDS(self->post.place.member, ring_and_wait(self->plan));
  mail_check(&self->post);
}

static uint64_t terms_of(const rig *self) {
  return self->post.place.comm->persistent->resident.term.number;
}

static void an_idle_persistent_kernel_leaves(crowd_member *self, const gpu_client *gpu) {
  rig sum = rig_open(self, gpu, 0);
  for (uint64_t turn = 0; turn < 4; turn++) {
    void *memory = NULL;
    CHECK(gpu->allocate(&memory, BYTES) == 0);
    sum_once(&sum, turn);
    CHECK(terms_of(&sum) == turn + 1);
    crowd_meet();
    if (turn % 2) CHECK(gpu->await_device() == 0);
    CHECK(gpu->release(memory) == 0);
  }
  rig_close(&sum);
}

ON_THREADS(an_idle_persistent_kernel_leaves, 2)

// More rings than a desk holds, while a graph of the same comm replays.
static void a_busy_persistent_kernel_stays(crowd_member *self, const gpu_client *gpu) {
  enum { RINGS = CCL_DESK_CELLS + 9, SMALL = 100 };
  mail post = mail_open(self, gpu, (ccl_comm_config){0}, 8 * BYTES);
  persist(&post.place, 100000);
  ccl_plan *const plans[] = {plan_sum(&post, SMALL), plan_sum(&post, SMALL + 1)};
  const ccl_call call = mail_sum(&post, BYTES, 1);
  void *graph = NULL;
  CHECK(gpu->begin_capture(post.place.stream, GPU_CAPTURE_THREAD_LOCAL) == 0);
  SUCCEEDS(self, ccl_comm_run(post.place.comm, &call));
  CHECK(gpu_client_finish_graph(gpu, post.place.stream, &graph) == 0);
  mail_post(&post);
  ccl_request *requests[RINGS] = {0};
  for (int i = 0; i < RINGS; i++) {
    if (i % 16 == self->rank) CHECK(gpu->replay(graph, post.place.stream) == 0);
    SUCCEEDS(self, ccl_plan_ring(plans[i == CCL_DESK_CELLS], &requests[i]));
  }
  while (ccl_request_test(requests[RINGS - 1]) == CCL_IN_PROGRESS) sleep_ms(1);
  for (int i = 0; i < RINGS; i++) SUCCEEDS(self, ccl_request_wait(requests[i]));
  mail_check(&post);
  CHECK(post.place.comm->persistent->resident.term.number < RINGS / 2);
  CHECK(gpu->destroy_replay(graph) == 0);
  mail_close(&post);
  for (size_t i = 0; i < LENGTH(plans); i++) ccl_plan_destroy(plans[i]);
}

ON_THREADS(a_busy_persistent_kernel_stays, 2)

// Each ring comes about when the kernel decides to leave. A wait never relaunches it, so a ring
// that it missed would time out.
static void doorbells_race_with_leaving(crowd_member *self, const gpu_client *gpu) {
  rig sum = rig_open(self, gpu, 1);
  const size_t rings = shrunk(2400);
  for (size_t i = 0; i < rings && SUCCEEDS(self, ring_and_wait(sum.plan)); i++) {
    const double until_ms = now_ms() + (double)(random_of(i) % (2U << i % 8)) / 1000;
    while (now_ms() < until_ms) continue;
  }
  sum_once(&sum, 1);
  CHECK(terms_of(&sum) > 1);
  rig_close(&sum);
}

ON_THREADS(doorbells_race_with_leaving, 1)

// The escort is forged, in place of one whose stream cannot go on until the kernel has left.
static void an_endless_escort_lets_the_persistent_kernel_go(crowd_member *self,
                                                            const gpu_client *gpu) {
  rig sum = rig_open(self, gpu, 0);
  ccl_resident *const resident = &sum.post.place.comm->persistent->resident;
  resident->term.timeout_ns = 50 * CCL_NS_PER_MS;
  resident->desk->escorts++;
  const double start_ms = now_ms();
  sum_once(&sum, 1);
  CHECK(gpu->await_device() == 0);
  CHECK(now_ms() - start_ms >= 50);
  rig_close(&sum);
}

ON_THREADS(an_endless_escort_lets_the_persistent_kernel_go, 1)

static void a_peer_rings_another_doorbell(crowd_member *self, const gpu_client *gpu) {
  rig sum = rig_open(self, gpu, 0);
  ccl_plan *const other = plan_sum(&sum.post, 64);
  FAILS(self, ring_and_wait(self->rank ? other : sum.plan), CCL_MISMATCH, "disagree|count|3001|64");
  FAILS(self, ccl_comm_check(sum.post.place.comm), CCL_MISMATCH, "disagree");
  FAILS(self, ccl_plan_start(sum.plan), CCL_MISMATCH, "disagree");
  rig_close(&sum);
  ccl_plan_destroy(other);
}

ON_THREADS(a_peer_rings_another_doorbell, 2)

// There is no deadline in reach, so only the abort lets the GPU go.
static void an_abort_ends_the_persistent_kernel(crowd_member *self, const gpu_client *gpu) {
  rig sum = rig_open(self, gpu, 0);
  ccl_request *request = NULL;
  if (self->rank == 0) SUCCEEDS(self, ccl_plan_ring(sum.plan, &request));
  crowd_meet();
  if (self->rank == 1) ccl_comm_abort(sum.post.place.comm);
  crowd_meet();
  CHECK(gpu->await_device() == 0);
  if (request) FAILS(self, ccl_request_wait(request), CCL_PEER_ERROR, "rank 1 aborted");
  FAILS(self, ring_and_wait(sum.plan), self->rank ? CCL_ABORTED : CCL_PEER_ERROR, "rank 1 aborted");
  rig_close(&sum);
}

ON_THREADS(an_abort_ends_the_persistent_kernel, 2)

static void persistent_refusals(crowd_member *self, const gpu_client *gpu) {
  const ccl_status refused = CCL_INVALID_ARGUMENT;
  rig sum = {mail_open(self, gpu, (ccl_comm_config){0}, 8 * BYTES)};
  ccl_comm *const comm = sum.post.place.comm;
  ccl_call call = mail_sum(&sum.post, BYTES, 0);
  sum.post.used = 0;
  ccl_doorbell_view view;
  SUCCEEDS(self, ccl_plan_create(comm, &call, &sum.plan));
  FAILS(self, ccl_plan_persist(sum.plan), refused, "call ccl_comm_persist");
  FAILS(self, ccl_comm_escort(comm, call.stream), refused, "call ccl_comm_persist");
  for (int64_t idle_us = -1; idle_us <= 1000001; idle_us += 1000002)
    FAILS(self,
          ccl_comm_persist(comm, &(ccl_persistent_config){sizeof(ccl_persistent_config), idle_us}),
          refused, "idle_us|0 to 1000000");
  SUCCEEDS(self, ccl_comm_persist(comm, NULL));
  FAILS(self, ccl_comm_persist(comm, NULL), refused, "already");
  FAILS(self, ring_and_wait(sum.plan), refused, "call ccl_plan_persist");
  FAILS(self, ccl_plan_get_doorbell_view(sum.plan, CCL_DEVICE_LAYOUT, &view), refused,
        "call ccl_plan_persist");
  SUCCEEDS(self, ccl_plan_persist(sum.plan));
  FAILS(self, ccl_plan_persist(sum.plan), refused, "already");
  FAILS(self, ccl_plan_ring(sum.plan, NULL), refused, "request is NULL");
  FAILS(self, ccl_plan_get_doorbell_view(sum.plan, CCL_DEVICE_LAYOUT + 1, &view), CCL_UNSUPPORTED,
        "layout");
  char on_host[BYTES];
  call.input = call.output = on_host;
  ccl_plan *plan = NULL;
  SUCCEEDS(self, ccl_plan_create(comm, &call, &plan));
  FAILS(self, ccl_plan_persist(plan), refused, "host memory");
  ccl_plan_destroy(plan);
  sum_once(&sum, 1);
  rig_close(&sum);
}

ON_THREADS(persistent_refusals, 1)
