/* Keeps the list of waiters, and chooses which to wake. */
#include "../platform.h"

#include "waiters.h"

#define DEFAULT_TIMER_SLACK DELAYQ_US(50)

struct waiters dq_waiters(int64_t spin)
{
    return (struct waiters){.spin = spin, .timer_slack = DEFAULT_TIMER_SLACK};
}

bool dq_waiters_need_leader(const struct waiters *waiters, int64_t wake)
{
    return !waiters->leader || waiters->leader->alarm > wake;
}

bool dq_waiters_need_deputy(const struct waiters *waiters)
{
    const struct waiter *second = waiters->leader->next;
    return !second || second->alarm == DELAYQ_NEVER;
}

void dq_waiters_join(struct waiters *waiters, struct waiter *waiter)
{
    /* None of these allocates or can fail, in glibc or musl. */
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&waiter->cond, &attributes);
    pthread_condattr_destroy(&attributes);

    /* Ahead of its equals: the walk stays short, and the warmest follower is roused first. */
    struct waiter **link = &waiters->leader;
    while (*link && (*link)->alarm < waiter->alarm)
        link = &(*link)->next;
    waiter->next = *link;
    *link = waiter;
    waiters->count++;
}

void dq_waiters_leave(struct waiters *waiters, struct waiter *waiter)
{
    struct waiter **link = &waiters->leader;
    while (*link != waiter)
        link = &(*link)->next;
    *link = waiter->next;
    waiters->count--;
    pthread_cond_destroy(&waiter->cond);
}

/* Signalled under the mutex, as the waiter could otherwise return and take `cond` with it. */
static void rouse(struct waiter *waiter)
{
    atomic_store_explicit(&waiter->roused, true, memory_order_relaxed);
    pthread_cond_signal(&waiter->cond);
}

void dq_waiters_cover(struct waiters *waiters, int64_t wake)
{
    struct waiter *leader = waiters->leader;
    if (leader && leader->alarm > wake) {
        leader->alarm = AT_ONCE;
        rouse(leader);
    }
}

void dq_waiters_interrupt(struct waiters *waiters, const struct delayq_token *token)
{
    for (struct waiter *waiter = waiters->leader; waiter; waiter = waiter->next)
        if (waiter->token == token)
            rouse(waiter);
}
