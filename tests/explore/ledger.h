/*
 * Where each item should be, and the promises checked against that. A call's unlock is not a
 * point of choice, so an entry made straight after a call is atomic with it.
 */
#ifndef TESTS_LEDGER_H
#define TESTS_LEDGER_H

#include "scenario.h"

extern struct ledger {
    delayq *queue;
    struct delayq_options options;
    bool closed;
    bool interrupted;
    int64_t manual_now;
    int64_t highest;    /* Of the queue's clock, before it was last set back. */
    int64_t last_moved; /* This and all other times but deadlines are on CLOCK_MONOTONIC. */
    int sequence;
    int thread_count;
    struct entry {
        bool pending;
        delayq_id id;
        int64_t deadline;
        int sequence;
        int64_t set_at;
    } items[MOST_ITEMS];
    struct call {
        int64_t start;
        int64_t timeout_end;
        bool has_token;
    } calls[MOST_PLAYERS];
} ledger;

int64_t after(int64_t time, int64_t span);
int64_t queue_now(void);
bool is_finished(void);

/* The item was offered or rescheduled, by a call that began when the queue's clock read `from`. */
void record_set(int item, int64_t from, int64_t delay);
void record_removed(const struct delayq_item *item, void *unused);
void record_delivered(int thread, const struct delayq_item *item);

void check_timed_out(int thread);
void check_all_asleep(void);

#endif
