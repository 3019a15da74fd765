/* Which thread is in a callback for which item or timer, and how another waits for that. */
#ifndef DQ_HANDLER_H
#define DQ_HANDLER_H

#include "circles.h"

/* The id of a handler from delayq_handle_ that stands for every item that has left. */
#define EVERY_ID 0

/* A thread that runs the user's code with no lock held. It lives on that thread's stack. */
struct handler {
    enum {
        DISPATCH, /* A whole dispatch or turn. It has each item until delayq_done or the next. */
        TIMER_RUN,
        DISPOSAL, /* delayq_handle_ */
    } kind;
    delayq_id id;
    struct callback callback;
    struct handler *next;
};

/* It needs its kind and id. This adds a reference to the queue, which the caller must drop. */
static inline void dq_add_handler(delayq *queue, struct handler *handler)
{
    CHECK_LOCKED(&queue->lock);
    dq_add_reference(queue);
    handler->callback = (struct callback){.queue = queue, .thread = dq_this_thread()};
    handler->next = queue->handlers;
    queue->handlers = handler;
}

/* Returns false if it was not there: a child of fork starts with none. */
static inline bool dq_remove_handler(delayq *queue, struct handler *handler)
{
    struct handler **link = &queue->handlers;
    while (*link && *link != handler)
        link = &(*link)->next;
    if (!*link)
        return false;
    *link = handler->next;
    return true;
}

/* Its callback no longer has its id, and so no wait for that is part of a circle. */
static inline void dq_release_id(struct handler *handler)
{
    handler->id = 0;
    if (RARELY(dq_is_listed(&handler->callback)))
        dq_unlist_callback(&handler->callback);
}

/* The latest handler that has the id, or NULL. */
struct handler *dq_handler_of(const delayq *queue, delayq_id id);
/* Whether the caller is in a callback whose item or timer is still held. */
bool dq_caller_holds_an_item(const delayq *queue);

/*
 * Waits for one other thread's timer run or disposal for the id. Returns 1 after a wait, 0 if there
 * is none, or -EDEADLK. The caller has entered, and still has on return.
 */
int dq_join_handler(delayq *queue, delayq_id id);

/* `awaited` is whether a thread was waiting for the handler. */
typedef void handler_end_fn(delayq *queue, delayq_id id, bool awaited);

/*
 * Leaves the queue, calls `function`, enters again, and calls `end`, which may be NULL. The last
 * two steps follow a cancellation or an exception too. Fails as dq_queue_error does, without them.
 */
int dq_call_handler(delayq *queue, struct handler *handler, void (*function)(void *), void *arg,
                    handler_end_fn *end);

#endif
