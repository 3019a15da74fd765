/* The public calls that end a hold: its consumer's, and the one that waits for that. */
#include "../platform.h"

#include "wait.h"

/* The thread whose dispatch callback has the item, or NULL. */
static struct dispatcher *handler_of(const delayq *queue, delayq_id id)
{
    struct dispatcher *dispatcher = queue->dispatchers;
    while (dispatcher && dispatcher->handling != id)
        dispatcher = dispatcher->next;
    return dispatcher;
}

static int done(delayq *queue, delayq_id id)
{
    struct store *store = &queue->store;
    int state = dq_store_state(store, id);
    if (state <= DELAYQ_PENDING)
        return -ENOENT;
    struct dispatcher *handler = handler_of(queue, id);
    if (handler)
        handler->handling = 0;
    struct delayq_item held = dq_store_held_item(store, dq_slot_of(id));
    PROBE(done, queue, id, held.data, held.deadline);
    if (state == DELAYQ_HELD_AGAIN) {
        dq_note_new_deadline(queue, held.deadline);
        dq_store_requeue(store, dq_slot_of(id));
        return 1;
    }
    dq_note_old_deadline(queue, DELAYQ_NEVER);
    dq_store_drop_held(store, dq_slot_of(id));
    return state == DELAYQ_HELD_CANCELLED && dq_wake_cancellers(queue, id);
}

int delayq_done(delayq *queue, delayq_id id)
{
    int result = dq_enter(queue, CONSUMER);
    if (result < 0)
        return result;
    result = done(queue, id);
    dq_leave(queue);
    return result;
}

/* Whether the item's handler is the caller, or waits for one that is, and so on. */
static bool waits_for_caller(const delayq *queue, delayq_id id)
{
    for (const struct dispatcher *handler; id != 0 && (handler = handler_of(queue, id));) {
        if (pthread_equal(handler->thread, pthread_self()))
            return true;
        id = handler->awaiting;
    }
    return false;
}

static void set_awaiting(delayq *queue, delayq_id id)
{
    for (struct dispatcher *each = queue->dispatchers; each; each = each->next)
        if (pthread_equal(each->thread, pthread_self()))
            each->awaiting = id;
}

static int cancel(delayq *queue, delayq_id id, struct delayq_item *item, struct blocking_call *call)
{
    struct store *store = &queue->store;
    if (dq_store_has(store, id)) {
        dq_remove_pending(queue, dq_slot_of(id), item);
        return 0;
    }
    bool endless = call->timeout_end == DELAYQ_NEVER;
    while (dq_store_state(store, id) > DELAYQ_PENDING) {
        int refusal = dq_is_interrupted(call) ? -EINTR : dq_why_not_wait(queue, call);
        if (refusal == -EDEADLK || (refusal == 0 && endless && waits_for_caller(queue, id)))
            return -EDEADLK;
        dq_store_change_hold(store, dq_slot_of(id), DELAYQ_HELD_CANCELLED, DELAYQ_NEVER);
        dq_note_old_deadline(queue, DELAYQ_NEVER);
        if (refusal < 0)
            return -EINPROGRESS;
        struct delayq_item held = dq_store_held_item(store, dq_slot_of(id));
        /* A token can end this wait, and so free the handlers that wait for this one. */
        set_awaiting(queue, endless && !call->token ? id : 0);
        if (dq_wait_for_done(queue, call, id)) {
            if (item)
                *item = held;
            return 0;
        }
    }
    return -ENOENT;
}

int delayq_cancel(delayq *queue, delayq_id id, struct delayq_item *item, int64_t timeout,
                  struct delayq_token *token)
{
    if (!queue || !dq_holds_items(queue) || timeout < 0)
        return -EINVAL;
    struct blocking_call call = {.timeout_end = dq_timeout_end(timeout), .token = token};
    int result = dq_enter(queue, PRODUCER);
    if (result < 0)
        return result;
    result = cancel(queue, id, item, &call);
    dq_leave(queue);
    return result;
}
