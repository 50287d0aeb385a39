// The all-reduce of packs that threads hold in registers. A rank's own packs stay there, and under
// LL128 nothing waits for a header. Its messages are those of ccl_tile_all_reduce.
#ifndef CCL_DEVICE_TILE_HELD_H
#define CCL_DEVICE_TILE_HELD_H

#include "partners.h"
#include "tile_rounds.h"

#if CCL_GPU_CODE

// A thread's packs: the n-th has the index `team.index + n * team.size`.
typedef struct ccl_hand {
  ccl_pack *packs;
  uint32_t depth; // A constant, from 1 to CCL_GPU_FAN.
} ccl_hand;

// Between values, word by word: a choice between lvalues may move them to scratch memory.
CCL_INLINE ccl_pack ccl_pick_pack(bool first, ccl_pack a, ccl_pack b) {
  CCL_UNROLL
  for (uint32_t i = 0; i < 4; i++) b.words[i] = first ? a.words[i] + 0U : b.words[i] + 0U;
  return b;
}

// These two serve where `nth` is no constant.
CCL_INLINE ccl_pack ccl_hand_get(ccl_hand hand, uint32_t nth) {
  ccl_pack pack = hand.packs[0];
  CCL_UNROLL
  for (uint32_t i = 1; i < hand.depth; i++) pack = ccl_pick_pack(i == nth, hand.packs[i], pack);
  return pack;
}

CCL_INLINE void ccl_hand_set(ccl_hand hand, uint32_t nth, ccl_pack pack) {
  CCL_UNROLL
  for (uint32_t i = 0; i < hand.depth; i++)
    hand.packs[i] = ccl_pick_pack(i == nth, pack, hand.packs[i]);
}

CCL_INLINE uint32_t ccl_hand_index(const ccl_rounds *rounds, uint32_t nth) {
  return rounds->team.index + nth * rounds->team.size;
}

// Under LL128, a wave's threads all get the same answer.
CCL_INLINE bool ccl_held_travels(const ccl_rounds *rounds, ccl_tile_terms terms, uint32_t nth) {
  return ccl_hand_index(rounds, nth) < ccl_tile_span(rounds, terms.packs);
}

CCL_INLINE void ccl_held_share(const ccl_rounds *rounds, uint32_t part, uint32_t nth, ccl_pack pack,
                               ccl_partners partners) {
  CCL_UNROLL
  for (uint32_t i = 1; i < partners.fan; i++)
    if (ccl_has_bit(partners.present, i))
      ccl_tile_store(rounds, ccl_partner(partners, i), 1, part, ccl_hand_index(rounds, nth), pack);
}

// Under LL128 the terms are in every tag, so the headers only explain a wait that does not end.
// An empty tile has no tags.
CCL_INLINE bool ccl_held_announce(const ccl_rounds *rounds, ccl_tile_terms terms) {
  if (rounds->protocol != CCL_PROTOCOL_LL128 || CCL_UNLIKELY(terms.packs == 0))
    return ccl_tile_meet(rounds, terms, NULL, NULL);
  ccl_tile_post(rounds, terms, NULL);
  ccl_team_sync(rounds->team);
  return true;
}

// Folds the partners' packs into a batch of `hand`, from its `first` on. The hand's own first is
// this thread's `nth`.
CCL_INLINE bool ccl_held_fold(const ccl_rounds *rounds, const ccl_tile_claim *claim, ccl_hand hand,
                              uint32_t first, uint32_t nth, ccl_partners partners) {
  const ccl_fold fold = ccl_tile_fold_of(rounds->watch->ranks, claim->terms);
  const uint32_t room = CCL_GPU_FAN / partners.fan, batch = hand.depth < room ? hand.depth : room;
  uint32_t awaited = 0;
  CCL_UNROLL
  for (uint32_t i = 0; i < batch; i++)
    if (first + i < hand.depth) awaited |= ccl_other_partners(partners) << i * partners.fan;
  uint64_t offsets[CCL_GPU_FAN];
  ccl_pack packs[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
  if (!ccl_tile_load(rounds, claim, ccl_round_from_partners(rounds, partners, offsets),
                     partners.fan, batch, ccl_hand_index(rounds, nth + first), awaited, packs))
    return false;
  CCL_UNROLL
  for (uint32_t i = 0; i < batch; i++) {
    if (first + i >= hand.depth) continue;
    ccl_pack *const terms = packs + (size_t)i * partners.fan;
    terms[0] = hand.packs[first + i];
    hand.packs[first + i] = ccl_fold_partners(&fold, terms, partners);
  }
  return true;
}

// One pack, where `nth` is no constant.
CCL_INLINE bool ccl_held_fold_one(const ccl_rounds *rounds, const ccl_tile_claim *claim,
                                  ccl_hand hand, uint32_t nth, ccl_partners partners) {
  ccl_pack pack = ccl_hand_get(hand, nth);
  const ccl_hand one = {&pack, 1};
  if (!ccl_held_fold(rounds, claim, one, 0, nth, partners)) return false;
  ccl_hand_set(hand, nth, pack);
  return true;
}

CCL_INLINE bool ccl_held_one_shot(ccl_rounds *rounds, ccl_tile_terms terms, ccl_hand hand,
                                  ccl_partners partners) {
  const ccl_tile_claim claim = {terms, rounds->round};
  CCL_UNROLL
  for (uint32_t nth = 0; nth < hand.depth; nth++)
    if (ccl_held_travels(rounds, terms, nth))
      ccl_held_share(rounds, rounds->watch->rank, nth, hand.packs[nth], partners);
  if (!ccl_held_announce(rounds, terms)) return false;
  // A condition on each pack of a batch would spill registers. The widest fan has no batches.
  if (partners.fan < CCL_GPU_FAN &&
      CCL_UNLIKELY(!ccl_held_travels(rounds, terms, hand.depth - 1))) {
    CCL_NO_UNROLL
    for (uint32_t nth = 0; ccl_held_travels(rounds, terms, nth); nth++)
      if (!ccl_held_fold_one(rounds, &claim, hand, nth, partners)) return false;
    return true;
  }
  CCL_UNROLL
  for (uint32_t first = 0; first < hand.depth; first += CCL_GPU_FAN / partners.fan)
    if (ccl_held_travels(rounds, terms, first) &&
        !ccl_held_fold(rounds, &claim, hand, first, 0, partners))
      return false;
  return true;
}

// Replaces the packs that other ranks own by those ranks' results.
CCL_INLINE bool ccl_held_collect(const ccl_rounds *rounds, const ccl_tile_claim *claim,
                                 ccl_hand hand) {
  const ccl_watch *const watch = rounds->watch;
  uint32_t awaited = 0;
  CCL_UNROLL
  for (uint32_t nth = 0; nth < hand.depth; nth++)
    if (ccl_held_travels(rounds, claim->terms, nth) &&
        ccl_tile_owner(ccl_hand_index(rounds, nth), watch->ranks) != watch->rank)
      awaited |= 1U << nth;
  return ccl_tile_load(rounds, claim, ccl_tile_slot(rounds, 0, CCL_NO_RANK), 1, hand.depth,
                       rounds->team.index, awaited, hand.packs);
}

CCL_INLINE bool ccl_held_two_shot(ccl_rounds *rounds, ccl_tile_terms terms, ccl_hand hand,
                                  ccl_partners partners) {
  const ccl_tile_claim claim = {terms, rounds->round};
  const ccl_rounds first = *rounds;
  const uint32_t rank = rounds->watch->rank, ranks = rounds->watch->ranks;
  CCL_UNROLL
  for (uint32_t nth = 0; nth < hand.depth; nth++) {
    const uint32_t index = ccl_hand_index(rounds, nth), owner = ccl_tile_owner(index, ranks);
    if (ccl_held_travels(rounds, terms, nth) && owner != rank)
      ccl_tile_store(&first, owner, 1, rank, index, hand.packs[nth]);
  }
  if (!ccl_held_announce(&first, terms)) return false;
  rounds->round++;
  bool alive = true;
  CCL_NO_UNROLL
  for (uint32_t nth = 0; nth < hand.depth && ccl_held_travels(rounds, terms, nth); nth++) {
    if (ccl_tile_owner(ccl_hand_index(rounds, nth), ranks) != rank) continue;
    alive = ccl_held_fold_one(&first, &claim, hand, nth, partners);
    if (!alive) break;
    ccl_held_share(rounds, 0, nth, ccl_hand_get(hand, nth), partners);
  }
  // The other waves wait at a barrier, since their polls would slow the owners.
  alive = rounds->protocol == CCL_PROTOCOL_SIMPLE ? ccl_round_meet(rounds, true)
                                                  : ccl_team_all(rounds->team, alive);
  return alive && ccl_held_collect(rounds, &claim, hand);
}

CCL_INLINE bool ccl_held_all_reduce(ccl_rounds *rounds, ccl_tile_terms terms, ccl_hand hand,
                                    ccl_partners partners) {
  return terms.two_shot ? ccl_held_two_shot(rounds, terms, hand, partners)
                        : ccl_held_one_shot(rounds, terms, hand, partners);
}

#endif
#endif
