/*
 * The public calls that add, move or remove an item.
 *
 * A change that needs no lock and no settling skips dq_enter and dq_leave. With the full form kept
 * out of line, such a call saves no registers and calls nothing.
 */
#include "../platform.h"

#include "hold.h"
#include "wait.h"

/* Read under the lock, equal delays keep their order, and a taker can use the same reading. */
static inline int64_t deadline_after(delayq *queue, int64_t delay)
{
    return dq_sum(dq_clock_read(&queue->clock), delay);
}

static inline int64_t deadline_of(const delayq *queue, delayq_id id)
{
    return dq_store_item(&queue->store, dq_slot_of(id)).deadline;
}

static inline bool can_set_without_entry(const delayq *queue, int64_t deadline)
{
    return queue && dq_needs_no_entry(queue) && deadline >= queue->new_matters_before;
}

static inline bool can_go_without_entry(const delayq *queue, delayq_id id)
{
    return queue && dq_needs_no_entry(queue) && dq_store_has(&queue->store, id) &&
           deadline_of(queue, id) > queue->old_matters_until;
}

/* Adding */

ALWAYS_INLINE void add_pending(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    delayq_id new_id = dq_store_next_id(&queue->store);
    PROBE(offer, queue, new_id, data, deadline);
    if (id)
        *id = new_id;
    dq_store_add(&queue->store, deadline, data, new_id);
}

ALWAYS_INLINE int offer(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    if (queue->closed)
        return -ESHUTDOWN;
    if (queue->visiting)
        return -EBUSY;
    int error = dq_make_room(queue);
    if (error < 0)
        return error;
    dq_note_new_deadline(queue, deadline);
    add_pending(queue, deadline, data, id);
    return 0;
}

static NOINLINE int enter_and_offer(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    int result = dq_enter_for_items(queue, PRODUCER);
    if (result < 0)
        return result;
    result = offer(queue, deadline, data, id);
    dq_leave(queue);
    return result;
}

int delayq_offer_at(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    if (RARELY(!can_set_without_entry(queue, deadline) || !dq_store_has_free_slot(&queue->store)))
        return enter_and_offer(queue, deadline, data, id);
    add_pending(queue, deadline, data, id);
    CHECK(dq_is_settled(queue));
    return 0;
}

int delayq_offer(delayq *queue, int64_t delay, void *data, delayq_id *id)
{
    int result = dq_enter_for_items(queue, PRODUCER);
    if (result < 0)
        return result;
    result = offer(queue, deadline_after(queue, delay), data, id);
    dq_leave(queue);
    return result;
}

static int put(delayq *queue, int64_t deadline, void *data, delayq_id *id,
               struct blocking_call *call)
{
    for (bool first_try = true; !dq_is_interrupted(call); first_try = false) {
        if (dq_ask_for_room(queue, call) || queue->closed || queue->visiting)
            return offer(queue, deadline, data, id);
        queue->full += first_try;
        int error = dq_why_not_wait(queue, call);
        if (error < 0)
            return error;
        dq_wait_for_room(queue, call);
    }
    return -EINTR;
}

int delayq_put_at(delayq *queue, int64_t deadline, void *data, delayq_id *id, int64_t timeout,
                  struct delayq_token *token)
{
    if (!queue || timeout < 0)
        return -EINVAL;
    dq_test_cancel(queue);
    struct blocking_call call = {.timeout_end = dq_timeout_end(timeout), .token = token};
    int result = dq_enter_for_items(queue, PRODUCER);
    if (result < 0)
        return result;
    result = put(queue, deadline, data, id, &call);
    dq_leave(queue);
    return result;
}

int delayq_put(delayq *queue, int64_t delay, void *data, delayq_id *id, int64_t timeout,
               struct delayq_token *token)
{
    return delayq_put_at(queue, dq_sum(delayq_now(queue), delay), data, id, timeout, token);
}

/* Moving */

ALWAYS_INLINE void move_pending(delayq *queue, delayq_id id, int64_t deadline)
{
    PROBE(move, queue, id, dq_store_item(&queue->store, dq_slot_of(id)).data, deadline);
    dq_store_move(&queue->store, dq_slot_of(id), deadline);
}

ALWAYS_INLINE int move(delayq *queue, delayq_id id, int64_t deadline, enum hold_event event)
{
    if (RARELY(!dq_store_has(&queue->store, id)))
        return dq_change_hold(queue, id, event, deadline);
    if (queue->closed)
        return -ESHUTDOWN;
    if (event == HASTEN && deadline >= deadline_of(queue, id))
        return 0;
    dq_note_old_deadline(queue, deadline_of(queue, id));
    dq_note_new_deadline(queue, deadline);
    move_pending(queue, id, deadline);
    return 0;
}

static NOINLINE int move_to(delayq *queue, delayq_id id, int64_t deadline, enum hold_event event)
{
    int result = dq_enter_for_items(queue, PRODUCER);
    if (result < 0)
        return result;
    result = move(queue, id, deadline, event);
    dq_leave(queue);
    return result;
}

static int move_after(delayq *queue, delayq_id id, int64_t delay, enum hold_event event)
{
    int result = dq_enter_for_items(queue, PRODUCER);
    if (result < 0)
        return result;
    dq_store_prefetch(&queue->store, id); /* It arrives while the clock is read. */
    result = move(queue, id, deadline_after(queue, delay), event);
    dq_leave(queue);
    return result;
}

int delayq_reschedule_at(delayq *queue, delayq_id id, int64_t deadline)
{
    if (RARELY(!can_go_without_entry(queue, id) || !can_set_without_entry(queue, deadline)))
        return move_to(queue, id, deadline, RESCHEDULE);
    move_pending(queue, id, deadline);
    CHECK(dq_is_settled(queue));
    return 0;
}

int delayq_reschedule(delayq *queue, delayq_id id, int64_t delay)
{
    return move_after(queue, id, delay, RESCHEDULE);
}

int delayq_hasten_at(delayq *queue, delayq_id id, int64_t deadline)
{
    return move_to(queue, id, deadline, HASTEN);
}

int delayq_hasten(delayq *queue, delayq_id id, int64_t delay)
{
    return move_after(queue, id, delay, HASTEN);
}

static int repeat(delayq *queue, const struct delayq_item *item, int64_t deadline, delayq_id *id)
{
    if (!dq_holds_items(queue))
        return dq_store_has(&queue->store, item->id) && !queue->visiting
                   ? -EEXIST
                   : offer(queue, deadline, item->data, id);
    int error = dq_change_hold(queue, item->id, REPEAT, deadline);
    if (error == 0 && id)
        *id = item->id;
    return error;
}

int64_t delayq_repeat(delayq *queue, const struct delayq_item *item, int64_t period, delayq_id *id)
{
    int error = item && period > 0 ? dq_enter_for_items(queue, CONSUMER) : -EINVAL;
    if (error < 0)
        return error;
    struct tick next = dq_next_tick(item->deadline, period, dq_clock_read(&queue->clock));
    error = repeat(queue, item, next.deadline, id);
    dq_leave(queue);
    return error < 0 ? error : next.skipped;
}

/* Removing */

static NOINLINE int enter_and_remove(delayq *queue, delayq_id id, struct delayq_item *item)
{
    int result = dq_enter_for_items(queue, PRODUCER);
    if (result < 0)
        return result;
    if (RARELY(!dq_store_has(&queue->store, id)))
        result = dq_store_state(&queue->store, id) < 0 ? -ENOENT : -EBUSY;
    else
        dq_remove_pending(queue, dq_slot_of(id), item);
    dq_leave(queue);
    return result;
}

int delayq_remove(delayq *queue, delayq_id id, struct delayq_item *item)
{
    if (RARELY(!can_go_without_entry(queue, id)))
        return enter_and_remove(queue, id, item);
    dq_remove_pending(queue, dq_slot_of(id), item);
    CHECK(dq_is_settled(queue));
    return 0;
}
