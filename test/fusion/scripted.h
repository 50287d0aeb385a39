// The arguments of kernels that do what a test tells them. Types and teams are no constants in
// them, so one build serves every case; the examples cover what constants compile to.
#ifndef TEST_FUSION_SCRIPTED_H
#define TEST_FUSION_SCRIPTED_H

#include <ccl/device/fusion.h>
#include <ccl/device/reduce_step.h>

// A block has two thread or wave teams, or is one team.
enum { SCRIPT_THREADS = 128, SCRIPT_TRACKS = 2 };

// An odd depth leaves a short last batch.
enum { HELD_DEPTH = 5 };
#define HELD_TYPE CCL_FLOAT32

// What a callback leaves for each pack.
typedef struct visit {
  uint32_t times, thread, order;
} visit;

// Each buffer has a part for each rank, `stride` packs apart.
typedef struct tile_call {
  ccl_collective collective;
  ccl_type type;
  ccl_op op;
  ccl_protocol protocol;
  uint32_t ranks; // What the tile says, and no constant either.
  uint32_t track, packs, stride;
  bool held; // An all-reduce of HELD_TYPE in which each thread holds HELD_DEPTH packs or more.
  bool empty_handed; // Its depth is 0 instead.
  uint32_t sent[CCL_GPU_FAN];
  const void *input;
  void *output;
  visit *befores, *afters;
  // The kernel writes these.
  uint32_t received[CCL_GPU_FAN];
  uint32_t team_size, succeeded;
} tile_call;

typedef struct tile_script {
  ccl_fusion_view view;
  ccl_team_kind team;
  uint32_t length;
  tile_call *calls; // [SCRIPT_TRACKS][length]
} tile_script;

// One rank's part in a chain. It sends `input`, then reduces, then receives, as far as it is told
// to.
typedef struct chain_link {
  ccl_channel_view from, to;
  bool sends, reduces, forwards, receives;
  ccl_team_kind team;
  ccl_protocol protocol;
  uint32_t track;
  ccl_type type;
  ccl_op op;
  const void *input;
  void *output;
  uint64_t bytes;
} chain_link;

CCL_INLINE void work_in_chain(ccl_team team, const chain_link *link, ccl_protocol protocol) {
  const ccl_reduce_step step = {&link->from, link->forwards ? &link->to : NULL,
                                link->input, link->output,
                                link->bytes, link->type,
                                link->op};
  if (link->sends)
    ccl_channel_view_send(team, &link->to, protocol, link->track, link->input, link->bytes);
  if (link->reduces) ccl_channel_view_reduce(team, step, protocol, link->track);
  if (link->receives)
    ccl_channel_view_receive(team, &link->from, protocol, link->track, link->output, link->bytes);
}

#endif
