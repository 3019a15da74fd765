/*
 * Where each item should be, kept apart from the library. A call's unlock is not a point of
 * choice, so an entry made straight after a call is atomic with it.
 */
#ifndef TESTS_LEDGER_H
#define TESTS_LEDGER_H

#include "scenario.h"

enum place {
    ABSENT,
    PENDING,
    HELD,
    PROMISED, /* Its consumer has left it to a cancel, which has yet to return. */
};

struct entry {
    enum place place;
    delayq_id id;
    int64_t deadline; /* If it is held, the next one, or else DELAYQ_NEVER. */
    int sequence;
    int64_t set_at;
    /* These are for a held item. */
    int64_t delivered_deadline;
    int consumer;
    bool again;
    bool only_hastened; /* Only hastens have set its next deadline. */
    bool cancelled;
    bool only_cleared; /* It was cancelled by delayq_clear, and by no delayq_cancel. */
    int waiting_cancels;
};

enum call_kind {
    OTHER_CALL,
    TAKING,
    PUTTING,
    CANCELLING,
    FLUSHING
};

struct call {
    enum call_kind kind;
    int64_t start;
    int64_t timeout_end;
    bool has_token;
    bool is_doomed; /* Its thread has been cancelled. */
    bool has_unlocked;
    int arrival;          /* Its place among the calls that have slept, or 0. */
    int64_t first_unlock; /* On the queue's clock. */
    struct entry *entry;  /* Of a cancel, as is `id`. */
    delayq_id id;
    bool found_held;  /* And has not yet returned. */
    int64_t deadline; /* Of a flush. */
    bool was_flushed; /* At some moment since its first look. */
};

/* Deadlines are on the queue's clock, and other times on CLOCK_MONOTONIC. */
extern struct ledger {
    delayq *queue;
    struct delayq_options options;
    struct delayq_token token;
    bool closed;
    bool interrupted;
    bool was_read;  /* By a watcher that has yet to poll to the end. */
    int dispatches; /* Under way, and so yet to re-arm. */
    int64_t manual_now;
    int64_t highest; /* Of the queue's clock, before it was last set back. */
    int64_t last_moved;
    int64_t last_batch_end;
    int batch_depth;
    int64_t last_thaw; /* It may be still to come. */
    uint64_t offers;
    uint64_t deliveries;
    uint64_t removals;
    int freezes;
    int takes_served;
    int arrivals;
    int sequence;
    int thread_count;
    int item_count;
    struct entry items[MOST_ITEMS];
    struct call calls[MOST_PLAYERS];
} ledger;

#define FOR_EACH_ENTRY(entry)                                                                      \
    for (struct entry *entry = ledger.items; (entry) < ledger.items + ledger.item_count; (entry)++)

static inline int64_t after(int64_t time, int64_t span)
{
    return span == DELAYQ_NEVER ? span : time + span;
}

static inline bool is_interrupted(const struct call *call)
{
    return call->has_token && ledger.interrupted;
}

int64_t queue_now(void);
/* When consumers owe a deadline a wake-up. */
int64_t wake_for(int64_t deadline);
/* When takers must have noticed that the clock was last moved. A spinner goes by ticks. */
int64_t noticed_by(void);

/* The earliest pending item, leaving out `except`. If there is none, one at DELAYQ_NEVER. */
const struct entry *first_entry(const struct entry *except);
size_t count_in(enum place place);
bool is_finished(void);
bool is_flushed(int64_t deadline);
/* Whether a cancel is sure to be waiting for it. */
bool is_awaited(const struct entry *entry);
/* What delayq_get should return. */
int expected_state(const struct entry *entry);
/* What the library says, asked without a point of choice. */
int look_up(delayq_id id, struct delayq_item *item);

void begin_call(int thread, enum call_kind kind, int64_t timeout, bool has_token);
/* The ledger is as the queue is. Inside delayq_lock, only this thread can see that. */
void record_flushes(int thread);
void record_unlock(int thread);
void record_pending(struct entry *entry, int64_t deadline);
void record_removed(const struct delayq_item *item, void *unused);
void record_cancelled(struct entry *entry);
void record_delivered(int thread, const struct delayq_item *item);
void record_done(struct entry *entry, int result);
void check_timeout(int thread);

/* asleep.c */
void check_all_asleep(void);

#endif
