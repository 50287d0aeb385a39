// Puts a party's first failure into words, and says whom it blames.
#include "channel/monitor.h"
#include "channel/signature.h"

#include <ccl/device/fusion.h>

// Faults come from other hosts, so any value may turn up.
static int rank_of_member(const ccl_party *party, uint64_t member) {
  return (uint32_t)member < (uint32_t)party->size ? ccl_party_rank(party, (int)(uint32_t)member)
                                                  : -1;
}

static uint64_t count_named(const ccl_culprits *culprits) {
  return ccl_min_u64(culprits->count, CCL_NAMED_ABSENTEES);
}

static void describe_circle(ccl_text *text, const ccl_party *party, const ccl_culprits *circle) {
  const uint64_t named = count_named(circle);
  bool connects = false;
  ccl_text_add(text, ": ranks wait in a circle");
  for (uint64_t i = 0; i < named && (i + 1 < named || named == circle->count); i++) {
    connects |= (circle->named[i] & CCL_CULPRIT_CONNECTING) != 0;
    ccl_text_add(text, ", rank %d for rank %d%s", rank_of_member(party, circle->named[i]),
                 rank_of_member(party, circle->named[(i + 1) % named]),
                 circle->named[i] & CCL_CULPRIT_CONNECTING ? " to connect" : "");
  }
  ccl_text_add(text, "%s; %s", named < circle->count ? ", and so on" : "",
               connects ? "a first call waits for its peers to connect, and a group connects "
                          "them in the order of their ranks: keep to that order, or group the calls"
                        : "check the order of their calls, and the links between them");
}

// Returns how many have that `mark` of silence.
static uint64_t list_culprits(ccl_text *text, const ccl_party *party, const ccl_culprits *culprits,
                              uint64_t mark, const char *lead) {
  uint64_t listed = 0;
  for (uint64_t i = 0; i < count_named(culprits); i++)
    if ((culprits->named[i] & CCL_CULPRIT_SILENT) == mark)
      ccl_text_add(text, "%s rank %d", listed++ ? "," : lead,
                   rank_of_member(party, culprits->named[i]));
  return listed;
}

void ccl_describe_culprits(ccl_text *text, const ccl_party *party, const ccl_culprits *culprits) {
  if (culprits->count && culprits->named[0] & CCL_CULPRIT_IN_CIRCLE) {
    describe_circle(text, party, culprits);
    return;
  }
  const uint64_t absent = list_culprits(text, party, culprits, 0, ":");
  if (absent) ccl_text_add(text, " never arrived");
  const uint64_t silent =
      list_culprits(text, party, culprits, CCL_CULPRIT_SILENT, absent ? ", and" : ":");
  if (silent) ccl_text_add(text, " %s not answer", silent > 1 ? "do" : "does");
  if (culprits->count > absent + silent)
    ccl_text_add(text, ", and so it is with %d more", (int)(culprits->count - absent - silent));
  ccl_text_add(text, "; %s, or raise CCL_TIMEOUT_MS",
               silent ? "look for a frozen process or a broken network"
                      : "check that every rank is alive and does its part");
}

// What a wait outside the comm's collectives was part of.
static const char *name_wait(const ccl_fault *fault) {
  return fault->own.shape == CCL_FUSED_SHAPE ? "a fused kernel" : "a send or receive";
}

static void describe_timeout(ccl_text *text, const ccl_party *party, const ccl_fault *fault) {
  ccl_text_add(text, "timed out after %llu ms in ",
               (unsigned long long)(fault->detail / CCL_NS_PER_MS));
  if (fault->own.call)
    ccl_describe_call(text, fault->own);
  else
    ccl_text_add(text, "%s", name_wait(fault));
  if (fault->culprits.count == 0 && fault->peer != CCL_NO_RANK)
    ccl_text_add(text, ", waiting for rank %d", rank_of_member(party, fault->peer));
  ccl_describe_culprits(text, party, &fault->culprits);
}

static ccl_status describe_abort(ccl_text *text, const ccl_party *party, uint64_t member) {
  ccl_text_add(text, "rank %d aborted the comm; destroy it and make a new one",
               rank_of_member(party, member));
  return member == (uint64_t)party->index ? CCL_ABORTED : CCL_PEER_ERROR;
}

static ccl_status describe_departure(ccl_text *text, const ccl_party *party, int rank,
                                     const ccl_fault *fault) {
  const int peer = rank_of_member(party, fault->peer);
  if (fault->detail == CCL_LEFT_BY_ABORT) return describe_abort(text, party, fault->peer);
  if (fault->detail == CCL_LEFT_BY_DEATH) {
    ccl_text_add(text, "rank %d died: its process ended with its handle still open", peer);
    if (fault->own.call) ccl_text_add(text, ", and it is missed in ");
    if (fault->own.call) ccl_describe_call(text, fault->own);
    ccl_text_add(text, "; see its log, and go on without it or start again");
  } else if (fault->own.call) {
    ccl_text_add(text, "rank %d destroyed its comm before ", peer);
    ccl_describe_call(text, fault->own);
    ccl_text_add(text, "; every rank must make the same calls");
  } else {
    ccl_text_add(text, "rank %d destroyed its %s while rank %d waited for it in %s", peer,
                 party->other_rank < 0 ? "comm" : "end of the channel", rank, name_wait(fault));
  }
  return CCL_PEER_ERROR;
}

static ccl_status describe_local_failure(ccl_text *text, int rank, bool own,
                                         const ccl_fault *fault) {
  const char *const name = ccl_status_name((ccl_status)fault->detail);
  ccl_text_add(text, "rank %d failed (%s)", rank, name ? name : "unknown");
  if (fault->text[0])
    ccl_text_add(text, ": %.*s", (int)sizeof fault->text, fault->text);
  else
    ccl_text_add(text, ", and its log says why; destroy the comm and make a new one");
  const bool is_failure = name && fault->detail != CCL_SUCCESS && fault->detail != CCL_IN_PROGRESS;
  return own && is_failure ? (ccl_status)fault->detail : CCL_PEER_ERROR;
}

static ccl_status describe_fault(ccl_text *text, const ccl_party *party, int member,
                                 const ccl_fault *fault) {
  const int rank = ccl_party_rank(party, member);
  const int peer = rank_of_member(party, fault->peer);
  const bool own = member == party->index;
  switch (fault->cause) {
  case CCL_CAUSE_TIMEOUT: describe_timeout(text, party, fault); return CCL_TIMEOUT;
  case CCL_CAUSE_MISMATCH:
    ccl_describe_mismatch(text, rank, fault->own, peer, fault->other);
    return CCL_MISMATCH;
  case CCL_CAUSE_SIZE:
    ccl_text_add(text, "rank %d sent %llu bytes where rank %d expected %llu; the sizes must match",
                 peer, (unsigned long long)fault->other.count, rank,
                 (unsigned long long)fault->own.count);
    return CCL_MISMATCH;
  case CCL_CAUSE_TRANSFER:
    ccl_describe_transfer_mismatch(text, rank, fault->own, peer, fault->other);
    return CCL_MISMATCH;
  case CCL_CAUSE_UNANSWERED:
    ccl_text_add(text,
                 "rank %d's persistent kernel left a doorbell unanswered for %llu ms; call "
                 "ccl_comm_escort after launching a kernel that rings, and leave room on the GPU "
                 "for one more block",
                 rank, (unsigned long long)(fault->detail / CCL_NS_PER_MS));
    return CCL_TIMEOUT;
  case CCL_CAUSE_DEPARTED: return describe_departure(text, party, rank, fault);
  case CCL_CAUSE_LOST:
    ccl_text_add(text,
                 "rank %d lost its connection to rank %d (%.*s); check that rank %d is alive and "
                 "its network up, then make a new comm",
                 rank, peer, (int)sizeof fault->text, fault->text, peer);
    return CCL_PEER_ERROR;
  case CCL_CAUSE_CORRUPT:
    ccl_text_add(text,
                 "a message was corrupted on the link from rank %d to rank %d (%.*s), and none of "
                 "it was used; check the NICs, cables and memory of those two",
                 peer, rank, (int)sizeof fault->text, fault->text);
    return CCL_SYSTEM_ERROR;
  case CCL_CAUSE_TILE:
  case CCL_CAUSE_SLOTS:
  case CCL_CAUSE_FOLD:
  case CCL_CAUSE_TEAM:
  case CCL_CAUSE_LINES:
  case CCL_CAUSE_RAGGED:
  case CCL_CAUSE_RANKS:
  case CCL_CAUSE_DEPTH:
    ccl_describe_misuse(text, rank, fault);
    return own ? CCL_INVALID_ARGUMENT : CCL_PEER_ERROR;
  case CCL_CAUSE_ABORT: return describe_abort(text, party, (uint64_t)member);
  default: return describe_local_failure(text, rank, own, fault);
  }
}

ccl_status ccl_monitor_describe_failure(const ccl_monitor *monitor, ccl_text *text) {
  const ccl_party *const party = monitor->party;
  uint32_t member = 0;
  const ccl_fault *const fault = ccl_monitor_fault(monitor, &member);
  if (atomic_load(&monitor->first_failure) == CCL_ABORTED_FIRST)
    return describe_abort(text, party, (uint64_t)party->index);
  if (!fault) return CCL_SUCCESS;
  if (monitor->describe) CCL_TRY(monitor->describe(text, party, (int)member, fault));
  return describe_fault(text, party, (int)member, fault);
}

static void add_once(int *members, int *count, int capacity, uint32_t member) {
  for (int i = 0; i < *count; i++)
    if (members[i] == (int)member) return;
  if (*count < capacity) members[(*count)++] = (int)member;
}

int ccl_monitor_lost(const ccl_monitor *monitor, int *members, int capacity) {
  const uint32_t size = (uint32_t)monitor->party->size;
  const ccl_fault *const fault = ccl_monitor_fault(monitor, &(uint32_t){0});
  int count = 0;
  if (fault && fault->peer < size &&
      (fault->cause == CCL_CAUSE_LOST || fault->cause == CCL_CAUSE_LOCAL ||
       (fault->cause == CCL_CAUSE_DEPARTED && fault->detail != CCL_LEFT_BY_ABORT)))
    add_once(members, &count, capacity, (uint32_t)fault->peer);
  const uint64_t named =
      fault && fault->cause == CCL_CAUSE_TIMEOUT ? count_named(&fault->culprits) : 0;
  for (uint64_t i = 0; i < named; i++) {
    const uint64_t culprit = fault->culprits.named[i];
    if (!(culprit & CCL_CULPRIT_IN_CIRCLE) && (uint32_t)culprit < size)
      add_once(members, &count, capacity, (uint32_t)culprit);
  }
  for (uint32_t member = 0; member < size; member++)
    if (ccl_peek(&ccl_monitor_row(monitor, member)->departed) == CCL_LEFT_BY_DEATH)
      add_once(members, &count, capacity, member);
  return count;
}
