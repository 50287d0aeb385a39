// The cost model, with no comm.
#include "support/suite.h"
#include "tuning/geometry.h"
#include "tuning/tuner.h"

#include <fenv.h>
#include <math.h>

TestSuite(model, .timeout = 120);

typedef struct imagined {
  ccl_context *context;
  ccl_placement placement;
  ccl_topology *topology;
  ccl_tuner tuner;
} imagined;

static imagined imagine(const char *architecture, ccl_topology *topology, uint32_t ranks,
                        uint32_t hosts, ccl_comm_config config) {
  imagined self = {quiet_context(), .topology = topology};
  uint64_t keys[1024];
  for (uint32_t rank = 0; rank < ranks * hosts; rank++) keys[rank] = rank / ranks;
  ccl_reporter *const reporter = &self.context->reporter;
  cr_assert_eq(ccl_placement_create(reporter, keys, ranks * hosts, &self.placement), CCL_SUCCESS);
  const ccl_machine machine = {topology, &self.placement};
  const ccl_tuner_setting setting = {&machine, &config};
  cr_assert_eq(ccl_tuner_imagine(reporter, &setting, architecture, &self.tuner), CCL_SUCCESS, "%s",
               reporter->message);
  return self;
}

static void forget(imagined *self) {
  ccl_tuner_release(self->context, &self->tuner);
  ccl_placement_release(self->context, &self->placement);
  ccl_topology_destroy(self->topology);
  ccl_context_destroy(self->context);
}

// GPUs on one CPU. Each has xGMI links to those within `reach` of it, round a circle.
static ccl_topology *circle_of_gpus(const char *architecture, int gpus, int reach, double gbps) {
  ccl_topology_device devices[17];
  ccl_topology_link links[17 * 17];
  int count = 0;
  for (int from = 0; from <= gpus; from++) {
    devices[from] =
        (ccl_topology_device){sizeof *devices, from < gpus ? CCL_DEVICE_GPU : CCL_DEVICE_CPU,
                              .architecture = architecture};
    for (int to = 0; to <= gpus; to++) {
      const int apart = abs(from - to);
      if (apart && (from == gpus || to == gpus))
        links[count++] = (ccl_topology_link){sizeof *links, from, to, 24, CCL_LINK_PCI};
      else if (apart && (apart <= reach || gpus - apart <= reach))
        links[count++] = (ccl_topology_link){sizeof *links, from, to, gbps, CCL_LINK_XGMI};
    }
  }
  const ccl_topology_config config = {sizeof config, .devices = devices, .links = links,
                                      .device_count = gpus + 1, .link_count = count};
  ccl_topology *topology = NULL;
  cr_assert_eq(ccl_topology_create(&config, &topology), CCL_SUCCESS);
  return topology;
}

static ccl_choice choose(const imagined *self, ccl_collective collective, uint64_t part_bytes,
                         bool mapped) {
  return ccl_tuner_choose(&self->tuner, (ccl_choice){collective},
                          (ccl_need){part_bytes, mapped ? CCL_REACH_MAPPED : CCL_REACH_NONE});
}

#define WAY(algorithm, protocol) (CCL_ALGORITHM_##algorithm * 8 + CCL_PROTOCOL_##protocol)
static int way_of(ccl_choice choice) { return (int)(choice.algorithm * 8 + choice.protocol); }

// What sweeps of a float32 all-reduce found fastest, on the machines of docs/performance.md.
static int measured_on_cpu(uint32_t ranks, uint64_t bytes, bool mapped) {
  if (bytes <= 256) return WAY(ONE_SHOT, LL128);
  if (mapped && bytes > 2048)
    return ranks == 2 && bytes <= 512 << 10 ? WAY(ONE_SHOT, DIRECT) : WAY(TWO_SHOT, DIRECT);
  return ranks == 2 || bytes <= 16384 / ranks ? WAY(ONE_SHOT, SIMPLE) : WAY(TWO_SHOT, SIMPLE);
}

static int measured_on_shared_gpu(uint32_t ranks, uint64_t bytes, bool mapped) {
  if (bytes <= CCL_MIB / (ranks - 1)) return WAY(ONE_SHOT, LL128);
  if (mapped) return WAY(TWO_SHOT, DIRECT);
  // At 4 MiB this ties with the two-shot.
  if (ranks == 2 && bytes <= 4 * CCL_MIB) return WAY(ONE_SHOT, SIMPLE);
  return bytes <= 2 * CCL_MIB ? WAY(TWO_SHOT, LL128) : WAY(TWO_SHOT, SIMPLE);
}

// The published sizes, which are the powers of 4, must match. One between may go with either side.
static void expect_measured_choices(imagined self, int (*measured)(uint32_t, uint64_t, bool)) {
  const uint32_t ranks = self.tuner.traits.ranks;
  for (int mapped = 0; mapped < 2; mapped++)
    for (uint64_t bytes = 4; bytes <= 1024 * CCL_MIB; bytes *= 2) {
      const ccl_choice choice = choose(&self, CCL_ALL_REDUCE, bytes, mapped);
      const bool published = __builtin_ctzll(bytes) % 2 == 0;
      cr_expect(way_of(choice) == measured(ranks, bytes, mapped) ||
                    (!published && (way_of(choice) == measured(ranks, bytes / 2, mapped) ||
                                    way_of(choice) == measured(ranks, bytes * 2, mapped))),
                "%s, %u ranks, %llu bytes, mapped %d: %s/%s", self.tuner.traits.architecture, ranks,
                (unsigned long long)bytes, mapped, ccl_algorithm_name(choice.algorithm),
                ccl_protocol_name(choice.protocol));
    }
  forget(&self);
}

static imagined shared_h200(uint32_t ranks) {
  return imagine(NULL, circle_of_gpus("sm_90", 1, 0, 0), ranks, 1, (ccl_comm_config){0});
}

Test(model, chooses_what_was_measured_to_be_fastest) {
  for (uint32_t ranks = 2; ranks <= 16; ranks *= 2)
    expect_measured_choices(imagine("x86_64", NULL, ranks, 1, (ccl_comm_config){0}),
                            measured_on_cpu);
  for (uint32_t ranks = 2; ranks <= 8; ranks *= 2)
    expect_measured_choices(shared_h200(ranks), measured_on_shared_gpu);
}

Test(model, predicts_the_times_that_were_measured_on_a_shared_gpu) {
  static const double measured_us[][10] = {{2.0, 1.9, 2.2, 2.3, 2.5, 4.5, 7.0, 23.4, 77.4, 280},
                                           {2.6, 2.6, 3.0, 3.2, 4.8, 6.9, 10.7, 44.2, 147, 557},
                                           {3.9, 4.0, 4.2, 5.0, 8.0, 9.6, 23.5, 91.5, 289, 1113}};
  for (int row = 0; row < 3; row++) {
    imagined self = shared_h200(2 << row);
    for (int i = 0; i < 10; i++) {
      const double us =
          (double)choose(&self, CCL_ALL_REDUCE, CCL_KIB << 2 * i, true).predicted_ps / 1e6;
      cr_expect(fabs(log(us / measured_us[row][i])) < log(1.35), "%d ranks, size %d: %g us",
                2 << row, i, us);
    }
    forget(&self);
  }
}

// CUDA rounds an allocation above 1 MiB up to 2.
Test(model, shortens_the_links_of_ranks_that_share_a_gpu) {
  const ccl_comm_config config = {0};
  const uint32_t tracks = ccl_tune_pair_tracks(&config, 64);
  cr_expect_leq(tracks * ccl_inbox_bytes(ccl_tune_pair_slot_bytes(&config, 8, 8, tracks, false)),
                CCL_MIB);
  for (uint32_t ranks_per_gpu = 0; ranks_per_gpu <= 2; ranks_per_gpu++)
    cr_expect_eq(ccl_tune_pair_slot_bytes(&config, 8, ranks_per_gpu, tracks, false), 24 * CCL_KIB);
}

Test(model, keeps_few_links_past_a_mesh_and_between_hosts) {
  imagined many = imagine("x86_64", NULL, 130, 1, (ccl_comm_config){0});
  imagined far = imagine("gfx942", NULL, 8, 16, (ccl_comm_config){0});
  imagined pair = imagine("x86_64", NULL, 1, 2, (ccl_comm_config){0});
  for (uint64_t bytes = 4; bytes <= 1024 * CCL_MIB; bytes *= 4) {
    cr_expect_gt(choose(&many, CCL_ALL_REDUCE, bytes, true).algorithm, CCL_ALGORITHM_TWO_SHOT);
    cr_expect_gt(choose(&many, CCL_BROADCAST, bytes, true).algorithm, CCL_ALGORITHM_TWO_SHOT);
    cr_expect_eq(choose(&many, CCL_ALL_TO_ALL, bytes, true).algorithm, CCL_ALGORITHM_ONE_SHOT);
    for (const imagined *self = &far; self; self = self == &far ? &pair : NULL) {
      const ccl_choice choice = choose(self, CCL_ALL_REDUCE, bytes, true);
      cr_expect_eq(way_of(choice), WAY(HIERARCHICAL, SIMPLE), "%u ranks, %llu",
                   self->tuner.traits.ranks, (unsigned long long)bytes);
      cr_expect_eq(choice.hurried, bytes <= 64 * CCL_KIB);
    }
  }
  forget(&many), forget(&far), forget(&pair);
}

Test(model, takes_rings_only_where_gpus_are_not_all_linked_and_the_order_is_free) {
  const ccl_comm_config roomy = {.buffer_bytes = 4 << 20};
  const ccl_comm_config strict = {.buffer_bytes = 4 << 20, .reproducible = CCL_ON};
  imagined mesh = imagine(NULL, circle_of_gpus("gfx942", 8, 4, 48), 8, 1, roomy);
  imagined circle = imagine(NULL, circle_of_gpus("gfx90a", 8, 1, 36), 8, 1, roomy);
  imagined kept = imagine(NULL, circle_of_gpus("gfx90a", 8, 1, 36), 8, 1, strict);
  const uint64_t bytes = 1024 * CCL_MIB;
  const ccl_choice on_mesh = choose(&mesh, CCL_ALL_REDUCE, bytes, true);
  cr_expect_eq(way_of(on_mesh), WAY(TWO_SHOT, DIRECT));
  const double bound_ps = 2.0 * (double)bytes / 8 / 48 * 1000;
  cr_expect(on_mesh.predicted_ps > bound_ps && on_mesh.predicted_ps < 1.2 * bound_ps);
  cr_expect(ccl_tuner_keeps_order(&mesh.tuner) && ccl_tuner_keeps_order(&kept.tuner));
  cr_expect_eq(choose(&circle, CCL_ALL_REDUCE, bytes, true).algorithm, CCL_ALGORITHM_RING);
  cr_expect_eq(choose(&circle, CCL_ALL_REDUCE, 1024, true).algorithm, CCL_ALGORITHM_ONE_SHOT);
  cr_expect(!ccl_tuner_keeps_order(&circle.tuner));
  cr_expect_neq(choose(&kept, CCL_ALL_REDUCE, bytes, true).algorithm, CCL_ALGORITHM_RING);
  forget(&mesh), forget(&circle), forget(&kept);
}

static ccl_choice on_channels(const imagined *self, uint32_t channels) {
  return ccl_tuner_choose(&self->tuner, (ccl_choice){CCL_ALL_REDUCE, .tracks = channels},
                          (ccl_need){64 * CCL_MIB, CCL_REACH_MAPPED});
}

Test(model, predicts_that_few_channels_are_slower) {
  imagined usual = imagine("gfx942", NULL, 8, 1, (ccl_comm_config){0});
  uint64_t wider_ps = on_channels(&usual, 0).predicted_ps;
  cr_expect_eq(on_channels(&usual, 64).predicted_ps, wider_ps);
  for (int channels = 16; channels > 0; channels /= 4) {
    imagined forced = imagine("gfx942", NULL, 8, 1, (ccl_comm_config){.channels = channels});
    const uint64_t ps = on_channels(&forced, 0).predicted_ps;
    cr_expect(ps > wider_ps && ps == on_channels(&usual, channels).predicted_ps, "%d", channels);
    wider_ps = ps;
    forget(&forced);
  }
  // One block moves some tens of GB/s.
  cr_expect_gt(wider_ps, 64 * CCL_MIB * 1000 / 100);
  forget(&usual);
}

// Each count of channels has another winner.
static ccl_choice among_measured(ccl_comm_config config, uint32_t named) {
#define COST(algorithm, protocol, channels, ps)                                   \
  {                                                                               \
    0, UINT64_MAX, ps, 0, channels, 0, CCL_ALL_REDUCE, CCL_ALGORITHM_##algorithm, \
        CCL_PROTOCOL_##protocol, CCL_TUNING_MEASURED                              \
  }
  static const ccl_tuning_row rows[] = {COST(TWO_SHOT, DIRECT, 0, 20), COST(ONE_SHOT, LL, 32, 10),
                                        COST(TWO_SHOT, SIMPLE, 4, 30)};
  imagined self = imagine("gfx942", NULL, 8, 1, config);
  cr_assert(!ccl_tuner_fill(&self.context->reporter, &self.tuner, rows, LENGTH(rows)));
  const ccl_choice choice = on_channels(&self, named);
  forget(&self);
  return choice;
}

Test(model, a_cost_counts_only_on_the_channels_that_it_was_measured_on) {
  cr_expect_eq(way_of(among_measured((ccl_comm_config){0}, 0)), WAY(ONE_SHOT, LL));
  cr_expect_eq(way_of(among_measured((ccl_comm_config){0}, 4)), WAY(TWO_SHOT, SIMPLE));
  cr_expect_eq(way_of(among_measured((ccl_comm_config){.channels = 4}, 0)), WAY(TWO_SHOT, SIMPLE));
  cr_expect_eq(way_of(among_measured((ccl_comm_config){.channels = 4}, 32)), WAY(TWO_SHOT, SIMPLE));
  cr_expect_eq(way_of(among_measured((ccl_comm_config){.channels = 8}, 0)), WAY(TWO_SHOT, DIRECT));
  cr_expect_eq(way_of(among_measured((ccl_comm_config){.max_blocks = 16}, 0)),
               WAY(TWO_SHOT, DIRECT));
}

static void expect_sound_choice(const imagined *self, uint64_t *random) {
  const ccl_traits *const traits = &self->tuner.traits;
  ccl_choice wanted = {1 + next_random(random) % 9};
  if (wanted.collective == CCL_ALL_TO_ALL_V) wanted.collective = CCL_BARRIER;
  if (next_random(random) % 2) wanted.algorithm = next_random(random) % 7;
  if (next_random(random) % 2) wanted.protocol = next_random(random) % 5;
  ccl_need need = {.reach = next_random(random) % 3};
  need.part_bytes = next_random(random) >> 8;
  need.part_bytes >>= next_random(random) % 56;
  const ccl_choice choice = ccl_tuner_choose(&self->tuner, wanted, need);
  const bool reaches = choice.protocol != CCL_PROTOCOL_DIRECT || need.reach == CCL_REACH_MAPPED;
  const bool promised =
      traits->keeps_order || (!wanted.algorithm && ccl_tuner_keeps_order(&self->tuner));
  fesetround(FE_UPWARD);
  const ccl_choice again = ccl_tuner_choose(&self->tuner, wanted, need);
  fesetround(FE_TONEAREST);
  cr_assert(choice.source && choice.predicted_ps &&
                (traits->ranks == 1 || (ccl_choice_can_run(traits, choice) && reaches)) &&
                (!promised || ccl_choice_is_canonical(traits, choice)) &&
                way_of(again) == way_of(choice) && again.predicted_ps == choice.predicted_ps,
            "%u ranks on %u hosts, %s: %d", traits->ranks, traits->hosts,
            ccl_collective_name(wanted.collective), way_of(choice));
}

Test(model, always_chooses_something_that_can_run_and_keeps_its_promise) {
  static const char *const architectures[] = {"x86_64", "sm_90", "sm_100", "gfx90a", "gfx942"};
  uint64_t random = 6;
  for (int trial = 0; trial < 150; trial++) {
    const uint32_t hosts = trial % 2 ? 1 : 1 + next_random(&random) % 11;
    const uint32_t ranks = 1 + next_random(&random) % (trial % 7 ? 10 : 90);
    const ccl_comm_config config = {.reproducible = trial % 3,
                                    .max_blocks = (int)(next_random(&random) % 3)};
    imagined self = imagine(architectures[trial % 5], NULL, ranks, hosts, config);
    for (int i = 0; i < 100; i++) expect_sound_choice(&self, &random);
    forget(&self);
  }
}
