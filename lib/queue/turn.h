/* All that the loop uses of the queue, beyond the public calls. */
#ifndef DQ_TURN_H
#define DQ_TURN_H

#include "times.h"

/* As delayq_fd. */
int dq_attach_loop(delayq *queue);

/* Fails if the timer cannot be armed, and so would not end a wait. */
int dq_before_wait(delayq *queue);

struct turn {
    int (*run_watches)(void *loop); /* Returns how many it ran. */
    void *loop;
    delayq_item_fn *on_due;
    void *arg;
};

/*
 * Runs the watches, and then passes a fair share of items as delayq_dispatch does. Returns how many
 * callbacks ran. If the queue is finished it runs none, and fails with -ESHUTDOWN.
 */
int dq_run_turn(delayq *queue, const struct turn *turn);

#endif
