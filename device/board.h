// The board: host memory that all ranks and their kernels map, whatever algorithm they run.
// It holds what each rank has called, and the first failure. Only slow waits read a peer's row.
// Each host has a board, on which its proxies write what they hear of ranks on other hosts.
#ifndef CCL_DEVICE_BOARD_H
#define CCL_DEVICE_BOARD_H

#include "target.h"

#define CCL_BOARD_HISTORY 16U
#define CCL_NAMED_ABSENTEES 8U
#define CCL_EVERY_WITNESS 0xffffffffULL

// What ranks must agree on in a call.
typedef struct ccl_signature {
  uint64_t sequence; // From 1. 0 marks a signature that is absent or being rewritten.
  uint64_t count;
  uint64_t call;  // Collective, type, operator, kind of memory and root.
  uint64_t shape; // Algorithm, protocol and windows; 0 until they are chosen.
} ccl_signature;

typedef enum ccl_cause {
  CCL_CAUSE_TIMEOUT = 1,
  CCL_CAUSE_MISMATCH,
  CCL_CAUSE_SIZE,       // A receive of `own.count` bytes met a send of `other.count`.
  CCL_CAUSE_TRANSFER,   // The same, with labels for counts, and the number for the pair.
  CCL_CAUSE_UNANSWERED, // A doorbell rang, and no persistent kernel came.
  CCL_CAUSE_DEPARTED,   // `detail` is a ccl_departure.
  CCL_CAUSE_RANGE,      // A call on a window passed a limit: see ccl_window_refuse.
  CCL_CAUSE_ABORT,
  CCL_CAUSE_LOCAL,   // The rank failed by itself, with the status `detail`, perhaps for lack of
                     // `peer`.
  CCL_CAUSE_LOST,    // Its connection to `peer` broke.
  CCL_CAUSE_TILE,    // A tile's track, packs and protocol, in `own`, do not fit those in `other`.
  CCL_CAUSE_SLOTS,   // The same for a step and a channel, with a slot's bytes for packs.
  CCL_CAUSE_FOLD,    // A kernel cannot reduce type `own.count` by operator `own.call`.
  CCL_CAUSE_CORRUPT, // What came from `peer` failed its checksum.
  CCL_CAUSE_TEAM,    // A block `own.count` threads wide is not one row of waves of `own.call`.
  CCL_CAUSE_LINES,   // A thread team was to use LL128.
  CCL_CAUSE_RAGGED,  // A reducing step's `own.count` bytes are not whole elements of `own.call`.
  CCL_CAUSE_RANKS,   // A tile is for `own.count` ranks, and its fusion has `own.call`.
  CCL_CAUSE_DEPTH,   // Threads hold `own.count` packs each, for a tile of `own.call`.
} ccl_cause;

// A rank's may rise, and never falls.
typedef enum ccl_departure {
  CCL_LEFT_BY_DESTROY = 1,
  CCL_LEFT_BY_ABORT,
  CCL_LEFT_BY_DEATH,
} ccl_departure;

#define CCL_CULPRIT_SILENT (1ULL << 32)
#define CCL_CULPRIT_IN_CIRCLE (1ULL << 33) // It waits for the next.
#define CCL_CULPRIT_CONNECTING (1ULL << 34)

// Whom a timeout blames: how many, and the first of those ranks, with the marks above.
typedef struct ccl_culprits {
  uint64_t count;
  uint64_t named[CCL_NAMED_ABSENTEES];
} ccl_culprits;

// What a slow wait says of itself, again and again. From its low end, `word` holds 1 + the awaited
// rank, the marks below, the collective in its fourth byte, and the time waited in units of 2^20
// ns.
typedef struct ccl_wait_note {
  uint64_t word, sequence;
} ccl_wait_note;

#define CCL_WAIT_PEER_MASK 0xfffffULL
#define CCL_WAIT_ON_GPU (1ULL << 20)
#define CCL_WAIT_IN_SET_UP (1ULL << 21)

// A rank has a note for its host, one for its GPU, and one for a wait that is near its deadline.
#define CCL_LATE_WAIT 2U
#define CCL_WAIT_NOTES 3U

// Plain data, so that any rank can put it into words.
typedef struct ccl_fault {
  uint64_t cause;
  uint64_t peer;
  uint64_t detail; // For a timeout, how long the wait lasted.
  ccl_signature own, other;
  union {
    ccl_culprits culprits;
    char text[232]; // The network's or the rank's own words.
  };
} ccl_fault;

typedef struct __attribute__((aligned(128))) ccl_board_row {
  ccl_signature calls[CCL_BOARD_HISTORY]; // By the host, at every call.
  uint64_t latest;                        // The sequence number of the last of them.
  uint64_t borrowing;                     // The host is in a call that touches peers' buffers.
  uint64_t departed; // A ccl_departure: it will make no more calls, though its kernels may run.
  // The bits of those ranks of this host that have got all that it will ever send them.
  uint64_t silent_to;
  uint64_t bit; // The last is shared, and no proxy sets it.
  uint64_t host_claim;
  // Who may call this rank absent: everybody on its own host. On another, 1 + the one rank that
  // keeps asking after it, or 0.
  uint64_t witness;
  uint64_t met;    // How far it has come in meetings between hosts.
  uint64_t scribe; // A proxy is writing a signature.
  // By a kernel once it is stuck, numbered by kernels run: the host sees no graph replays.
  ccl_signature stalled;
  ccl_wait_note waits[CCL_WAIT_NOTES];
  uint64_t attended;     // It has a sentry,
  uint64_t has_culprits; // which has found whom its late wait should blame.
  ccl_culprits culprits;
  ccl_fault faults[2]; // The host's, then the GPU's.
} ccl_board_row;

// One row for each rank follows.
typedef struct __attribute__((aligned(128))) ccl_board {
  uint64_t failed; // 0, or 1 + 2 * rank + the index of the fault in its row.
  uint64_t spans_hosts;
} ccl_board;

#define CCL_FIELD(address, type, field) ((address) + offsetof(type, field))

CCL_INLINE uint64_t ccl_board_row_at(uint64_t board, uint32_t rank) {
  return board + sizeof(ccl_board) + rank * sizeof(ccl_board_row);
}

CCL_INLINE uint64_t ccl_board_call_at(uint64_t row, uint64_t sequence) {
  return CCL_FIELD(row, ccl_board_row, calls) +
         sequence % CCL_BOARD_HISTORY * sizeof(ccl_signature);
}

CCL_INLINE void ccl_signature_store(uint64_t address, ccl_signature signature) {
  ccl_store_release(CCL_FIELD(address, ccl_signature, count), signature.count);
  ccl_store_release(CCL_FIELD(address, ccl_signature, call), signature.call);
  ccl_store_release(CCL_FIELD(address, ccl_signature, shape), signature.shape);
  ccl_store_release(address, signature.sequence);
}

// Replaces a signature that others may be reading.
CCL_INLINE void ccl_signature_post(uint64_t address, ccl_signature signature) {
  ccl_store_word(address, 0);
  ccl_signature_store(address, signature);
}

// Whether `address` holds a whole signature for the same call as `own` that differs from it.
CCL_INLINE bool ccl_signature_conflicts(uint64_t address, ccl_signature own, ccl_signature *other) {
  other->sequence = ccl_load_acquire(address);
  if (other->sequence != own.sequence) return false;
  other->count = ccl_load_acquire(CCL_FIELD(address, ccl_signature, count));
  other->call = ccl_load_acquire(CCL_FIELD(address, ccl_signature, call));
  other->shape = ccl_load_acquire(CCL_FIELD(address, ccl_signature, shape));
  if (ccl_load_word(address) != own.sequence) return false;
  return other->count != own.count || other->call != own.call ||
         (other->shape != own.shape && other->shape && own.shape);
}

#endif
