// Connects two ranks for transfers, with no word from any other rank.
#include "channel/links.h"
#include "comm/comm.h"

typedef struct pair_terms {
  uint32_t tracks, slot_bytes;
  char bus_id[CCL_BUS_ID_BYTES];
} pair_terms;

static ccl_status connect_pair(ccl_comm *comm, const ccl_space *space, uint32_t peer,
                               ccl_pairing *pairing) {
  const ccl_party pair = ccl_party_with(&comm->party, peer);
  pair_terms own = {space->pair_tracks,
                    ccl_tune_pair_slot_bytes(&comm->settings.comm, (uint32_t)comm->party.size,
                                             space->traits.ranks_per_gpu, space->pair_tracks,
                                             !ccl_monitor_maps(&comm->monitor, peer)),
                    ""};
  const ccl_memory memory = space->gpu ? CCL_MEMORY_GPU : CCL_MEMORY_HOST;
  const ccl_staging_kind kind = ccl_budget_staging(comm, memory, peer);
  ccl_fit_pair(&comm->settings.comm, (uint32_t)comm->party.size, memory, kind, &own.tracks,
               &own.slot_bytes);
  if (space->gpu) memcpy(own.bus_id, space->gpu->bus_id, sizeof own.bus_id);
  pair_terms both[2];
  CCL_TRY(ccl_party_all_gather(&pair, &own, both, sizeof own));
  pair_terms *const other = &both[!pair.index];
  other->bus_id[sizeof other->bus_id - 1] = 0;
  if (other->tracks == 0 || other->slot_bytes <= CCL_TRANSFER_FLAGGED_BYTES ||
      other->slot_bytes > CCL_MAX_BUFFER_BYTES || other->slot_bytes % CCL_SLOT_UNIT_BYTES)
    return CCL_FAIL(ccl_comm_reporter(comm), CCL_MISMATCH,
                    "rank %u asked for a link that cannot be, so it is in another call", peer);
  const pair_terms *const least = other->tracks < own.tracks || (other->tracks == own.tracks &&
                                                                 other->slot_bytes < own.slot_bytes)
                                      ? other
                                      : &own;
  pairing->whole_lines =
      !space->gpu || (other->bus_id[0] && ccl_monitor_maps(&comm->monitor, peer) &&
                      ccl_gpu_lines_arrive_whole(space->gpu, other->bus_id));
  CCL_TRY(ccl_budget_charge(comm, ccl_price_of_link(memory, kind, least->tracks, least->slot_bytes),
                            "a link for sends"));
  CCL_TRY(ccl_link_open(&comm->monitor, peer, space->gpu, least->tracks, least->slot_bytes,
                        &pairing->window, &pairing->link));
  pairing->tracks = least->tracks;
  return CCL_SUCCESS;
}

ccl_status ccl_space_pair(ccl_comm *comm, ccl_space *space, bool collective, uint32_t peer,
                          const ccl_pairing **pairing) {
  if (!space->pairings)
    space->pairings = ccl_allocate(ccl_comm_reporter(comm), 2 * (size_t)comm->party.size,
                                   sizeof *space->pairings);
  if (!space->pairings) return CCL_OUT_OF_MEMORY;
  ccl_pairing *const found = &space->pairings[2 * peer + collective];
  *pairing = found;
  if (found->tracks) return CCL_SUCCESS;
  return comm->impatient ? CCL_IN_PROGRESS : connect_pair(comm, space, peer, found);
}

// On a shared GPU, a kernel may be held behind all that were launched before an allocation. Two
// ranks that connected later could then never start beside a third that already waits for them.
ccl_status ccl_space_pair_threads(ccl_comm *comm, ccl_space *space) {
  const uint32_t own = (uint32_t)comm->party.index;
  for (uint32_t peer = 0; peer < (uint32_t)comm->party.size; peer++) {
    const ccl_pairing *pairing = NULL;
    if (peer != own && comm->members[peer].process == comm->members[own].process)
      CCL_TRY(ccl_space_pair(comm, space, false, peer, &pairing));
  }
  return ccl_party_agree(&comm->party, CCL_SUCCESS);
}

void ccl_space_close_pairings(ccl_comm *comm, ccl_space *space) {
  for (int i = 0; space->pairings && i < 2 * comm->party.size; i++)
    ccl_window_destroy(space->pairings[i].window);
  ccl_release(ccl_comm_reporter(comm)->context, space->pairings);
}
