/* What a take and a dispatch do with a timer that is due. */
#ifndef DQ_TIMER_RUN_H
#define DQ_TIMER_RUN_H

#include "deliver.h"
#include "handler.h"
#include "timer_state.h"

struct timer_call {
    delayq_timer_fn *function;
    struct delayq_timer *timer;
    void *arg;
};

static inline void dq_call_timer(void *arg)
{
    const struct timer_call *call = arg;
    call->function(call->timer, call->arg);
}

/* This is where a run and a postponement race. Returns false if the postponement won. */
static inline bool dq_claim_for_run(struct timer *timer, int64_t deadline)
{
    bool claimed = atomic_compare_exchange_strong(&timer->deadline, &deadline, IN_SLOT);
    dq_show_acquire(&timer->deadline);
    return claimed || deadline == IN_SLOT;
}

/*
 * Runs the head, which is due at `now`, and returns 1. If it is stale, this only lets other threads
 * in, and returns 0. Fails as dq_call_handler does.
 */
static inline int dq_run_timer(delayq *queue, struct head head, int64_t now)
{
    struct delayq_item item = dq_store_item(&queue->store, head.slot);
    struct timer *timer = dq_timer(item.data);
    if (!dq_claim_for_run(timer, head.deadline)) {
        dq_let_others_in(queue);
        return 0;
    }
    timer->last_tick = head.deadline;
    dq_deliver(queue, head.slot, now, &item);
    struct timer_call call = {timer->function, item.data, timer->arg};
    struct handler handler = {.kind = TIMER_RUN, .id = item.id};
    int error = dq_call_handler(queue, &handler, dq_call_timer, &call, dq_end_run);
    return error < 0 ? error : 1;
}

#endif
