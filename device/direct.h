// Every collective with no staging: the ranks meet to swap the addresses of their buffers, each
// moves its portion straight from inputs to outputs, and they meet again.
#ifndef CCL_DEVICE_DIRECT_H
#define CCL_DEVICE_DIRECT_H

#include "parts.h"

// Fills the workspace with every rank's buffers, or 0 for those that peers cannot reach.
CCL_INLINE bool ccl_share_buffers(ccl_rounds *rounds, const ccl_job *job,
                                  ccl_mesh_workspace *workspace) {
  const bool hides_input = job->root_is_private && ccl_is_from_root(job->collective);
  const bool hides_output = job->root_is_private && !hides_input;
  const ccl_note buffers = {hides_input ? 0 : job->input, hides_output ? 0 : job->output};
  rounds->round++;
  if (!ccl_round_exchange(rounds, buffers, false, workspace->inputs, workspace->outputs)) {
    // Takes the offer back, or a peer that comes late would use buffers that are no longer lent.
    ccl_round_post(rounds, ~ccl_tag(rounds->watch, rounds->round), buffers, false);
    return false;
  }
  if (!job->input_shifts) return true;
  for (uint32_t peer = rounds->team.index; peer < rounds->watch->ranks; peer += rounds->team.size) {
    workspace->inputs[peer] = ccl_job_translate(job, false, peer, workspace->inputs[peer]);
    workspace->outputs[peer] = ccl_job_translate(job, true, peer, workspace->outputs[peer]);
  }
  ccl_team_sync(rounds->team);
  return true;
}

typedef struct ccl_buffer_facts {
  bool all_aligned, any_in_place;
} ccl_buffer_facts;

// Each wave looks at all ranks' buffers at once.
CCL_INLINE ccl_buffer_facts ccl_survey_buffers(ccl_team team, uint32_t ranks,
                                               const ccl_mesh_workspace *workspace) {
  const bool alone = team.kind == CCL_TEAM_THREAD;
  const uint32_t lanes = alone ? 1 : CCL_WAVE_LANES;
  bool aligned = true;
  bool apart = true;
  CCL_NO_UNROLL
  for (uint32_t rank = team.index % lanes; rank < ranks && rank < CCL_FAN; rank += lanes) {
    aligned = aligned && (workspace->inputs[rank] | workspace->outputs[rank]) % CCL_PACK_BYTES == 0;
    apart = apart && workspace->inputs[rank] != workspace->outputs[rank];
  }
  const ccl_buffer_facts facts = {alone ? aligned : ccl_wave_all(aligned),
                                  !(alone ? apart : ccl_wave_all(apart))};
  return facts;
}

// Whether the root must do all the work, since only it reaches its buffer.
CCL_INLINE bool ccl_root_works_alone(const ccl_rounds *rounds, const ccl_job *job,
                                     ccl_mesh_workspace *workspace) {
  if (!ccl_has_root(job->collective)) return false;
  const bool from_root = ccl_is_from_root(job->collective);
  uint64_t *const shared = (from_root ? workspace->inputs : workspace->outputs) + job->root;
  if (!job->root_is_private) return *shared == 0;
  if (rounds->team.index == 0) *shared = from_root ? job->input : job->output;
  ccl_team_sync(rounds->team);
  return true;
}

// Some ranks' inputs, some ranks' outputs, and which of their chunks one rank moves.
typedef struct ccl_portion {
  ccl_operands sources, destinations; // At the start of a part.
  uint32_t first_chunk, tile_chunks;
} ccl_portion;

// One rank's buffer, or all ranks' if `rank` is CCL_NO_RANK.
CCL_INLINE ccl_operands ccl_buffers_of(const ccl_watch *watch, const uint64_t *buffers,
                                       uint32_t rank, uint64_t offset) {
  const bool all = rank == CCL_NO_RANK;
  return ccl_operands_of(buffers + (all ? 0 : rank), offset, all ? watch->ranks : 1);
}

// With `split`, the ranks share the one part of the data chunk by chunk.
CCL_INLINE ccl_portion ccl_portion_of(const ccl_watch *watch, ccl_operands sources,
                                      ccl_operands destinations, bool split) {
  ccl_portion portion = {sources, destinations, split ? watch->rank : 0, split ? watch->ranks : 1};
  portion.destinations.passing = true;
  return portion;
}

// Copies if `fold` is NULL.
CCL_INLINE void ccl_move_portion(ccl_team team, const ccl_rounds *rounds, const ccl_job *job,
                                 const ccl_fold *fold, ccl_portion portion, bool aligned) {
  const uint64_t tile_bytes = (uint64_t)job->chunk_bytes * portion.tile_chunks;
  CCL_NO_UNROLL
  for (uint64_t offset =
           rounds->track * tile_bytes + (uint64_t)portion.first_chunk * job->chunk_bytes;
       offset < job->bytes; offset += job->tracks * tile_bytes) {
    ccl_move move =
        ccl_move_of(team, rounds->watch, CCL_PROTOCOL_DIRECT, portion.sources, portion.destinations,
                    ccl_clip(offset, job->chunk_bytes, job->bytes), aligned);
    move.sources.offset += offset;
    move.destinations.offset += offset;
    if (fold)
      ccl_move_fold(&move, fold);
    else
      ccl_move_copy(&move);
  }
}

CCL_INLINE bool ccl_return_buffers(ccl_rounds *rounds, bool wrote_to_peers) {
  if (!wrote_to_peers) ccl_team_sync(rounds->team);
  rounds->round++;
  const bool met = ccl_round_meet(rounds, wrote_to_peers);
  // Even after a failure, or the next kernel would take these offers for its own.
  ccl_rounds_close(rounds);
  return met;
}

// All-reduce, reduce-scatter and reduce.
CCL_INLINE bool ccl_fold_direct(ccl_rounds rounds, const ccl_job *job, ccl_fold fold,
                                ccl_mesh_workspace *workspace, bool two_shot) {
  const ccl_watch *const watch = rounds.watch;
  ccl_rounds_open(&rounds);
  if (!ccl_share_scales(&rounds, job, &fold, workspace) ||
      !ccl_share_buffers(&rounds, job, workspace))
    return false;
  const bool alone = ccl_root_works_alone(&rounds, job, workspace);
  const ccl_buffer_facts facts = ccl_survey_buffers(rounds.team, watch->ranks, workspace);
  const bool all_reduces = job->collective == CCL_ALL_REDUCE;
  // In place, a one-shot all-reduce would overwrite an input that peers are still reading.
  const bool split = !alone && (two_shot || (all_reduces && facts.any_in_place));
  const uint64_t part = job->collective == CCL_REDUCE_SCATTER ? watch->rank * job->bytes : 0;
  const uint32_t owner = all_reduces ? CCL_NO_RANK : job->root;
  const ccl_portion portion = ccl_portion_of(
      watch, ccl_buffers_of(watch, workspace->inputs, CCL_NO_RANK, part),
      ccl_buffers_of(watch, workspace->outputs, split ? owner : watch->rank, 0), split);
  if (split || job->output)
    ccl_move_portion(rounds.team, &rounds, job, &fold, portion,
                     facts.all_aligned && part % CCL_PACK_BYTES == 0);
  return ccl_return_buffers(&rounds, split);
}

// The copy that concerns `other`: a peer in an all-to-all, and else a rank whose part it is.
CCL_INLINE ccl_portion ccl_copied_portion(const ccl_watch *watch, const ccl_job *job,
                                          const ccl_mesh_workspace *workspace, uint32_t other,
                                          bool split) {
  const ccl_collective collective = job->collective;
  const uint32_t giver = collective == CCL_ALL_TO_ALL ? watch->rank : other;
  const uint32_t from = ccl_is_from_root(collective) ? job->root : giver;
  uint32_t to = ccl_is_to_root(collective) ? job->root : other;
  if (collective == CCL_ALL_GATHER || collective == CCL_BROADCAST) to = CCL_NO_RANK;
  return ccl_portion_of(watch,
                        ccl_operands_of(workspace->inputs + from,
                                        ccl_input_has_parts(collective) ? to * job->bytes : 0, 1),
                        ccl_buffers_of(watch, workspace->outputs, to,
                                       ccl_output_has_parts(collective) ? from * job->bytes : 0),
                        split);
}

// The collectives that only copy. The mesh must be Simple's, for an all-to-all in place.
CCL_INLINE bool ccl_copy_direct(ccl_rounds rounds, const ccl_job *job, ccl_fold fold,
                                ccl_mesh_workspace *workspace, bool two_shot) {
  const ccl_watch *const watch = rounds.watch;
  ccl_rounds_open(&rounds);
  if (!ccl_share_buffers(&rounds, job, workspace)) return false;
  const bool alone = ccl_root_works_alone(&rounds, job, workspace);
  const ccl_buffer_facts facts = ccl_survey_buffers(rounds.team, watch->ranks, workspace);
  const bool broadcasts = job->collective == CCL_BROADCAST;
  if (job->collective == CCL_ALL_TO_ALL && facts.any_in_place) {
    ccl_job staged = *job;
    staged.chunk_bytes = (uint32_t)ccl_min_u64(job->chunk_bytes, rounds.mesh->slot_bytes);
    rounds.protocol = CCL_PROTOCOL_SIMPLE;
    return ccl_copy_parts_tiles(rounds, &staged, fold, workspace);
  }
  const bool split = broadcasts && two_shot && !alone;
  const bool root_only = alone || (broadcasts && !split);
  const bool for_all = job->collective == CCL_ALL_TO_ALL || (alone && !broadcasts);
  const ccl_crew crew = ccl_team_divide(rounds.team, for_all ? watch->ranks : 1);
  CCL_NO_UNROLL
  for (uint32_t nth = crew.first_task; nth < crew.end_task; nth++) {
    if (root_only && watch->rank != job->root) break;
    uint32_t other = watch->rank + nth;
    if (other >= watch->ranks) other -= watch->ranks;
    ccl_move_portion(crew.team, &rounds, job, NULL,
                     ccl_copied_portion(watch, job, workspace, other, split),
                     facts.all_aligned && (broadcasts || job->bytes % CCL_PACK_BYTES == 0));
  }
  return ccl_return_buffers(&rounds, true);
}

#endif
