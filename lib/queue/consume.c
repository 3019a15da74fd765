/* The public calls that deliver due items, by blocking or through the descriptor. */
#include "../platform.h"

#include "turn.h"

#include "call.h"
#include "park.h"

/* Returns how many items it took, or -ESHUTDOWN. The caller notes their old deadlines. */
static int deliver(delayq *queue, struct delayq_item *items, size_t max)
{
    /* A backlog is due by the last reading, and needs no new one. */
    int64_t now = dq_clock_passed(&queue->clock);
    bool fresh = false;
    int count = 0;
    struct node head;
    do {
        head = dq_store_find_head(&queue->store);
        if (head.deadline > now && !fresh) {
            now = dq_clock_read(&queue->clock);
            fresh = true;
        }
        if (head.deadline > now)
            break;
        items[count++] = dq_store_item(&queue->store, head.slot);
        dq_store_remove(&queue->store, head.slot);
    } while ((size_t)count < max);
    queue->delivered += (uint64_t)count;
    return count == 0 && dq_is_finished(queue, head.deadline) ? -ESHUTDOWN : count;
}

/* Atomic only because one token may serve several queues, and so several locks. */
static bool is_raised(const struct delayq_token *token)
{
    return token && __atomic_load_n(&token->raised, __ATOMIC_RELAXED);
}

static int take(delayq *queue, struct delayq_item *items, size_t max, int64_t timeout_end,
                const struct delayq_token *token)
{
    for (;;) {
        if (is_raised(token))
            return -EINTR;
        int count = deliver(queue, items, max);
        if (count > 0)
            dq_note_old_deadline(queue, items[0].deadline);
        if (count != 0)
            return count;
        if (dq_has_timed_out(timeout_end))
            return -ETIMEDOUT;
        if (dq_lock_is_skipped(&queue->lock) || dq_in_batch(queue))
            return -EDEADLK;
        dq_park(queue, timeout_end, token);
    }
}

int delayq_take_many(delayq *queue, struct delayq_item *items, size_t max, int64_t timeout,
                     struct delayq_token *token)
{
    if (!queue || !items || max == 0 || timeout < 0)
        return -EINVAL;
    /* Not inside delayq_lock, where cancellation would leave the mutex locked for good. */
    if (!dq_lock_is_mine(&queue->lock))
        pthread_testcancel();
    int64_t timeout_end = dq_timeout_end(timeout);
    dq_enter(queue);
    int result = take(queue, items, max, timeout_end, token);
    dq_leave(queue);
    return result;
}

int delayq_take(delayq *queue, struct delayq_item *item)
{
    int result = delayq_take_many(queue, item, 1, DELAYQ_NEVER, NULL);
    return result < 0 ? result : 0;
}

void delayq_interrupt(delayq *queue, struct delayq_token *token)
{
    if (!queue || !token)
        return;
    dq_enter(queue);
    __atomic_store_n(&token->raised, 1, __ATOMIC_RELAXED);
    dq_waiters_interrupt(&queue->waiters, token);
    dq_leave(queue);
}

/* For a caller that is about to rely on the timer, and so should hear if it cannot be armed. */
static int settle_and_report(delayq *queue)
{
    return !dq_is_settled(queue) && !dq_in_batch(queue) ? dq_settle(queue) : 0;
}

int delayq_fd(delayq *queue)
{
    if (!queue)
        return -EINVAL;
    dq_enter(queue);
    int error = 0;
    if (!dq_timer_is_open(&queue->timer)) {
        error = dq_timer_open(&queue->timer, &queue->clock);
        dq_note_change(queue);
    }
    if (error == 0)
        error = settle_and_report(queue);
    int result = error < 0 ? error : queue->timer.fd;
    dq_leave(queue);
    return result;
}

static int poll_items(delayq *queue, struct delayq_item *items, size_t max)
{
    int count = deliver(queue, items, max);
    if (count < 0 || (size_t)count < max) {
        dq_timer_acknowledge(&queue->timer, &queue->clock);
        dq_note_change(queue);
    }
    return count != 0 ? count : settle_and_report(queue);
}

int delayq_poll(delayq *queue, struct delayq_item *items, size_t max)
{
    if (!queue || !items || max == 0)
        return -EINVAL;
    dq_enter(queue);
    int count = poll_items(queue, items, max);
    if (count > 0)
        dq_note_old_deadline(queue, items[0].deadline);
    dq_leave(queue);
    return count;
}

int dq_poll_before_rearm(delayq *queue, struct delayq_item *item)
{
    dq_enter(queue);
    int count = poll_items(queue, item, 1);
    /* The timer may be left early, but takers cannot wait to hear that this was the last item. */
    if (queue->closed && dq_is_finished(queue, dq_store_find_head(&queue->store).deadline))
        dq_note_change(queue);
    dq_leave(queue);
    return count;
}
