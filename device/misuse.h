// Checks on what a user's kernel asks for. All of a team decides alike, so none needs a vote, and
// with constants most compile to nothing.
#ifndef CCL_DEVICE_MISUSE_H
#define CCL_DEVICE_MISUSE_H

#include "element.h"
#include "team.h"
#include "wait.h"

// Out of line, and field by field, for the reason that ccl_look_around is.
CCL_COLD void ccl_report_misuse(uint64_t board, uint64_t tally, uint32_t rank, ccl_cause cause,
                                uint32_t track, uint64_t count, uint32_t kind, uint32_t tracks,
                                uint32_t most, uint32_t right_kind) {
  const ccl_watch watch = {board, tally, 0, 0, {0, 0, 0, 0}, rank, 0, 0};
  const ccl_signature asked = {track, count, kind, 0};
  const ccl_signature limits = {tracks, most, right_kind, 0};
  ccl_report_conflict(&watch, cause, CCL_NO_RANK, asked, limits);
}

// Returns false. ccl_cause says what `count` and `kind` are.
CCL_INLINE bool ccl_refuse_use(const ccl_watch *watch, ccl_cause cause, uint64_t count,
                               uint32_t kind) {
  ccl_report_misuse(watch->board, watch->tally, watch->rank, cause, 0, count, kind, 0, 0, 0);
  return false;
}

// In a ragged wave some packs would have no thread, and in a block of rows they would have several.
CCL_INLINE bool ccl_team_fits(ccl_team team, const ccl_watch *watch) {
#if CCL_GPU_CODE
  if (CCL_UNLIKELY(team.kind != CCL_TEAM_THREAD &&
                   (ccl_thread_count() % CCL_WAVE_LANES || !ccl_block_is_flat())))
    return ccl_refuse_use(watch, CCL_CAUSE_TEAM, ccl_thread_count(), CCL_WAVE_LANES);
#endif
  (void)team, (void)watch;
  return true;
}

// A GPU's line arrives whole only if one wave stores it at once.
CCL_INLINE bool ccl_team_can_use(ccl_team team, const ccl_watch *watch, ccl_protocol protocol) {
  if (CCL_GPU_CODE && protocol == CCL_PROTOCOL_LL128 && team.kind == CCL_TEAM_THREAD)
    return ccl_refuse_use(watch, CCL_CAUSE_LINES, 0, 0);
  return ccl_team_fits(team, watch);
}

// Refuses a reduction that would give wrong numbers. Only a fold of all ranks can average.
CCL_INLINE bool ccl_can_fold(const ccl_watch *watch, ccl_type type, ccl_op op, bool all_ranks) {
#ifdef CCL_ONLY_SUMS_OF
  const bool compiled = type == CCL_ONLY_SUMS_OF && (op == CCL_SUM || op == CCL_AVERAGE);
#else
  const bool compiled = (uint32_t)type <= CCL_FLOAT8_E5M2_FNUZ && (uint32_t)op <= CCL_BIT_XOR;
#endif
  return CCL_LIKELY(compiled && op != CCL_PREMUL_SUM && (all_ranks || op != CCL_AVERAGE) &&
                    (ccl_is_integer(type) || !ccl_is_bitwise(op))) ||
         ccl_refuse_use(watch, CCL_CAUSE_FOLD, (uint64_t)type, (uint32_t)op);
}

#endif
