// Schedules as data. The matrix runs them.
#include "support/suite.h"

TestSuite(schedule, .timeout = 120);

static ccl_status generate(ccl_context *context, ccl_algorithm algorithm, int ranks,
                           ccl_schedule **schedule) {
  const ccl_schedule_config config = {sizeof config, context, CCL_ALL_REDUCE, algorithm, ranks};
  return ccl_schedule_generate(&config, schedule);
}

Test(schedule, only_rings_and_trees_break_the_order) {
  for (ccl_algorithm algorithm = CCL_ALGORITHM_ONE_SHOT; ccl_algorithm_name(algorithm);
       algorithm++) {
    for (int ranks = 1; ranks < 200; ranks += 1 + ranks / 4) {
      ccl_schedule *schedule = NULL;
      ccl_schedule_info info = {.size = sizeof info};
      cr_assert_eq(generate(NULL, algorithm, ranks, &schedule), CCL_SUCCESS);
      cr_assert_eq(ccl_schedule_describe(schedule, &info), CCL_SUCCESS);
      cr_expect(info.algorithm == algorithm && info.ranks == ranks && info.chunks >= 1);
      cr_expect_eq(info.reproducible,
                   (algorithm != CCL_ALGORITHM_RING && algorithm != CCL_ALGORITHM_TREE) ||
                       ranks <= 2);
      ccl_schedule_destroy(schedule);
    }
  }
}

typedef struct traffic {
  int peers, sends;
} traffic;

// The most of any rank, read from the listings.
static traffic busiest(ccl_collective collective, ccl_algorithm algorithm, int ranks, int root) {
  static char text[1 << 16];
  const ccl_schedule_config config = {sizeof config, NULL, collective, algorithm, ranks, root};
  ccl_schedule *schedule = NULL;
  traffic most = {0, 0};
  cr_assert_eq(ccl_schedule_generate(&config, &schedule), CCL_SUCCESS);
  for (int rank = 0; rank < ranks; rank++) {
    bool seen[256] = {false};
    traffic own = {0, 0};
    cr_assert_eq(ccl_schedule_format(schedule, rank, text, sizeof text, NULL), CCL_SUCCESS);
    // Not strstr: a sanitizer measures all the rest of the text at each call of that.
    for (size_t at = 0; text[at]; at++) {
      if (text[at] != 'r' || strncmp(text + at, "rank ", 5) != 0) continue;
      const long peer = strtol(text + at + 5, NULL, 10);
      own.peers += !seen[peer];
      seen[peer] = true;
      own.sends += at >= 2 && (text[at - 2] == '>' || text[at - 2] == ',');
    }
    if (own.peers > most.peers) most.peers = own.peers;
    if (own.sends > most.sends) most.sends = own.sends;
  }
  ccl_schedule_destroy(schedule);
  return most;
}

// Each tree has 4 of a tile's 8 chunks, so two children in both would make 16.
Test(schedule, the_two_trees_share_the_load) {
  for (int ranks = 2; ranks < 130; ranks++)
    cr_expect_leq(busiest(CCL_BROADCAST, CCL_ALGORITHM_TREE, ranks, ranks / 3).sends, 8, "%d ranks",
                  ranks);
}

Test(schedule, halving_and_doubling_need_few_peers) {
  const ccl_collective collectives[] = {CCL_REDUCE, CCL_ALL_GATHER, CCL_BARRIER};
  for (int ranks = 2, depth = 1; ranks < 256; ranks += 1 + ranks / 8) {
    while (1 << depth < ranks) depth++;
    for (size_t i = 0; i < LENGTH(collectives); i++)
      cr_expect_leq(busiest(collectives[i], CCL_ALGORITHM_HALVING_DOUBLING, ranks, ranks - 1).peers,
                    2 * depth);
    cr_expect_eq(busiest(CCL_REDUCE_SCATTER, CCL_ALGORITHM_HALVING_DOUBLING, 1 << depth, 0).peers,
                 depth);
  }
}

Test(schedule, a_listing_is_cut_like_snprintf) {
  ccl_schedule *schedule = NULL;
  cr_assert_eq(generate(NULL, CCL_ALGORITHM_RING, 5, &schedule), CCL_SUCCESS);
  char whole[2000];
  char cut[12] = "...........";
  size_t length = 0;
  cr_assert_eq(ccl_schedule_format(schedule, 2, whole, sizeof whole, NULL), CCL_SUCCESS);
  cr_expect(says(whole, "rank 1|-> rank 3") && !says(whole, "rank 0") && !says(whole, "rank 4"),
            "%s", whole);
  cr_assert_eq(ccl_schedule_format(schedule, 2, cut, 10, &length), CCL_SUCCESS);
  cr_expect(length == strlen(whole) && strncmp(cut, whole, 9) == 0 && cut[9] == 0 &&
            cut[10] == '.');
  ccl_schedule_destroy(schedule);
}

CROWD_TEST(schedule, bad_requests_are_refused, 2, threads) {
  ccl_schedule *schedule = NULL;
  FAILS(self, generate(self->context, CCL_ALGORITHM_AUTO, 2, &schedule), CCL_INVALID_ARGUMENT,
        "algorithm is 0");
  FAILS(self, generate(self->context, CCL_ALGORITHM_RING, 1025, &schedule), CCL_INVALID_ARGUMENT,
        "outside 1 to 1024");
  SUCCEEDS(self, generate(self->context, CCL_ALGORITHM_RING, 3, &schedule));
  FAILS(self, ccl_schedule_format(schedule, 3, NULL, 0, NULL), CCL_INVALID_ARGUMENT, "rank is 3");
  ccl_comm *comm = crowd_comm(self, (ccl_comm_config){0});
  FAILS(self,
        ccl_comm_run(comm, &(ccl_call){sizeof(ccl_call), CCL_ALL_REDUCE, .schedule = schedule}),
        CCL_INVALID_ARGUMENT, "schedule is for 3 ranks");
  CHECK(sums_ranks(comm));
  ccl_comm_destroy(comm);
  ccl_schedule_destroy(schedule);
}
