// A call so short that each thread of a GPU has one cell of each part. It sends the same messages
// as the general code in far fewer instructions, so each rank may choose for itself.
#ifndef CCL_DEVICE_SHORT_ROUND_H
#define CCL_DEVICE_SHORT_ROUND_H

#include "job.h"
#include "partners.h"

#if CCL_GPU_CODE

CCL_INLINE bool ccl_is_short(const ccl_rounds *rounds, const ccl_job *job) {
  return rounds->protocol == CCL_PROTOCOL_LL128 &&
         (job->input | job->output | job->bytes) % CCL_PACK_BYTES == 0 &&
         job->bytes <= (uint64_t)job->tracks * job->chunk_bytes &&
         job->chunk_bytes <=
             rounds->team.size / CCL_LINE_CELLS * ccl_line_payload_bytes(CCL_LINE_BYTES);
}

// Other folds are too long to repeat here.
CCL_INLINE bool ccl_is_plain_sum(const ccl_fold *fold) {
  return CCL_FOLD_IS_CONSTANT(fold) && fold->op == CCL_SUM;
}

// Copies if `fold` is NULL. Without `scatters`, a constant in a fold, every rank gets the same
// input.
CCL_INLINE bool ccl_short_round_among(ccl_rounds rounds, const ccl_job *job, const ccl_fold *fold,
                                      bool scatters, uint32_t ranks) {
  const ccl_partners partners = ccl_partners_of(rounds.watch, ranks);
  const uint32_t cell = rounds.team.index;
  const uint32_t part_bytes = (uint32_t)job->bytes, start = rounds.track * job->chunk_bytes;
  const uint32_t end = (uint32_t)ccl_min_u64(start + job->chunk_bytes, part_bytes);
  const ccl_operands none = ccl_plain_operand(0);
  ccl_move move = ccl_move_of(rounds.team, rounds.watch, CCL_PROTOCOL_LL128, none, none, 0, true);
  const uint32_t offset = start + ccl_data_offset(&move, cell);
  const bool holds_data = offset < end && !ccl_is_flag_cell(&move, cell);
  const bool travels =
      cell < CCL_LINE_CELLS || start + ccl_data_offset(&move, cell - cell % CCL_LINE_CELLS) < end;

  ccl_pack packs[CCL_GPU_FAN] = {{{0, 0, 0, 0}}};
  CCL_UNROLL
  for (uint32_t i = 0; i < partners.fan; i++)
    if (i > 0 && fold && !scatters)
      packs[i] = packs[0];
    else if (holds_data && ccl_has_bit(partners.present, i))
      packs[i] = ccl_load_pack(job->input +
                               (offset + ccl_partner(partners, i) * (scatters ? part_bytes : 0)));

  // Only now, or the loads above would wait for it.
  ccl_rounds_open(&rounds);
  rounds.round++;
  const ccl_operands to = ccl_round_to_each(&rounds);
  ccl_wave_sync();
  if (travels) {
    CCL_UNROLL
    for (uint32_t i = 1; i < partners.fan; i++)
      if (ccl_has_bit(partners.present, i))
        ccl_store_flagged(&move, ccl_listed_address(&to, ccl_partner(partners, i)), cell,
                          ccl_add_flag(&move, cell, to.flag, packs[i]));
  }

  uint64_t offsets[CCL_GPU_FAN];
  move.sources = ccl_round_from_partners(&rounds, partners, offsets);
  const bool alive = ccl_await_cells(&move, partners.fan, 1, cell, 0,
                                     travels ? ccl_other_partners(partners) : 0, packs);
  if (fold) packs[0] = ccl_fold_partners(fold, packs, partners);
  CCL_UNROLL
  for (uint32_t i = 0; i < (fold ? 1 : partners.fan); i++)
    if (alive && holds_data && ccl_has_bit(partners.present, i))
      ccl_store_pack(job->output + (offset + (fold ? 0 : ccl_partner(partners, i) * part_bytes)),
                     packs[i]);
  if (!ccl_team_all(rounds.team, alive)) return false;
  ccl_rounds_close(&rounds);
  return true;
}

CCL_INLINE bool ccl_short_round(ccl_rounds rounds, const ccl_job *job, const ccl_fold *fold,
                                bool scatters) {
  const uint32_t ranks = rounds.watch->ranks;
  return ranks == 2   ? ccl_short_round_among(rounds, job, fold, scatters, 2)
         : ranks == 4 ? ccl_short_round_among(rounds, job, fold, scatters, 4)
         : ranks == 8 ? ccl_short_round_among(rounds, job, fold, scatters, 8)
                      : ccl_short_round_among(rounds, job, fold, scatters, 0);
}

// Returns from an algorithm's function, if the call `qualifies` and is short.
#define CCL_TRY_SHORT_ROUND(qualifies, rounds, job, fold, scatters) \
  if (CCL_LIKELY((qualifies) && ccl_is_short(&(rounds), job)))      \
  return ccl_short_round(rounds, job, fold, scatters)

#else
#define CCL_TRY_SHORT_ROUND(qualifies, rounds, job, fold, scatters) (void)0
#endif
#endif
