#define CCL_ONLY_GENERIC_FOLDS
#include "scripted.h"

#include <ccl/device/tile.hpp>

CCL_INLINE ccl_team team_of(ccl_team_kind kind) {
  return kind == CCL_TEAM_THREAD ? ccl_team_thread()
         : kind == CCL_TEAM_WAVE ? ccl_team_wave()
                                 : ccl_team_block();
}

struct callback_state {
  const tile_call *call;
  uint32_t thread, callbacks;
};

CCL_INLINE uint32_t record(callback_state *state, visit *visits, uint32_t part, uint32_t index) {
  const uint32_t at = part * state->call->stride + index;
  visits[at] = {visits[at].times + 1, state->thread, ++state->callbacks};
  return at;
}

CCL_INLINE ccl_pack make_pack(void *argument, uint32_t part, uint32_t index) {
  callback_state *const state = (callback_state *)argument;
  return ccl_pack_read(state->call->input, record(state, state->call->befores, part, index));
}

CCL_INLINE void take_pack(void *argument, uint32_t part, uint32_t index, ccl_pack pack) {
  callback_state *const state = (callback_state *)argument;
  ccl_pack_write(state->call->output, record(state, state->call->afters, part, index), pack);
}

template <uint32_t depth = HELD_DEPTH>
CCL_INLINE bool hold_and_reduce(ccl_tile tile, ccl_op op, uint32_t ranks) {
  ccl_pack held[depth] = {};
  tile.ranks = ranks;
  CCL_UNROLL
  for (uint32_t i = 0; i < depth; i++) {
    const uint32_t index = tile.team.index + i * tile.team.size;
    if (index < tile.packs) held[i] = make_pack(tile.state, 0, index);
  }
  if (!ccl_tile_all_reduce_held(tile, HELD_TYPE, op, held, depth)) return false;
  CCL_UNROLL
  for (uint32_t i = 0; i < depth; i++) {
    const uint32_t index = tile.team.index + i * tile.team.size;
    if (index < tile.packs) take_pack(tile.state, 0, index, held[i]);
  }
  return true;
}

// Here the ranks must be a constant. The examples have the others. Ranks need not hold alike.
CCL_INLINE bool run_held(ccl_tile tile, ccl_op op) {
  if (tile.ranks == 2 && tile.view->rank) return hold_and_reduce<CCL_GPU_FAN>(tile, CCL_SUM, 2);
  if (tile.ranks == 2) return hold_and_reduce(tile, CCL_SUM, 2);
  if (tile.ranks == 3) return hold_and_reduce(tile, CCL_SUM, 3);
  return hold_and_reduce(tile, op, 0);
}

CCL_INLINE bool run_call(ccl_team team, const ccl_fusion_view *view, tile_call *call) {
  callback_state state = {call, team.index, 0};
  const ccl_tile tile = {team,      view,      call->protocol, call->track, call->packs,
                         make_pack, take_pack, &state,         call->ranks};
  if (call->empty_handed) return ccl_tile_all_reduce_held(tile, HELD_TYPE, CCL_SUM, NULL, 0);
  if (call->held) return run_held(tile, call->op);
  switch (call->collective) {
  case CCL_ALL_REDUCE: return ccl_tile_all_reduce(tile, call->type, call->op);
  case CCL_REDUCE_SCATTER: return ccl_tile_reduce_scatter(tile, call->type, call->op);
  case CCL_ALL_GATHER: return ccl_tile_all_gather(tile);
  case CCL_ALL_TO_ALL: return ccl_tile_all_to_all(tile);
  default: return ccl_tile_all_to_all_v(tile, call->sent, call->received);
  }
}

CCL_KERNEL(SCRIPT_THREADS) run_tiles(CCL_KERNEL_ARGUMENT tile_script arguments) {
  const tile_script *const script = CCL_ARGUMENT_ADDRESS(tile_script, arguments);
  const ccl_team team = team_of(script->team);
  // Threads of one wave could not wait apart on an AMD GPU, so thread teams have a wave each.
  const bool idle = script->team == CCL_TEAM_THREAD && ccl_thread_index() % CCL_WAVE_LANES;
  const uint32_t nth =
      script->team == CCL_TEAM_BLOCK ? ccl_block_index() : ccl_thread_index() / CCL_WAVE_LANES;
  if (idle || nth >= SCRIPT_TRACKS) return;
  ccl_await_earlier_kernels();
  for (uint32_t i = 0; i < script->length; i++) {
    tile_call *const call = &script->calls[nth * script->length + i];
    if (!run_call(team, &script->view, call)) return;
    if (team.index == 0) call->team_size = team.size, call->succeeded = 1;
  }
}

// Ranks take the tracks in opposite orders, so this ends only if all blocks are resident at once.
CCL_KERNEL(SCRIPT_THREADS) meet_across_blocks(CCL_KERNEL_ARGUMENT ccl_fusion_view arguments) {
  const ccl_fusion_view *const view = CCL_ARGUMENT_ADDRESS(ccl_fusion_view, arguments);
  const uint32_t index = view->rank ? ccl_block_count() - 1 - ccl_block_index() : ccl_block_index();
  ccl_await_earlier_kernels();
  ccl::all_gather(
      {ccl_team_block(), view, index}, 0, [](uint32_t) { return ccl_pack{}; },
      [](uint32_t, uint32_t, ccl_pack) {});
}

CCL_KERNEL(SCRIPT_THREADS) run_chain(CCL_KERNEL_ARGUMENT chain_link arguments) {
  const chain_link *const link = CCL_ARGUMENT_ADDRESS(chain_link, arguments);
  const ccl_team team = team_of(link->team);
  ccl_await_earlier_kernels();
  if (ccl_thread_index() >= team.size) return;
  if (link->protocol == CCL_PROTOCOL_LL) work_in_chain(team, link, CCL_PROTOCOL_LL);
  if (link->protocol == CCL_PROTOCOL_LL128) work_in_chain(team, link, CCL_PROTOCOL_LL128);
  if (link->protocol == CCL_PROTOCOL_SIMPLE) work_in_chain(team, link, CCL_PROTOCOL_SIMPLE);
}
