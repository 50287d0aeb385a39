// A mesh joins every rank to every other, for algorithms in which all talk to all in rounds.
//
// It needs no credits. Rounds alternate between two sets of slots, and a rank starts a round only
// after it has heard from every peer in the one before; by then they have all finished with the
// round before that. So one counter for each track is the whole state.
//
// A GPU pushes into its peers' arenas, since remote reads are slow. On a CPU the cost is in cache
// lines that change cores, so two ranks trade their slots: each next writes the lines that it has
// just read, and already owns. A message for several CPUs is written once, in the slot that its
// sender would otherwise send itself.
#ifndef CCL_DEVICE_MESH_H
#define CCL_DEVICE_MESH_H

#include "deal.h"

// A track's memory: this, then two rows of headers, then two rows of slots for each protocol.
typedef struct ccl_track_state {
  uint64_t round;
  uint64_t cleaned_round;
} ccl_track_state;

typedef struct ccl_mesh {
  union {
    uint64_t gpu[CCL_GPU_FAN]; // In the kernel's arguments, to save a trip to memory.
    const uint64_t *host;
  } arenas;
  uint64_t track_bytes;
  uint64_t slots_offset; // Of the protocol in use.
  uint32_t slot_bytes;
} ccl_mesh;

// A team's hold on one track of a mesh.
typedef struct ccl_rounds {
  ccl_team team;
  const ccl_watch *watch;
  const ccl_mesh *mesh;
  const uint64_t *arenas;
  ccl_protocol protocol;
  uint32_t track;
  uint64_t track_offset;
  uint64_t round, cleaned_round;
} ccl_rounds;

CCL_INLINE uint64_t ccl_mesh_headers_end(uint32_t ranks) {
  return (1 + 2ULL * ranks) * CCL_HEADER_BYTES;
}

CCL_INLINE uint64_t ccl_rounds_state(const ccl_rounds *rounds) {
  return rounds->arenas[rounds->watch->rank] + rounds->track_offset;
}

CCL_INLINE ccl_rounds ccl_rounds_of(ccl_team team, const ccl_watch *watch, const ccl_mesh *mesh,
                                    ccl_protocol protocol, uint32_t track) {
  const ccl_rounds rounds = {team,
                             watch,
                             mesh,
                             CCL_GPU_CODE ? mesh->arenas.gpu : mesh->arenas.host,
                             protocol,
                             track,
                             track * mesh->track_bytes,
                             0,
                             0};
  return rounds;
}

// Reads the track's counters, before any round.
CCL_INLINE void ccl_rounds_open(ccl_rounds *rounds) {
  const uint64_t state = ccl_rounds_state(rounds);
  rounds->round = ccl_load_word(CCL_FIELD(state, ccl_track_state, round));
  if (rounds->protocol == CCL_PROTOCOL_LL)
    rounds->cleaned_round = ccl_load_word(CCL_FIELD(state, ccl_track_state, cleaned_round));
}

// Call after a barrier.
CCL_INLINE void ccl_rounds_close(const ccl_rounds *rounds) {
  if (rounds->team.index == 0)
    ccl_store_word(CCL_FIELD(ccl_rounds_state(rounds), ccl_track_state, round), rounds->round);
}

CCL_INLINE uint64_t ccl_round_header(const ccl_rounds *rounds, uint32_t writer, uint32_t reader) {
  const uint64_t index =
      1 + (rounds->round & 1) * rounds->watch->ranks + (CCL_GPU_CODE ? writer : 0);
  return rounds->arenas[CCL_GPU_CODE ? reader : writer] + rounds->track_offset +
         index * CCL_HEADER_BYTES;
}

CCL_INLINE void ccl_round_post(const ccl_rounds *rounds, uint64_t tag, ccl_note note,
                               bool after_stores) {
  const uint32_t rank = rounds->watch->rank;
  if (!CCL_GPU_CODE) {
    ccl_header_post(ccl_round_header(rounds, rank, rank), tag, note, after_stores);
    return;
  }
  CCL_NO_UNROLL
  for (uint32_t peer = rounds->team.index; peer < rounds->watch->ranks; peer += rounds->team.size)
    if (peer != rank)
      ccl_header_post(ccl_round_header(rounds, rank, peer), tag, note, after_stores);
}

// Posts a header to every peer, and waits for theirs. `firsts` and `seconds`, which the team shares
// and which may be NULL, receive every rank's note. Ends in a barrier.
CCL_INLINE bool ccl_round_exchange(const ccl_rounds *rounds, ccl_note note, bool after_stores,
                                   uint64_t *firsts, uint64_t *seconds) {
  const ccl_watch *const watch = rounds->watch;
  const uint64_t tag = ccl_tag(watch, rounds->round);
  ccl_round_post(rounds, tag, note, after_stores);
  bool alive = true;
  CCL_NO_UNROLL
  for (uint32_t peer = rounds->team.index; alive && peer < watch->ranks;
       peer += rounds->team.size) {
    const uint64_t header = ccl_round_header(rounds, peer, watch->rank);
    ccl_note heard = note;
    ccl_wait wait = {0, 0};
    while (alive && peer != watch->rank && !ccl_header_arrived(header, tag, &heard))
      alive = ccl_wait_more(&wait, watch, peer);
    if (firsts) firsts[peer] = heard.first;
    if (seconds) seconds[peer] = heard.second;
  }
  return ccl_team_all(rounds->team, alive);
}

// A barrier of all ranks, in the current round.
CCL_INLINE bool ccl_round_meet(const ccl_rounds *rounds, bool after_stores) {
  const ccl_note nothing = {0, 0};
  if (after_stores) ccl_team_gather_stores(rounds->team, true);
  return ccl_round_exchange(rounds, nothing, after_stores, NULL, NULL);
}

// Call before each tile, to keep LL's flags from coming round. All ranks' counters agree, so all
// clean at once, each its own arena, between two meetings that keep the others away from it.
CCL_INLINE bool ccl_rounds_refresh(ccl_rounds *rounds) {
  if (rounds->protocol != CCL_PROTOCOL_LL ||
      CCL_LIKELY(rounds->round - rounds->cleaned_round < CCL_LL_CLEAN_PERIOD))
    return true;
  const uint64_t state = ccl_rounds_state(rounds);
  CCL_NO_UNROLL
  for (uint32_t meeting = 0; meeting < 2; meeting++) {
    if (meeting == 1)
      ccl_ll_clean(rounds->team, state + rounds->mesh->slots_offset,
                   2ULL * rounds->watch->ranks * rounds->mesh->slot_bytes, rounds->round);
    rounds->round++;
    if (!ccl_round_meet(rounds, true)) return false;
  }
  rounds->cleaned_round = rounds->round;
  if (rounds->team.index == 0)
    ccl_store_word(CCL_FIELD(state, ccl_track_state, cleaned_round), rounds->round);
  return true;
}

// Two CPU ranks trade slots every round, so they need only one set.
CCL_INLINE bool ccl_is_cpu_pair(const ccl_rounds *rounds) {
  return !CCL_GPU_CODE && rounds->watch->ranks == 2;
}

// Whether a message for one rank lies in the reader's arena, and not in the writer's.
CCL_INLINE bool ccl_round_pushes(const ccl_rounds *rounds) {
  return CCL_GPU_CODE || (rounds->round & (ccl_is_cpu_pair(rounds) ? 1 : 2)) != 0;
}

// Whether a message for all ranks is written only once.
CCL_INLINE bool ccl_round_publishes(const ccl_rounds *rounds) {
  return !CCL_GPU_CODE && !ccl_is_cpu_pair(rounds);
}

CCL_INLINE uint64_t ccl_round_slot_offset(const ccl_rounds *rounds, uint32_t index) {
  const uint32_t set = ccl_is_cpu_pair(rounds) ? 0 : (uint32_t)rounds->round & 1;
  return rounds->track_offset + rounds->mesh->slots_offset +
         (uint64_t)(set * rounds->watch->ranks + index) * rounds->mesh->slot_bytes;
}

// A slot for each rank, with `own_address` in this rank's place: side by side in this rank's arena
// if `local`, and else one in each rank's.
CCL_INLINE ccl_operands ccl_round_row(const ccl_rounds *rounds, bool local, uint64_t own_address) {
  const ccl_watch *const watch = rounds->watch;
  const uint64_t offset = local ? rounds->arenas[watch->rank] + ccl_round_slot_offset(rounds, 0)
                                : ccl_round_slot_offset(rounds, watch->rank);
  ccl_operands slots = ccl_operands_of(local ? NULL : rounds->arenas, offset, watch->ranks);
  slots.stride = local ? rounds->mesh->slot_bytes : 0;
  slots.row = true;
  slots.own = watch->rank;
  slots.own_address = own_address;
  slots.staged = ~0ULL;
  slots.flag = ccl_flag(rounds->protocol, watch, rounds->round);
  slots.first_rank = 0;
  return slots;
}

// A message of its own for each peer.
CCL_INLINE ccl_operands ccl_round_to_each(const ccl_rounds *rounds) {
  return ccl_round_row(rounds, !ccl_round_pushes(rounds), 0);
}

// What the peers sent with ccl_round_to_each.
CCL_INLINE ccl_operands ccl_round_from_each(const ccl_rounds *rounds, uint64_t own_address) {
  ccl_operands slots = ccl_round_row(rounds, ccl_round_pushes(rounds), own_address);
  slots.traded = true;
  return slots;
}

// The same message for every peer, and a plain copy at `own_address` unless that is 0.
CCL_INLINE ccl_operands ccl_round_to_all(const ccl_rounds *rounds, uint64_t own_address) {
  ccl_operands slots = ccl_round_row(rounds, !ccl_round_pushes(rounds), own_address);
  if (!ccl_round_publishes(rounds)) return slots;
  const uint32_t rank = rounds->watch->rank;
  slots.table = NULL;
  slots.offset = rounds->arenas[rank] + ccl_round_slot_offset(rounds, rank);
  slots.count = 2;
  slots.own = 1;
  return slots;
}

// What the peers sent with ccl_round_to_all.
CCL_INLINE ccl_operands ccl_round_from_all(const ccl_rounds *rounds, uint64_t own_address) {
  if (!ccl_round_publishes(rounds)) return ccl_round_from_each(rounds, own_address);
  ccl_operands slots = ccl_round_row(rounds, false, own_address);
  slots.offset = ccl_round_slot_offset(rounds, 0);
  slots.stride = rounds->mesh->slot_bytes;
  return slots;
}

#endif
