/* The public calls for a thread that consumes by itself: take, poll, and run timers. */
#include "../platform.h"

#include "timer_run.h"
#include "wait.h"

/* Returns how many it took, or -ESHUTDOWN. In a backlog, an old reading of the clock will do. */
static int take_due(delayq *queue, struct delayq_item *items, size_t max)
{
    bool precise = !queue->deliveries.backlog;
    int64_t now = precise ? dq_clock_read(&queue->clock) : dq_clock_read_roughly(&queue->clock);
    int count = 0;
    for (; (size_t)count < max; count++) {
        struct head head = dq_store_find_head(&queue->store);
        if (head.deadline > now && !precise) {
            now = dq_clock_read(&queue->clock);
            precise = true;
        }
        if (head.deadline > now) {
            queue->deliveries.backlog = false;
            dq_note_watcher_waits(queue);
            return count == 0 && dq_is_finished(queue, head.deadline) ? -ESHUTDOWN : count;
        }
        dq_deliver(queue, head.slot, now, &items[count]);
    }
    queue->deliveries.backlog = dq_store_count(&queue->store) > 0;
    if (RARELY(dq_descriptor_is_due_a_reset(&queue->descriptor, now)))
        dq_note_change(queue);
    return count;
}

static int take(delayq *queue, struct delayq_item *items, size_t max, struct blocking_call *call)
{
    for (bool slept = false; !dq_is_interrupted(call); slept = true) {
        int result = take_due(queue, items, max);
        if (result > 0 && slept)
            dq_expect_taker_back(queue);
        if (result == 0)
            result = dq_why_not_wait(queue, call);
        if (result != 0)
            return result;
        dq_wait_for_item(queue, call);
    }
    return -EINTR;
}

/* A call that cannot block may be a watcher's one answer to the descriptor, whatever it leaves. */
static void note_poll(delayq *queue)
{
    if (!dq_descriptor_is_open(&queue->descriptor))
        return;
    dq_note_consumer_is_awake(queue);
    dq_note_watcher_waits(queue);
}

int delayq_take_many(delayq *queue, struct delayq_item *items, size_t max, int64_t timeout,
                     struct delayq_token *token)
{
    if (!queue || !items || max == 0 || timeout < 0)
        return -EINVAL;
    dq_test_cancel(queue);
    struct blocking_call call = {.timeout_end = dq_timeout_end(timeout), .token = token};
    int result = dq_enter_for_items(queue, CONSUMER);
    if (result < 0)
        return result;
    result = take(queue, items, max, &call);
    if (timeout == 0)
        note_poll(queue);
    dq_leave(queue);
    return result;
}

int delayq_take(delayq *queue, struct delayq_item *item)
{
    int result = delayq_take_many(queue, item, 1, DELAYQ_NEVER, NULL);
    return result < 0 ? result : 0;
}

int delayq_poll(delayq *queue, struct delayq_item *items, size_t max)
{
    int error = items && max > 0 ? dq_enter_for_items(queue, CONSUMER) : -EINVAL;
    if (error < 0)
        return error;
    int count = take_due(queue, items, max);
    note_poll(queue);
    error = dq_leave(queue);
    return count != 0 ? count : error;
}

static void leave_cancelled(void *queue)
{
    dq_leave(queue);
}

/* A thread that never has to sleep must still be able to be cancelled. */
static void test_cancel_while_entered(delayq *queue)
{
    pthread_cleanup_push(leave_cancelled, queue);
    dq_test_cancel(queue);
    pthread_cleanup_pop(0);
}

int delayq_run_timers(delayq *queue, struct delayq_token *token)
{
    int error = queue && dq_is_for_timers(queue) ? dq_enter(queue, CONSUMER) : -EINVAL;
    if (error < 0)
        return error;
    struct blocking_call call = {.timeout_end = DELAYQ_NEVER, .token = token};
    for (bool slept = false; error == 0 && !dq_is_interrupted(&call);) {
        test_cancel_while_entered(queue);
        struct head head = dq_move_stale_heads(queue);
        int64_t now = dq_clock_read_roughly(&queue->clock);
        if (head.deadline > now)
            now = dq_clock_read(&queue->clock);
        if (head.deadline <= now && !dq_in_batch(queue)) {
            if (slept)
                dq_expect_taker_back(queue);
            slept = false;
            int ran = dq_run_timer(queue, head, now);
            if (ran < 0) /* The function destroyed the queue, or forked. */
                return ran == -ESHUTDOWN ? 0 : ran;
            continue;
        }
        dq_note_watcher_waits(queue);
        if (dq_is_finished(queue, head.deadline))
            break;
        error = dq_why_not_wait(queue, &call);
        if (error == 0)
            dq_wait_for_item(queue, &call);
        slept = true;
    }
    dq_leave(queue);
    return error;
}
