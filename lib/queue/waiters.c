/* Keeps a list of blocked threads. Joining, leaving and rousing cost the same however many. */
#include "../platform.h"

#include "state.h"

static void link_before(struct waiter *waiter, struct waiter *next)
{
    waiter->next = next;
    waiter->previous = next->previous;
    next->previous->next = waiter;
    next->previous = waiter;
}

/* A thread is given an alarm only if that is among the two earliest, so the walk is short. */
static void insert(struct waiters *waiters, struct waiter *waiter)
{
    struct waiter *next = waiter->alarm == DELAYQ_NEVER ? NULL : waiters->first;
    while (next && next->alarm < waiter->alarm)
        next = dq_waiter_after(waiters, next);
    waiter->next = waiter->previous = waiter;
    if (waiters->first)
        link_before(waiter, next ? next : waiters->first);
    if (next == waiters->first)
        waiters->first = waiter;
}

static void unlist(struct waiters *waiters, struct waiter *waiter)
{
    if (waiters->first == waiter)
        waiters->first = dq_waiter_after(waiters, waiter);
    waiter->previous->next = waiter->next;
    waiter->next->previous = waiter->previous;
}

void dq_waiters_join(struct waiters *waiters, struct waiter *waiter, const struct lock *lock)
{
    /* None of these allocates, or fails where the queue's own mutex did not, in glibc or musl. */
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    /*
     * From Linux 6.17 a process's private futexes share as few as 16 hash chains, and a wake walks
     * one. Thousands of sleepers there would slow every mutex in the process. Shared ones are kept
     * apart.
     */
    pthread_condattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_cond_init(&waiter->cond, &attributes);
    pthread_condattr_destroy(&attributes);
    dq_mutex_init(&waiter->mutex, lock->inherits);
    insert(waiters, waiter);
    waiters->blocked++;
}

void dq_waiters_leave(struct waiters *waiters, struct waiter *waiter)
{
    if (!waiter->roused)
        unlist(waiters, waiter);
    else if (waiter->round_start == waiters->round_start && waiters->coming > 0)
        waiters->coming--;
    waiters->blocked--;
    pthread_cond_destroy(&waiter->cond);
    pthread_mutex_destroy(&waiter->mutex);
}

void dq_waiters_rouse(delayq *queue, struct waiters *waiters, struct waiter *waiter)
{
    unlist(waiters, waiter);
    if (waiters->coming++ == 0)
        waiters->round_start = dq_max(dq_now(CLOCK_MONOTONIC), waiters->round_start + 1);
    waiter->round_start = waiters->round_start;
    waiter->roused = true;
    waiter->next = queue->unsignalled;
    queue->unsignalled = waiter;
}

/* A roused waiter stays until it has been signalled, and `mutex` keeps it until that is over. */
void dq_waiters_signal(struct waiter *unsignalled)
{
    for (struct waiter *waiter = unsignalled, *next; waiter; waiter = next) {
        next = waiter->next;
        pthread_mutex_lock(&waiter->mutex);
        atomic_store_explicit(&waiter->signalled, true, memory_order_relaxed);
        pthread_cond_signal(&waiter->cond);
        pthread_mutex_unlock(&waiter->mutex);
    }
}

void dq_waiters_interrupt(delayq *queue, struct waiters *waiters, const struct delayq_token *token)
{
    for (struct waiter *waiter = waiters->first, *next; waiter; waiter = next) {
        next = dq_waiter_after(waiters, waiter);
        if (waiter->token == token)
            dq_waiters_rouse(queue, waiters, waiter);
    }
}

static int64_t leader_expected(const struct waiters *waiters)
{
    const struct waiter *leader = waiters->first;
    return leader && leader->alarm != DELAYQ_NEVER ? leader->resumes : DELAYQ_NEVER;
}

int64_t dq_waiters_expected(const struct waiters *waiters)
{
    return dq_min(waiters->coming > 0 ? waiters->round_start : DELAYQ_NEVER,
                  leader_expected(waiters));
}

void dq_waiters_give_up_on_stalled(struct waiters *waiters, int64_t now)
{
    if (now - STALL < dq_waiters_expected(waiters))
        return;
    while (now - STALL >= leader_expected(waiters)) {
        /* Its sleep is over, so it needs no signal, and it may have stalled holding its own mutex.
         */
        struct waiter *leader = waiters->first;
        unlist(waiters, leader);
        leader->roused = true;
        leader->round_start = AT_ONCE;
        atomic_store_explicit(&leader->signalled, true, memory_order_relaxed);
    }
    waiters->coming = 0;
}
