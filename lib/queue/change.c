/* The public calls that add, move and remove one item. */
#include "../platform.h"

#include "call.h"

/*
 * A change that needs no lock and no settling skips dq_enter and dq_leave. With the full form kept
 * out of line, the common call then saves no registers and calls nothing.
 */
#define NOINLINE __attribute__((noinline))

static inline bool needs_no_lock_or_settle(const delayq *queue)
{
    return dq_lock_is_skipped(&queue->lock) && dq_is_settled(queue);
}

static inline bool can_leave_quietly(const delayq *queue, delayq_id id)
{
    return needs_no_lock_or_settle(queue) && dq_store_has(&queue->store, id) &&
           !dq_old_matters(queue, dq_store_item(&queue->store, dq_slot_of(id)).deadline);
}

static int64_t deadline_after(delayq *queue, int64_t delay)
{
    return dq_sum(dq_clock_read(&queue->clock), delay);
}

static inline int offer(delayq *queue, int64_t deadline, void *data, delayq_id *id)
{
    if (queue->closed)
        return -ESHUTDOWN;
    if (queue->visiting)
        return -EBUSY;
    if (!dq_store_has_free_slot(&queue->store)) {
        int error = dq_store_open_group(&queue->store);
        if (error < 0)
            return error;
    }
    dq_note_new_deadline(queue, deadline);
    dq_store_add(&queue->store, deadline, data, id);
    return 0;
}

int delayq_offer(delayq *queue, int64_t delay, void *data, delayq_id *id)
{
    if (!queue)
        return -EINVAL;
    dq_enter(queue);
    int result = offer(queue, deadline_after(queue, delay), data, id);
    dq_leave(queue);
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
    if (needs_no_lock_or_settle(queue) && !dq_new_matters(queue, deadline) &&
        dq_store_has_free_slot(&queue->store))
        return offer(queue, deadline, data, id);
    return offer_in_full(queue, deadline, data, id);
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
    int error = offer(queue, next, item->data, id);
    dq_leave(queue);
    if (error < 0)
        return error;
    return skipped > INT64_MAX ? INT64_MAX : (int64_t)skipped;
}

static inline int reschedule(delayq *queue, delayq_id id, int64_t deadline)
{
    if (!dq_store_has(&queue->store, id))
        return -ENOENT;
    if (queue->closed)
        return -ESHUTDOWN;
    dq_note_old_deadline(queue, dq_store_item(&queue->store, dq_slot_of(id)).deadline);
    dq_note_new_deadline(queue, deadline);
    dq_store_move(&queue->store, dq_slot_of(id), deadline);
    return 0;
}

int delayq_reschedule(delayq *queue, delayq_id id, int64_t delay)
{
    if (!queue)
        return -EINVAL;
    dq_enter(queue);
    int result = reschedule(queue, id, deadline_after(queue, delay));
    dq_leave(queue);
    return result;
}

static NOINLINE int reschedule_in_full(delayq *queue, delayq_id id, int64_t deadline)
{
    dq_enter(queue);
    int result = reschedule(queue, id, deadline);
    dq_leave(queue);
    return result;
}

int delayq_reschedule_at(delayq *queue, delayq_id id, int64_t deadline)
{
    if (!queue)
        return -EINVAL;
    if (can_leave_quietly(queue, id) && !dq_new_matters(queue, deadline))
        return reschedule(queue, id, deadline);
    return reschedule_in_full(queue, id, deadline);
}

static inline int remove_item(delayq *queue, delayq_id id, struct delayq_item *item)
{
    if (!dq_store_has(&queue->store, id))
        return -ENOENT;
    struct delayq_item found = dq_store_item(&queue->store, dq_slot_of(id));
    if (item)
        *item = found;
    dq_note_old_deadline(queue, found.deadline);
    dq_store_remove(&queue->store, dq_slot_of(id));
    return 0;
}

static NOINLINE int remove_in_full(delayq *queue, delayq_id id, struct delayq_item *item)
{
    dq_enter(queue);
    int result = remove_item(queue, id, item);
    dq_leave(queue);
    return result;
}

int delayq_remove(delayq *queue, delayq_id id, struct delayq_item *item)
{
    if (!queue)
        return -EINVAL;
    if (can_leave_quietly(queue, id))
        return remove_item(queue, id, item);
    return remove_in_full(queue, id, item);
}
