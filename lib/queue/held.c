/* Items that a consumer holds: their next deadline, and the public calls that end the hold. */
#include "../platform.h"

#include "held.h"

#include "park.h"

/* A call of delayq_cancel that waits for delayq_done. */
struct canceller {
    struct waiter waiter; /* First, so that the list leads here. */
    delayq_id id;
    bool has_item;
};

int dq_set_next_deadline(delayq *queue, delayq_id id, int64_t deadline, enum move_rule rule)
{
    struct store *store = &queue->store;
    int state = dq_store_state(store, id);
    if (state != DELAYQ_HELD && state != DELAYQ_HELD_AGAIN)
        return -ENOENT;
    if (queue->closed)
        return -ESHUTDOWN;
    bool earlier = deadline < dq_store_held_item(store, dq_slot_of(id)).deadline;
    if (state == DELAYQ_HELD || rule == ALWAYS || (rule == IF_EARLIER && earlier))
        dq_store_change_hold(store, dq_slot_of(id), DELAYQ_HELD_AGAIN, deadline);
    return 0;
}

void dq_cancel_held(delayq *queue, uint32_t slot)
{
    dq_store_change_hold(&queue->store, slot, DELAYQ_HELD_CANCELLED, DELAYQ_NEVER);
    dq_note_old_deadline(queue, DELAYQ_NEVER);
}

/* Wakes every cancel that waits for the item, and gives it to the first. Returns 1 if there is one.
 */
static int pass_to_canceller(delayq *queue, delayq_id id)
{
    struct waiters *cancellers = &queue->cancellers;
    bool passed = false;
    for (struct waiter *waiter = cancellers->first, *next; waiter; waiter = next) {
        struct canceller *canceller = (struct canceller *)waiter;
        next = dq_waiter_after(cancellers, waiter);
        if (canceller->id == id) {
            canceller->has_item = !passed;
            passed = true;
            dq_waiters_rouse(queue, cancellers, waiter);
        }
    }
    return passed;
}

static int done(delayq *queue, delayq_id id)
{
    struct store *store = &queue->store;
    int state = dq_store_state(store, id);
    if (state <= DELAYQ_PENDING)
        return -ENOENT;
    if (state == DELAYQ_HELD_AGAIN) {
        dq_note_late_takers(queue);
        dq_note_new_deadline(queue, dq_store_held_item(store, dq_slot_of(id)).deadline);
        dq_store_requeue(store, dq_slot_of(id));
        return 1;
    }
    dq_note_old_deadline(queue, DELAYQ_NEVER);
    dq_store_drop_held(store, dq_slot_of(id));
    return state == DELAYQ_HELD_CANCELLED ? pass_to_canceller(queue, id) : 0;
}

int delayq_done(delayq *queue, delayq_id id)
{
    if (!queue)
        return -EINVAL;
    dq_enter(queue);
    int result = done(queue, id);
    dq_leave(queue);
    return result;
}

/* Returns whether delayq_done passed the item to this thread. */
static bool wait_for_done(delayq *queue, delayq_id id, int64_t timeout_end,
                          const struct delayq_token *token)
{
    struct canceller canceller = {{.alarm = DELAYQ_NEVER, .token = token}, .id = id};
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    dq_park(queue, &queue->cancellers, &canceller.waiter, timeout_end);
    pthread_setcancelstate(cancel_state, &cancel_state);
    return canceller.has_item;
}

static int cancel(delayq *queue, delayq_id id, struct delayq_item *item, int64_t timeout_end,
                  const struct delayq_token *token)
{
    if (dq_store_has(&queue->store, id)) {
        dq_remove_pending(queue, id, item);
        return 0;
    }
    while (dq_store_state(&queue->store, id) > DELAYQ_PENDING) {
        int refusal = dq_is_raised(token) ? -EINTR : dq_refuse_wait(queue, timeout_end);
        if (refusal == -EDEADLK)
            return refusal;
        dq_cancel_held(queue, dq_slot_of(id));
        if (refusal < 0)
            return -EINPROGRESS;
        struct delayq_item held = dq_store_held_item(&queue->store, dq_slot_of(id));
        if (wait_for_done(queue, id, timeout_end, token)) {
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
    int64_t timeout_end = dq_timeout_end(timeout);
    dq_enter(queue);
    int result = cancel(queue, id, item, timeout_end, token);
    dq_leave(queue);
    return result;
}
