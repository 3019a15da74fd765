/* The public call that waits for the consumers to catch up. */
#include "../platform.h"

#include "handler.h"
#include "timer_state.h"
#include "wait.h"

static int flush(delayq *queue, int64_t deadline, struct blocking_call *call)
{
    while (!dq_is_interrupted(call)) {
        if (dq_is_flushed(queue, dq_find_true_head(queue, deadline).deadline, deadline))
            return 0;
        /* The search may have released the lock. */
        int error = dq_is_interrupted(call) ? -EINTR : dq_why_not_wait(queue, call);
        if (error < 0)
            return error;
        if (dq_caller_holds_an_item(queue))
            return -EDEADLK;
        if (dq_wait_for_flush(queue, call, deadline))
            return 0;
    }
    return -EINTR;
}

int delayq_flush(delayq *queue, int64_t deadline, int64_t timeout, struct delayq_token *token)
{
    if (!queue || !dq_holds_items(queue) || timeout < 0)
        return -EINVAL;
    dq_test_cancel(queue);
    struct blocking_call call = {.timeout_end = dq_timeout_end(timeout), .token = token};
    int result = dq_enter(queue, PRODUCER);
    if (result < 0)
        return result;
    result = flush(queue, deadline, &call);
    dq_leave(queue);
    return result;
}
