// A rank that stays away, aborts or leaves.
#include "support/faults.h"

#include <stdio.h>

// The deadline also bounds set-up, which is slow under load.
#define SHORT_TIMEOUT_MS 1500

static const size_t ragged_counts[FAULT_RANKS] = {100, 100, 100};
static const size_t ragged_offsets[FAULT_RANKS] = {0, 100, 200};

// In each, rank 0 needs something from the odd rank.
static const ccl_call kinds[] = {
    {0, CCL_ALL_REDUCE, .count = 16, .protocol = CCL_PROTOCOL_LL},
    {0, CCL_RECEIVE, .count = 100},
    {0, CCL_BROADCAST, .count = 400000, .root = ODD_RANK},
    {0, CCL_ALL_REDUCE, .count = 1600000, .algorithm = CCL_ALGORITHM_RING, CCL_PROTOCOL_SIMPLE},
    {0, CCL_ALL_TO_ALL_V, .input_counts = ragged_counts, ragged_offsets, ragged_counts,
     ragged_offsets},
    {0, CCL_ALL_REDUCE, .count = 16000, .protocol = CCL_PROTOCOL_LL128},
    {0, CCL_ALL_REDUCE, .count = 1600000},
    {0, CCL_REDUCE_SCATTER, .count = 3000},
    {0, CCL_REDUCE, .count = 50000, .algorithm = CCL_ALGORITHM_TREE},
    {0, CCL_ALL_GATHER, .count = 100, .algorithm = CCL_ALGORITHM_HALVING_DOUBLING},
    {0, CCL_GATHER, .count = 100},
    {0, CCL_SCATTER, .count = 100000, .root = ODD_RANK},
    {0, CCL_ALL_TO_ALL, .count = 400000},
    {0, CCL_BARRIER},
    {0, CCL_SEND, .count = FAULT_BUFFER_BYTES}};

// The odd rank is the other end of rank 0's send or receive, and rank 1 takes no part.
static ccl_call call_of(const arena *place, ccl_call kind) {
  const int rank = place->member->rank;
  if (kind.collective < CCL_SEND) return aim(place, kind);
  kind.peer = rank ? 0 : ODD_RANK;
  if (rank == 1) kind.count = 0;
  if (rank == ODD_RANK) kind.collective = kind.collective == CCL_SEND ? CCL_RECEIVE : CCL_SEND;
  return aim(place, kind);
}

static void check_failure(const arena *place, ccl_collective collective, ccl_status found,
                          ccl_status status, const char *words) {
  char message[CCL_MESSAGE_BYTES] = "";
  ccl_comm_last_error(place->comm, message, sizeof message);
  (void)CHECK_THAT(found == status && says(message, words),
                   "rank %d, in %s, expected %s \"%s\", and got %s \"%s\"", place->member->rank,
                   ccl_collective_name(collective), ccl_status_name(status), words,
                   ccl_status_name(found), message);
}

typedef struct misdeed {
  void (*commit)(arena *place);
  ccl_status status;
  const char *words;
  const char *collective_words; // With these, a collective's name and number are expected too.
} misdeed;

// Rank 1 may have had nothing to wait for, and then learns of the failure from its comm.
static void check_victim(const arena *place, const ccl_call *call, ccl_status found,
                         const misdeed *deed) {
  char words[128];
  if (deed->collective_words && call->collective < CCL_SEND)
    snprintf(words, sizeof words, "%s|%s|call 2|%s", deed->words, deed->collective_words,
             ccl_collective_name(call->collective));
  else
    snprintf(words, sizeof words, "%s", deed->words);
  if (place->member->rank == 1 && found == CCL_SUCCESS) found = verdict_on(place);
  check_failure(place, call->collective, found, deed->status, words);
}

// Each call has a comm of its own. Several wait side by side, as requests, and share a deadline.
static void suffer_at_once(crowd_member *self, const gpu_client *gpu, const ccl_call *first,
                           size_t count, const misdeed *deed) {
  arena places[LENGTH(kinds)];
  ccl_call calls[LENGTH(kinds)];
  ccl_request *requests[LENGTH(kinds)] = {NULL};
  ccl_status found[LENGTH(kinds)] = {CCL_SUCCESS};
  for (size_t i = 0; i < count; i++) {
    // A send that fits in its staging needs no receiver, and a GPU has some for each block.
    const ccl_comm_config config = {
        .timeout_ms = deed->status == CCL_TIMEOUT ? SHORT_TIMEOUT_MS : 0,
        .buffer_bytes = gpu && first[i].collective == CCL_SEND ? 64 << 10 : 0};
    places[i] = configured_fault_arena(self, gpu, config);
    calls[i] = call_of(&places[i], first[i]);
    warm_up(&places[i], &calls[i]);
  }
  for (size_t i = 0; i < count; i++) {
    if (self->rank == ODD_RANK)
      deed->commit(&places[i]);
    else
      found[i] = count == 1 ? outcome(&places[i], &calls[i])
                            : ccl_comm_submit(places[i].comm, &calls[i], &requests[i]);
  }
  for (size_t i = 0; i < count; i++)
    if (requests[i]) found[i] = ccl_request_wait(requests[i]);
  crowd_meet();
  for (size_t i = 0; i < count; i++) {
    if (self->rank != ODD_RANK) check_victim(&places[i], &calls[i], found[i], deed);
    arena_close(&places[i]);
  }
}

static void suffer(crowd_member *self, const gpu_client *gpu, const misdeed *deed) {
  const bool slow = deed->status == CCL_TIMEOUT;
  if (slow && !gpu) {
    suffer_at_once(self, gpu, kinds, LENGTH(kinds), deed);
    return;
  }
  for (size_t i = 0; i < (gpu ? shrunk(LENGTH(kinds) - 1) + 1 : LENGTH(kinds)); i++)
    suffer_at_once(self, gpu, &kinds[i], 1, deed);
}

static void stay_away(arena *place) { (void)place; }

static void abort_late(arena *place) {
  sleep_ms(5);
  SUCCEEDS(place->member, ccl_comm_abort(place->comm));
  FAILS(place->member, ccl_comm_check(place->comm), CCL_ABORTED, "aborted");
}

static void depart_late(arena *place) {
  sleep_ms(5);
  ccl_comm_destroy(place->comm);
  place->comm = NULL;
}

void a_rank_never_calls(crowd_member *self, const gpu_client *gpu) {
  suffer(self, gpu,
         &(misdeed){stay_away, CCL_TIMEOUT, "rank 2|CCL_TIMEOUT_MS", ": rank 2 never arrived"});
}

void a_rank_aborts(crowd_member *self, const gpu_client *gpu) {
  suffer(self, gpu, &(misdeed){abort_late, CCL_PEER_ERROR, "rank 2 aborted", NULL});
}

void a_rank_departs(crowd_member *self, const gpu_client *gpu) {
  suffer(self, gpu, &(misdeed){depart_late, CCL_PEER_ERROR, "rank 2 destroyed", "its comm"});
}

// The root needs nothing from the others, and must still find that they are absent. It does so on
// one comm that is connected, and side by side on one that is not.
void only_the_root_broadcasts(crowd_member *self, const gpu_client *gpu) {
  arena places[] = {fault_arena(self, gpu, SHORT_TIMEOUT_MS),
                    fault_arena(self, gpu, SHORT_TIMEOUT_MS)};
  const ccl_call model = {0, CCL_BROADCAST, .count = 16};
  const ccl_call calls[] = {aim(&places[0], model), aim(&places[1], model)};
  warm_up(&places[0], &calls[0]);
  ccl_request *request = NULL;
  if (self->rank == 0 && SUCCEEDS(self, ccl_comm_submit(places[1].comm, &calls[1], &request))) {
    const char *const words = "broadcast|rank 1, rank 2 never arrived";
    check_failure(&places[0], CCL_BROADCAST, outcome(&places[0], &calls[0]), CCL_TIMEOUT, words);
    check_failure(&places[1], CCL_BROADCAST, arena_outcome(&places[1], ccl_request_wait(request)),
                  CCL_TIMEOUT, words);
  }
  for (size_t i = 0; i < LENGTH(places); i++) arena_close(&places[i]);
}
