/* Runs threads as coroutines, one at a time and in virtual time. */
#include "scheduler.h"

#include "coroutine.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_POINTS 5000
#define OUTSIDE MOST_THREADS

enum state {
    RUNNING,
    LOCKING,
    WAITING,
    SPINNING,
    SLEEPING,
    ON_LEVEL,
    ON_EDGE,
    ENDED
};

struct thread {
    enum state state;
    int64_t until;
    const pthread_cond_t *cond;
    bool woken;
    bool cancelled;
    bool has_acted; /* Since it was last chosen. If not, a second choice would add nothing. */
    bool just_read_clock;
    bool missed_signal; /* One came while it ran, so a spinner's flag may be worth another look. */
    bool was_refused;
    __pthread_unwind_buf_t *cleanup;
};

static struct run {
    const struct schedule *schedule;
    struct thread threads[MOST_THREADS + 1];
    int current;
    int holder; /* Of the one mutex, or -1. */
    int points;
    int signals;
    bool unobserved;
    int64_t last_stall;
    const char *failure;
} run = {.current = OUTSIDE};

static struct thread *self(void)
{
    return &run.threads[run.current];
}

static void switch_to(int thread)
{
    int from = run.current;
    run.current = thread;
    if (thread != from)
        coroutine_switch(from, thread);
}

_Noreturn void schedule_fail(const char *reason)
{
    run.failure = reason;
    run.unobserved = false;
    switch_to(OUTSIDE);
    abort();
}

static void say(const char *what, int thread)
{
    if (run.schedule->verbose)
        printf("%12.3f ms  thread %d %s\n", (double)kernel.monotonic / 1e6, thread, what);
}

static bool is_awake(const struct thread *thread)
{
    return thread->woken || thread->until <= kernel.monotonic;
}

static bool can_run(const struct thread *thread)
{
    switch (thread->state) {
    case RUNNING:
        return true;
    case LOCKING:
        return run.holder < 0;
    case WAITING:
        return run.holder < 0 && is_awake(thread);
    case SPINNING:
    case SLEEPING:
        return is_awake(thread);
    case ON_LEVEL:
        return kernel.readable;
    case ON_EDGE:
        return kernel.readable && kernel.edge;
    default:
        return false;
    }
}

static int64_t next_event(void)
{
    int64_t next = virtual_timer_end();
    for (int i = 0; i < run.schedule->thread_count; i++)
        if (!is_awake(&run.threads[i]) && run.threads[i].until < next)
            next = run.threads[i].until;
    /* Scenarios are over well within the hour. */
    return next < kernel.monotonic + DELAYQ_SEC(3600) ? next : DELAYQ_NEVER;
}

/* Returns false if every thread has ended. */
static bool sleep_together(void)
{
    int ended = 0;
    for (int i = 0; i < run.schedule->thread_count; i++)
        ended += run.threads[i].state == ENDED;
    REQUIRE(run.holder < 0, "the mutex was left locked");
    run.schedule->on_all_asleep();
    if (ended == run.schedule->thread_count)
        return false;
    REQUIRE(next_event() != DELAYQ_NEVER, "a thread sleeps for ever");
    virtual_move(next_event() - kernel.monotonic);
    return true;
}

/* Lists the threads that can run, the current one first, and then the sleepers in a take. */
static int list_threads(int *listed, int *runnable)
{
    int count = 0;
    if (run.current != OUTSIDE && can_run(self()))
        listed[count++] = run.current;
    for (int i = 0; i < run.schedule->thread_count; i++)
        if (i != run.current && can_run(&run.threads[i]))
            listed[count++] = i;
    *runnable = count;
    for (int i = 0; i < run.schedule->thread_count; i++)
        if (run.threads[i].state == WAITING && !is_awake(&run.threads[i]) && run.holder < 0)
            listed[count++] = i;
    return count;
}

static int pick_thread(void)
{
    /* Before a thread has had to block, any other choice is a preemption. */
    bool could_go_on = run.current != OUTSIDE && can_run(self());
    for (;;) {
        REQUIRE(++run.points < MOST_POINTS, "the threads never come to rest");
        int listed[MOST_THREADS];
        int runnable;
        int count = list_threads(listed, &runnable);
        if (runnable == 0) {
            if (!sleep_together())
                return OUTSIDE;
            continue;
        }
        bool can_stall = next_event() != DELAYQ_NEVER;
        int choice = run.schedule->choose(count + can_stall, could_go_on ? 1 : runnable);
        if (choice < count) {
            say(choice < runnable ? "runs" : "wakes spuriously", listed[choice]);
            return listed[choice];
        }
        /* Off a tick, a spinner or a taker within its timer slack could not be exactly on time. */
        run.last_stall = on_grid(next_event(), TICK);
        virtual_move(run.last_stall - kernel.monotonic);
    }
}

static void block(enum state state, int64_t until)
{
    struct thread *thread = self();
    thread->state = state;
    thread->until = until;
    thread->woken = false;
    thread->just_read_clock = false;
    if (thread->has_acted || !can_run(thread))
        switch_to(pick_thread());
    thread->state = RUNNING;
    thread->until = DELAYQ_NEVER;
    thread->has_acted = state != SLEEPING && state != SPINNING;
}

static bool is_scheduled(void)
{
    return run.current != OUTSIDE && !run.unobserved;
}

void set_unobserved(bool unobserved)
{
    run.unobserved = unobserved;
}

static void before_kernel_call(bool reads_clock)
{
    if (!is_scheduled())
        return;
    REQUIRE(reads_clock || run.holder == run.current, "a re-arm without the mutex");
    block(RUNNING, DELAYQ_NEVER);
    self()->just_read_clock = reads_clock;
}

static _Noreturn void end_thread(void)
{
    say("ends", run.current);
    block(ENDED, DELAYQ_NEVER);
    abort();
}

static void start_thread(void)
{
    self()->state = RUNNING;
    self()->until = DELAYQ_NEVER;
    run.schedule->run_thread(run.current);
    end_thread();
}

const char *schedule_run(const struct schedule *schedule)
{
    run = (struct run){.schedule = schedule, .current = OUTSIDE, .holder = -1};
    kernel.before_call = before_kernel_call;
    for (int i = 0; i < schedule->thread_count; i++) {
        run.threads[i].state = SLEEPING;
        run.threads[i].until = kernel.monotonic + schedule->start_after[i];
        coroutine_prepare(i, start_thread);
    }
    switch_to(pick_thread());
    return run.failure;
}

void thread_sleep(int64_t span)
{
    block(SLEEPING, kernel.monotonic + span);
}

void thread_await_descriptor(bool edge_triggered)
{
    block(edge_triggered ? ON_EDGE : ON_LEVEL, DELAYQ_NEVER);
    if (edge_triggered)
        kernel.edge = false;
}

void thread_cancel(int thread)
{
    block(RUNNING, DELAYQ_NEVER);
    struct thread *victim = &run.threads[thread];
    victim->cancelled = true;
    victim->woken |= victim->state == WAITING || victim->state == SPINNING;
}

int64_t thread_wakes_at(int thread)
{
    enum state state = run.threads[thread].state;
    return state == WAITING || state == SPINNING ? run.threads[thread].until : -1;
}

bool thread_awaits_descriptor(int thread)
{
    return run.threads[thread].state == ON_LEVEL || run.threads[thread].state == ON_EDGE;
}

int signals_sent(void)
{
    return run.signals;
}

int64_t last_stall(void)
{
    return run.last_stall;
}

/* The calls that are replaced. Outside a run there is one thread, and they do nothing. */

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    (void)mutex;
    if (!is_scheduled())
        return 0;
    REQUIRE(run.holder != run.current, "a thread locks the mutex twice");
    block(LOCKING, DELAYQ_NEVER);
    self()->was_refused = false;
    run.holder = run.current;
    return 0;
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (is_scheduled() && run.schedule->busy_mutex) {
        /* Mostly refused again, so that the back-off sometimes runs to its end. */
        int choice = run.schedule->choose(self()->was_refused ? 4 : 2, self()->was_refused ? 4 : 1);
        self()->was_refused = choice > 0;
        if (choice > 0)
            return EBUSY;
    }
    return __wrap_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    (void)mutex;
    if (!is_scheduled())
        return 0;
    REQUIRE(run.holder == run.current, "a thread unlocks a mutex that it does not hold");
    self()->just_read_clock = false;
    run.holder = -1;
    return 0;
}

static void act_on_cancel(void)
{
    if (!self()->cancelled)
        return;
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
    act_on_cancel();
    __wrap_pthread_mutex_unlock(mutex);
    self()->cond = cond;
    block(WAITING, until ? nanoseconds_of(until) + run.schedule->timer_slack : DELAYQ_NEVER);
    self()->cond = NULL;
    run.holder = run.current;
    act_on_cancel();
    return until && !self()->woken && nanoseconds_of(until) <= kernel.monotonic ? ETIMEDOUT : 0;
}

int __wrap_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    return __wrap_pthread_cond_timedwait(cond, mutex, NULL);
}

int __wrap_pthread_cond_signal(pthread_cond_t *cond)
{
    REQUIRE(run.holder == run.current, "a signal without the mutex");
    run.signals++;
    /* A spinner looks at its flag all the time, and it can only have changed now. */
    for (int i = 0; i < run.schedule->thread_count; i++)
        if (run.threads[i].cond == cond || run.threads[i].state == SPINNING)
            run.threads[i].woken = true;
        else
            run.threads[i].missed_signal = true;
    return 0;
}

/* Straight after a clock reading without the mutex, this is the spin. */
void __wrap_pthread_testcancel(void)
{
    act_on_cancel();
    if (self()->just_read_clock && run.holder != run.current && !self()->missed_signal)
        block(SPINNING, (kernel.monotonic / TICK + 1) * TICK);
    self()->missed_signal = false;
}

int __wrap_sched_yield(void)
{
    return 0;
}

pthread_t __wrap_pthread_self(void)
{
    return (pthread_t)run.current + 1;
}

int __wrap_prctl(int option, ...)
{
    (void)option;
    return (int)run.schedule->timer_slack;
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
