// Inputs for the RMSNorm example, and the check of its results, which its benchmark shares.
#ifndef TEST_FUSION_NORM_DATA_H
#define TEST_FUSION_NORM_DATA_H

#include "../../examples/fused/arguments.h"
#include "fusion/rig.h"

#include <math.h>
#include <stdio.h>

enum { WEIGHT_SEED = MAX_RANKS, RESIDUAL_SEED, NORM_PERIOD = 10007, NORM_MOST_BLOCKS = 256 };

// The example's kernels. Only the first takes any number of ranks.
enum { ANY_RANKS, SLICED, FEW_TOKENS, MANY_TOKENS, NORM_KERNELS };

static inline void *norm_kernel(const rig *self, void *module, int kind) {
  char name[32] = "rms_norm";
  if (kind != ANY_RANKS)
    snprintf(name, sizeof name, "rms_norm_%s_%d",
             kind == SLICED       ? "sliced"
             : kind == FEW_TOKENS ? "few"
                                  : "many",
             self->member->ranks);
  return rig_kernel(self, module, name);
}

static inline ccl_protocol norm_protocol(int kind) {
  return kind == ANY_RANKS ? CCL_PROTOCOL_LL : CCL_PROTOCOL_LL128;
}

// The reference is slow, so values repeat with a prime period.
typedef struct norm_data {
  uint16_t values[RESIDUAL_SEED + 1][NORM_PERIOD];
  uint16_t results[NORM_PERIOD]; // The new residual.
} norm_data;

static inline double brain_value(uint16_t bits) { return reference_decode(CCL_BFLOAT16, bits); }

static inline void norm_make_data(norm_data *data, int ranks) {
  for (size_t i = 0; i < NORM_PERIOD; i++) {
    uint64_t terms[RESIDUAL_SEED + 1];
    for (int seed = 0; seed <= RESIDUAL_SEED; seed++)
      terms[seed] = data->values[seed][i] = reference_encode(CCL_BFLOAT16, random_real(seed, i));
    const uint64_t pair[] = {reference_reduce(CCL_BFLOAT16, CCL_SUM, terms, NULL, ranks),
                             terms[RESIDUAL_SEED]};
    data->results[i] = reference_reduce(CCL_BFLOAT16, CCL_SUM, pair, NULL, 2);
  }
}

static inline void *norm_buffer(rig *self, const uint16_t *values, size_t count) {
  void *const buffer = rig_take(self, 2 * count);
  uint16_t *const host = mirrored(self, buffer);
  for (size_t i = 0; i < count; i++) host[i] = values[i % NORM_PERIOD];
  return buffer;
}

// Keeps the mailboxes, which are the rig's first buffer.
static inline void norm_prepare(rig *self, const norm_data *data, norm_arguments *norm) {
  const size_t count = (size_t)norm->tokens * norm->hidden;
  self->used = NORM_MOST_BLOCKS * sizeof(norm_mailbox);
  norm->mail = (norm_mailbox *)self->place.memory;
  norm->input = norm_buffer(self, data->values[self->member->rank], count);
  norm->weight = norm_buffer(self, data->values[WEIGHT_SEED], norm->hidden);
  norm->residual = norm_buffer(self, data->values[RESIDUAL_SEED], count);
  norm->output = rig_take(self, 2 * count);
  norm->epsilon = 0.01F;
}

// The residual may be off by `slack`. The output must be its norm, rounded once.
static inline void norm_check(const rig *self, const norm_data *data, const norm_arguments *norm,
                              double slack) {
  const size_t count = (size_t)norm->tokens * norm->hidden;
  const uint16_t *const residual = mirrored(self, norm->residual);
  const uint16_t *const output = mirrored(self, norm->output);
  CHECK(untouched(self, norm->residual, 2 * count, GUARD_BYTES) &&
        untouched(self, norm->output, 2 * count, GUARD_BYTES));
  for (size_t row = 0; row < count; row += norm->hidden) {
    double squares = 0;
    for (size_t i = row; i < row + norm->hidden; i++) squares += pow(brain_value(residual[i]), 2);
    const double root = sqrt(squares / norm->hidden + norm->epsilon);
    for (size_t i = row; i < row + norm->hidden; i++) {
      const double sum = brain_value(residual[i]);
      const double wanted = sum / root * brain_value(data->values[WEIGHT_SEED][i - row]);
      if (!CHECK_THAT(fabs(sum - brain_value(data->results[i % NORM_PERIOD])) <= slack &&
                          fabs(brain_value(output[i]) - wanted) <= fabs(wanted) * 0x1.01p-8,
                      "rank %d: element %zu of %u tokens is wrong", self->member->rank, i,
                      norm->tokens))
        return;
    }
  }
}

#endif
