/* The public calls that add an item. */
#include "../platform.h"

#include "held.h"
#include "park.h"

ALWAYS_INLINE int add(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    if (queue->closed)
        return -ESHUTDOWN;
    if (queue->visiting)
        return -EBUSY;
    if (RARELY(!dq_store_has_free_slot(&queue->store))) {
        int error = dq_store_find_free_slot(&queue->store);
        if (error < 0)
            return error;
    }
    dq_note_new_deadline(queue, deadline);
    dq_store_add(&queue->store, deadline, data, id);
    return 0;
}

ALWAYS_INLINE int offer(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    dq_note_late_takers(queue);
    int result = add(queue, deadline, data, id);
    if (result == -ENOSPC)
        queue->full++;
    return result;
}

static NOINLINE int offer_in_full(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    dq_enter(queue);
    int result = offer(queue, deadline, data, id);
    dq_leave(queue);
    return result;
}

int delayq_offer_at(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    if (!queue)
        return -EINVAL;
    if (RARELY(!dq_needs_no_entry(queue) || dq_new_matters(queue, deadline) ||
               !dq_store_has_free_slot(&queue->store)))
        return offer_in_full(queue, deadline, data, id);
    dq_store_add(&queue->store, deadline, data, id);
    return 0;
}

int delayq_offer(delayq *queue, int64_t delay, void *data, delayq_id *id)
{
    if (!queue)
        return -EINVAL;
    dq_enter(queue);
    int result = offer(queue, dq_deadline_after(queue, delay), data, id);
    dq_leave(queue);
    return result;
}

static int put(delayq *queue, int64_t deadline, void *data, delayq_id *id, int64_t timeout_end,
               const struct delayq_token *token)
{
    for (bool slept = false; !dq_is_raised(token); slept = true) {
        int result = slept ? add(queue, deadline, data, id) : offer(queue, deadline, data, id);
        if (result != -ENOSPC)
            return result;
        result = dq_refuse_wait(queue, timeout_end);
        if (result < 0)
            return result;
        struct waiter waiter = {.alarm = DELAYQ_NEVER, .token = token};
        dq_park(queue, &queue->putters, &waiter, timeout_end);
    }
    return -EINTR;
}

int delayq_put_at(delayq *queue, int64_t deadline, void *data, delayq_id *id, int64_t timeout,
                  struct delayq_token *token)
{
    if (!queue || timeout < 0)
        return -EINVAL;
    dq_test_cancel(queue);
    int64_t timeout_end = dq_timeout_end(timeout);
    dq_enter(queue);
    int result = put(queue, deadline, data, id, timeout_end, token);
    dq_leave(queue);
    return result;
}

int delayq_put(delayq *queue, int64_t delay, void *data, delayq_id *id, int64_t timeout,
               struct delayq_token *token)
{
    return delayq_put_at(queue, dq_sum(delayq_now(queue), delay), data, id, timeout, token);
}

static int repeat(delayq *queue, const struct delayq_item *item, int64_t deadline, delayq_id *id)
{
    if (!dq_holds_items(queue))
        return offer(queue, deadline, item->data, id);
    int error = dq_set_next_deadline(queue, item->id, deadline, IF_NONE);
    if (error == 0 && id)
        *id = item->id;
    return error;
}

int64_t delayq_repeat(delayq *queue, const struct delayq_item *item, int64_t period, delayq_id *id)
{
    if (!queue || !item || period <= 0)
        return -EINVAL;
    dq_enter(queue);
    int64_t from = dq_max(dq_clock_read(&queue->clock), item->deadline);
    /* Unsigned, as the span between two times can exceed INT64_MAX. */
    uint64_t overdue = (uint64_t)from - (uint64_t)item->deadline;
    uint64_t skipped = overdue / (uint64_t)period;
    int64_t next = dq_sum(from, period - (int64_t)(overdue % (uint64_t)period));
    int error = repeat(queue, item, next, id);
    dq_leave(queue);
    if (error < 0)
        return error;
    return skipped > INT64_MAX ? INT64_MAX : (int64_t)skipped;
}
