// A move on a GPU. Cell c of a message belongs to thread c modulo the team's size, so a thread
// that reads a buffer in one move may overwrite it in the next.
#ifndef CCL_DEVICE_MOVE_PACKS_H
#define CCL_DEVICE_MOVE_PACKS_H

#include "cell.h"

#if CCL_GPU_CODE

// One loop over part of a message. All but the range are constants.
typedef struct ccl_pass {
  uint32_t first_cell, end_cell;
  uint32_t fan;   // No fewer than the sources.
  uint32_t depth; // Cells that a thread has in flight; fan * depth is at most CCL_GPU_FAN.
  bool ragged;    // Plain operands may be unaligned, or end inside a pack.
  bool copies;
} ccl_pass;

CCL_INLINE bool ccl_holds_data(const ccl_move *move, ccl_pass pass, uint32_t cell) {
  if (cell >= pass.end_cell || ccl_is_flag_cell(move, cell)) return false;
  return move->protocol != CCL_PROTOCOL_LL128 || ccl_data_offset(move, cell) < move->bytes;
}

CCL_INLINE bool ccl_has_flags(const ccl_move *move, const ccl_operands *operands, uint32_t index) {
  return ccl_is_flagged(move->protocol) && ccl_operand_is_slot(operands, index);
}

CCL_INLINE uint64_t ccl_plane_address(const ccl_move *move, const ccl_operands *operands,
                                      uint32_t index, uint32_t plane) {
  const uint32_t plane_bytes =
      ccl_operand_is_slot(operands, index) ? move->slot_plane_bytes : move->plain_plane_bytes;
  return ccl_operand_address(operands, index) + (uint64_t)plane * plane_bytes;
}

// Accumulators are padded to whole packs; users' buffers are not.
CCL_INLINE uint32_t ccl_ragged_bytes(const ccl_move *move, bool wide, uint32_t offset) {
  return wide ? CCL_PACK_BYTES : ccl_clip(offset, CCL_PACK_BYTES, move->bytes);
}

CCL_INLINE void ccl_load_cell(const ccl_move *move, ccl_pass pass, uint64_t base, bool wide,
                              uint32_t cell, ccl_pack *pack) {
  if (!ccl_holds_data(move, pass, cell)) return;
  const uint32_t offset = ccl_data_offset(move, cell);
  if (pass.ragged)
    *pack = ccl_load_ragged(base + offset, ccl_ragged_bytes(move, wide, offset));
  else
    *pack = move->sources.passing ? ccl_load_passing(base + offset) : ccl_load_pack(base + offset);
}

CCL_INLINE void ccl_store_cell(const ccl_move *move, ccl_pass pass, uint64_t base, bool wide,
                               uint32_t cell, ccl_pack pack) {
  if (!ccl_holds_data(move, pass, cell)) return;
  const uint32_t offset = ccl_data_offset(move, cell);
  if (pass.ragged)
    ccl_store_ragged(base + offset, ccl_ragged_bytes(move, wide, offset), pack);
  else if (move->destinations.passing)
    ccl_store_passing(base + offset, pack);
  else
    ccl_store_pack(base + offset, pack);
}

// A row's one plain operand fills every place, and its slots then fill theirs.
CCL_INLINE bool ccl_load_row(const ccl_move *move, ccl_pass pass, uint32_t cell, ccl_pack *packs) {
  ccl_load_cell(move, pass, move->sources.own_address, false, cell, packs);
  CCL_UNROLL
  for (uint32_t i = 1; i < pass.fan; i++) packs[i] = packs[0];
  return ccl_await_cells(move, pass.fan, 1, cell, 0,
                         cell < pass.end_cell ? ccl_row_slots(&move->sources) : 0, packs);
}

// Elements are loaded once, with plane 0; accumulators for each plane.
CCL_INLINE bool ccl_load_sources(const ccl_move *move, ccl_pass pass, uint32_t first,
                                 uint32_t plane, ccl_pack *packs) {
  const ccl_operands *const from = &move->sources;
  if (from->row && ccl_is_flagged(move->protocol)) return ccl_load_row(move, pass, first, packs);
  uint32_t awaited = 0;
  CCL_UNROLL
  for (uint32_t i = 0; i < pass.depth * pass.fan; i++) {
    const uint32_t source = i % pass.fan;
    const uint32_t cell = first + i / pass.fan * move->team.size;
    const bool wide = ccl_has_bit(from->wide, source);
    if (source >= from->count || (plane > 0 && !wide)) continue;
    if (ccl_has_flags(move, from, source))
      awaited |= (uint32_t)(cell < pass.end_cell) << i;
    else
      ccl_load_cell(move, pass, ccl_plane_address(move, from, source, plane), wide, cell,
                    &packs[i]);
  }
  return !ccl_is_flagged(move->protocol) || !from->staged ||
         ccl_await_cells(move, pass.fan, pass.depth, first, plane, awaited, packs);
}

CCL_INLINE void ccl_store_row(const ccl_move *move, ccl_pass pass, uint32_t cell, ccl_pack result) {
  const ccl_operands *const to = &move->destinations;
  const uint32_t slots = cell < pass.end_cell ? ccl_row_slots(to) : 0;
  const ccl_flagged_cell flagged = ccl_add_flag(move, cell, to->flag, result);
  if (move->protocol == CCL_PROTOCOL_LL128) ccl_wave_sync();
  CCL_UNROLL
  for (uint32_t i = 0; i < (pass.copies ? CCL_GPU_FAN : pass.fan); i++)
    if (ccl_has_bit(slots, i)) ccl_store_flagged(move, ccl_listed_address(to, i), cell, flagged);
  if (to->own_address) ccl_store_cell(move, pass, to->own_address, false, cell, result);
}

CCL_INLINE void ccl_store_operand(const ccl_move *move, ccl_pass pass, uint32_t index,
                                  uint32_t first, bool wide, uint32_t plane,
                                  const ccl_pack *results) {
  const ccl_operands *const to = &move->destinations;
  const uint64_t base = ccl_plane_address(move, to, index, plane);
  if (ccl_has_bit(to->wide, index) != wide || base == 0) return;
  CCL_UNROLL
  for (uint32_t i = 0; i < pass.depth; i++) {
    const uint32_t cell = first + i * move->team.size;
    if (!ccl_has_flags(move, to, index)) {
      ccl_store_cell(move, pass, base, wide, cell, results[i]);
      continue;
    }
    const ccl_flagged_cell flagged =
        ccl_add_flag(move, cell, ccl_operand_flag(to, index), results[i]);
    if (move->protocol == CCL_PROTOCOL_LL128) ccl_wave_sync();
    if (cell < pass.end_cell) ccl_store_flagged(move, base, cell, flagged);
  }
}

// Stores to the destinations that hold accumulators, or to those that hold elements. A lone wave
// runs about 300 instructions a microsecond, so the shapes that small calls take are unrolled.
CCL_INLINE void ccl_store_results(const ccl_move *move, ccl_pass pass, uint32_t first, bool wide,
                                  uint32_t plane, const ccl_pack *results) {
  const ccl_operands *const to = &move->destinations;
  if (to->row && ccl_is_flagged(move->protocol)) {
    ccl_store_row(move, pass, first, results[0]);
  } else if (pass.ragged || pass.copies || move->interpreted) {
    CCL_NO_UNROLL
    for (uint32_t i = 0; i < to->count; i++)
      ccl_store_operand(move, pass, i, first, wide, plane, results);
  } else {
    CCL_UNROLL
    for (uint32_t i = 0; i < pass.fan; i++)
      if (i < to->count) ccl_store_operand(move, pass, i, first, wide, plane, results);
  }
}

CCL_INLINE bool ccl_reduce_plane(const ccl_move *move, const ccl_fold *fold, ccl_pass pass,
                                 uint32_t first, uint32_t plane, ccl_pack *packs,
                                 ccl_pack *results) {
  if (plane > 0 && move->sources.wide && !ccl_load_sources(move, pass, first, plane, packs))
    return false;
  ccl_pack sums[CCL_GPU_FAN];
  CCL_UNROLL
  for (uint32_t i = 0; i < pass.depth; i++) {
    sums[i] = ccl_fold_plane(fold, packs + (size_t)i * pass.fan, move->sources.count, 0, pass.fan,
                             move->sources.wide, plane);
    results[i] = ccl_append_plane(CCL_FOLD_TYPE(fold), results[i], sums[i]);
  }
  if (move->destinations.wide) ccl_store_results(move, pass, first, true, plane, sums);
  return true;
}

CCL_INLINE bool ccl_copy_pass(const ccl_move *move, ccl_pass pass) {
  const uint32_t end = pass.end_cell + ccl_overrun_cells(move);
  CCL_NO_UNROLL
  for (uint32_t first = pass.first_cell + move->team.index; first < end;
       first += pass.depth * move->team.size) {
    ccl_pack packs[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
    if (!ccl_load_sources(move, pass, first, 0, packs)) return false;
    ccl_store_results(move, pass, first, false, 0, packs);
  }
  return true;
}

CCL_INLINE bool ccl_reduce_pass(const ccl_move *move, const ccl_fold *fold, ccl_pass pass) {
  const uint32_t end = pass.end_cell + ccl_overrun_cells(move);
  const uint32_t planes = ccl_widening(CCL_FOLD_TYPE(fold));
  CCL_NO_UNROLL
  for (uint32_t first = pass.first_cell + move->team.index; first < end;
       first += pass.depth * move->team.size) {
    ccl_pack packs[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
    ccl_pack results[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
    if (!ccl_load_sources(move, pass, first, 0, packs)) return false;
    if (CCL_FOLD_IS_CONSTANT(fold)) {
      CCL_UNROLL
      for (uint32_t plane = 0; plane < planes; plane++)
        if (!ccl_reduce_plane(move, fold, pass, first, plane, packs, results)) return false;
    } else {
      CCL_NO_UNROLL
      for (uint32_t plane = 0; plane < planes; plane++)
        if (!ccl_reduce_plane(move, fold, pass, first, plane, packs, results)) return false;
    }
    ccl_store_results(move, pass, first, false, 0, results);
  }
  return true;
}

// How many cells, from the first, need no care at their edges.
CCL_INLINE uint32_t ccl_bulk_cells(const ccl_move *move) {
  if (!move->aligned || move->bytes == 0) return 0;
  const uint32_t cells = ccl_cells_of(move, move->bytes);
  if (CCL_LIKELY(move->bytes % CCL_PACK_BYTES == 0)) return cells;
  return (cells - 1) / move->team.size * move->team.size;
}

// As deep as the registers allow. Flagged messages are short, and LL's are twice their size.
CCL_INLINE ccl_pass ccl_bulk_pass(const ccl_move *move, uint32_t fan, bool copies) {
  uint32_t depth = CCL_GPU_FAN / fan;
  if (ccl_is_flagged(move->protocol)) depth = copies && !move->destinations.row ? depth / 2 : 1;
  const ccl_pass pass = {0, ccl_bulk_cells(move), fan, depth, false, copies};
  return pass;
}

CCL_INLINE bool ccl_move_copy(const ccl_move *move) {
  const ccl_pass bulk = ccl_bulk_pass(move, 1, true);
  const ccl_pass rest = {bulk.end_cell, ccl_cells_of(move, move->bytes), 1, 1, true, true};
  if (!ccl_copy_pass(move, bulk)) return false;
  return CCL_LIKELY(rest.first_cell == rest.end_cell) || ccl_copy_pass(move, rest);
}

CCL_INLINE bool ccl_move_fold(const ccl_move *move, const ccl_fold *fold) {
  ccl_pass rest = {0, ccl_cells_of(move, move->bytes), CCL_GPU_FAN, 1, true, false};
  if (CCL_FOLD_IS_CONSTANT(fold) && (move->sources.count <= 2 || !move->interpreted)) {
    const uint32_t count = move->sources.count;
    bool done = false;
    if (count <= 2)
      done = ccl_reduce_pass(move, fold, ccl_bulk_pass(move, 2, false));
    else if (count <= 4)
      done = ccl_reduce_pass(move, fold, ccl_bulk_pass(move, 4, false));
    else
      done = ccl_reduce_pass(move, fold, ccl_bulk_pass(move, 8, false));
    rest.first_cell = ccl_bulk_cells(move);
    if (CCL_LIKELY(!done || rest.first_cell == rest.end_cell)) return done;
  }
  return ccl_reduce_pass(move, fold, rest);
}

#endif
#endif
