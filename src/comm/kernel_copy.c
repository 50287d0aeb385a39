// Single-copy transfers: one process reads another's plain memory through the kernel. That may be
// forbidden, for a process or for a page, so every use can fall back to staging.
//
// Pinning the pages costs as much as copying them, so staging wins between cores that share a
// cache, and may lose between others. Calls of each size therefore time both ways: at first, and
// again now and then, since ranks and virtual cores get moved.
#include "comm/comm.h"

#include <sys/uio.h>

// Of each way. The first may pay for page faults.
#define TRIALS 3
#define CALLS_BETWEEN_CONTESTS 512

bool ccl_kernel_may_copy(const ccl_comm *comm, uint32_t peer) {
  const ccl_member *const members = comm->members;
  return members[peer].pid && members[comm->party.index].pid &&
         members[peer].host == members[comm->party.index].host;
}

static bool read_process(pid_t pid, uint64_t from, uint64_t to, uint64_t bytes) {
  for (uint64_t done = 0; done < bytes;) {
    const struct iovec local = {CCL_AT(void, to + done), bytes - done};
    const struct iovec remote = {CCL_AT(void, from + done), bytes - done};
    const ssize_t copied = process_vm_readv(pid, &local, 1, &remote, 1, 0);
    if (copied <= 0) return false;
    done += (uint64_t)copied;
  }
  return true;
}

bool ccl_kernel_fetch(void *state, uint32_t peer, uint64_t from, uint64_t to, uint64_t bytes) {
  ccl_member *const member = &((ccl_comm *)state)->members[peer];
  // In another PID namespace, the number could be that of some other process.
  uint64_t token = 0;
  if (member->pid && !member->verified)
    member->verified =
        read_process(member->pid, member->token_address, CCL_ADDRESS(&token), sizeof token) &&
        token == member->token;
  if (!member->verified) member->pid = 0;
  return member->verified && read_process(member->pid, from, to, bytes);
}

// Each rank reads what its output needs.
static bool fetch_parts(ccl_comm *comm, const ccl_job *job, const uint64_t *inputs) {
  const uint32_t rank = (uint32_t)comm->party.index;
  const uint32_t ranks = (uint32_t)comm->party.size;
  for (uint32_t nth = 1; job->output && nth <= ranks; nth++) {
    const uint32_t giver = (rank + nth) % ranks;
    if (!inputs[giver]) continue;
    const uint64_t from =
        inputs[giver] + (ccl_input_has_parts(job->collective) ? rank * job->bytes : 0);
    const uint64_t to =
        job->output + (ccl_output_has_parts(job->collective) ? giver * job->bytes : 0);
    if (giver == rank)
      ccl_copy_range(ccl_team_thread(), from, to, job->bytes);
    else if (!ccl_kernel_fetch(comm, giver, from, to, job->bytes))
      return false;
  }
  return true;
}

static int size_class(uint64_t bytes) { return 63 - __builtin_clzll(bytes); }

bool ccl_kernel_has_won(const ccl_comm *comm, uint64_t bytes) {
  const ccl_contest *const contest = &comm->contests[size_class(bytes)];
  return comm->settings.comm.zero_copy == CCL_ON || (contest->calls > 2 * TRIALS && !contest->lost);
}

// Swaps inputs. `unanimous` is whether no rank objects.
static bool vote(ccl_rounds *rounds, const ccl_job *job, bool objects, uint64_t *inputs,
                 bool *unanimous) {
  uint64_t objections[CCL_HOST_FAN];
  rounds->round++;
  if (!ccl_round_exchange(rounds, (ccl_note){job->input, objects}, true, inputs, objections))
    return false;
  ccl_rounds_close(rounds);
  *unanimous = true;
  for (uint32_t rank = 0; rank < rounds->watch->ranks; rank++)
    *unanimous = *unanimous && !objections[rank];
  return true;
}

bool ccl_copy_through_kernel(ccl_comm *comm, const ccl_work *work, ccl_host_run *stage) {
  const ccl_job *const job = &work->launch.job;
  ccl_contest *const contest = &comm->contests[size_class(job->bytes)];
  if (contest->calls == CALLS_BETWEEN_CONTESTS && !contest->refused) *contest = (ccl_contest){0};
  if (contest->lost) return contest->calls++, stage(comm, work);
  ccl_rounds rounds = ccl_launch_rounds(&work->launch, CCL_PROTOCOL_DIRECT, 0);
  ccl_rounds_open(&rounds);
  uint64_t inputs[CCL_HOST_FAN];
  const bool measures = comm->settings.comm.zero_copy != CCL_ON;
  const bool judges = measures && contest->calls == 2 * TRIALS;
  float *const best = contest->best_ns_per_byte;
  const bool in_place = job->collective == CCL_ALL_TO_ALL && job->input == job->output;
  const bool objects = judges ? !(best[true] > 0 && best[true] < best[false])
                              : measures && contest->calls < 2 * TRIALS && contest->calls % 2 == 0;
  bool single = false;
  if (!vote(&rounds, job, objects || in_place, inputs, &single)) return false;
  contest->calls++;
  contest->lost = judges && !single;

  const uint64_t start_ns = ccl_host_now_ns();
  if (single) {
    if (!vote(&rounds, job, !fetch_parts(comm, job, inputs), inputs, &single)) return false;
    contest->lost = contest->refused = !single;
  }
  if (!single && !stage(comm, work)) return false;
  const float cost = (float)(ccl_host_now_ns() - start_ns) / (float)job->bytes;
  if (best[single] == 0 || cost < best[single]) best[single] = cost;
  return true;
}
