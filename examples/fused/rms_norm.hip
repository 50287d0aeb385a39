// All-reduce + residual + RMSNorm in bfloat16, as after a tensor-parallel layer:
//
//   residual += the sum of all ranks' inputs
//   output = residual / sqrt(mean(residual^2) + epsilon) * weight
//
// A block takes a token at a time, and the sum goes from the wire to the norm in registers.
#define CCL_ONLY_SUMS_OF CCL_BFLOAT16
#include "norm.h"

template <uint32_t depth>
CCL_INLINE void norm_rows(const norm_arguments &given, ccl_protocol protocol, uint32_t ranks) {
  const ccl::track track = {ccl_team_block(), &given.view, ccl_block_index(), protocol, ranks};
  const uint32_t packs = given.hidden / 8;
  // Where there are registers for it, the residual arrives while the ranks wait for each other.
  const bool early = depth * ranks <= 16;
  ccl_await_earlier_kernels();
  for (uint32_t row = ccl_block_index(); row < given.tokens; row += ccl_block_count()) {
    auto sum = read_share<depth>(given.input, row, packs);
    auto residual = read_share<depth>(given.residual, row, early ? packs : 0);
    if (!ccl::all_reduce_held<CCL_BFLOAT16>(track, packs, sum.packs)) return;
    if (!early) residual = read_share<depth>(given.residual, row, packs);
    normalise(given, row, packs, sum, residual, read_share<depth>(given.weight, 0, packs),
              block_sum);
  }
}

// Sums a value from each of the blocks that share a token. None can be two turns ahead of another.
CCL_INLINE float sum_slices(const norm_arguments &given, uint32_t first, uint32_t turn,
                            float value) {
  const uint32_t lane = ccl_thread_index() % CCL_WAVE_LANES;
  if (ccl_thread_index() == 0) {
    norm_mailbox &own = given.mail[ccl_block_index()];
    own.turn = turn;
    ccl_store_word(CCL_ADDRESS(&own.letters[turn % 2]), (uint64_t)turn << 32 | ccl_f32_bits(value));
  }
  uint64_t letter = 0;
  for (ccl_wait wait = {}; lane < NORM_SLICES;) {
    letter = ccl_load_word(CCL_ADDRESS(&given.mail[first + lane].letters[turn % 2]));
    if (letter >> 32 == turn || !ccl_fusion_keep_waiting(&given.view, &wait, CCL_NO_RANK)) break;
  }
  return wave_sum(ccl_as_f32((uint32_t)letter));
}

// Several blocks share each token's traffic.
CCL_INLINE void norm_slices(const norm_arguments &given, uint32_t ranks) {
  const uint32_t row = ccl_block_index(), slice = row % NORM_SLICES;
  const uint32_t packs = given.hidden / 8 / NORM_SLICES;
  const ccl::track track = {ccl_team_block(), &given.view, row, CCL_PROTOCOL_LL128, ranks};
  ccl_await_earlier_kernels();
  if (row >= given.tokens * NORM_SLICES) return;
  auto sum = read_share<1>(given.input, row, packs);
  const auto residual = read_share<1>(given.residual, row, packs);
  const auto weight = read_share<1>(given.weight, slice, packs);
  const uint32_t turn = given.mail[row].turn + 1;
  if (!ccl::all_reduce_held<CCL_BFLOAT16>(track, packs, sum.packs)) return;
  normalise(given, row, packs, sum, residual, weight,
            [&](float value) { return sum_slices(given, row - slice, turn, block_sum(value)); });
}

#define NORM_KERNEL(name, body, ...)                                            \
  CCL_KERNEL(NORM_THREADS) name(CCL_KERNEL_ARGUMENT norm_arguments arguments) { \
    body(*CCL_ARGUMENT_ADDRESS(norm_arguments, arguments), __VA_ARGS__);        \
  }

// For any ranks and any links.
NORM_KERNEL(rms_norm, norm_rows<2>, CCL_PROTOCOL_LL, 0)

// For links that deliver lines whole: with so few tokens that processors would be idle; with a
// block for each; and with more, where blocks of half the threads share a processor, and hide each
// other's waits.
#define NORM_KERNELS_FOR(ranks)                                              \
  NORM_KERNEL(rms_norm_sliced_##ranks, norm_slices, ranks)                   \
  NORM_KERNEL(rms_norm_few_##ranks, norm_rows<2>, CCL_PROTOCOL_LL128, ranks) \
  NORM_KERNEL(rms_norm_many_##ranks, norm_rows<4>, CCL_PROTOCOL_LL128, ranks)
NORM_KERNELS_FOR(2)
NORM_KERNELS_FOR(4)
NORM_KERNELS_FOR(8)
