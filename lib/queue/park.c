/* Puts a taker to sleep: chooses its role, works out until when, and waits. */
#include "../platform.h"

#include "park.h"

#include "call.h"

#include <sys/prctl.h>

/*
 * A deputy already sleeps until the next deadline when the leader leaves with the head, which
 * saves waking a follower only to have it set a timer and sleep again.
 */
static int64_t choose_alarm(delayq *queue)
{
    int64_t wake = dq_wake_time(queue, dq_store_find_head(&queue->store).deadline);
    if (wake == DELAYQ_NEVER || dq_waiters_need_leader(&queue->waiters, wake))
        return wake;
    if (!dq_waiters_need_deputy(&queue->waiters))
        return DELAYQ_NEVER;
    int64_t next = dq_store_find_second(&queue->store);
    next = dq_round_up(next, queue->slack);
    /* Any closer, and the two would wake for one batch or spin side by side. `wake` is positive. */
    return next - wake > queue->waiters.spin ? next : DELAYQ_NEVER;
}

/* The kernel ends a timed wait as late as the thread's timer slack allows, so aim that early. */
static int64_t allow_for_timer_slack(struct waiters *waiters, int64_t until, int64_t now)
{
    if (until - now > waiters->timer_slack)
        return until - waiters->timer_slack;
    /* Often this is because the last wait ended early, and so the guess may be wrong. */
    waiters->timer_slack = dq_max(prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L), 0);
    return until;
}

struct plan {
    int64_t until; /* On CLOCK_MONOTONIC. */
    bool spin;
};

static struct plan make_plan(delayq *queue, int64_t alarm, int64_t timeout_end)
{
    if (alarm == DELAYQ_NEVER && timeout_end == DELAYQ_NEVER)
        return (struct plan){.until = DELAYQ_NEVER};
    int64_t now = dq_now(CLOCK_MONOTONIC);
    int64_t due = alarm;
    int64_t limit = timeout_end;
    if (alarm != DELAYQ_NEVER) {
        due = dq_clock_to_monotonic(&queue->clock, alarm, now);
        limit = dq_min(limit, dq_sum(now, dq_clock_longest_sleep(&queue->clock)));
    }
    int64_t spin_from = alarm == DELAYQ_NEVER ? alarm : dq_sum(due, -queue->waiters.spin);
    if (spin_from <= now)
        return (struct plan){.until = dq_min(due, limit), .spin = true};
    int64_t until = dq_min(spin_from, limit);
    return (struct plan){.until = allow_for_timer_slack(&queue->waiters, until, now)};
}

struct parked {
    delayq *queue;
    struct waiter waiter;
};

static void unpark(struct parked *parked)
{
    delayq *queue = parked->queue;
    if (parked->waiter.spinning)
        dq_lock_acquire(&queue->lock);
    else
        queue->waiters.wakeups++;
    dq_waiters_leave(&queue->waiters, &parked->waiter);
    /* However the take ends, its settle hands leadership on. */
    dq_note_change(queue);
}

static void on_cancel(void *arg)
{
    struct parked *parked = arg;
    unpark(parked);
    dq_leave(parked->queue);
}

/* The handler and the waits share a function, or AddressSanitizer misreads the unwound stack. */
static void wait_as_planned(struct parked *parked, const struct plan *plan)
{
    struct waiter *waiter = &parked->waiter;
    pthread_mutex_t *mutex = &parked->queue->lock.mutex;
    struct timespec until = dq_timespec(plan->until);
    waiter->spinning = plan->spin;
    pthread_cleanup_push(on_cancel, parked);
    if (plan->spin) {
        dq_lock_release(&parked->queue->lock);
        while (!atomic_load_explicit(&waiter->roused, memory_order_relaxed) &&
               dq_now(CLOCK_MONOTONIC) < plan->until) {
            pthread_testcancel();
            dq_relax();
        }
    } else if (plan->until == DELAYQ_NEVER) {
        pthread_cond_wait(&waiter->cond, mutex);
    } else {
        pthread_cond_timedwait(&waiter->cond, mutex, &until);
    }
    pthread_cleanup_pop(0);
}

void dq_park(delayq *queue, int64_t timeout_end, const struct delayq_token *token)
{
    struct parked parked = {queue, {.alarm = choose_alarm(queue), .token = token}};
    dq_waiters_join(&queue->waiters, &parked.waiter);
    /*
     * Waiting unlocks, and the thresholds must know of this waiter by then. This cannot signal it
     * before it waits, as choose_alarm has left the head covered.
     */
    dq_settle(queue);
    struct plan plan = make_plan(queue, parked.waiter.alarm, timeout_end);
    wait_as_planned(&parked, &plan);
    unpark(&parked);
}
