// What the algorithms that run a job straight on a mesh share. Each works one track, among 2 to
// CCL_FAN ranks.
#ifndef CCL_DEVICE_MESH_JOB_H
#define CCL_DEVICE_MESH_JOB_H

#include "short_round.h"

// Memory that the team shares.
typedef struct ccl_mesh_workspace {
  uint64_t inputs[CCL_FAN], outputs[CCL_FAN], scales[CCL_FAN];
} ccl_mesh_workspace;

// Each rank has a scale of its own, and whoever folds an input applies it.
CCL_INLINE bool ccl_share_scales(ccl_rounds *rounds, const ccl_job *job, ccl_fold *fold,
                                 ccl_mesh_workspace *workspace) {
  if (fold->op != CCL_PREMUL_SUM) return true;
  const ccl_note note = {job->scale, 0};
  fold->scaled = ~0ULL;
  fold->scales = workspace->scales;
  rounds->round++;
  return ccl_round_exchange(rounds, note, false, workspace->scales, NULL);
}

CCL_INLINE ccl_move ccl_round_move(const ccl_rounds *rounds, const ccl_job *job,
                                   ccl_operands sources, ccl_operands destinations,
                                   uint64_t offset) {
  return ccl_move_of(rounds->team, rounds->watch, rounds->protocol, sources, destinations,
                     ccl_clip(offset, job->chunk_bytes, job->bytes),
                     (job->input | job->output) % CCL_PACK_BYTES == 0);
}

// Between sending a tile's first round and reading it. LL128's flags are check enough.
CCL_INLINE bool ccl_first_round_arrived(const ccl_rounds *rounds) {
  return rounds->protocol == CCL_PROTOCOL_LL128 ||
         ccl_round_meet(rounds, rounds->protocol == CCL_PROTOCOL_SIMPLE);
}

// Defines an algorithm that stages one tile of `chunks` chunks after another, on open rounds.
#define CCL_DEFINE_STAGED(name, run_tile, chunks)                                               \
  CCL_INLINE bool name(ccl_rounds rounds, const ccl_job *job, ccl_fold fold,                    \
                       ccl_mesh_workspace *workspace) {                                         \
    const uint64_t tile_bytes = (uint64_t)job->chunk_bytes * (chunks);                          \
    uint64_t offset = rounds.track * tile_bytes;                                                \
    if (!ccl_share_scales(&rounds, job, &fold, workspace)) return false;                        \
    do {                                                                                        \
      if (!ccl_rounds_refresh(&rounds) || !run_tile(&rounds, job, &fold, offset)) return false; \
      offset += job->tracks * tile_bytes;                                                       \
    } while (offset < job->bytes);                                                              \
    ccl_rounds_close(&rounds);                                                                  \
    return true;                                                                                \
  }

#endif
