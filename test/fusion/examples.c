// The kernels of examples/fused, each against a plain loop in double precision.
#include "fusion/norm_data.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCKS = 2, EXAMPLE_BYTES = 1 << 20 };

static void finish(const rig *self) {
  rig_download(self);
  SUCCEEDS(self->member, ccl_comm_check(self->place.comm));
}

static void run_norm(crowd_member *member, const gpu_client *gpu, uint32_t hidden, int threads) {
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, EXAMPLE_BYTES);
  void *const module = rig_module(&self, "rms_norm");
  norm_data *const data = must_allocate(sizeof *data);
  norm_make_data(data, member->ranks);
  const int kinds = member->ranks & (member->ranks - 1) ? 1 : NORM_KERNELS;
  for (int variant = 0; variant < 2 * kinds; variant++) {
    const int kind = variant / 2;
    // A launch with one token has blocks with no work.
    norm_arguments norm = {.tokens = variant % 2 && kind <= SLICED ? 1
                                     : kind == SLICED              ? 2
                                                                   : 3,
                           .hidden = hidden};
    const int blocks = kind == SLICED ? 2 * NORM_SLICES : BLOCKS;
    const ccl_fusion_config config = {.protocol = norm_protocol(kind),
                                      .algorithm = variant % 2 ? CCL_ALGORITHM_TWO_SHOT
                                                               : CCL_ALGORITHM_ONE_SHOT,
                                      .tracks = blocks};
    ccl_fusion *const fusion = rig_fusion(&self, config, &norm.view);
    void *const kernel = norm_kernel(&self, module, kind);
    norm_prepare(&self, data, &norm);
    rig_upload(&self);
    rig_launch(&self, kernel, blocks, kind == SLICED || kind == MANY_TOKENS ? threads / 2 : threads,
               &norm);
    finish(&self);
    norm_check(&self, data, &norm, 0);
    rig_drop(&self, fusion);
  }
  free(data);
  rig_close(&self);
}

static void example_rms_norm(crowd_member *member, const gpu_client *gpu) {
  run_norm(member, gpu, 1312, 128);
}

static void example_wide_rms_norm(crowd_member *member, const gpu_client *gpu) {
  run_norm(member, gpu, NORM_MAX_HIDDEN, NORM_THREADS);
}

// A rank's element of one of an example's arrays.
static float element(int array, int rank, size_t index) {
  return (float)random_real((uint64_t)array * MAX_RANKS + (uint64_t)rank, index);
}

static float *take_floats(rig *self, int array, size_t count) {
  float *const buffer = rig_take(self, count * sizeof *buffer);
  float *const host = mirrored(self, buffer);
  for (size_t i = 0; i < count; i++) host[i] = element(array, self->member->rank, i);
  return buffer;
}

static bool is_near(const rig *self, const float *output, size_t index, double wanted,
                    double bound) {
  const float found = ((float *)mirrored(self, output))[index];
  return CHECK_THAT(fabs(found - wanted) <= bound, "rank %d: element %zu is %g, not %g within %g",
                    self->member->rank, index, found, wanted, bound);
}

static void example_matrix_product(crowd_member *member, const gpu_client *gpu) {
  enum { LEFT, RIGHT };
  const size_t rows = 32, columns = 96, depth = 32;
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, EXAMPLE_BYTES);
  void *const kernel = rig_kernel(&self, rig_module(&self, "matrix_product"), "matrix_product");
  product_arguments product = {.rows = rows, .columns = columns, .depth = depth};
  product.left = take_floats(&self, LEFT, member->ranks * rows * depth);
  product.right = take_floats(&self, RIGHT, depth * columns);
  product.output = rig_take(&self, rows * columns * sizeof(float));
  ccl_fusion *const fusion = rig_fusion(
      &self, (ccl_fusion_config){.protocol = CCL_PROTOCOL_SIMPLE, .tracks = BLOCKS}, &product.view);
  rig_upload(&self);
  rig_launch(&self, kernel, BLOCKS, PRODUCT_THREADS, &product);
  finish(&self);
  for (size_t i = 0; i < rows * columns; i++) {
    double sum = 0;
    for (int rank = 0; rank < member->ranks; rank++)
      for (size_t k = 0; k < depth; k++)
        sum += (double)element(LEFT, rank, (member->rank * rows + i / columns) * depth + k) *
               element(RIGHT, rank, k * columns + i % columns);
    if (!is_near(&self, product.output, i, sum, 1e-4)) break;
  }
  CHECK(untouched(&self, product.output, rows * columns * sizeof(float), GUARD_BYTES));
  rig_drop(&self, fusion);
  rig_close(&self);
}

// In the first round every token's first choice is rank 0, which fills its inbox.
static void choose_experts(const rig *self, const expert_arguments *moe, uint64_t round) {
  const uint32_t ranks = self->member->ranks;
  uint32_t *const choices = mirrored(self, moe->choices);
  for (size_t token = 0; token < moe->tokens; token++) {
    const uint64_t random = random_of((round * MAX_RANKS + self->member->rank) * 1000 + token);
    const uint32_t first = round ? random % ranks : 0;
    const uint32_t second = (random >> 32) % ranks;
    choices[2 * token] = first;
    choices[2 * token + 1] = second == first ? CCL_NO_RANK : second;
  }
}

static void example_experts(crowd_member *member, const gpu_client *gpu) {
  enum { INPUT, GATES, WEIGHT, BATCHES = 3 };
  static const char *const names[] = {"dispatch", "expert", "combine"};
  // The last rank has no tokens of its own.
  const size_t tokens = member->rank + 1 == member->ranks ? 0 : 23 - 2 * member->rank, width = 76;
  const size_t row_bytes = width * sizeof(float), parts = (size_t)BATCHES * member->ranks;
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, EXAMPLE_BYTES);
  void *const module = rig_module(&self, "experts");
  void *kernels[LENGTH(names)];
  for (size_t i = 0; i < LENGTH(names); i++) kernels[i] = rig_kernel(&self, module, names[i]);
  expert_arguments moe = {.tokens = tokens, .batches = BATCHES, .width = width};
  moe.input = take_floats(&self, INPUT, tokens * width);
  moe.choices = rig_take(&self, tokens * EXPERT_CHOICES * sizeof(uint32_t));
  moe.gates = take_floats(&self, GATES, tokens * EXPERT_CHOICES);
  moe.weight = take_floats(&self, WEIGHT, width);
  moe.inbox = rig_take(&self, parts * EXPERT_BATCH * row_bytes);
  moe.inbox_packs = rig_take(&self, parts * sizeof(uint32_t));
  moe.answers = rig_take(&self, tokens * EXPERT_CHOICES * row_bytes);
  moe.output = rig_take(&self, tokens * row_bytes);
  const ccl_fusion_config config = {
      .protocol = CCL_PROTOCOL_SIMPLE, .tracks = BLOCKS, .tile_bytes = EXPERT_BATCH * row_bytes};
  ccl_fusion *const fusion = rig_fusion(&self, config, &moe.view);
  rig_begin_graph(&self);
  for (size_t i = 0; i < LENGTH(names); i++)
    rig_launch(&self, kernels[i], BLOCKS, EXPERT_THREADS, &moe);
  void *const graph = rig_end_graph(&self);
  for (uint64_t round = 0; round < 2; round++) {
    choose_experts(&self, &moe, round);
    rig_upload(&self);
    CHECK(gpu->replay(graph, self.place.stream) == 0);
    finish(&self);
    const uint32_t *const choices = mirrored(&self, moe.choices);
    for (size_t i = 0; i < tokens * width; i++) {
      double factor = 0;
      for (size_t choice = i / width * 2; choice < i / width * 2 + 2; choice++)
        if (choices[choice] != CCL_NO_RANK)
          factor += (double)element(GATES, member->rank, choice) *
                    element(WEIGHT, (int)choices[choice], i % width);
      if (!is_near(&self, moe.output, i, factor * element(INPUT, member->rank, i), 1e-6)) break;
    }
    CHECK(untouched(&self, moe.output, tokens * row_bytes, GUARD_BYTES));
    CHECK(untouched(&self, moe.inbox, parts * EXPERT_BATCH * row_bytes, GUARD_BYTES));
  }
  rig_drop(&self, fusion);
  CHECK(gpu->destroy_replay(graph) == 0);
  rig_close(&self);
}

// Groups range from zeros and subnormals to 2^100, and rank 0 has an infinity in group 1.
static float quantised_input(int rank, size_t index) {
  const size_t group = index / QUANTISED_GROUP;
  if (rank == 0 && index == QUANTISED_GROUP) return INFINITY;
  return ldexpf(element(0, rank, index), (int)(random_of(group) % 260) - 160 - rank % 3);
}

static void example_quantised(crowd_member *member, const gpu_client *gpu) {
  const size_t count = (size_t)member->ranks * 64 * QUANTISED_GROUP * 3 + 500;
  rig self = rig_open(member, gpu, (ccl_comm_config){0}, EXAMPLE_BYTES);
  void *const kernel = rig_kernel(&self, rig_module(&self, "quantised"), "quantised_all_reduce");
  quantised_arguments sum = {.count = count};
  sum.input = sum.output = rig_take(&self, count * sizeof(float));
  float *const values = mirrored(&self, sum.input);
  for (size_t i = 0; i < count; i++) values[i] = quantised_input(member->rank, i);
  ccl_fusion *const fusion = rig_fusion(&self, (ccl_fusion_config){.tracks = BLOCKS}, &sum.view);
  rig_upload(&self);
  rig_launch(&self, kernel, BLOCKS, 64, &sum);
  finish(&self);
  for (size_t first = 0; first < count; first += QUANTISED_GROUP) {
    const size_t length = ccl_clip(first, QUANTISED_GROUP, count);
    double exact[QUANTISED_GROUP] = {0};
    double bound = 0;
    for (int rank = 0; rank < member->ranks; rank++) {
      double largest = 0;
      for (size_t i = 0; i < length; i++) {
        const double value = quantised_input(rank, first + i);
        exact[i] += value;
        largest = fmax(largest, fabs(value));
      }
      bound += largest / 126 + 0x1p-126;
    }
    for (size_t i = 0; i < length; i++)
      CHECK(isinf(bound) ? isnan(values[first + i])
                         : is_near(&self, sum.output, first + i, exact[i], bound));
  }
  CHECK(untouched(&self, sum.output, count * sizeof(float), GUARD_BYTES));
  if (member->rank == 0) memcpy(member->scratch, values, count * sizeof(float));
  rig_drop(&self, fusion);
  CHECK(memcmp(member->scratch, (const void *)values, count * sizeof(float)) == 0);
  rig_close(&self);
}

// Those on 2 threads are small enough for TSan.
ON_THREADS(example_rms_norm, 2)
ON_THREADS(example_matrix_product, 2)
ON_THREADS(example_experts, 2)
ON_THREADS(example_quantised, 2)
ON_THREADS(example_wide_rms_norm, 4)
ON_THREADS(example_wide_rms_norm, 8)
ON_THREADS(example_rms_norm, 8)
ON_THREADS(example_matrix_product, 3)
ON_THREADS(example_experts, 8)
ON_THREADS(example_quantised, 7)
ON_PROCESSES(example_rms_norm, 3)
