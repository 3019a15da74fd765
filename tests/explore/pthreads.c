/* The thread calls that the scheduler replaces. Outside a run they do nothing. */
#include "thread.h"

#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Written over a mutex or a condition variable that is destroyed. */
#define DESTROYED 0xDD
/* Thread n's own timerfd has this number plus n, and no real descriptor has. */
#define FIRST_OWN_TIMER 31000

static void require_intact(const void *object)
{
    REQUIRE(*(const unsigned char *)object != DESTROYED, "a thread uses what has been destroyed");
}

/* A thread that was already on its way may pass a sleeper, but it may not come round again. */
static void pass_sleepers(void)
{
    for (struct thread *thread = threads; thread < threads + run.schedule->thread_count; thread++) {
        if (thread->state != LOCKING || !is_queues(thread->wanted) || thread->until == DELAYQ_NEVER)
            continue;
        uint32_t bit = UINT32_C(1) << run.current % 32;
        REQUIRE(run.gave_up || !(thread->passed_by & bit), "a thread starves one that sleeps");
        thread->passed_by |= bit;
    }
}

static int *count_for(const pthread_mutex_t *mutex)
{
    return is_gate(mutex) ? &self()->gates_held : &self()->mutexes_held;
}

static void take(pthread_mutex_t *mutex)
{
    require_intact(mutex);
    mutex->__data.__owner = run.current + 1;
    ++*count_for(mutex);
    if (is_queues(mutex)) {
        run.queue_holder = run.current;
        pass_sleepers();
    }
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

/* Returns whether the time ran out. */
static bool await_mutex(enum state state, int64_t until)
{
    block(state, until);
    run.gave_up |= until <= kernel.monotonic;
    return until <= kernel.monotonic;
}

static int lock_by(pthread_mutex_t *mutex, int64_t until)
{
    require_intact(mutex);
    REQUIRE(holder_of(mutex) != run.current, "a thread locks a mutex twice");
    self()->wanted = mutex;
    self()->passed_by = 0;
    while (run.schedule->wake_latency > 0 && holder_of(mutex) >= 0) {
        self()->ticket = run.tickets++;
        if (await_mutex(ON_MUTEX, until) && holder_of(mutex) >= 0)
            return ETIMEDOUT;
    }
    bool is_choice = !run.schedule->prunes || self()->mutexes_held == 0 || holder_of(mutex) >= 0;
    if (is_choice && await_mutex(LOCKING, until))
        return ETIMEDOUT;
    self()->was_refused = false;
    take(mutex);
    if (run.schedule->call_time > 0 && is_queues(mutex))
        thread_sleep(run.schedule->call_time);
    return 0;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return is_scheduled() ? lock_by(mutex, DELAYQ_NEVER) : 0;
}

int __wrap_pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *until)
{
    /* The wall clock may have been set back since the caller read it. */
    int64_t span = earlier(nanoseconds_of(until) - virtual_now(CLOCK_REALTIME), DELAYQ_SEC(1));
    return is_scheduled() ? lock_by(mutex, kernel.monotonic + span) : 0;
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
    --*count_for(mutex);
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

/*
 * With -fexceptions, glibc leaves a pthread_cleanup_push handler for the unwinder to find. Without,
 * it registers a setjmp, and the handler ends in __pthread_unwind_next.
 */
static _Noreturn void unwind(void)
{
    if (self()->cleanup_count == 0)
        coroutine_unwind(end_thread);
    const __pthread_unwind_buf_t *cleanup = self()->cleanups[--self()->cleanup_count];
    sigjmp_buf handler = {0};
    memcpy(handler, cleanup->__cancel_jmp_buf, sizeof(cleanup->__cancel_jmp_buf));
    siglongjmp(handler, 1);
}

static void act_on_cancel(void)
{
    if (!self()->cancelled || self()->cancel_state == PTHREAD_CANCEL_DISABLE)
        return;
    self()->cancel_state = PTHREAD_CANCEL_DISABLE;
    unwind();
}

static int64_t with_timer_slack(int64_t end)
{
    bool has_slack = kernel.monotonic < end && end < DELAYQ_NEVER - self()->timer_slack;
    return has_slack ? end + self()->timer_slack : end;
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
    block(WAITING, with_timer_slack(end));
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

bool create_own_timer(clockid_t clock, int *fd)
{
    if (!is_scheduled() || !self()->is_waiter)
        return false;
    for (int i = 0; i < run.schedule->thread_count; i++)
        REQUIRE(threads[i].state != POLLING, "a second waiter makes a timerfd");
    self()->timer_clock = clock;
    *fd = run.schedule->no_timerfds ? -1 : FIRST_OWN_TIMER + run.current;
    errno = EMFILE;
    return true;
}

bool set_own_timer(int fd, int64_t expiry)
{
    if (fd < FIRST_OWN_TIMER)
        return false;
    struct thread *owner = &threads[fd - FIRST_OWN_TIMER];
    REQUIRE(owner->is_waiter, "a timerfd is set after its thread has left");
    owner->timer_expiry = expiry;
    return true;
}

int __wrap_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *span,
                 const sigset_t *mask)
{
    REQUIRE(count == 1 && fds->fd == FIRST_OWN_TIMER + run.current && fds->events == POLLIN &&
                !mask,
            "a thread polls something other than its timerfd");
    act_on_cancel();
    block(POLLING, span ? with_timer_slack(kernel.monotonic + nanoseconds_of(span)) : DELAYQ_NEVER);
    tally.wakeups++;
    act_on_cancel();
    return 0;
}

/* A call sleeps only to wait for the lock, or for what its caller asked. */
int __wrap_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
                           struct timespec *left)
{
    (void)clock, (void)flags, (void)time, (void)left;
    schedule_fail("a call sleeps on purpose");
}

pthread_t __wrap_pthread_self(void)
{
    return (pthread_t)run.current + 1;
}

long __wrap_syscall(long number, long option, unsigned long value)
{
    REQUIRE(number == SYS_prctl, "a system call that the scheduler does not know");
    if (option == PR_GET_TIMERSLACK)
        return (long)self()->timer_slack;
    self()->timer_slack = (int64_t)value;
    return 0;
}

__cleanup_fct_attribute void __wrap___pthread_register_cancel(__pthread_unwind_buf_t *cleanup)
{
    self()->cleanups[self()->cleanup_count++] = cleanup;
}

__cleanup_fct_attribute void __wrap___pthread_unregister_cancel(__pthread_unwind_buf_t *cleanup)
{
    (void)cleanup;
    self()->cleanup_count--;
}

__cleanup_fct_attribute void __wrap___pthread_unwind_next(__pthread_unwind_buf_t *cleanup)
{
    (void)cleanup;
    unwind();
}

/*
 * glibc has one list of these for all the coroutines, and each switch would run some. The unwinder
 * finds them without it.
 */
void __wrap__pthread_cleanup_push(void *handler, void (*function)(void *), void *arg)
{
    (void)handler, (void)function, (void)arg;
}

void __wrap__pthread_cleanup_pop(void *handler, int execute)
{
    (void)handler, (void)execute;
}

/* The real one would take pthread_self's number for an address. */
int __wrap_pthread_getcpuclockid(pthread_t thread, clockid_t *clock)
{
    *clock = (clockid_t)thread;
    return 0;
}
