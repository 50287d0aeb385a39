// The library's kernels. This one source compiles as HIP and as CUDA, once for each CCL_VARIANT;
// the data path is all in the headers that users get.
#define CCL_JOIN_TOKENS(a, b) a##b
#define CCL_JOIN(a, b) CCL_JOIN_TOKENS(a, b)
#define CCL_IS_GENERIC_generic 1
#define CCL_TYPE_float32 CCL_FLOAT32
#define CCL_TYPE_bfloat16 CCL_BFLOAT16
#define CCL_TYPE_float16 CCL_FLOAT16

#if CCL_JOIN(CCL_IS_GENERIC_, CCL_VARIANT)
#define CCL_ONLY_GENERIC_FOLDS
#else
#define CCL_ONLY_SUMS_OF CCL_JOIN(CCL_TYPE_, CCL_VARIANT)
#endif

#include "gpu/porter.h"

// The time waits in shared memory, so that tracing takes no register from the routes.
CCL_INLINE void ccl_stamp_begin(const ccl_launch *launch, uint64_t *begin_ns) {
  if (CCL_UNLIKELY(launch->span.tail) && ccl_thread_index() == 0) *begin_ns = ccl_now_ns();
}

// Before the first block counts the call.
CCL_INLINE void ccl_stamp_end(const ccl_launch *launch, const uint64_t *begin_ns) {
  if (CCL_LIKELY(!launch->span.tail) || ccl_thread_index() != 0) return;
  const bool counts = ccl_block_index() == 0 && launch->watch.signature.call;
  ccl_span_stamp(&launch->span,
                 counts ? ccl_load_word(CCL_FIELD(launch->watch.tally, ccl_tally, calls)) + 1 : 0,
                 *begin_ns);
}

CCL_INLINE ccl_fold ccl_kernel_begin(const ccl_launch *launch) {
  ccl_await_earlier_kernels();

  ccl_fold fold = ccl_launch_fold(launch);
#ifdef CCL_ONLY_SUMS_OF
  fold.type = CCL_ONLY_SUMS_OF;
  fold.op = CCL_SUM;
#endif
  return fold;
}

// Lets the proxy, if there is one, stop polling for this block.
CCL_INLINE void ccl_release_proxy(const ccl_watch *watch) {
  const ccl_chore done = {CCL_CHORE_DONE, 0, 0, 0, 0, {0, 0}};
  if (ccl_load_word(CCL_FIELD(watch->tally, ccl_tally, queue.ring))) ccl_post(watch, done);
}

CCL_INLINE void ccl_kernel_end(const ccl_launch *launch, ccl_route route) {
  const ccl_watch *const watch = &launch->watch;
  if (ccl_thread_index() != 0) return;
  if (ccl_block_index() == 0) ccl_count(CCL_FIELD(watch->tally, ccl_tally, calls));
  if (!watch->signature.sequence) return;
  ccl_count_release(CCL_FIELD(watch->tally, ccl_tally, eager_blocks));
  if (route == CCL_ROUTE_interpreter_simple && launch->program.relayed) ccl_release_proxy(watch);
}

#define CCL_DEFINE_KERNEL(name, engine, protocol, variant)                               \
  CCL_KERNEL(CCL_KERNEL_THREADS)                                                         \
  CCL_JOIN(ccl_##name##_, variant)(CCL_KERNEL_ARGUMENT ccl_launch argument) {            \
    CCL_SHARED(ccl_workspace, workspace);                                                \
    const ccl_launch *const launch = CCL_ARGUMENT_ADDRESS(ccl_launch, argument);         \
    const ccl_fold fold = ccl_kernel_begin(launch);                                      \
    CCL_SHARED(uint64_t, begin_ns);                                                      \
    ccl_stamp_begin(launch, begin_ns);                                                   \
    if (!CCL_RUN_##engine(launch, fold, protocol, ccl_block_index(), workspace)) return; \
    ccl_stamp_end(launch, begin_ns);                                                     \
    ccl_kernel_end(launch, CCL_ROUTE_##name);                                            \
  }

#ifndef CCL_ONLY_GENERIC_FOLDS
CCL_FOLD_ROUTES(CCL_DEFINE_KERNEL, CCL_VARIANT)
#else
CCL_COPY_ROUTES(CCL_DEFINE_KERNEL, CCL_VARIANT)

CCL_INLINE uint32_t ccl_count_bits(uint64_t word) {
  word -= word >> 1 & 0x5555555555555555ULL;
  word = (word & 0x3333333333333333ULL) + (word >> 2 & 0x3333333333333333ULL);
  return (uint32_t)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >> 56);
}

typedef union ccl_launch_words {
  ccl_launch launch;
  uint64_t words[CCL_LAUNCH_WORDS];
} ccl_launch_words;
static_assert(CCL_LAUNCH_WORDS <= 64,
              "one mask covers a launch, and a block has a thread for each word");

// Turns `current` into the next launch of a batch, and returns the words that follow it.
CCL_INLINE const uint64_t *ccl_read_launch(const uint64_t *words, ccl_launch_words *current,
                                           bool first) {
  const uint32_t index = ccl_thread_index();
  const uint64_t changed = words[0];
  if (index < CCL_LAUNCH_WORDS && ccl_has_bit(changed, index))
    current->words[index] = words[1 + ccl_count_bits(CCL_LOW_BITS(changed, index))];
  else if (index < CCL_LAUNCH_WORDS && first)
    current->words[index] = 0;
  ccl_block_sync();
  return words + 1 + ccl_count_bits(changed);
}

// A scale in GPU memory is read in the stream's order.
CCL_INLINE void ccl_fetch_scale(ccl_launch *launch) {
  if (ccl_thread_index() == 0) {
    const ccl_pack element = ccl_load_ragged(launch->job.scale, ccl_element_bytes(launch->type));
    launch->job.scale =
        ccl_scale_of(launch->type, element.words[0] | (uint64_t)element.words[1] << 32);
  }
  ccl_block_sync();
}

// Out of line: compilers take many times longer over one function that holds every route.
#define CCL_DEFINE_ROUTE(name, engine, protocol, variant)                                 \
  CCL_COLD bool ccl_route_##name(const ccl_launch *launch, ccl_workspace *workspace) {    \
    return CCL_RUN_##engine(launch, ccl_launch_fold(launch), protocol, ccl_block_index(), \
                            workspace);                                                   \
  }
CCL_ROUTES(CCL_DEFINE_ROUTE, generic)

CCL_COLD bool ccl_route_transfers(const ccl_launch *launch, const ccl_transfer *transfers,
                                  ccl_workspace *workspace) {
  const ccl_courier courier = {&launch->watch,    transfers, launch->transfers,
                               ccl_block_index(), NULL,      NULL};
  return ccl_run_transfers(ccl_team_block(), &courier, &workspace->piece);
}

CCL_INLINE bool ccl_run_route(const ccl_launch *launch, const ccl_transfer *transfers,
                              ccl_workspace *workspace) {
  switch (launch->route) {
#define CCL_CASE(name, engine, protocol, variant) \
  case CCL_ROUTE_##name: return ccl_route_##name(launch, workspace);
    CCL_ROUTES(CCL_CASE, generic)
#undef CCL_CASE
  default: return ccl_route_transfers(launch, transfers, workspace);
  }
}

CCL_INLINE bool ccl_run_launch(const ccl_launch *launch, const ccl_transfer *transfers,
                               ccl_workspace *workspace) {
  CCL_SHARED(uint64_t, begin_ns);
  ccl_stamp_begin(launch, begin_ns);
  if (!ccl_run_route(launch, transfers, workspace)) return false;
  ccl_stamp_end(launch, begin_ns);
  return true;
}

// The persistent kernel, which is one block. It ends at a failure, or when the porter leaves.
CCL_INLINE void ccl_answer_doorbells(const ccl_term *term, ccl_launch_words *current,
                                     ccl_workspace *workspace) {
  CCL_SHARED(ccl_porter, porter);
  ccl_launch *const launch = &current->launch;
  const uint32_t index = ccl_thread_index();
  // An earlier term may have failed halfway through a ring.
  if (!ccl_block_all(index != 0 || !ccl_load_word(term->board))) return;
  if (index == 0) ccl_porter_begin(porter, term);
  // A plan's address is not reused within a term, since freeing it waits for this kernel.
  for (uint64_t loaded = 0;;) {
    if (index == 0) ccl_porter_turn(porter, term, &launch->watch);
    ccl_block_sync();
    const uint64_t plan = porter->plan;
    if (!plan) return;
    if (plan != loaded) {
      if (index < CCL_LAUNCH_WORDS) current->words[index] = ccl_load_word(plan + 8ULL * index);
      ccl_block_sync();
      loaded = launch->job.scale_is_address ? 0 : plan;
      if (!loaded) ccl_fetch_scale(launch);
    }
    if (!ccl_run_launch(launch, CCL_AT(const ccl_transfer, plan + sizeof(ccl_launch)), workspace))
      return;
    ccl_team_gather_stores(ccl_team_block(), true);
  }
}

// Runs a group, and any single call that has no kernel of its own. It is also the persistent
// kernel, since nvcc would copy every route for another entry point.
CCL_KERNEL(CCL_KERNEL_THREADS) ccl_run_group(CCL_KERNEL_ARGUMENT ccl_batch argument) {
  CCL_SHARED(ccl_workspace, workspace);
  CCL_SHARED(ccl_launch_words, current);
  const ccl_batch *const batch = CCL_ARGUMENT_ADDRESS(ccl_batch, argument);
  ccl_launch *const launch = &current->launch;
  ccl_await_earlier_kernels();
  if (batch->term.number) return ccl_answer_doorbells(&batch->term, current, workspace);
  const uint64_t *words = batch->spilled ? CCL_AT(const uint64_t, batch->spilled) : batch->words;
  CCL_NO_UNROLL
  for (uint32_t i = 0; i < batch->launches; i++) {
    words = ccl_read_launch(words, current, i == 0);
    const ccl_transfer *const transfers = (const ccl_transfer *)words;
    if (launch->route == CCL_ROUTE_transfers)
      words = (const uint64_t *)(transfers + launch->transfers.all);
    if (ccl_block_index() < launch->job.tracks) {
      if (launch->job.scale_is_address) ccl_fetch_scale(launch);
      if (!ccl_run_launch(launch, transfers, workspace)) return;
    }
    const uint64_t tally = launch->watch.tally;
    if (ccl_thread_index() == 0 && ccl_block_index() == 0 && launch->watch.signature.call)
      ccl_count(CCL_FIELD(tally, ccl_tally, calls));
    ccl_block_sync();
    if (ccl_thread_index() == 0 && batch->eager && i + 1 == batch->launches) {
      ccl_count_release(CCL_FIELD(tally, ccl_tally, eager_blocks));
      ccl_release_proxy(&launch->watch);
    }
  }
}

// Carries some words of a long group to GPU memory. Unlike a copy from the host, a kernel's
// argument needs no memory that outlives the call or its graph.
CCL_KERNEL(CCL_KERNEL_THREADS) ccl_spill_group(CCL_KERNEL_ARGUMENT ccl_batch argument) {
  const ccl_batch *const batch = CCL_ARGUMENT_ADDRESS(ccl_batch, argument);
  ccl_await_earlier_kernels();
  if (ccl_thread_index() < CCL_BATCH_WORDS)
    CCL_GLOBAL(uint64_t, batch->spilled)[ccl_thread_index()] = batch->words[ccl_thread_index()];
}

CCL_KERNEL(CCL_KERNEL_THREADS) ccl_end_escort(CCL_KERNEL_ARGUMENT uint64_t desk) {
  ccl_await_earlier_kernels();
  ccl_count_release(CCL_FIELD(desk, ccl_desk, escorts));
}

CCL_KERNEL(CCL_KERNEL_THREADS) ccl_read_clock(CCL_KERNEL_ARGUMENT ccl_span_view view) {
  ccl_await_earlier_kernels();
  ccl_span_end(&view, 0);
}

CCL_KERNEL(CCL_KERNEL_THREADS) ccl_store_time(CCL_KERNEL_ARGUMENT uint64_t address) {
  ccl_await_earlier_kernels();
  ccl_store_word(address, ccl_now_ns());
}

CCL_KERNEL(CCL_KERNEL_THREADS) ccl_hold_stream(CCL_KERNEL_ARGUMENT ccl_gate gate) {
  ccl_await_earlier_kernels();
  ccl_wait wait = {0, 0};
  while (ccl_load_acquire(CCL_FIELD(gate.watch.tally, ccl_tally, eager_blocks)) < gate.eager_blocks)
    if (!ccl_wait_more(&wait, &gate.watch, CCL_NO_RANK)) return;
}
#endif
