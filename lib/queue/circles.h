/*
 * Finds a circle of callbacks that wait for each other. One may cross queues, so this is the one
 * record for the process. Only a call that finds a callback running comes here.
 */
#ifndef DQ_CIRCLES_H
#define DQ_CIRCLES_H

#include "queue.h"
#include "tree.h"

/* A running callback, on its thread's stack. The queue's lock guards it until it is listed. */
struct callback {
    struct tree_node place; /* By id. Its `order` is 0 if it is not listed. */
    delayq *queue;
    uintptr_t thread;
};

/* A thread's wait for one of those, on the waiting thread's stack. */
struct callback_wait {
    struct tree_node place; /* By thread. */
    int64_t awaited_key;
    int64_t awaited_order;
};

static inline bool dq_is_listed(const struct callback *callback)
{
    return callback->place.order != 0;
}

/* Listing it twice is harmless. It must be unlisted when it no longer has that id. */
void dq_list_callback(struct callback *callback, delayq_id id);
void dq_unlist_callback(struct callback *callback);
/* Adds a reference to a queue that may be freed already, if it has a listed callback for the id. */
bool dq_reference_by_callback(delayq *queue, delayq_id id);

/*
 * Fails with -EDEADLK if the listed callback is the caller's, or waits for one that is. Otherwise
 * it records the caller's wait, until dq_end_callback_wait. A NULL `wait` only asks.
 */
int dq_begin_callback_wait(struct callback_wait *wait, const struct callback *callback);
void dq_end_callback_wait(struct callback_wait *wait);

/* For the start of a process, and of a child of fork. */
void dq_reset_circles(void);

#endif
