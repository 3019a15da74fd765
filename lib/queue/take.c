/* The public calls that block until an item is due, and the one that ends a wait. */
#include "../platform.h"

#include "deliver.h"
#include "park.h"
#include "roles.h"

static int take(delayq *queue, struct delayq_item *items, size_t max, int64_t timeout_end,
                const struct delayq_token *token)
{
    for (bool slept = false; !dq_is_raised(token); slept = true) {
        int result = dq_deliver_due(queue, items, max);
        if (result > 0 && slept)
            dq_rouse_for_burst(queue);
        if (result == 0)
            result = dq_refuse_wait(queue, timeout_end);
        if (result != 0)
            return result;
        struct waiter waiter = {.alarm = dq_choose_alarm(queue), .token = token};
        dq_park(queue, &queue->takers, &waiter, timeout_end);
    }
    return -EINTR;
}

int delayq_take_many(delayq *queue, struct delayq_item *items, size_t max, int64_t timeout,
                     struct delayq_token *token)
{
    if (!queue || !items || max == 0 || timeout < 0)
        return -EINVAL;
    dq_test_cancel(queue);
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
    dq_waiters_interrupt(queue, &queue->takers, token);
    dq_waiters_interrupt(queue, &queue->putters, token);
    dq_waiters_interrupt(queue, &queue->cancellers, token);
    dq_leave(queue);
}
