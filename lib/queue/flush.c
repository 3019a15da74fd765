/* The public call that waits for the consumers to catch up. */
#include "../platform.h"

#include "handler.h"
#include "timer_state.h"
#include "wait.h"

static int flush(delayq *queue, int64_t deadline, struct blocking_call *call)
{
    do {
        /* This comes first, as it may release the lock. */
        int64_t head = dq_find_true_head(queue, deadline).deadline;
        if (dq_is_interrupted(call))
            return -EINTR;
        if (dq_is_flushed(queue, head, deadline))
            return 0;
        int error = dq_why_not_wait(queue, call);
        if (error < 0)
            return error;
        if (dq_caller_holds_an_item(queue))
            return -EDEADLK;
    } while (!dq_wait_for_flush(queue, call, deadline));
    return 0;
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
