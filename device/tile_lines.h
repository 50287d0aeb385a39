// LL128 for tiles, in which every lane has a pack to send. The last lane of a line gives up half of
// its pack to the tag, and sends that half, with the tag again, in a cell at the slot's far end.
#ifndef CCL_DEVICE_TILE_LINES_H
#define CCL_DEVICE_TILE_LINES_H

#include "cell.h"

#if CCL_GPU_CODE

CCL_INLINE uint32_t ccl_spill_offset(uint32_t slot_bytes, uint32_t index) {
  return slot_bytes - CCL_PACK_BYTES * (index / CCL_LINE_CELLS + 1);
}

// A whole wave calls this.
CCL_INLINE void ccl_store_tile_line(const ccl_move *move, uint64_t slot, uint32_t slot_bytes,
                                    uint32_t index, ccl_pack pack) {
  const uint64_t tag = move->sources.flag;
  const ccl_flagged_cell flagged = ccl_add_flag(move, index, tag, pack);
  ccl_wave_sync();
  ccl_store_flagged(move, slot, index, flagged);
  if (ccl_is_flag_cell(move, move->team.index))
    ccl_store_whole(slot + ccl_spill_offset(slot_bytes, index),
                    ccl_pack_of_halves(ccl_pack_half(pack, 1), tag));
}

// A line's lanes share the spills out, since its last has no registers for them all.
#define CCL_LANE_SPILLS (CCL_GPU_FAN / CCL_LINE_CELLS)

// Loads this lane's share of the spills of the cells that ccl_poll_cells would load. Any other
// holds the tag.
CCL_INLINE void ccl_load_spills(const ccl_move *move, uint32_t slot_bytes, uint32_t fan,
                                uint32_t depth, uint32_t first, uint32_t awaited,
                                ccl_pack *spills) {
  const ccl_operands *const slots = &move->sources;
  const uint32_t lane = move->team.index % CCL_LINE_CELLS;
  CCL_UNROLL
  for (uint32_t start = 0; start < depth * fan; start += CCL_LINE_CELLS) {
    const uint32_t own = start + lane;
    uint32_t offset = 0;
    CCL_UNROLL
    for (uint32_t i = 0; i < fan; i++)
      offset = ccl_select(own % fan == i, (uint32_t)(ccl_listed_address(slots, i) - slots->offset),
                          offset);
    offset += ccl_spill_offset(slot_bytes, first + own / fan * move->team.size);
    ccl_pack spill = ccl_pack_of_halves(0, slots->flag);
    if (ccl_has_bit(awaited, own)) spill = ccl_load_whole(slots->offset + offset);
    spills[start / CCL_LINE_CELLS] = spill;
  }
}

// As ccl_poll_cells, for a whole wave, which all get the same answer.
CCL_INLINE bool ccl_poll_tile_lines(const ccl_move *move, uint32_t slot_bytes, uint32_t fan,
                                    uint32_t depth, uint32_t first, uint32_t awaited,
                                    ccl_pack *packs) {
  ccl_pack spills[CCL_LANE_SPILLS];
  ccl_load_spills(move, slot_bytes, fan, depth, first, awaited, spills);
  ccl_wave_sync();
  ccl_pack lines[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
  bool arrived = ccl_poll_cells(move, fan, depth, first, 0, awaited, lines);
  CCL_UNROLL
  for (uint32_t start = 0; start < depth * fan; start += CCL_LINE_CELLS)
    arrived &= ccl_pack_half(spills[start / CCL_LINE_CELLS], 1) == move->sources.flag;
  if (CCL_UNLIKELY(!ccl_wave_all(arrived))) return false;
  const uint32_t line = move->team.index - move->team.index % CCL_LINE_CELLS;
  CCL_UNROLL
  for (uint32_t i = 0; i < depth * fan; i++) {
    if (!ccl_has_bit(awaited, i)) continue;
    packs[i] = lines[i];
    CCL_UNROLL
    for (uint32_t word = 0; word < 2; word++) {
      const uint32_t spilled =
          ccl_wave_shuffle(spills[i / CCL_LINE_CELLS].words[word], line + i % CCL_LINE_CELLS);
      if (ccl_is_flag_cell(move, move->team.index)) packs[i].words[2 + word] = spilled;
    }
  }
  return true;
}

#endif
#endif
