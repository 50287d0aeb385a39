// A channel as device code sees it: for each track, a link with a ring of slots in each direction.
// Every message has a header, and the receiver returns a credit for each slot that it frees.
//
// A link whose peer is not mapped is *relayed*: its outbox is local, and the proxy ships each slot
// from there and stores the headers and credits that come. Such a link carries only Simple.
#ifndef CCL_DEVICE_CHANNEL_H
#define CCL_DEVICE_CHANNEL_H

#include "misuse.h"
#include "move.h"
#include "queue.h"

#define CCL_LINK_SLOTS 4U

// An inbox: ccl_link_state, the peer's credit, a header for each slot, and from here the slots.
#define CCL_LINK_CREDIT_OFFSET CCL_HEADER_BYTES
#define CCL_LINK_SLOTS_OFFSET (8ULL * CCL_HEADER_BYTES)

// Only its owner touches this. Messages are numbered from 1.
typedef struct ccl_link_state {
  uint64_t sent, received;
  uint64_t known_credit; // Spares most sends a look at the word that the peer writes.
  uint32_t relay;        // The proxy's number for it.
  bool borrows;          // The network can send from the caller's own buffers.
} ccl_link_state;

typedef struct ccl_link {
  uint64_t inbox;  // This rank's memory.
  uint64_t outbox; // The peer's inbox.
  // Where the state is, and where the credit and the headers are: the inbox, unless it is relayed.
  uint64_t counters, mail;
  uint32_t slot_bytes;
  uint32_t peer;
} ccl_link;

typedef struct ccl_channel_view {
  ccl_link link; // Of track 0.
  ccl_watch watch;
  ccl_protocol protocol;
  uint32_t tracks;
} ccl_channel_view;

CCL_INLINE uint64_t ccl_inbox_bytes(uint32_t slot_bytes) {
  return CCL_LINK_SLOTS_OFFSET + (uint64_t)CCL_LINK_SLOTS * slot_bytes;
}

CCL_INLINE bool ccl_link_is_relayed(ccl_link link) { return link.mail != link.inbox; }

CCL_INLINE ccl_link ccl_link_on_track(ccl_link link, uint32_t track) {
  const uint64_t mail_bytes =
      ccl_link_is_relayed(link) ? CCL_LINK_SLOTS_OFFSET : ccl_inbox_bytes(link.slot_bytes);
  link.counters += track * mail_bytes;
  link.mail += track * mail_bytes;
  link.inbox += track * ccl_inbox_bytes(link.slot_bytes);
  link.outbox += track * ccl_inbox_bytes(link.slot_bytes);
  return link;
}

CCL_INLINE ccl_link_state *ccl_link_counters(ccl_link link) {
  return CCL_AT(ccl_link_state, link.counters);
}

CCL_INLINE uint64_t ccl_link_header(uint64_t box, uint64_t number) {
  return box + (2 + number % CCL_LINK_SLOTS) * CCL_HEADER_BYTES;
}

CCL_INLINE uint64_t ccl_link_slot(ccl_link link, uint64_t box, uint64_t number) {
  return box + CCL_LINK_SLOTS_OFFSET + number % CCL_LINK_SLOTS * link.slot_bytes;
}

// Whether a message of `bytes` should stay in the caller's buffer, which then needs ccl_settle.
CCL_INLINE bool ccl_link_borrows(ccl_link link, uint64_t bytes) {
  return !CCL_GPU_CODE && bytes >= CCL_SHORT_MESSAGE_BYTES && ccl_link_counters(link)->borrows;
}

// The next six are for one thread of a team.

// Whether at most `limit` of the messages sent are still unread.
CCL_INLINE bool ccl_link_backlog_within(ccl_link link, uint64_t limit) {
  ccl_link_state *const counters = ccl_link_counters(link);
  if (counters->sent - counters->known_credit > limit)
    counters->known_credit = ccl_load_acquire(link.mail + CCL_LINK_CREDIT_OFFSET);
  return counters->sent - counters->known_credit <= limit;
}

CCL_INLINE bool ccl_link_can_send(ccl_link link) {
  return ccl_link_backlog_within(link, CCL_LINK_SLOTS - 1);
}

CCL_INLINE bool ccl_link_can_receive(ccl_link link, const ccl_watch *watch, ccl_note *note) {
  const uint64_t number = ccl_link_counters(link)->received + 1;
  return ccl_header_arrived(ccl_link_header(link.mail, number), ccl_tag(watch, number), note);
}

// Sends the next header to a mapped peer: before the data under LL and LL128, and after it
// otherwise.
CCL_INLINE void ccl_link_announce(ccl_link link, const ccl_watch *watch, ccl_protocol protocol,
                                  ccl_note note) {
  const uint64_t number = ++ccl_link_counters(link)->sent;
  ccl_header_post(ccl_link_header(link.outbox, number), ccl_tag(watch, number), note,
                  !ccl_is_flagged(protocol));
}

// Sends a Simple message to any peer. Its `bytes` are in the next slot, or borrowed from `source`.
CCL_INLINE void ccl_link_deliver(ccl_link link, const ccl_watch *watch, ccl_note note,
                                 uint64_t bytes, uint64_t source) {
  if (!ccl_link_is_relayed(link)) {
    ccl_link_announce(link, watch, CCL_PROTOCOL_SIMPLE, note);
    return;
  }
  ccl_link_state *const counters = ccl_link_counters(link);
  const uint64_t seal = ccl_seal(ccl_tag(watch, ++counters->sent), note);
  const ccl_chore chore = {CCL_CHORE_SHIP, counters->relay, bytes, source, seal, note};
  ccl_post(watch, chore);
}

// Frees the oldest slot, after a barrier that ends its reading.
CCL_INLINE void ccl_link_free(ccl_link link, const ccl_watch *watch, ccl_protocol protocol) {
  const uint64_t number = ++ccl_link_counters(link)->received;
  if (!ccl_is_flagged(protocol) && ccl_link_is_relayed(link)) {
    const ccl_chore chore = {CCL_CHORE_CREDIT, ccl_link_counters(link)->relay, 0, 0, 0, {0, 0}};
    ccl_post(watch, chore);
    return;
  }
  if (protocol == CCL_PROTOCOL_LL &&
      CCL_UNLIKELY((number + CCL_LINK_SLOTS) % CCL_LL_CLEAN_PERIOD < CCL_LINK_SLOTS))
    ccl_ll_clean(ccl_team_thread(), ccl_link_slot(link, link.inbox, number), link.slot_bytes,
                 number);
  ccl_store_release(link.outbox + CCL_LINK_CREDIT_OFFSET, number);
}

// Waits for room to send, or for a message of a transfer of `total_bytes`.
CCL_INLINE bool ccl_link_await(ccl_link link, const ccl_watch *watch, bool sending,
                               uint64_t total_bytes) {
  ccl_wait wait = {0, 0};
  ccl_note note = {total_bytes, 0};
  while (!(sending ? ccl_link_can_send(link) : ccl_link_can_receive(link, watch, &note)))
    if (!ccl_wait_more(&wait, watch, link.peer)) return false;
  if (CCL_LIKELY(note.first == total_bytes)) return true;
  const ccl_signature own = {0, total_bytes, 0, 0};
  const ccl_signature other = {0, note.first, 0, 0};
  ccl_report_conflict(watch, CCL_CAUSE_SIZE, link.peer, own, other);
  return false;
}

CCL_INLINE bool ccl_link_stream(ccl_team team, ccl_link link, const ccl_watch *watch,
                                ccl_protocol protocol, bool sending, uint64_t data,
                                uint64_t bytes) {
  const uint32_t capacity =
      ccl_payload_bytes(protocol, link.slot_bytes, CCL_GPU_CODE ? CCL_LINE_BYTES : 0);
  const bool leads = team.index == 0;
  const ccl_note size = {bytes, 0};
  uint64_t number = sending ? ccl_link_counters(link)->sent : ccl_link_counters(link)->received;
  uint64_t offset = 0;
  do {
    if (!ccl_team_all(team, !leads || ccl_link_await(link, watch, sending, bytes))) return false;
    number++;
    const ccl_operands plain = ccl_plain_operand(data + offset);
    const ccl_operands slot =
        ccl_slot_operand(ccl_link_slot(link, sending ? link.outbox : link.inbox, number),
                         ccl_flag(protocol, watch, number), link.peer);
    const ccl_move move =
        ccl_move_of(team, watch, protocol, sending ? plain : slot, sending ? slot : plain,
                    ccl_clip(offset, capacity, bytes), data % CCL_PACK_BYTES == 0);
    if (leads && sending && ccl_is_flagged(protocol))
      ccl_link_announce(link, watch, protocol, size);
    const bool lent = sending && ccl_link_borrows(link, move.bytes);
    if (!ccl_team_gather_stores(team, lent || ccl_move_copy(&move))) return false;
    if (leads && sending && !ccl_is_flagged(protocol))
      ccl_link_deliver(link, watch, size, move.bytes, lent ? data + offset : 0);
    if (leads && !sending) ccl_link_free(link, watch, protocol);
    offset += capacity;
  } while (offset < bytes);
  ccl_team_sync(team);
  return true;
}

CCL_INLINE bool ccl_link_transfer(ccl_team team, ccl_link link, const ccl_watch *watch,
                                  ccl_protocol protocol, bool sending, uint64_t data,
                                  uint64_t bytes) {
  const bool done = ccl_link_stream(team, link, watch, protocol, sending, data, bytes);
  return sending ? ccl_settle(watch, done) : done;
}

// Refuses a step that would leave the channel's staging, or lay it out as the peer does not.
// The failure goes to `watch`.
CCL_INLINE bool ccl_channel_admits(ccl_team team, const ccl_channel_view *view,
                                   const ccl_watch *watch, ccl_protocol protocol, uint32_t track,
                                   uint32_t slot_bytes) {
  if (CCL_UNLIKELY(track >= view->tracks || slot_bytes != view->link.slot_bytes ||
                   protocol != view->protocol)) {
    ccl_report_misuse(watch->board, watch->tally, watch->rank, CCL_CAUSE_SLOTS, track, slot_bytes,
                      (uint32_t)protocol, view->tracks, view->link.slot_bytes,
                      (uint32_t)view->protocol);
    return false;
  }
  return ccl_team_can_use(team, watch, protocol);
}

CCL_INLINE bool ccl_channel_step(ccl_team team, const ccl_channel_view *view, ccl_protocol protocol,
                                 uint32_t track, bool sending, uint64_t data, uint64_t bytes) {
  CCL_EXPECT_GLOBAL(data);
  return ccl_channel_admits(team, view, &view->watch, protocol, track, view->link.slot_bytes) &&
         ccl_link_transfer(team, ccl_link_on_track(view->link, track), &view->watch, protocol,
                           sending, data, bytes);
}

// Send and receive global memory on one track. `protocol` is the view's, as a constant. One team
// may send on a track while another receives. False means that the channel has failed: see
// ccl_channel_check.
CCL_INLINE bool ccl_channel_view_send(ccl_team team, const ccl_channel_view *view,
                                      ccl_protocol protocol, uint32_t track, const void *data,
                                      uint64_t bytes) {
  return ccl_channel_step(team, view, protocol, track, true, CCL_ADDRESS(data), bytes);
}

CCL_INLINE bool ccl_channel_view_receive(ccl_team team, const ccl_channel_view *view,
                                         ccl_protocol protocol, uint32_t track, void *data,
                                         uint64_t bytes) {
  return ccl_channel_step(team, view, protocol, track, false, CCL_ADDRESS(data), bytes);
}

#endif
