// Whole collectives inside your kernel, on a tile of 16-byte packs. The data never has to be in
// memory of yours: `before` makes each pack that is to be sent, and `after` takes each result.
//
// All threads of a team make a call together, and it ends in a barrier. The n-th call on a track
// meets the n-th of every other rank. False means that the comm has failed: return from the kernel,
// and ccl_comm_check says why.
#ifndef CCL_DEVICE_TILE_H
#define CCL_DEVICE_TILE_H

#include "tile_held.h"
#include "values.h"

#if CCL_GPU_CODE

// Each runs once for a pack, in the thread whose index in the team is `index` modulo its size, and
// in rising order within a part. `part` is a rank, or 0 where the tile has only one. They must not
// synchronise. Declare them CCL_INLINE, and they cost no call.
typedef ccl_pack ccl_pack_source(void *state, uint32_t part, uint32_t index);
typedef void ccl_pack_sink(void *state, uint32_t part, uint32_t index, ccl_pack pack);

typedef struct ccl_tile {
  ccl_team team;
  const ccl_fusion_view *view;
  ccl_protocol protocol; // The fusion's as a constant, or 0 to compile code for all.
  uint32_t track;
  uint32_t packs; // In one part.
  ccl_pack_source *before;
  ccl_pack_sink *after;
  void *state;    // For those two: each thread's own.
  uint32_t ranks; // The fusion's as a constant, which shortens the code, or 0.
} ccl_tile;

// A thread loads this many of its packs of one part at once, so that their trips to memory overlap.
#define CCL_TILE_DEPTH 4U

// It covers LL128's padding too.
#define CCL_FOR_PACKS(index, rounds, packs)                                           \
  CCL_NO_UNROLL                                                                       \
  for (uint32_t index = (rounds)->team.index; (index) < ccl_tile_span(rounds, packs); \
       (index) += (rounds)->team.size)

// The callbacks, which are spared the padding beyond a part's `packs`.
CCL_INLINE ccl_pack ccl_tile_make(ccl_tile tile, const ccl_rounds *rounds, uint32_t part,
                                  uint32_t index, uint32_t packs) {
  ccl_pack pack = {{0, 0, 0, 0}};
  if (rounds->protocol != CCL_PROTOCOL_LL128 || index < packs)
    pack = tile.before(tile.state, part, index);
  return pack;
}

CCL_INLINE void ccl_tile_take(ccl_tile tile, const ccl_rounds *rounds, uint32_t part,
                              uint32_t index, uint32_t packs, ccl_pack pack) {
  if (rounds->protocol != CCL_PROTOCOL_LL128 || index < packs)
    tile.after(tile.state, part, index, pack);
}

CCL_INLINE ccl_protocol ccl_tile_protocol(ccl_tile tile) {
  if (tile.protocol) return tile.protocol;
  const ccl_protocol own = tile.view->protocol;
  return ccl_is_flagged(own) ? own : CCL_PROTOCOL_SIMPLE;
}

// Starts a tile's first round, and puts the terms in LL128's tags. False if it cannot.
CCL_INLINE bool ccl_tile_open(ccl_tile tile, ccl_watch *watch, ccl_tile_terms terms,
                              ccl_rounds *rounds) {
  const ccl_fusion_view *const view = tile.view;
  const ccl_protocol protocol = ccl_tile_protocol(tile);
  const bool reduces = terms.collective == CCL_ALL_REDUCE || terms.collective == CCL_REDUCE_SCATTER;
  // Set on every path, or clang keeps the watch in scratch memory.
  rounds->watch = watch;
  if (!ccl_team_can_use(tile.team, watch, protocol) ||
      !ccl_tile_fits(view, protocol, tile.track, terms.packs) ||
      (reduces && !ccl_can_fold(watch, terms.type, terms.op, true)))
    return false;
  if (tile.ranks && tile.ranks != view->ranks)
    return ccl_refuse_use(watch, CCL_CAUSE_RANKS, tile.ranks, view->ranks);
  if (tile.ranks) watch->ranks = tile.ranks;
  if (protocol == CCL_PROTOCOL_LL128 && terms.collective == CCL_ALL_REDUCE)
    watch->hash = ccl_seal(0, ccl_tile_note(terms, terms.packs));
  *rounds = ccl_rounds_of(tile.team, watch, &view->mesh, protocol, tile.track);
  ccl_rounds_open(rounds);
  if (!ccl_rounds_refresh(rounds)) return false;
  rounds->round++;
  return true;
}

// With few ranks, a thread has the registers to load two packs of each at once.
CCL_INLINE bool ccl_tile_fold_packs(ccl_tile tile, const ccl_rounds *rounds, ccl_tile_terms terms,
                                    uint32_t fan) {
  const uint32_t depth = fan < CCL_GPU_FAN ? 2 : 1, ranks = rounds->watch->ranks;
  const uint32_t span = ccl_tile_span(rounds, tile.packs);
  CCL_NO_UNROLL
  for (uint32_t index = tile.team.index; index < span; index += depth * tile.team.size) {
    const uint32_t next = index + tile.team.size;
    const bool both = depth == 2 && next < span;
    ccl_pack packs[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
    if (!ccl_tile_load_all(rounds, index, both, packs, fan)) return false;
    ccl_tile_take(tile, rounds, 0, index, tile.packs, ccl_tile_fold(ranks, terms, packs, fan));
    if (both)
      ccl_tile_take(tile, rounds, 0, next, tile.packs,
                    ccl_tile_fold(ranks, terms, packs + fan, fan));
  }
  return true;
}

CCL_INLINE bool ccl_tile_fold_all(ccl_tile tile, const ccl_rounds *rounds, ccl_tile_terms terms) {
  return CCL_WITH_FAN(rounds->watch->ranks, ccl_tile_fold_packs, tile, rounds, terms);
}

// Hands `after` the first `count` packs of a part. `writer` is a rank, or CCL_NO_RANK for all.
CCL_INLINE bool ccl_tile_receive_part(ccl_tile tile, const ccl_rounds *rounds, uint32_t part,
                                      uint32_t writer, uint32_t count) {
  const ccl_operands slot = ccl_tile_slot(rounds, part, writer);
  const uint32_t span = ccl_tile_span(rounds, count);
  CCL_NO_UNROLL
  for (uint32_t first = tile.team.index; first < span; first += CCL_TILE_DEPTH * tile.team.size) {
    ccl_pack packs[CCL_TILE_DEPTH] = {{{0, 0, 0, 0}}};
    uint32_t awaited = 0;
    CCL_UNROLL
    for (uint32_t i = 0; i < CCL_TILE_DEPTH; i++)
      awaited |= (uint32_t)(first + i * tile.team.size < span) << i;
    if (!ccl_tile_load(rounds, NULL, slot, 1, CCL_TILE_DEPTH, first, awaited, packs)) return false;
    CCL_UNROLL
    for (uint32_t i = 0; i < CCL_TILE_DEPTH; i++)
      if (ccl_has_bit(awaited, i))
        ccl_tile_take(tile, rounds, part, first + i * tile.team.size, count, packs[i]);
  }
  return true;
}

// Folds the packs of round `first` that this rank owns, and sends them to all in round `second`,
// where the ranks fill part 0 between them.
CCL_INLINE bool ccl_tile_fold_own(ccl_tile tile, const ccl_rounds *first, const ccl_rounds *second,
                                  ccl_tile_terms terms, uint32_t fan) {
  const ccl_watch *const watch = first->watch;
  CCL_FOR_PACKS(index, first, tile.packs) {
    if (ccl_tile_owner(index, watch->ranks) != watch->rank) continue;
    ccl_pack packs[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
    if (!ccl_tile_load_all(first, index, false, packs, fan)) return false;
    ccl_tile_store_all(second, 0, index, ccl_tile_fold(watch->ranks, terms, packs, fan));
  }
  return true;
}

// With flags it needs no headers, since every rank has packs to send to every other.
CCL_INLINE bool ccl_tile_second_shot(ccl_tile tile, ccl_rounds *rounds, ccl_tile_terms terms) {
  const ccl_rounds first = *rounds;
  rounds->round++;
  const bool alive =
      CCL_WITH_FAN(first.watch->ranks, ccl_tile_fold_own, tile, &first, rounds, terms);
  if (rounds->protocol == CCL_PROTOCOL_SIMPLE && !ccl_round_meet(rounds, true)) return false;
  return alive && ccl_tile_receive_part(tile, rounds, 0, CCL_NO_RANK, tile.packs);
}

CCL_INLINE ccl_tile_terms ccl_all_reduce_terms(ccl_tile tile, ccl_type type, ccl_op op) {
  const bool all_own_some = tile.packs >= CCL_WAVE_LANES * tile.view->ranks;
  const ccl_tile_terms terms = {CCL_ALL_REDUCE, type, op, tile.view->two_shot && all_own_some,
                                tile.packs};
  return terms;
}

// `type` and `op` are constants, and the result has the bits that ccl_all_reduce would give.
// For a pre-multiplied sum, multiply in `before`.
CCL_INLINE bool ccl_tile_all_reduce(ccl_tile tile, ccl_type type, ccl_op op) {
  const ccl_tile_terms terms = ccl_all_reduce_terms(tile, type, op);
  ccl_watch watch = ccl_fusion_watch(tile.view);
  ccl_rounds rounds;
  if (!ccl_tile_open(tile, &watch, terms, &rounds)) return false;
  CCL_FOR_PACKS(index, &rounds, tile.packs) {
    const ccl_pack pack = ccl_tile_make(tile, &rounds, 0, index, tile.packs);
    if (terms.two_shot)
      ccl_tile_store(&rounds, ccl_tile_owner(index, watch.ranks), 1, watch.rank, index, pack);
    else
      ccl_tile_store_all(&rounds, watch.rank, index, pack);
  }
  if (!ccl_tile_meet(&rounds, terms, NULL, NULL)) return false;
  const bool alive = terms.two_shot ? ccl_tile_second_shot(tile, &rounds, terms)
                                    : ccl_tile_fold_all(tile, &rounds, terms);
  return ccl_tile_close(&rounds, alive);
}

// The same, and faster, on the `depth` packs that each thread holds in `held`: the results replace
// them. `depth` is a constant from 1 to 8, and the callbacks are not used. Held packs beyond
// `tile.packs` are padding, which may be reduced with zeros or with other ranks' padding.
CCL_INLINE bool ccl_tile_all_reduce_held(ccl_tile tile, ccl_type type, ccl_op op, ccl_pack *held,
                                         uint32_t depth) {
  CCL_FORGET(tile.team.index);
  CCL_FORGET(tile.team.size);
  CCL_FORGET(tile.track);
  CCL_FORGET(tile.packs);
  const ccl_hand hand = {held, depth};
  const ccl_tile_terms terms = ccl_all_reduce_terms(tile, type, op);
  ccl_watch watch = ccl_fusion_watch(tile.view);
  ccl_rounds rounds;
  if (depth < 1 || depth > CCL_GPU_FAN || tile.packs > depth * tile.team.size)
    return ccl_refuse_use(&watch, CCL_CAUSE_DEPTH, depth, tile.packs);
  return ccl_tile_open(tile, &watch, terms, &rounds) &&
         ccl_tile_close(&rounds, ccl_held_all_reduce(&rounds, terms, hand,
                                                     ccl_partners_of(&watch, tile.ranks)));
}

// Ranks start from different peers, so that no peer is everybody's first.
CCL_INLINE void ccl_tile_send_parts(ccl_tile tile, const ccl_rounds *rounds, const uint32_t *sent) {
  const uint32_t ranks = tile.view->ranks;
  CCL_NO_UNROLL
  for (uint32_t nth = 1; nth <= ranks; nth++) {
    const uint32_t part = tile.view->rank + nth - (tile.view->rank + nth < ranks ? 0 : ranks);
    const uint32_t packs = sent ? sent[part] : tile.packs;
    CCL_FOR_PACKS(index, rounds, packs)
    ccl_tile_store(rounds, part, 1, tile.view->rank, index,
                   ccl_tile_make(tile, rounds, part, index, packs));
  }
}

// A thread loads the same pack of every part at once, so that the trips to memory overlap.
CCL_INLINE bool ccl_tile_receive_parts(ccl_tile tile, const ccl_rounds *rounds) {
  CCL_FOR_PACKS(index, rounds, tile.packs) {
    ccl_pack packs[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
    if (!CCL_WITH_FAN(rounds->watch->ranks, ccl_tile_load_all, rounds, index, false, packs))
      return false;
    CCL_UNROLL
    for (uint32_t part = 0; part < CCL_GPU_FAN; part++)
      if (part < tile.view->ranks)
        ccl_tile_take(tile, rounds, part, index, tile.packs, packs[part]);
  }
  return true;
}

// `before` makes a part for each rank, and `after` takes this rank's, reduced.
CCL_INLINE bool ccl_tile_reduce_scatter(ccl_tile tile, ccl_type type, ccl_op op) {
  const ccl_tile_terms terms = {CCL_REDUCE_SCATTER, type, op, false, tile.packs};
  ccl_watch watch = ccl_fusion_watch(tile.view);
  ccl_rounds rounds;
  if (!ccl_tile_open(tile, &watch, terms, &rounds)) return false;
  ccl_tile_send_parts(tile, &rounds, NULL);
  return ccl_tile_meet(&rounds, terms, NULL, NULL) &&
         ccl_tile_close(&rounds, ccl_tile_fold_all(tile, &rounds, terms));
}

// `before` makes this rank's part, and `after` takes every rank's.
CCL_INLINE bool ccl_tile_all_gather(ccl_tile tile) {
  const ccl_tile_terms terms = {CCL_ALL_GATHER, CCL_UINT8, CCL_SUM, false, tile.packs};
  ccl_watch watch = ccl_fusion_watch(tile.view);
  ccl_rounds rounds;
  if (!ccl_tile_open(tile, &watch, terms, &rounds)) return false;
  CCL_FOR_PACKS(index, &rounds, tile.packs)
  ccl_tile_store_all(&rounds, tile.view->rank, index,
                     ccl_tile_make(tile, &rounds, 0, index, tile.packs));
  return ccl_tile_meet(&rounds, terms, NULL, NULL) &&
         ccl_tile_close(&rounds, ccl_tile_receive_parts(tile, &rounds));
}

// `before` makes a part for each rank, and `after` takes one from each.
CCL_INLINE bool ccl_tile_all_to_all(ccl_tile tile) {
  const ccl_tile_terms terms = {CCL_ALL_TO_ALL, CCL_UINT8, CCL_SUM, false, tile.packs};
  ccl_watch watch = ccl_fusion_watch(tile.view);
  ccl_rounds rounds;
  if (!ccl_tile_open(tile, &watch, terms, &rounds)) return false;
  ccl_tile_send_parts(tile, &rounds, NULL);
  return ccl_tile_meet(&rounds, terms, NULL, NULL) &&
         ccl_tile_close(&rounds, ccl_tile_receive_parts(tile, &rounds));
}

// The same, with `sent[r]` packs for rank r in place of `tile.packs`. The counts travel with the
// data: `received[r]` is set before `after` first runs. The team shares both arrays, and has passed
// a barrier since it last wrote the one or read the other.
CCL_INLINE bool ccl_tile_all_to_all_v(ccl_tile tile, const uint32_t *sent, uint32_t *received) {
  uint32_t most = 0;
  for (uint32_t part = 0; part < tile.view->ranks; part++)
    most = sent[part] > most ? sent[part] : most;
  const ccl_tile_terms terms = {CCL_ALL_TO_ALL_V, CCL_UINT8, CCL_SUM, false, most};
  ccl_watch watch = ccl_fusion_watch(tile.view);
  ccl_rounds rounds;
  if (!ccl_tile_open(tile, &watch, terms, &rounds)) return false;
  ccl_tile_send_parts(tile, &rounds, sent);
  if (!ccl_tile_meet(&rounds, terms, sent, received)) return false;
  bool alive = true;
  CCL_NO_UNROLL
  for (uint32_t part = 0; alive && part < tile.view->ranks; part++)
    alive = ccl_tile_receive_part(tile, &rounds, part, part, received[part]);
  return ccl_tile_close(&rounds, alive);
}

#endif
#endif
