/* The rules of a hold, and the public calls that end one or wait for that. */
#include "../platform.h"

#include "hold.h"

#include "handler.h"
#include "wait.h"

#include <delayq/private.h>

/* What becomes of the next deadline. */
enum change {
    NO,   /* The call is refused. */
    SET,  /* It is the call's. */
    MIN,  /* It is the call's if that is earlier. */
    KEEP, /* It stays. */
    DROP, /* There is none. */
};

/*
 * What each call does to a held item: its new state, and its next deadline. What is asked during a
 * hold acts as if it came just after. delayq_done(3) shows this table.
 */
#define AGAIN HELD_AGAIN
#define HASTENED HELD_HASTENED
#define CLEARED HELD_CLEARED
#define CANCELLED HELD_CANCELLED
/* clang-format off */
static const struct rule {
    uint8_t state;
    uint8_t change;
} rules[][CLEAR + 1] = {
    /*              RESCHEDULE    HASTEN           REPEAT            RETRY            CANCEL             CLEAR */
    [HELD]      = {{AGAIN, SET}, {HASTENED, SET}, {AGAIN, SET},     {HASTENED, SET}, {CANCELLED, DROP}, {CLEARED, DROP}},
    [HASTENED]  = {{AGAIN, SET}, {HASTENED, MIN}, {HASTENED, KEEP}, {HASTENED, MIN}, {CANCELLED, DROP}, {CLEARED, DROP}},
    [AGAIN]     = {{AGAIN, SET}, {AGAIN, MIN},    {AGAIN, KEEP},    {AGAIN, KEEP},   {CANCELLED, DROP}, {CLEARED, DROP}},
    [CLEARED]   = {{0, NO},      {0, NO},         {0, NO},          {0, NO},         {CANCELLED, DROP}, {CLEARED, DROP}},
    [CANCELLED] = {{0, NO},      {0, NO},         {0, NO},          {0, NO},         {CANCELLED, DROP}, {CANCELLED, DROP}},
};
/* clang-format on */

int dq_change_hold(delayq *queue, delayq_id id, enum hold_event event, int64_t deadline)
{
    CHECK_LOCKED(&queue->lock);
    struct store *store = &queue->store;
    int state = dq_store_state(store, id);
    if (!dq_is_held(state))
        return -ENOENT;
    struct rule rule = rules[state][event];
    /* A worker must be able to tell a cancel from a shutdown, even one that cleared the queue. */
    if (queue->closed && rule.change != DROP && state != CANCELLED)
        return -ESHUTDOWN;
    if (rule.change == NO)
        return -ENOENT;
    struct delayq_item held = dq_store_held_item(store, dq_slot_of(id));
    if (rule.change == DROP) {
        held.deadline = DELAYQ_NEVER;
        dq_note_hold_ends(queue);
    } else if (rule.change == SET || (rule.change == MIN && deadline < held.deadline)) {
        held.deadline = deadline;
        PROBE(move, queue, id, held.data, deadline);
    }
    dq_store_change_hold(store, dq_slot_of(id), rule.state, held.deadline);
    return 0;
}

int dq_public_state(int state)
{
    if (state == HASTENED)
        return DELAYQ_HELD_AGAIN;
    if (state == CLEARED)
        return DELAYQ_HELD_CANCELLED;
    return state == STOPPED ? -ENOENT : state;
}

/* Ending a hold */

/* Returns 1 if the item is pending again or a cancel has it, which is never so if it is `over`. */
static int end_hold(delayq *queue, delayq_id id, bool over)
{
    struct store *store = &queue->store;
    int state = dq_store_state(store, id);
    if (!dq_is_held(state))
        return -ENOENT;
    for (struct handler *each = queue->handlers; each; each = each->next)
        if (each->kind == DISPATCH && each->id == id)
            dq_release_id(each);
    struct delayq_item held = dq_store_held_item(store, dq_slot_of(id));
    PROBE(done, queue, id, held.data, over ? DELAYQ_NEVER : held.deadline);
    dq_note_hold_ends(queue);
    if (!over && (state == AGAIN || state == HASTENED)) {
        dq_note_new_deadline(queue, held.deadline);
        dq_store_requeue(store, dq_slot_of(id));
        return 1;
    }
    dq_store_drop_held(store, dq_slot_of(id));
    return state == CANCELLED && dq_wake_cancellers(queue, id, !over) && !over;
}

static int enter_and_end_hold(delayq *queue, delayq_id id, bool over)
{
    int result = dq_enter_for_items(queue, CONSUMER);
    if (result < 0)
        return result;
    result = end_hold(queue, id, over);
    dq_leave(queue);
    return result;
}

int delayq_done(delayq *queue, delayq_id id)
{
    return enter_and_end_hold(queue, id, false);
}

int delayq_finish(delayq *queue, delayq_id id)
{
    return enter_and_end_hold(queue, id, true);
}

static int plan_retry(delayq *queue, delayq_id id, int64_t delay)
{
    return dq_change_hold(queue, id, RETRY, dq_sum(dq_clock_read(&queue->clock), delay));
}

int delayq_plan_retry_(delayq *queue, delayq_id id, int64_t delay)
{
    int error = dq_enter_for_items(queue, CONSUMER);
    if (error < 0)
        return error;
    error = plan_retry(queue, id, delay);
    dq_leave(queue);
    return error;
}

int delayq_retry(delayq *queue, delayq_id id, int64_t delay)
{
    int error = dq_enter_for_items(queue, CONSUMER);
    if (error < 0)
        return error;
    error = plan_retry(queue, id, delay);
    if (error == -ENOENT && dq_is_held(dq_store_state(&queue->store, id)))
        error = dq_has_canceller(queue, id) ? 0 : -ECANCELED;
    if (error == 0)
        end_hold(queue, id, false);
    dq_leave(queue);
    return error;
}

/* Cancelling */

/* Returns 1 if it was given the item, and 0 to look again. */
static int cancel_held(delayq *queue, delayq_id id, struct blocking_call *call)
{
    int refusal = dq_is_interrupted(call) ? -EINTR : dq_why_not_wait(queue, call);
    bool endless = refusal == 0 && call->timeout_end == DELAYQ_NEVER;
    struct handler *handler = endless ? dq_handler_of(queue, id) : NULL;
    /* A token can end this wait, and so free the handlers that wait for this one. */
    struct callback_wait record;
    struct callback_wait *wait = handler && !call->token ? &record : NULL;
    if (handler) {
        dq_list_callback(&handler->callback, id);
        refusal = dq_begin_callback_wait(wait, &handler->callback);
    }
    if (refusal == -EDEADLK)
        return refusal;
    dq_change_hold(queue, id, CANCEL, DELAYQ_NEVER);
    if (refusal < 0)
        return -EINPROGRESS;
    bool given = dq_wait_for_done(queue, call, id);
    if (wait)
        dq_end_callback_wait(wait);
    return given;
}

static int cancel(delayq *queue, delayq_id id, struct delayq_item *item, struct blocking_call *call)
{
    struct store *store = &queue->store;
    if (dq_store_has(store, id)) {
        dq_remove_pending(queue, dq_slot_of(id), item);
        return 0;
    }
    while (dq_is_held(dq_store_state(store, id))) {
        void *data = dq_store_held_item(store, dq_slot_of(id)).data;
        int result = cancel_held(queue, id, call);
        if (result > 0 && item)
            *item = (struct delayq_item){data, id, DELAYQ_NEVER};
        if (result != 0)
            return result < 0 ? result : 0;
    }
    /* In C++, the value may have left and not yet been destroyed. */
    while (call->timeout_end == DELAYQ_NEVER && !call->token && dq_join_handler(queue, id) > 0)
        continue;
    return -ENOENT;
}

int delayq_cancel(delayq *queue, delayq_id id, struct delayq_item *item, int64_t timeout,
                  struct delayq_token *token)
{
    if (!queue || !dq_holds_items(queue) || timeout < 0)
        return -EINVAL;
    struct blocking_call call = {.timeout_end = dq_timeout_end(timeout), .token = token};
    int result = dq_enter_for_items(queue, PRODUCER);
    if (result < 0)
        return result;
    result = cancel(queue, id, item, &call);
    dq_leave(queue);
    return result;
}
