// Reads the flight recorder: the board's history of calls, and the answers to the census.
#include "channel/sentry.h"

static const ccl_census *census_of_monitor(const ccl_monitor *monitor) {
  return ccl_census_of(&monitor->watches[CCL_MEMORY_HOST]);
}

static bool has_answered(const ccl_monitor *monitor, uint32_t member, uint64_t census) {
  return ccl_peek(&census_of_monitor(monitor)->entries[member].answer.census) >= census;
}

// Whether its answer would have come: it shares a host or a connection with a rank whose did.
static bool is_within_earshot(const ccl_monitor *monitor, uint32_t member, uint64_t census) {
  const ccl_placement *const placement = &monitor->placement;
  const uint32_t own_host = placement->host_of[member];
  for (uint32_t bit = 0; bit < placement->hosts; bit = bit ? 2 * bit : 1) {
    const uint32_t host = own_host ^ bit;
    for (uint32_t i = 0; host < placement->hosts && i < ccl_host_size(placement, host); i++) {
      const uint32_t other = ccl_rank_in_host(placement, host, i);
      if (has_answered(monitor, other, census) &&
          (!bit || ccl_are_neighbours(placement, member, other)))
        return true;
    }
  }
  return false;
}

bool ccl_monitor_has_seen_off(const ccl_monitor *monitor, uint32_t member) {
  const ccl_board_row *const row = ccl_monitor_row(monitor, member);
  const uint64_t departed = ccl_peek(&row->departed);
  return departed == CCL_LEFT_BY_DESTROY
             ? ccl_monitor_maps(monitor, member) || ccl_peek(&row->silent_to)
             : departed != 0;
}

ccl_standing ccl_monitor_locate(const ccl_monitor *monitor, uint32_t member) {
  const ccl_board_row *const row = ccl_monitor_row(monitor, member);
  const uint64_t census = monitor->sentry ? atomic_load(&monitor->sentry->closed_census) : 0;
  const ccl_census_answer answer = ccl_census_read(census_of_monitor(monitor), member);
  const uint64_t departed = ccl_peek(&row->departed);
  const uint8_t said = (uint8_t)answer.standing;
  ccl_standing found = {said <= CCL_RANK_DEAD ? said : CCL_RANK_UNKNOWN, answer.standing >> 8,
                        ccl_max_u64(answer.latest, ccl_peek(&row->latest)), answer.wait};
  // The answer may have come from another host.
  if (ccl_wait_peer(found.wait) >= (uint32_t)monitor->party->size)
    found.wait.word &= ~CCL_WAIT_PEER_MASK;
  if (departed && (answer.census >= census || ccl_monitor_has_seen_off(monitor, member)))
    found.state = (ccl_rank_state)(CCL_RANK_DESTROYED + departed - CCL_LEFT_BY_DESTROY);
  else if (ccl_monitor_maps(monitor, member) && !ccl_peek(&row->attended))
    found.state = CCL_RANK_UNKNOWN;
  else if (answer.census < census)
    found.state = is_within_earshot(monitor, member, census) ? CCL_RANK_SILENT : CCL_RANK_UNKNOWN;
  return found;
}

uint32_t ccl_monitor_recall(const ccl_monitor *monitor, uint32_t member, ccl_signature *calls,
                            uint32_t capacity) {
  uint32_t count = 0;
  if (!ccl_monitor_maps(monitor, member)) {
    const ccl_census_answer answer = ccl_census_read(census_of_monitor(monitor), member);
    for (; count < ccl_min_u64(capacity, CCL_RELAYED_CALLS) && answer.recent[count].call; count++)
      calls[count] = answer.recent[count];
    return count;
  }
  const ccl_board_row *const row = ccl_monitor_row(monitor, member);
  const ccl_census_entry *const entry = &census_of_monitor(monitor)->entries[member];
  uint64_t calls_left = ccl_peek(&row->latest);
  uint64_t transfers_left = ccl_peek(&entry->transfer_count);
  while (count < capacity) {
    const ccl_signature transfer = ccl_signature_read(
        CCL_ADDRESS(&entry->transfers[transfers_left % CCL_BOARD_HISTORY]), transfers_left);
    const ccl_signature call =
        ccl_signature_read(ccl_board_call_at(CCL_ADDRESS(row), calls_left), calls_left);
    const bool takes_transfer = transfer.sequence && transfer.shape >= calls_left;
    // The rank may be overwriting its history meanwhile.
    if (!takes_transfer && (!call.sequence || (transfers_left && !transfer.sequence))) break;
    calls[count++] = takes_transfer ? transfer : call;
    --*(takes_transfer ? &transfers_left : &calls_left);
  }
  return count;
}
