// The other collectives, staged on a mesh. Each tile takes one round, in which every part goes
// straight to the ranks that need it.
#ifndef CCL_DEVICE_PARTS_H
#define CCL_DEVICE_PARTS_H

#include "mesh_job.h"

CCL_INLINE ccl_move ccl_parts_move(const ccl_rounds *rounds, const ccl_job *job,
                                   ccl_operands sources, ccl_operands destinations,
                                   uint64_t offset) {
  ccl_move move = ccl_round_move(rounds, job, sources, destinations, offset);
  if (sources.parts || destinations.parts)
    move.aligned = move.aligned && job->bytes % CCL_PACK_BYTES == 0;
  return move;
}

CCL_INLINE ccl_operands ccl_root_slot(const ccl_job *job, ccl_operands row) {
  return ccl_slot_operand(ccl_listed_address(&row, job->root), row.flag, job->root);
}

CCL_INLINE void ccl_send_parts(const ccl_rounds *rounds, const ccl_job *job, uint64_t offset) {
  const ccl_move send =
      ccl_parts_move(rounds, job, ccl_part_operands(job->input + offset, job->bytes),
                     ccl_round_to_each(rounds), offset);
  ccl_deal(&send);
}

CCL_INLINE void ccl_send_to_root(const ccl_rounds *rounds, const ccl_job *job, uint64_t offset) {
  const ccl_move send = ccl_parts_move(rounds, job, ccl_plain_operand(job->input + offset),
                                       ccl_root_slot(job, ccl_round_to_each(rounds)), offset);
  ccl_move_copy(&send);
}

// A mesh needs every rank to hear from every other in each round. Where data does not see to that,
// headers do, which also shows every rank whether the others chose the same root.
CCL_INLINE bool ccl_parts_arrived(const ccl_rounds *rounds, bool all_talk_to_all) {
  return (all_talk_to_all && rounds->protocol == CCL_PROTOCOL_LL128) ||
         ccl_round_meet(rounds, rounds->protocol == CCL_PROTOCOL_SIMPLE);
}

// Reduce-scatter and reduce.
CCL_INLINE bool ccl_fold_parts_tile(ccl_rounds *rounds, const ccl_job *job, const ccl_fold *fold,
                                    uint64_t offset) {
  const uint32_t rank = rounds->watch->rank;
  const bool scatters = job->collective == CCL_REDUCE_SCATTER;
  rounds->round++;
  if (scatters)
    ccl_send_parts(rounds, job, offset);
  else if (rank != job->root)
    ccl_send_to_root(rounds, job, offset);
  if (!ccl_parts_arrived(rounds, scatters)) return false;
  if (!job->output) return true;
  const uint64_t own = job->input + (scatters ? rank * job->bytes : 0) + offset;
  ccl_move sum = ccl_round_move(rounds, job, ccl_round_from_each(rounds, own),
                                ccl_plain_operand(job->output + offset), offset);
  sum.aligned = (own | job->output) % CCL_PACK_BYTES == 0;
  return ccl_team_all(rounds->team, ccl_move_fold(&sum, fold));
}

// The part that never leaves this rank.
CCL_INLINE void ccl_keep_own_part(const ccl_rounds *rounds, const ccl_job *job, uint64_t offset) {
  const uint64_t own = rounds->watch->rank * job->bytes;
  const uint64_t from = job->input + (ccl_input_has_parts(job->collective) ? own : 0) + offset;
  const uint64_t to = job->output + (ccl_output_has_parts(job->collective) ? own : 0) + offset;
  if (job->input && job->output && from != to)
    ccl_copy_plain(rounds->team, from, to, ccl_clip(offset, job->chunk_bytes, job->bytes));
}

CCL_INLINE bool ccl_receive_parts(const ccl_rounds *rounds, const ccl_job *job, bool same_for_all,
                                  uint64_t offset) {
  const ccl_operands row =
      same_for_all ? ccl_round_from_all(rounds, 0) : ccl_round_from_each(rounds, 0);
  const uint64_t output = job->output + offset;
  if (ccl_output_has_parts(job->collective)) {
    const ccl_move receive =
        ccl_parts_move(rounds, job, row, ccl_part_operands(output, job->bytes), offset);
    return ccl_deal(&receive);
  }
  const ccl_move receive =
      ccl_parts_move(rounds, job, ccl_root_slot(job, row), ccl_plain_operand(output), offset);
  return job->input || ccl_move_copy(&receive);
}

// All-gather, broadcast, gather, scatter, all-to-all, and the barrier, which has no buffers.
CCL_INLINE bool ccl_copy_parts_tile(ccl_rounds *rounds, const ccl_job *job, const ccl_fold *fold,
                                    uint64_t offset) {
  (void)fold;
  const ccl_collective collective = job->collective;
  const bool same_for_all = collective == CCL_ALL_GATHER || collective == CCL_BROADCAST;
  rounds->round++;
  if (job->input && same_for_all) {
    const ccl_move send = ccl_parts_move(rounds, job, ccl_plain_operand(job->input + offset),
                                         ccl_round_to_all(rounds, 0), offset);
    ccl_move_copy(&send);
  } else if (job->input && collective != CCL_GATHER) {
    ccl_send_parts(rounds, job, offset);
  } else if (job->input && !job->output) {
    ccl_send_to_root(rounds, job, offset);
  }
  ccl_keep_own_part(rounds, job, offset);
  if (!ccl_parts_arrived(rounds, collective == CCL_ALL_GATHER || collective == CCL_ALL_TO_ALL))
    return false;
  return !job->output ||
         ccl_team_all(rounds->team, ccl_receive_parts(rounds, job, same_for_all, offset));
}

CCL_DEFINE_STAGED(ccl_fold_parts_tiles, ccl_fold_parts_tile, 1)
CCL_DEFINE_STAGED(ccl_copy_parts_tiles, ccl_copy_parts_tile, 1)

CCL_INLINE bool ccl_fold_parts(ccl_rounds rounds, const ccl_job *job, ccl_fold fold,
                               ccl_mesh_workspace *workspace) {
  CCL_TRY_SHORT_ROUND(job->collective == CCL_REDUCE_SCATTER && ccl_is_plain_sum(&fold), rounds, job,
                      &fold, true);
  ccl_rounds_open(&rounds);
  return ccl_fold_parts_tiles(rounds, job, fold, workspace);
}

CCL_INLINE bool ccl_copy_parts(ccl_rounds rounds, const ccl_job *job, ccl_fold fold,
                               ccl_mesh_workspace *workspace) {
  CCL_TRY_SHORT_ROUND(job->collective == CCL_ALL_TO_ALL || job->collective == CCL_ALL_GATHER,
                      rounds, job, NULL, job->collective == CCL_ALL_TO_ALL);
  ccl_rounds_open(&rounds);
  return ccl_copy_parts_tiles(rounds, job, fold, workspace);
}

#endif
