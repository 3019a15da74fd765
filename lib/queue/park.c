/* Works out how long a thread should sleep, and puts it to sleep. */
#include "../platform.h"

#include "park.h"

#include <sys/prctl.h>

#define DEFAULT_TIMER_SLACK DELAYQ_US(50)

/* Its times are on CLOCK_MONOTONIC. */
struct sleep {
    delayq *queue;
    struct waiters *list;
    struct waiter *waiter;
    int64_t until; /* What to ask the kernel for, to be running at waiter->resumes. */
    bool spins;
};

int dq_refuse_wait(const delayq *queue, int64_t timeout_end)
{
    if (dq_has_timed_out(timeout_end))
        return -ETIMEDOUT;
    return dq_lock_is_skipped(&queue->lock) || dq_in_batch(queue) ? -EDEADLK : 0;
}

/*
 * The kernel ends a timed wait as late as the thread's timer slack allows, so aim that early.
 * Asking for the slack is a system call. It is made only for a very short sleep, which is what
 * follows a wrong guess, and for every sleep once some thread has turned out to differ.
 */
static int64_t allow_for_timer_slack(delayq *queue, int64_t until, int64_t now)
{
    int64_t slack = DEFAULT_TIMER_SLACK;
    if (queue->slack_varies || until - now <= slack) {
        slack = dq_max(prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L), 0);
        queue->slack_varies |= slack != DEFAULT_TIMER_SLACK;
    }
    return until - now > slack ? until - slack : until;
}

static void plan(struct sleep *sleep, int64_t timeout_end)
{
    delayq *queue = sleep->queue;
    struct waiter *waiter = sleep->waiter;
    sleep->until = waiter->resumes = timeout_end;
    if (waiter->alarm == DELAYQ_NEVER && timeout_end == DELAYQ_NEVER)
        return;
    int64_t now = dq_now(CLOCK_MONOTONIC);
    if (waiter->alarm != DELAYQ_NEVER) {
        int64_t due = dq_clock_to_monotonic(&queue->clock, waiter->alarm, now);
        int64_t spin_from = dq_sum(due, -queue->spin);
        int64_t limit = dq_min(timeout_end, dq_sum(now, dq_clock_longest_sleep(&queue->clock)));
        sleep->spins = spin_from <= now;
        sleep->until = waiter->resumes = dq_min(sleep->spins ? due : spin_from, limit);
    }
    if (!sleep->spins)
        sleep->until = allow_for_timer_slack(queue, waiter->resumes, now);
}

static bool is_signalled(const struct waiter *waiter)
{
    return atomic_load_explicit(&waiter->signalled, memory_order_relaxed);
}

/* For a thread that woke by itself just as it was roused. Its signal is on the way. */
static void await_signal(delayq *queue, struct waiter *waiter)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    dq_lock_release(&queue->lock);
    pthread_mutex_lock(&waiter->mutex);
    while (!is_signalled(waiter))
        pthread_cond_wait(&waiter->cond, &waiter->mutex);
    pthread_mutex_unlock(&waiter->mutex);
    dq_lock_acquire(&queue->lock);
    pthread_setcancelstate(cancel_state, &cancel_state);
}

static void resume(struct sleep *sleep)
{
    delayq *queue = sleep->queue;
    struct parking *parking = &queue->parking;
    if (sleep->spins)
        pthread_mutex_lock(&sleep->waiter->mutex);
    bool signalled = is_signalled(sleep->waiter);
    pthread_mutex_unlock(&sleep->waiter->mutex);
    int64_t now = dq_now(CLOCK_MONOTONIC);
    dq_lock_acquire(&queue->lock);
    parking->wakeups += !sleep->spins;
    if (sleep->waiter->roused && !signalled)
        await_signal(queue, sleep->waiter);
    if (sleep->list == &queue->takers) {
        parking->overslept += (uint64_t)(now - dq_min(sleep->waiter->resumes, now));
        /* It will most likely be back at once, so there is no need to rouse a deputy. */
        parking->deputy_expected_until = now + STALL;
    }
    dq_waiters_leave(sleep->list, sleep->waiter);
    /* However the call ends, its settle passes on whatever this thread was relied on for. */
    dq_note_change(queue);
}

static void on_cancel(void *arg)
{
    struct sleep *sleep = arg;
    resume(sleep);
    dq_leave(sleep->queue);
}

/* The handler and the waits share a function, or AddressSanitizer misreads the unwound stack. */
static void wait_as_planned(struct sleep *sleep)
{
    struct waiter *waiter = sleep->waiter;
    struct timespec until = dq_timespec(sleep->until);
    pthread_cleanup_push(on_cancel, sleep);
    if (sleep->spins) {
        while (!is_signalled(waiter) && dq_now(CLOCK_MONOTONIC) < sleep->until) {
            pthread_testcancel();
            dq_relax();
        }
    } else {
        pthread_mutex_lock(&waiter->mutex);
        if (!is_signalled(waiter) && sleep->until == DELAYQ_NEVER)
            pthread_cond_wait(&waiter->cond, &waiter->mutex);
        else if (!is_signalled(waiter))
            pthread_cond_timedwait(&waiter->cond, &waiter->mutex, &until);
    }
    pthread_cleanup_pop(0);
}

void dq_park(delayq *queue, struct waiters *list, struct waiter *waiter, int64_t timeout_end)
{
    struct sleep sleep = {.queue = queue, .list = list, .waiter = waiter};
    plan(&sleep, timeout_end);
    dq_waiters_join(list, waiter, &queue->lock);
    if (list == &queue->takers)
        queue->parking.deputy_expected_until = 0;
    /* The thresholds must know of this waiter. */
    dq_note_change(queue);
    dq_leave(queue);
    wait_as_planned(&sleep);
    resume(&sleep);
}
