// A GPU's partners are all ranks, seen from its own: itself, its sibling in the canonical tree, the
// sibling pair, and the sibling four. Every operator commutes, so folding in this order gives the
// canonical bits. Code that goes by partners has no condition on which rank is its own, and those
// conditions are most of a short call's instructions.
#ifndef CCL_DEVICE_PARTNERS_H
#define CCL_DEVICE_PARTNERS_H

#include "mesh.h"

#if CCL_GPU_CODE

typedef struct ccl_partners {
  uint32_t rank;
  uint32_t fan;     // A constant: 2, 4 or 8.
  uint32_t present; // Bit i: partner i is a rank of the comm.
} ccl_partners;

CCL_INLINE uint32_t ccl_partner(ccl_partners partners, uint32_t nth) {
  const uint32_t within = nth >= 4 ? 3 : nth >= 2 ? 1 : 0;
  return (partners.rank & ~within) ^ nth;
}

// `ranks` is the watch's as a constant, or 0. With 2, 4 or 8 no partner needs a condition.
CCL_INLINE ccl_partners ccl_partners_of(const ccl_watch *watch, uint32_t ranks) {
  const uint32_t fan = ranks == 0 || ranks > 4 ? CCL_GPU_FAN : ranks > 2 ? 4 : 2;
  ccl_partners partners = {watch->rank, fan, 1};
  CCL_UNROLL
  for (uint32_t i = 1; i < fan; i++)
    partners.present |= (uint32_t)(ranks == fan || ccl_partner(partners, i) < watch->ranks) << i;
  return partners;
}

CCL_INLINE uint32_t ccl_other_partners(ccl_partners partners) { return partners.present & ~1U; }

CCL_INLINE ccl_pack ccl_fold_partners(const ccl_fold *fold, const ccl_pack *packs,
                                      ccl_partners partners) {
  return ccl_fold_packs(fold, packs, partners.fan, ~partners.present, partners.fan);
}

// What the peers sent with ccl_round_to_each, by partner. `offsets` is room for the table.
CCL_INLINE ccl_operands ccl_round_from_partners(const ccl_rounds *rounds, ccl_partners partners,
                                                uint64_t *offsets) {
  ccl_operands slots = ccl_round_from_each(rounds, 0);
  CCL_UNROLL
  for (uint32_t i = 0; i < partners.fan; i++)
    offsets[i] = (uint32_t)(ccl_partner(partners, i) * rounds->mesh->slot_bytes);
  slots.table = offsets;
  slots.stride = 0;
  return slots;
}

#endif
#endif
