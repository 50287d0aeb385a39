// What the scenarios with a rank at fault share. They run on 3 ranks, and the last is the one.
#ifndef TEST_FAULTS_H
#define TEST_FAULTS_H

#include "support/mail.h"
#include "support/scenarios.h"

enum { FAULT_RANKS = 3, ODD_RANK = FAULT_RANKS - 1, FAULT_BUFFER_BYTES = 4 << 20 };

// With room for an input and an output. A failure that goes unnoticed still ends in a minute.
static inline arena configured_fault_arena(crowd_member *self, const gpu_client *gpu,
                                           ccl_comm_config config) {
  CHECK(self->ranks == FAULT_RANKS);
  if (!config.timeout_ms) config.timeout_ms = 60000;
  return arena_open(self, gpu, config, 2 * FAULT_BUFFER_BYTES, PLAIN_MEMORY);
}

static inline arena fault_arena(crowd_member *self, const gpu_client *gpu, int64_t timeout_ms) {
  return configured_fault_arena(self, gpu, (ccl_comm_config){.timeout_ms = timeout_ms});
}

// Gives a call its size, buffers and stream.
static inline ccl_call aim(const arena *place, ccl_call call) {
  call.size = sizeof call;
  call.input = place->memory;
  call.output = place->memory + FAULT_BUFFER_BYTES;
  call.stream = place->stream;
  return call;
}

static inline ccl_status outcome(const arena *place, const ccl_call *call) {
  return arena_outcome(place, ccl_comm_run(place->comm, call));
}

// The comm's first error, of which news may still be on its way from another host.
static inline ccl_status verdict_on(const arena *place) {
  for (int i = 0; place->member->between_hosts && i < 20000 && !ccl_comm_check(place->comm); i++)
    sleep_ms(1);
  return ccl_comm_check(place->comm);
}

// Makes the call's connections, so that a later failure shows in the data path and not in set-up.
static inline void warm_up(const arena *place, const ccl_call *call) {
  SUCCEEDS(place->member, outcome(place, call));
  crowd_meet();
}

#endif
