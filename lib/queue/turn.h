/* All that the loop uses of the queue, beyond the public calls. */
#ifndef DQ_TURN_H
#define DQ_TURN_H

#include "nanoseconds.h"
#include "own_fd.h"
#include "timer_slack.h"

/* A queue of items needs a callback, and one of timers takes none. False for a NULL queue. */
bool dq_suits(const delayq *queue, delayq_item_fn *on_due);

/* As delayq_fd. Success gives a reference, which keeps these calls safe whatever is destroyed. */
int dq_attach_loop(delayq *queue);
void dq_drop_reference(delayq *queue);

/* 0, -ECHILD in a child of fork, or -ESHUTDOWN once it is destroyed. Async-signal-safe. */
int dq_queue_error(const delayq *queue);

/* Fails as the above does, with -EDEADLK inside delayq_lock, or if the timer cannot be armed. */
int dq_before_wait(delayq *queue);

/* What a turn knows of the wait before it. */
struct loop_wait {
    int64_t began;     /* On the queue's clock. */
    uint64_t expiries; /* The timerfd's, by then. */
    bool found_timer;  /* It found the timerfd ready, and all that was ready before that. */
};

/* As dq_before_wait, and starts that record. */
int dq_begin_wait(delayq *queue, struct loop_wait *wait);

struct turn {
    int (*run_watches)(void *loop); /* Returns how many it ran. */
    void *loop;
    delayq_item_fn *on_due;
    void *arg;
    const bool *over;             /* A callback may set this, to be the turn's last. */
    const struct loop_wait *wait; /* With NULL, items go by the clock alone. */
};

/*
 * Runs the watches, and then passes a fair share of items as delayq_dispatch does. Returns how many
 * callbacks ran. If the queue is finished it runs none, and fails with -ESHUTDOWN.
 */
int dq_run_turn(delayq *queue, const struct turn *turn);

#endif
