// The latency-critical staged all-reduces, written straight on a mesh.
//
//   one-shot  Every rank receives all inputs and folds them: one round, the most traffic.
//   two-shot  Every rank folds its own chunk and shares the result: two rounds, the least traffic.
//
// Both fold all ranks in one step, so the canonical order costs nothing.
#ifndef CCL_DEVICE_ALL_REDUCE_H
#define CCL_DEVICE_ALL_REDUCE_H

#include "mesh_job.h"

CCL_INLINE bool ccl_one_shot_tile(ccl_rounds *rounds, const ccl_job *job, const ccl_fold *fold,
                                  uint64_t offset) {
  const uint64_t input = job->input + offset;
  rounds->round++;
  const ccl_move send =
      ccl_round_move(rounds, job, ccl_plain_operand(input), ccl_round_to_all(rounds, 0), offset);
  ccl_move_copy(&send);
  if (!ccl_first_round_arrived(rounds)) return false;
  const ccl_move sum = ccl_round_move(rounds, job, ccl_round_from_all(rounds, input),
                                      ccl_plain_operand(job->output + offset), offset);
  return ccl_team_all(rounds->team, ccl_move_fold(&sum, fold));
}

CCL_INLINE bool ccl_two_shot_tile(ccl_rounds *rounds, const ccl_job *job, const ccl_fold *fold,
                                  uint64_t offset) {
  const ccl_watch *const watch = rounds->watch;
  const uint32_t tile_bytes = ccl_clip(offset, watch->ranks * job->chunk_bytes, job->bytes);
  rounds->round++;
  ccl_move scatter =
      ccl_round_move(rounds, job, ccl_chunk_operands(job->input + offset, job->chunk_bytes),
                     ccl_round_to_each(rounds), offset);
  scatter.bytes = tile_bytes;
  ccl_deal(&scatter);
  if (!ccl_first_round_arrived(rounds)) return false;

  const uint64_t own = offset + (uint64_t)watch->rank * job->chunk_bytes;
  const ccl_operands terms = ccl_round_from_each(rounds, job->input + own);
  rounds->round++;
  const ccl_move sum =
      ccl_round_move(rounds, job, terms, ccl_round_to_all(rounds, job->output + own), own);
  const bool alive = ccl_move_fold(&sum, fold);
  if (rounds->protocol == CCL_PROTOCOL_SIMPLE && !ccl_round_meet(rounds, true)) return false;

  ccl_move gather =
      ccl_round_move(rounds, job, ccl_round_from_all(rounds, 0),
                     ccl_chunk_operands(job->output + offset, job->chunk_bytes), offset);
  gather.bytes = tile_bytes;
  return ccl_team_all(rounds->team, alive && ccl_deal(&gather));
}

CCL_DEFINE_STAGED(ccl_one_shot_tiles, ccl_one_shot_tile, 1)
CCL_DEFINE_STAGED(ccl_two_shot_tiles, ccl_two_shot_tile, rounds.watch->ranks)

CCL_INLINE bool ccl_all_reduce_one_shot(ccl_rounds rounds, const ccl_job *job, ccl_fold fold,
                                        ccl_mesh_workspace *workspace) {
  CCL_TRY_SHORT_ROUND(ccl_is_plain_sum(&fold), rounds, job, &fold, false);
  ccl_rounds_open(&rounds);
  return ccl_one_shot_tiles(rounds, job, fold, workspace);
}

CCL_INLINE bool ccl_all_reduce_two_shot(ccl_rounds rounds, const ccl_job *job, ccl_fold fold,
                                        ccl_mesh_workspace *workspace) {
  ccl_rounds_open(&rounds);
  return ccl_two_shot_tiles(rounds, job, fold, workspace);
}

#endif
