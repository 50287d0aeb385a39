// The steps that collectives on a tile are made of. A rank's own packs can pass through a slot like
// everybody else's, so no step needs the user's data to be in memory.
#ifndef CCL_DEVICE_TILE_ROUNDS_H
#define CCL_DEVICE_TILE_ROUNDS_H

#include "fusion.h"
#include "misuse.h"
#include "tile_lines.h"

#if CCL_GPU_CODE

// What a header says: which collective this is, and how many packs follow.
typedef struct ccl_tile_terms {
  ccl_collective collective;
  ccl_type type;
  ccl_op op;
  bool two_shot;
  uint32_t packs;
} ccl_tile_terms;

// The first word is a call's signature as the host packs it, with the algorithm in its spare byte.
CCL_INLINE ccl_note ccl_tile_note(ccl_tile_terms terms, uint32_t packs) {
  const ccl_note note = {1 | (uint64_t)terms.collective << 8 | (uint64_t)terms.type << 16 |
                             (uint64_t)terms.op << 24 | (uint64_t)CCL_MEMORY_GPU << 32 |
                             (uint64_t)terms.two_shot << 40,
                         packs};
  return note;
}

CCL_INLINE ccl_signature ccl_tile_signature(uint64_t round, ccl_protocol protocol, uint64_t call,
                                            uint32_t packs) {
  const uint64_t algorithm = call >> 40 ? CCL_ALGORITHM_TWO_SHOT : CCL_ALGORITHM_ONE_SHOT;
  const uint64_t per_pack = CCL_PACK_BYTES / ccl_element_bytes((ccl_type)(call >> 16 & 0xff));
  const ccl_signature signature = {round, packs * per_pack, call,
                                   algorithm | (uint64_t)protocol << 8};
  return signature;
}

CCL_INLINE void ccl_tile_report(uint64_t board, uint64_t tally, uint32_t rank, uint32_t peer,
                                uint64_t round, ccl_protocol protocol, ccl_note own,
                                ccl_note other) {
  const ccl_watch watch = {board, tally, 0, 0, {0, 0, 0, 0}, rank, 0, 0};
  ccl_report_conflict(&watch, CCL_CAUSE_MISMATCH, peer,
                      ccl_tile_signature(round, protocol, own.first, (uint32_t)own.second),
                      ccl_tile_signature(round, protocol, other.first, (uint32_t)other.second));
}

// Out of line, and field by field, for the reason that ccl_look_around is.
CCL_COLD void ccl_tile_dispute(uint64_t board, uint64_t tally, uint32_t rank, uint32_t peer,
                               uint64_t round, ccl_protocol protocol, uint64_t call, uint32_t packs,
                               uint64_t other_call, uint32_t other_packs) {
  const ccl_note own = {call, packs}, other = {other_call, other_packs};
  ccl_tile_report(board, tally, rank, peer, round, protocol, own, other);
}

// Refuses a call that would leave its staging.
CCL_INLINE bool ccl_tile_fits(const ccl_fusion_view *view, ccl_protocol protocol, uint32_t track,
                              uint32_t packs) {
  if (CCL_LIKELY(protocol == view->protocol && track < view->tracks && packs <= view->tile_packs))
    return true;
  ccl_report_misuse(view->watch.board, view->watch.tally, view->rank, CCL_CAUSE_TILE, track, packs,
                    (uint32_t)protocol, view->tracks, view->tile_packs, (uint32_t)view->protocol);
  return false;
}

// A tile's terms, and the round in which they were posted, where no meeting has checked them.
typedef struct ccl_tile_claim {
  ccl_tile_terms terms;
  uint64_t round;
} ccl_tile_claim;

// Disputes a header that differs from the note, and returns a peer that has posted none, if any.
// `headers` is rank 0's in this rank's arena. It calls nothing, which would take scratch memory.
CCL_COLD uint32_t ccl_tile_audit(uint64_t board, uint64_t tally, uint32_t rank, uint32_t ranks,
                                 uint64_t headers, uint64_t round, uint64_t call, uint32_t packs) {
  const ccl_note own = {call, packs};
  uint32_t absent = CCL_NO_RANK;
  CCL_NO_UNROLL
  for (uint32_t peer = 0; peer < ranks; peer++) {
    const uint64_t header = headers + (uint64_t)peer * CCL_HEADER_BYTES;
    ccl_note heard = own;
    if (peer == rank) continue;
    // A peer that has all of a two-shot's results may have started its next tile.
    if (!ccl_header_arrived(header, round, &heard))
      absent = ccl_header_arrived(header, round + 2, &heard) ? absent : peer;
    else if (heard.first != call || heard.second != packs)
      ccl_tile_report(board, tally, rank, peer, round, CCL_PROTOCOL_LL128, own, heard);
  }
  return absent;
}

// Whom a slow wait for a claimed tile's data is waiting for.
CCL_INLINE uint32_t ccl_tile_find_absentee(ccl_rounds rounds, const ccl_tile_claim *claim) {
  const ccl_watch *const watch = rounds.watch;
  rounds.round = claim->round;
  return ccl_tile_audit(watch->board, watch->tally, watch->rank, watch->ranks,
                        ccl_round_header(&rounds, 0, watch->rank), claim->round,
                        ccl_tile_note(claim->terms, 0).first, claim->terms.packs);
}

// How many packs travel. LL128 pads a part to whole waves, which store and vote together.
CCL_INLINE uint32_t ccl_tile_span(const ccl_rounds *rounds, uint32_t packs) {
  const uint32_t unit = rounds->protocol == CCL_PROTOCOL_LL128 ? CCL_WAVE_LANES : 1;
  return (packs + unit - 1) / unit * unit;
}

// Who folds a pack in a two-shot. A wave's packs have one owner, and the skew gives different ones
// to the packs of a thread, which would have to fold them in turn.
CCL_INLINE uint32_t ccl_tile_owner(uint32_t index, uint32_t ranks) {
  const uint32_t run = index / CCL_WAVE_LANES;
  return (run + run / CCL_GPU_FAN) % ranks;
}

CCL_INLINE ccl_move ccl_tile_move(const ccl_rounds *rounds, ccl_operands sources) {
  return ccl_move_of(rounds->team, rounds->watch, rounds->protocol, sources, sources, 0, true);
}

// One of this rank's slots. `writer` is a rank, or CCL_NO_RANK for all.
CCL_INLINE ccl_operands ccl_tile_slot(const ccl_rounds *rounds, uint32_t part, uint32_t writer) {
  return ccl_slot_operand(rounds->arenas[rounds->watch->rank] + ccl_round_slot_offset(rounds, part),
                          ccl_flag(rounds->protocol, rounds->watch, rounds->round), writer);
}

// Stores a pack for `count` ranks from `first` on. `part` says in which slot: as a rule, this
// rank's.
CCL_INLINE void ccl_tile_store(const ccl_rounds *rounds, uint32_t first, uint32_t count,
                               uint32_t part, uint32_t index, ccl_pack pack) {
  const ccl_move move = ccl_tile_move(rounds, ccl_round_to_each(rounds));
  const ccl_flagged_cell flagged = ccl_add_flag(&move, index, move.sources.flag, pack);
  CCL_NO_UNROLL
  for (uint32_t nth = 0; nth < count; nth++) {
    const uint64_t slot = rounds->arenas[first + nth] + ccl_round_slot_offset(rounds, part);
    if (rounds->protocol == CCL_PROTOCOL_LL128)
      ccl_store_tile_line(&move, slot, rounds->mesh->slot_bytes, index, pack);
    else if (rounds->protocol == CCL_PROTOCOL_LL)
      ccl_store_flagged(&move, slot, index, flagged);
    else
      ccl_store_pack(slot + ccl_slot_offset(&move, index), pack);
  }
}

CCL_INLINE void ccl_tile_store_all(const ccl_rounds *rounds, uint32_t part, uint32_t index,
                                   ccl_pack pack) {
  ccl_tile_store(rounds, 0, rounds->watch->ranks, part, index, pack);
}

// Loads at once, for each bit i of `awaited`, packs[i]: from slot i % fan of `slots`, the
// (i / fan)th of this thread's packs from `index` on. `fan` and `depth` are constants. `claim` is
// NULL after a meeting.
CCL_INLINE bool ccl_tile_load(const ccl_rounds *rounds, const ccl_tile_claim *claim,
                              ccl_operands slots, uint32_t fan, uint32_t depth, uint32_t index,
                              uint32_t awaited, ccl_pack *packs) {
  const ccl_move move = ccl_tile_move(rounds, slots);
  if (rounds->protocol == CCL_PROTOCOL_LL)
    return ccl_await_cells(&move, fan, depth, index, 0, awaited, packs);
  if (rounds->protocol == CCL_PROTOCOL_SIMPLE) {
    CCL_UNROLL
    for (uint32_t i = 0; i < depth * fan; i++)
      if (ccl_has_bit(awaited, i))
        packs[i] = ccl_load_pack(ccl_listed_address(&slots, i % fan) +
                                 ccl_slot_offset(&move, index + i / fan * rounds->team.size));
    return true;
  }
  const ccl_watch *const watch = rounds->watch;
  // Two loops, so that only the inner keeps addresses in registers, and only the outer makes calls.
  for (ccl_wait wait = {0, 0};;) {
    CCL_FORGET(index);
    CCL_NO_UNROLL
    for (wait.polls = 0; wait.polls < watch->patience; wait.polls += CCL_POLL_COST) {
      if (CCL_LIKELY(ccl_poll_tile_lines(&move, rounds->mesh->slot_bytes, fan, depth, index,
                                         awaited, packs)))
        return true;
      ccl_relax();
    }
    const uint32_t writer = slots.count == 1 ? slots.first_rank : CCL_NO_RANK;
    if (!ccl_wave_all(
            ccl_wait_more(&wait, watch, claim ? ccl_tile_find_absentee(*rounds, claim) : writer)))
      return false;
  }
}

// Calls `function` with a constant last argument that is no smaller than `ranks`, since a wave
// spends as long on an absent rank's instructions as on a present one's. Generic folds are too
// large to inline three times, which the emulator does not do.
#if defined(CCL_ONLY_GENERIC_FOLDS) && !defined(CCL_TARGET_HEADER)
#define CCL_WITH_FAN(ranks, function, ...) function(__VA_ARGS__, CCL_GPU_FAN)
#else
#define CCL_WITH_FAN(ranks, function, ...)   \
  ((ranks) <= 2   ? function(__VA_ARGS__, 2) \
   : (ranks) <= 4 ? function(__VA_ARGS__, 4) \
                  : function(__VA_ARGS__, CCL_GPU_FAN))
#endif

// Every rank's pack at `index`, and with `both`, this thread's next ones after them. The last rank
// stands in for any that `fan` has over: with a condition on each load, nvcc runs out of
// predicates, and waits for the first before it starts the others.
CCL_INLINE bool ccl_tile_load_all(const ccl_rounds *rounds, uint32_t index, bool both,
                                  ccl_pack *packs, uint32_t fan) {
  ccl_operands slots = ccl_round_from_each(rounds, 0);
  uint64_t offsets[CCL_GPU_FAN];
  CCL_UNROLL
  for (uint32_t i = 0; i < fan; i++)
    offsets[i] = (uint32_t)((i < slots.count ? i : slots.count - 1) * slots.stride);
  slots.table = offsets;
  slots.stride = 0;
  const uint32_t row = (1U << fan) - 1;
  return ccl_tile_load(rounds, NULL, slots, fan, fan < CCL_GPU_FAN ? 2 : 1, index,
                       both ? row << fan | row : row, packs);
}

CCL_INLINE ccl_fold ccl_tile_fold_of(uint32_t ranks, ccl_tile_terms terms) {
  const ccl_fold fold = {terms.type, terms.op, true, terms.op == CCL_AVERAGE ? ranks : 0,
                         0,          NULL,     NULL};
  return fold;
}

// Every rank's pack, combined in the canonical order.
CCL_INLINE ccl_pack ccl_tile_fold(uint32_t ranks, ccl_tile_terms terms, const ccl_pack *packs,
                                  uint32_t fan) {
  const ccl_fold fold = ccl_tile_fold_of(ranks, terms);
  return ccl_fold_packs(&fold, packs, ranks, 0, fan);
}

// A header's tag is its round alone, so that one with other terms still arrives.
CCL_INLINE void ccl_tile_post(const ccl_rounds *rounds, ccl_tile_terms terms,
                              const uint32_t *sent) {
  const ccl_watch *const watch = rounds->watch;
  const bool fences = rounds->protocol == CCL_PROTOCOL_SIMPLE;
  if (fences) ccl_team_gather_stores(rounds->team, true);
  CCL_NO_UNROLL
  for (uint32_t peer = rounds->team.index; peer < watch->ranks; peer += rounds->team.size)
    if (peer != watch->rank)
      ccl_header_post(ccl_round_header(rounds, watch->rank, peer), rounds->round,
                      ccl_tile_note(terms, sent ? sent[peer] : terms.packs), fences);
}

// Swaps headers with every rank, checks them, and ends in a barrier. With `sent` and `received`,
// which the team shares, the ranks may differ in how many packs they send.
CCL_INLINE bool ccl_tile_meet(const ccl_rounds *rounds, ccl_tile_terms terms, const uint32_t *sent,
                              uint32_t *received) {
  const ccl_watch *const watch = rounds->watch;
  const ccl_team team = rounds->team;
  ccl_tile_post(rounds, terms, sent);
  bool alive = true;
  CCL_NO_UNROLL
  for (uint32_t peer = team.index; alive && peer < watch->ranks; peer += team.size) {
    const ccl_note own = ccl_tile_note(terms, sent ? sent[peer] : terms.packs);
    ccl_note heard = own;
    ccl_wait wait = {0, 0};
    while (alive && peer != watch->rank &&
           !ccl_header_arrived(ccl_round_header(rounds, peer, watch->rank), rounds->round, &heard))
      alive = ccl_wait_more(&wait, watch, peer);
    if (received) received[peer] = alive ? (uint32_t)heard.second : 0;
    if (CCL_LIKELY(!alive || (heard.first == own.first && (sent || heard.second == own.second))))
      continue;
    ccl_tile_dispute(watch->board, watch->tally, watch->rank, peer, rounds->round, rounds->protocol,
                     own.first, (uint32_t)own.second, heard.first, (uint32_t)heard.second);
    alive = false;
  }
  return ccl_team_all(team, alive);
}

// Every thread has read the counter before the meeting, and will read it next after this barrier.
CCL_INLINE bool ccl_tile_close(const ccl_rounds *rounds, bool alive) {
  ccl_rounds_close(rounds);
  return ccl_team_all(rounds->team, alive);
}

#endif
#endif
