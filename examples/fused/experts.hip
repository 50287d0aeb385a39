// A mixture of experts, one to a rank: dispatch, the expert's own kernel, and combine.
// The host never learns how many tokens go where, so all three can be captured in one graph.
#include "arguments.h"

#include <ccl/device/tile.hpp>

CCL_INLINE uint32_t tokens_in_batch(const expert_arguments &given, uint64_t first) {
  return first < given.tokens ? (uint32_t)ccl_min_u64(given.tokens - first, EXPERT_BATCH) : 0;
}

// Where one batch goes. Counts are in packs.
struct routes {
  uint32_t outgoing[CCL_FUSION_MAX_RANKS], incoming[CCL_FUSION_MAX_RANKS];
  uint32_t choices[CCL_FUSION_MAX_RANKS]
                  [EXPERT_BATCH * EXPERT_CHOICES]; // Those that name each rank.
};

// Thread r lists the choices of rank r. The caller's barrier publishes them.
CCL_INLINE void route(const expert_arguments &given, uint32_t batch, routes *found) {
  const uint32_t rank = ccl_thread_index(), first = batch * EXPERT_BATCH;
  if (rank >= given.view.ranks) return;
  const uint32_t end = (first + tokens_in_batch(given, first)) * EXPERT_CHOICES;
  uint32_t count = 0;
  for (uint32_t choice = first * EXPERT_CHOICES; choice < end; choice++)
    if (given.choices[choice] == rank) found->choices[rank][count++] = choice;
  found->outgoing[rank] = count * given.width / 4;
}

// Parts are numbered by batch, and then by the rank that sent them.
CCL_INLINE float *inbox_part(const expert_arguments &given, uint32_t part) {
  return given.inbox + (uint64_t)part * EXPERT_BATCH * given.width;
}

CCL_KERNEL(EXPERT_THREADS) dispatch(CCL_KERNEL_ARGUMENT expert_arguments arguments) {
  const expert_arguments &given = *CCL_ARGUMENT_ADDRESS(expert_arguments, arguments);
  const ccl::track track = {ccl_team_block(), &given.view, ccl_block_index(), CCL_PROTOCOL_SIMPLE};
  const uint32_t thread = ccl_thread_index(), ranks = given.view.ranks, packs = given.width / 4;
  CCL_SHARED(routes, to);
  ccl_await_earlier_kernels();
  for (uint32_t batch = ccl_block_index(); batch < given.batches; batch += ccl_block_count()) {
    route(given, batch, to);
    ccl_block_sync();
    const auto send = [&](uint32_t rank, uint32_t index) {
      const uint64_t token = to->choices[rank][index / packs] / EXPERT_CHOICES;
      return ccl_pack_read(given.input, token * packs + index % packs);
    };
    const auto keep = [&](uint32_t rank, uint32_t index, ccl_pack pack) {
      ccl_pack_write(inbox_part(given, batch * ranks + rank), index, pack);
    };
    if (!ccl::all_to_all_v(track, to->outgoing, to->incoming, send, keep)) return;
    if (thread < ranks) given.inbox_packs[batch * ranks + thread] = to->incoming[thread];
  }
}

// Stands for a real expert's layers. It works in place, and does not communicate.
CCL_KERNEL(EXPERT_THREADS) expert(CCL_KERNEL_ARGUMENT expert_arguments given) {
  const uint32_t parts = given.batches * given.view.ranks;
  ccl_await_earlier_kernels();
  for (uint32_t part = ccl_block_index(); part < parts; part += ccl_block_count())
    for (uint32_t i = ccl_thread_index(); i < 4 * given.inbox_packs[part]; i += ccl_thread_count())
      inbox_part(given, part)[i] *= given.weight[i % given.width];
}

CCL_INLINE void weigh_answers(const expert_arguments &given, uint32_t batch) {
  const uint64_t first = (uint64_t)batch * EXPERT_BATCH;
  const uint32_t count = tokens_in_batch(given, first) * given.width;
  for (uint32_t i = ccl_thread_index(); i < count; i += ccl_thread_count()) {
    const uint64_t token = first + i / given.width;
    float sum = 0;
    for (uint64_t choice = token * EXPERT_CHOICES; choice < (token + 1) * EXPERT_CHOICES; choice++)
      if (given.choices[choice] < given.view.ranks)
        sum += given.gates[choice] * given.answers[choice * given.width + i % given.width];
    given.output[first * given.width + i] = sum;
  }
}

CCL_KERNEL(EXPERT_THREADS) combine(CCL_KERNEL_ARGUMENT expert_arguments arguments) {
  const expert_arguments &given = *CCL_ARGUMENT_ADDRESS(expert_arguments, arguments);
  const ccl::track track = {ccl_team_block(), &given.view, ccl_block_index(), CCL_PROTOCOL_SIMPLE};
  const uint32_t thread = ccl_thread_index(), ranks = given.view.ranks, packs = given.width / 4;
  CCL_SHARED(routes, to);
  ccl_await_earlier_kernels();
  for (uint32_t batch = ccl_block_index(); batch < given.batches; batch += ccl_block_count()) {
    route(given, batch, to);
    if (thread < ranks) to->incoming[thread] = given.inbox_packs[batch * ranks + thread];
    ccl_block_sync();
    const auto send = [&](uint32_t rank, uint32_t index) {
      return ccl_pack_read(inbox_part(given, batch * ranks + rank), index);
    };
    const auto keep = [&](uint32_t rank, uint32_t index, ccl_pack pack) {
      const uint64_t choice = to->choices[rank][index / packs];
      ccl_pack_write(given.answers, choice * packs + index % packs, pack);
    };
    // Everything goes back the way that it came.
    if (!ccl::all_to_all_v(track, to->incoming, to->outgoing, send, keep)) return;
    weigh_answers(given, batch);
  }
}
