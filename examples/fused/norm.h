// Residual + RMSNorm of a row of bfloat16, by a block whose threads keep it in registers.
#ifndef FUSED_NORM_H
#define FUSED_NORM_H

#include "arguments.h"

#include <ccl/device/tile.hpp>

// A thread's share of a row: the pack at its own index, and those whole blocks further on.
template <uint32_t depth> struct share {
  ccl_pack packs[depth];
};

// Zeros stand for what lies beyond `packs`.
template <uint32_t depth>
CCL_INLINE share<depth> read_share(const uint16_t *rows, uint32_t row, uint32_t packs) {
  share<depth> read = {};
  CCL_UNROLL
  for (uint32_t i = 0; i < depth; i++) {
    const uint32_t index = ccl_thread_index() + i * ccl_thread_count();
    if (index < packs) read.packs[i] = ccl_pack_read(rows + 8ULL * row * packs, index);
  }
  return read;
}

template <uint32_t depth>
CCL_INLINE void write_share(uint16_t *rows, uint32_t row, uint32_t packs, share<depth> written) {
  CCL_UNROLL
  for (uint32_t i = 0; i < depth; i++) {
    const uint32_t index = ccl_thread_index() + i * ccl_thread_count();
    if (index < packs) ccl_pack_write(rows + 8ULL * row * packs, index, written.packs[i]);
  }
}

CCL_INLINE ccl_pack add(ccl_pack a, ccl_pack b) {
  auto sum = ccl::unpack<CCL_BFLOAT16>(a);
  for (uint32_t i = 0; i < 8; i++) sum.values[i] += ccl::unpack<CCL_BFLOAT16>(b).values[i];
  return ccl::pack(sum);
}

CCL_INLINE float squares(ccl_pack pack) {
  float sum = 0;
  for (const float value : ccl::unpack<CCL_BFLOAT16>(pack).values) sum += value * value;
  return sum;
}

CCL_INLINE ccl_pack scale(ccl_pack pack, float factor, ccl_pack weight) {
  auto scaled = ccl::unpack<CCL_BFLOAT16>(pack);
  for (uint32_t i = 0; i < 8; i++)
    scaled.values[i] *= factor * ccl::unpack<CCL_BFLOAT16>(weight).values[i];
  return ccl::pack(scaled);
}

CCL_INLINE float wave_sum(float value) {
  CCL_UNROLL
  for (uint32_t distance = CCL_WAVE_LANES / 2; distance > 0; distance /= 2)
    value += ccl_as_f32(ccl_wave_shuffle(ccl_f32_bits(value), ccl_thread_index() ^ distance));
  return value;
}

// The block must pass a barrier between two calls.
CCL_INLINE float block_sum(float value) {
  struct wave_sums {
    float values[NORM_THREADS / CCL_WAVE_LANES];
  };
  CCL_SHARED(wave_sums, sums);
  const uint32_t lane = ccl_thread_index() % CCL_WAVE_LANES;
  value = wave_sum(value);
  if (lane == 0) sums->values[ccl_thread_index() / CCL_WAVE_LANES] = value;
  ccl_block_sync();
  return wave_sum(lane < ccl_thread_count() / CCL_WAVE_LANES ? sums->values[lane] : 0);
}

// Adds `sum` to the residual, and stores that and its norm. `sum_row` adds up a value of each
// thread that has a share of the row.
template <uint32_t depth, class Sum>
CCL_INLINE void normalise(const norm_arguments &given, uint32_t row, uint32_t packs,
                          share<depth> sum, share<depth> residual, share<depth> weight,
                          Sum sum_row) {
  float total = 0;
  CCL_UNROLL
  for (uint32_t i = 0; i < depth; i++) {
    sum.packs[i] = add(sum.packs[i], residual.packs[i]);
    total += squares(sum.packs[i]);
  }
  write_share(given.residual, row, packs, sum);
  const float factor = 1 / ccl_sqrt_f32(sum_row(total) / (float)given.hidden + given.epsilon);
  CCL_UNROLL
  for (uint32_t i = 0; i < depth; i++) sum.packs[i] = scale(sum.packs[i], factor, weight.packs[i]);
  write_share(given.output, row, packs, sum);
}

#endif
