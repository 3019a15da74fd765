/* The public calls that move or remove an item. */
#include "../platform.h"

#include "held.h"

static inline int64_t deadline_of(const delayq *queue, delayq_id id)
{
    return dq_store_item(&queue->store, dq_slot_of(id)).deadline;
}

static inline bool can_leave_quietly(const delayq *queue, delayq_id id)
{
    return dq_needs_no_entry(queue) && dq_store_has(&queue->store, id) &&
           !dq_old_matters(queue, deadline_of(queue, id));
}

ALWAYS_INLINE int move(delayq *queue, delayq_id id, int64_t deadline, enum move_rule rule)
{
    dq_note_late_takers(queue);
    if (RARELY(!dq_store_has(&queue->store, id)))
        return dq_set_next_deadline(queue, id, deadline, rule);
    if (queue->closed)
        return -ESHUTDOWN;
    if (rule == IF_EARLIER && deadline >= deadline_of(queue, id))
        return 0;
    dq_note_old_deadline(queue, deadline_of(queue, id));
    dq_note_new_deadline(queue, deadline);
    dq_store_move(&queue->store, dq_slot_of(id), deadline);
    return 0;
}

static NOINLINE int move_in_full(delayq *queue, delayq_id id, int64_t deadline, enum move_rule rule)
{
    dq_enter(queue);
    int result = move(queue, id, deadline, rule);
    dq_leave(queue);
    return result;
}

static int move_by_delay(delayq *queue, delayq_id id, int64_t delay, enum move_rule rule)
{
    dq_enter(queue);
    dq_store_prefetch(&queue->store, id); /* It arrives while the clock is read. */
    int result = move(queue, id, dq_deadline_after(queue, delay), rule);
    dq_leave(queue);
    return result;
}

int delayq_reschedule_at(delayq *queue, delayq_id id, int64_t deadline)
{
    if (!queue)
        return -EINVAL;
    if (RARELY(!can_leave_quietly(queue, id) || dq_new_matters(queue, deadline)))
        return move_in_full(queue, id, deadline, ALWAYS);
    dq_store_move(&queue->store, dq_slot_of(id), deadline);
    return 0;
}

int delayq_reschedule(delayq *queue, delayq_id id, int64_t delay)
{
    return queue ? move_by_delay(queue, id, delay, ALWAYS) : -EINVAL;
}

int delayq_hasten_at(delayq *queue, delayq_id id, int64_t deadline)
{
    return queue ? move_in_full(queue, id, deadline, IF_EARLIER) : -EINVAL;
}

int delayq_hasten(delayq *queue, delayq_id id, int64_t delay)
{
    return queue ? move_by_delay(queue, id, delay, IF_EARLIER) : -EINVAL;
}

static NOINLINE int remove_in_full(delayq *queue, delayq_id id, struct delayq_item *item)
{
    dq_enter(queue);
    int result = 0;
    if (RARELY(!dq_store_has(&queue->store, id)))
        result = dq_store_state(&queue->store, id) < 0 ? -ENOENT : -EBUSY;
    else
        dq_remove_pending(queue, id, item);
    dq_leave(queue);
    return result;
}

int delayq_remove(delayq *queue, delayq_id id, struct delayq_item *item)
{
    if (!queue)
        return -EINVAL;
    if (RARELY(!can_leave_quietly(queue, id)))
        return remove_in_full(queue, id, item);
    dq_remove_pending(queue, id, item);
    return 0;
}
