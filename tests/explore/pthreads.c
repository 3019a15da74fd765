/* The thread calls that the scheduler replaces. Outside a run they do nothing. */
#include "thread.h"

#include <setjmp.h>
#include <string.h>

/* Written over a mutex or a condition variable that is destroyed. */
#define DESTROYED 0xDD

static void require_intact(const void *object)
{
    REQUIRE(*(const unsigned char *)object != DESTROYED, "a thread uses what has been destroyed");
}

static void take(pthread_mutex_t *mutex)
{
    require_intact(mutex);
    mutex->__data.__owner = run.current + 1;
    self()->mutexes_held++;
    if (is_queues(mutex))
        run.queue_holder = run.current;
}

static void send_to_a_processor(struct thread *thread)
{
    if (thread->not_before < kernel.monotonic)
        thread->not_before = kernel.monotonic + run.schedule->wake_latency;
}

/* As with a futex, one sleeper is woken at a time, and goes to the back if it is too late. */
static void wake_first_in_line(const pthread_mutex_t *mutex)
{
    struct thread *first = NULL;
    for (struct thread *thread = threads; thread < threads + run.schedule->thread_count; thread++)
        if (thread->state == ON_MUTEX && thread->wanted == mutex &&
            (!first || thread->ticket < first->ticket))
            first = thread;
    if (first && !first->woken) {
        first->woken = true;
        send_to_a_processor(first);
    }
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (!is_scheduled())
        return 0;
    require_intact(mutex);
    REQUIRE(holder_of(mutex) != run.current, "a thread locks a mutex twice");
    self()->wanted = mutex;
    while (run.schedule->wake_latency > 0 && holder_of(mutex) >= 0) {
        self()->ticket = run.tickets++;
        block(ON_MUTEX, DELAYQ_NEVER);
    }
    if (!run.schedule->prunes || self()->mutexes_held == 0 || holder_of(mutex) >= 0)
        block(LOCKING, DELAYQ_NEVER);
    self()->was_refused = false;
    take(mutex);
    if (run.schedule->call_time > 0 && is_queues(mutex))
        thread_sleep(run.schedule->call_time);
    return 0;
}

static bool is_refused(const pthread_mutex_t *mutex)
{
    if (run.schedule->trylock == TRYLOCK_WAITS)
        return false;
    if (holder_of(mutex) >= 0)
        return true;
    /* Mostly refused again, so that the back-off sometimes runs to its end. */
    return run.schedule->trylock == TRYLOCK_MAY_FAIL &&
           run.schedule->choose(self()->was_refused ? 4 : 2, self()->was_refused ? 4 : 1) > 0;
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (!is_scheduled() || !is_refused(mutex))
        return __wrap_pthread_mutex_lock(mutex);
    self()->was_refused = true;
    tally.failed_trylocks++;
    return EBUSY;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    if (!is_scheduled())
        return 0;
    REQUIRE(holder_of(mutex) == run.current, "a thread unlocks a mutex that it does not hold");
    mutex->__data.__owner = 0;
    self()->mutexes_held--;
    self()->just_read_clock = false;
    if (run.schedule->wake_latency > 0)
        wake_first_in_line(mutex);
    if (!is_queues(mutex))
        return 0;
    run.queue_holder = -1;
    if (run.schedule->on_queue_unlock)
        run.schedule->on_queue_unlock(run.current);
    return 0;
}

int __wrap_pthread_mutex_destroy(pthread_mutex_t *mutex)
{
    for (int i = 0; is_scheduled() && i < run.schedule->thread_count; i++)
        REQUIRE(holder_of(mutex) != i &&
                    !(threads[i].state == LOCKING && threads[i].wanted == mutex),
                "a mutex is destroyed while it is in use");
    memset(mutex, DESTROYED, 1);
    return 0;
}

int __wrap_pthread_cond_init(pthread_cond_t *cond, const pthread_condattr_t *attributes)
{
    clockid_t clock = CLOCK_REALTIME;
    if (attributes)
        pthread_condattr_getclock(attributes, &clock);
    REQUIRE(clock == CLOCK_MONOTONIC, "a wait would follow the wall clock");
    memset(cond, 0, 1);
    self()->is_waiter = true;
    return 0;
}

int __wrap_pthread_cond_destroy(pthread_cond_t *cond)
{
    self()->is_waiter = false;
    memset(cond, DESTROYED, 1);
    return 0;
}

int __wrap_pthread_setcancelstate(int state, int *old)
{
    if (old)
        *old = self()->cancel_state;
    self()->cancel_state = state;
    return 0;
}

static void act_on_cancel(void)
{
    if (!self()->cancelled || self()->cancel_state == PTHREAD_CANCEL_DISABLE)
        return;
    self()->cancel_state = PTHREAD_CANCEL_DISABLE;
    /*
     * With -fexceptions, glibc leaves a pthread_cleanup_push handler for the unwinder to find.
     * Without, it registers a setjmp, and the handler ends in __pthread_unwind_next.
     */
    if (!self()->cleanup)
        coroutine_unwind(end_thread);
    sigjmp_buf handler = {0};
    memcpy(handler, self()->cleanup->__cancel_jmp_buf, sizeof(self()->cleanup->__cancel_jmp_buf));
    siglongjmp(handler, 1);
}

int __wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *until)
{
    require_intact(cond);
    if (!run.schedule->prunes)
        block(RUNNING, DELAYQ_NEVER);
    act_on_cancel();
    __wrap_pthread_mutex_unlock(mutex);
    self()->cond = cond;
    self()->wanted = mutex;
    int64_t end = until ? nanoseconds_of(until) : DELAYQ_NEVER;
    bool has_slack = kernel.monotonic < end && end < DELAYQ_NEVER - self()->timer_slack;
    block(WAITING, has_slack ? end + self()->timer_slack : end);
    self()->cond = NULL;
    take(mutex);
    tally.wakeups++;
    act_on_cancel();
    return !self()->woken && end <= kernel.monotonic ? ETIMEDOUT : 0;
}

int __wrap_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    return __wrap_pthread_cond_timedwait(cond, mutex, NULL);
}

int __wrap_pthread_cond_signal(pthread_cond_t *cond)
{
    REQUIRE(is_scheduled(), "a call that only looks has woken a thread");
    /* Nothing else keeps the waiter from returning, and taking `cond` with it. */
    REQUIRE(self()->mutexes_held > 0, "a signal with no mutex held");
    require_intact(cond);
    tally.signals++;
    tally.locked_signals += run.queue_holder == run.current;
    for (struct thread *thread = threads; thread < threads + run.schedule->thread_count; thread++) {
        if (thread->cond == cond && !thread->woken)
            send_to_a_processor(thread);
        /* A spinner looks at its flag all the time, and it can only have changed now. */
        if (thread->cond == cond || thread->state == SPINNING)
            thread->woken = true;
        else
            thread->missed_signal = true;
    }
    return 0;
}

/* In a waiter that has just read the clock, this is the spin. */
void __wrap_pthread_testcancel(void)
{
    act_on_cancel();
    if (self()->is_waiter && self()->just_read_clock && !self()->missed_signal)
        block(SPINNING, (kernel.monotonic / TICK + 1) * TICK);
    self()->missed_signal = false;
}

/* Not a point of choice: the thread's next lock is one, and it touches nothing before that. */
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *left)
{
    (void)clock, (void)flags, (void)left;
    if (!is_scheduled())
        return 0;
    act_on_cancel();
    tally.naps++;
    if (run.schedule->naps_take_time)
        thread_sleep(nanoseconds_of(time));
    return 0;
}

pthread_t __wrap_pthread_self(void)
{
    return (pthread_t)run.current + 1;
}

int __wrap_prctl(int option, ...)
{
    (void)option;
    tally.slack_queries++;
    return (int)self()->timer_slack;
}

__cleanup_fct_attribute void __wrap___pthread_register_cancel(__pthread_unwind_buf_t *cleanup)
{
    self()->cleanup = cleanup;
}

__cleanup_fct_attribute void __wrap___pthread_unregister_cancel(__pthread_unwind_buf_t *cleanup)
{
    (void)cleanup;
    self()->cleanup = NULL;
}

__cleanup_fct_attribute void __wrap___pthread_unwind_next(__pthread_unwind_buf_t *cleanup)
{
    (void)cleanup;
    end_thread();
}
