// The thread behind a unique id. It may outlast the caller's context, so it uses malloc.
#include "bootstrap/meeting.h"

#include <ccl/device/target.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// An id may be made long before it is used, however short the job's timeout.
#define SHORTEST_LIFE_NS (600000 * CCL_NS_PER_MS)
#define DELIVERY_NS (60000 * CCL_NS_PER_MS)
#define LATECOMERS_NS (500 * CCL_NS_PER_MS) // Longer than a rank's pause between two tries.
#define NAMED_ABSENTEES 8
// With this many guests, new callers wait. Those who are at the door by then still come in.
#define BUSY_GUESTS (CCL_FOLLOWERS + CCL_MAX_KNOWN)
#define MAX_GUESTS (BUSY_GUESTS + CCL_MAX_CALLERS)

// A rank that is connected: one of the first, or one that has yet to reach its leader.
typedef struct guest {
  int socket, rank;
  bool stays;
} guest;

typedef struct meeting {
  ccl_door door;
  ccl_worker *worker;
  ccl_token ranks_token;
  uint64_t deadline_ns;
  int ranks, arrivals, settled;
  int *seated;           // The rank on each seat.
  ccl_contact *contacts; // By rank. The port is 0 for one that has not come.
  uint8_t guest_count;
  guest guests[MAX_GUESTS];
  ccl_verdict verdict;
} meeting;

void ccl_verdict_on_leaver(ccl_verdict *verdict, int rank) {
  if (rank == CCL_MEETING_DOOR)
    CCL_CONDEMN(verdict, CCL_PEER_ERROR,
                "the meeting ended before all ranks had joined: an id serves once, and only while "
                "the process that serves it runs");
  else
    CCL_CONDEMN(verdict, CCL_PEER_ERROR,
                "rank %d left before all ranks had joined: it has failed or exited, so see its log",
                rank);
}

int ccl_verdict_read(int socket, int rank, ccl_waiter waiter, ccl_verdict *verdict) {
  const int error = ccl_socket_read(socket, verdict, sizeof *verdict, &(size_t){0}, waiter);
  if (error) ccl_verdict_on_leaver(verdict, rank);
  if (!ccl_status_name((ccl_status)verdict->status)) verdict->status = CCL_PEER_ERROR;
  verdict->message[sizeof verdict->message - 1] = 0;
  return error;
}

void ccl_verdict_deliver(int *socket, const ccl_verdict *verdict, const ccl_contact *contacts,
                         int ranks, ccl_waiter waiter) {
  if (ccl_socket_write(*socket, verdict, sizeof *verdict, waiter) == 0 &&
      verdict->status == CCL_SUCCESS)
    ccl_socket_write(*socket, contacts, (size_t)ranks * sizeof *contacts, waiter);
  ccl_socket_close(socket);
}

static void size_meeting(meeting *self, int ranks) {
  self->seated = calloc((size_t)ranks, sizeof *self->seated);
  self->contacts = calloc((size_t)ranks, sizeof *self->contacts);
  if (!self->seated || !self->contacts)
    CCL_CONDEMN(&self->verdict, CCL_OUT_OF_MEMORY,
                "the process that serves the meeting is out of memory");
  self->ranks = ranks;
  self->deadline_ns = UINT64_MAX;
}

static void check_greeting(meeting *self, const ccl_greeting *greeting) {
  ccl_verdict *const verdict = &self->verdict;
  if (greeting->version != CCL_WIRE_VERSION)
    CCL_CONDEMN(verdict, CCL_MISMATCH,
                "rank %d speaks wire version %u, and the meeting %d: give all the same library",
                greeting->rank, greeting->version, CCL_WIRE_VERSION);
  else if (greeting->ranks > CCL_MAX_RANKS || greeting->rank < 0 ||
           greeting->rank >= greeting->ranks || greeting->contact.port == 0)
    CCL_CONDEMN(verdict, CCL_MISMATCH, "a caller's greeting makes no sense (rank %d of %d)",
                greeting->rank, greeting->ranks);
  else if (self->ranks == 0)
    size_meeting(self, greeting->ranks);
  else if (greeting->ranks != self->ranks)
    CCL_CONDEMN(verdict, CCL_MISMATCH, "rank %d expects %d ranks, and rank %d expects %d",
                greeting->rank, greeting->ranks, self->seated[0], self->ranks);
  else if (self->contacts[greeting->rank].port != 0 || self->arrivals == self->ranks)
    CCL_CONDEMN(verdict, CCL_MISMATCH,
                "two callers claim to be rank %d: give each a rank of its own", greeting->rank);
}

// Nothing that is sent before the last verdict can fill a socket, so none of it waits.
static void dismiss(const meeting *self, int *socket) {
  ccl_verdict_deliver(socket, &self->verdict, NULL, 0, ccl_until(0));
}

static void admit_guest(void *owner, int socket, const ccl_greeting *greeting) {
  meeting *const self = owner;
  if (self->verdict.status == CCL_SUCCESS) check_greeting(self, greeting);
  const int number = self->arrivals++;
  if (self->verdict.status != CCL_SUCCESS) {
    dismiss(self, &socket);
    return;
  }
  self->seated[number] = greeting->rank;
  self->contacts[greeting->rank] = greeting->contact;
  self->deadline_ns = ccl_min_u64(self->deadline_ns, ccl_deadline_after(greeting->timeout_ns));
  const bool stays = number < CCL_FOLLOWERS;
  self->settled += stays;
  self->guests[self->guest_count++] = (guest){socket, greeting->rank, stays};

  ccl_seat seat = {self->ranks_token, number, CCL_MEETING_DOOR, {0}};
  if (!stays) {
    seat.leader_rank = self->seated[number / CCL_FOLLOWERS - 1];
    seat.leader = self->contacts[seat.leader_rank];
  }
  if (ccl_socket_write(socket, &self->verdict, sizeof self->verdict, ccl_until(0)) == 0)
    ccl_socket_write(socket, &seat, sizeof seat, ccl_until(0));
}

// A guest speaks once: to say that it has reached its leader, or that something has gone wrong.
static void hear_guest(meeting *self, int index) {
  guest *const speaker = &self->guests[index];
  ccl_verdict said;
  ccl_verdict_read(speaker->socket, speaker->rank, ccl_until(self->deadline_ns), &said);
  if (self->verdict.status == CCL_SUCCESS) self->verdict = said;
  if (speaker->stays) return;
  self->settled++;
  dismiss(self, &speaker->socket);
  *speaker = self->guests[--self->guest_count];
}

static void name_absentees(meeting *self) {
  self->verdict.status = CCL_TIMEOUT;
  ccl_text text = CCL_TEXT(self->verdict.message);
  int named = 0;
  for (int rank = 0; rank < self->ranks && named < NAMED_ABSENTEES; rank++)
    if (self->contacts[rank].port == 0) ccl_text_add(&text, "%srank %d", named++ ? ", " : "", rank);
  if (self->ranks - self->arrivals > named)
    ccl_text_add(&text, " and %d more", self->ranks - self->arrivals - named);
  for (int i = 0; !named && i < self->guest_count; i++)
    if (!self->guests[i].stays)
      ccl_text_add(&text, "%srank %d", text.length ? ", " : "", self->guests[i].rank);
  ccl_text_add(&text,
               " never joined: check that every rank starts with this id, or raise CCL_TIMEOUT_MS");
}

static ccl_waiter waiter_of(meeting *self, uint64_t deadline_ns) {
  if (!self->worker) return ccl_until(deadline_ns);
  return (ccl_waiter){deadline_ns, &self->worker->stop, self->worker->bell, NULL};
}

static int serve_once(meeting *self) {
  struct pollfd watched[MAX_GUESTS + CCL_DOOR_SOCKETS + 1];
  const int guests = self->guest_count;
  for (int i = 0; i < guests; i++) watched[i] = (struct pollfd){self->guests[i].socket, POLLIN, 0};
  const int count = guests + ccl_door_watch(&self->door, guests < BUSY_GUESTS, watched + guests);
  int error = ccl_await(
      watched, count,
      ccl_no_later_than(waiter_of(self, self->deadline_ns), ccl_door_deadline(&self->door)));
  if (error == ETIME) error = 0;
  // From the last, since it takes the place of one that leaves.
  for (int left = guests; !error && left > 0; left--)
    if (watched[left - 1].revents) hear_guest(self, left - 1);
  if (!error) error = ccl_door_serve(&self->door, watched + guests);
  // A stream of strangers must not keep the meeting alive.
  return !error && ccl_ms_until(self->deadline_ns) == 0 ? ETIME : error;
}

static bool is_decided(const meeting *self) {
  return self->verdict.status != CCL_SUCCESS || (self->ranks > 0 && self->settled == self->ranks);
}

static void abandon_meeting(meeting *self, int error) {
  if (error == ETIME)
    name_absentees(self);
  else if (error == ECANCELED)
    ccl_verdict_on_leaver(&self->verdict, 0);
  else
    CCL_CONDEMN(&self->verdict, CCL_SYSTEM_ERROR,
                "the process that serves the meeting cannot accept ranks (%s): raise its ulimit -n",
                ccl_describe_errno(error).text);
}

// A meeting that a rank serves ends with that rank's verdict. Ranks that are on their way would
// then find nobody there, and blame it. That rank may be the first latecomer, so it cannot cut
// this short.
static void warn_latecomers(meeting *self) {
  const ccl_waiter waiter = ccl_until(ccl_deadline_after(LATECOMERS_NS));
  while (self->arrivals < self->ranks && ccl_ms_until(waiter.deadline_ns) > 0) {
    struct pollfd watched[CCL_DOOR_SOCKETS + 1];
    if (ccl_await(watched, ccl_door_watch(&self->door, true, watched), waiter) != 0 ||
        ccl_door_serve(&self->door, watched) != 0)
      return;
  }
}

static void *host_meeting(void *argument) {
  meeting *const self = argument;
  int error = 0;
  while (!error && !is_decided(self)) error = serve_once(self);
  if (!is_decided(self)) abandon_meeting(self, error);
  if (!error && self->worker) warn_latecomers(self);
  // First, since a rank that has its verdict may come straight back for the next meeting.
  if (self->worker || self->verdict.status == CCL_SUCCESS) ccl_door_close(&self->door);
  const ccl_waiter waiter = waiter_of(self, ccl_deadline_after(DELIVERY_NS));
  while (self->guest_count > 0)
    ccl_verdict_deliver(&self->guests[--self->guest_count].socket, &self->verdict, self->contacts,
                        self->ranks, waiter);
  while (!error && !self->worker && self->arrivals < self->ranks) error = serve_once(self);
  ccl_door_close(&self->door);
  free(self->seated);
  free(self->contacts);
  free(self);
  return NULL;
}

static ccl_status start_meeting(ccl_reporter *reporter, meeting *self, ccl_home *home) {
  CCL_TRY(ccl_token_create(reporter, &self->ranks_token));
  CCL_TRY(ccl_door_open(reporter, &self->door));
  *home = self->door.home;
  ccl_worker *const worker = self->worker;
  pthread_t thread;
  const int error = worker ? ccl_worker_start(worker, host_meeting, self)
                           : ccl_thread_start(&thread, host_meeting, self);
  if (!error && !worker) pthread_detach(thread);
  if (!error) return CCL_SUCCESS;
  ccl_door_close(&self->door);
  return CCL_FAIL(reporter, CCL_SYSTEM_ERROR, "cannot start a thread for the meeting: %s",
                  ccl_describe_errno(error).text);
}

ccl_status ccl_meeting_open(ccl_reporter *reporter, ccl_home *home, const ccl_token *token,
                            uint64_t timeout_ns, ccl_worker *worker) {
  meeting *const self = calloc(1, sizeof *self);
  if (!self) return CCL_FAIL(reporter, CCL_OUT_OF_MEMORY, "out of host memory for a meeting");
  self->door.home = *home;
  self->door.admit = admit_guest;
  self->door.owner = self;
  ccl_door_set_token(&self->door, token, CCL_MEETING_DOOR);
  self->worker = worker;
  self->deadline_ns =
      ccl_deadline_after(timeout_ns ? ccl_max_u64(timeout_ns, SHORTEST_LIFE_NS) : 0);
  const ccl_status status = start_meeting(reporter, self, home);
  if (status != CCL_SUCCESS) free(self);
  return status;
}
