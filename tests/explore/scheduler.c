/* Chooses which thread runs next, and moves time on when none can. */
#include "thread.h"

#include <stdio.h>
#include <stdlib.h>

struct run run = {.current = OUTSIDE, .queue_holder = -1};
struct thread threads[MOST_THREADS + 1];
struct tally tally;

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
    run.queue_holder = -1;
    switch_to(OUTSIDE);
    fprintf(stderr, "Before the threads began: %s\n", reason);
    abort();
}

static void say(const char *what, int thread)
{
    if (run.schedule->verbose)
        printf("%12.3f ms  thread %d %s\n", (double)kernel.monotonic / 1e6, thread, what);
}

/* On CLOCK_MONOTONIC, unless its timer's clock is stepped meanwhile. */
static int64_t end_of_sleep(const struct thread *thread)
{
    if (thread->state != POLLING)
        return thread->until;
    return earlier(thread->until,
                   thread->timer_expiry - virtual_now(thread->timer_clock) + kernel.monotonic);
}

static bool is_awake(const struct thread *thread)
{
    return thread->woken || end_of_sleep(thread) <= kernel.monotonic;
}

static bool is_waiting(const struct thread *thread)
{
    return thread->state == WAITING || thread->state == POLLING || thread->state == SPINNING;
}

/* A thread that is about to lock a waiter's mutex may owe signals, and would hold others up. */
static bool is_frozen(const struct thread *thread)
{
    return thread->not_before > kernel.monotonic && thread->mutexes_held == 0 &&
           (thread->state != LOCKING || coroutine_of(thread->wanted) < 0);
}

/*
 * A signaller's call is not in the ledger yet, so only its waiter may lock the queue meanwhile. To
 * any other thread, a late signal is the same as a slow waiter.
 */
static bool is_kept_from_the_queue(const struct thread *thread)
{
    for (int i = 0; run.signallers > 0 && i < run.schedule->thread_count; i++)
        if (is_signalling(&threads[i]) && &threads[coroutine_of(threads[i].wanted)] != thread)
            return true;
    return run.queue_holder >= 0;
}

static bool can_run(const struct thread *thread)
{
    if (is_frozen(thread))
        return false;
    switch (thread->state) {
    case RUNNING:
        return true;
    case LOCKING:
        if (is_awake(thread))
            return true;
        if (is_queues(thread->wanted))
            return !is_kept_from_the_queue(thread);
        if (is_signalling(thread) && run.queue_holder >= 0)
            return false;
        return holder_of(thread->wanted) < 0;
    case WAITING:
        return is_awake(thread) && holder_of(thread->wanted) < 0 &&
               !(run.schedule->prunes && is_kept_from_the_queue(thread));
    case ON_MUTEX:
    case POLLING:
    case SPINNING:
    case SLEEPING:
        return is_awake(thread);
    case JOINING:
        return threads[thread->joins].state == ENDED;
    case ON_LEVEL:
        return kernel.readable;
    case ON_EDGE:
        return kernel.readable && kernel.edge;
    default:
        return false;
    }
}

/* To do so while the queue is locked would show nothing that doing so a little later does not. */
static bool can_wake_spuriously(const struct thread *thread)
{
    bool sleeps =
        thread->state == POLLING || (thread->state == WAITING && holder_of(thread->wanted) < 0);
    return sleeps && !is_awake(thread) && !is_frozen(thread) && !is_kept_from_the_queue(thread);
}

static int64_t next_event(void)
{
    int64_t next = virtual_timer_end();
    for (const struct thread *thread = threads; thread < threads + run.schedule->thread_count;
         thread++) {
        if (!is_awake(thread) && end_of_sleep(thread) < next)
            next = end_of_sleep(thread);
        if (is_frozen(thread) && thread->state != ENDED && thread->not_before < next)
            next = thread->not_before;
    }
    /* Scenarios are over well within the hour. */
    return next < kernel.monotonic + DELAYQ_SEC(3600) ? next : DELAYQ_NEVER;
}

/* Returns false if every thread has ended. */
static bool sleep_together(void)
{
    int ended = 0;
    bool held_up = run.queue_holder >= 0; /* Some call is half done. */
    for (int i = 0; i < run.schedule->thread_count; i++) {
        ended += threads[i].state == ENDED;
        held_up |= threads[i].state == LOCKING && is_gate(threads[i].wanted);
        REQUIRE(threads[i].gates_held == 0 ||
                    (threads[i].state != ENDED && !is_waiting(&threads[i])),
                "a thread has kept a gate");
        REQUIRE(threads[i].mutexes_held == 0 || threads[i].state == SLEEPING,
                "a thread has ended or blocked with a mutex locked");
    }
    if (run.schedule->on_all_asleep && !held_up)
        run.schedule->on_all_asleep();
    if (ended == run.schedule->thread_count)
        return false;
    int64_t next = next_event();
    REQUIRE(next != DELAYQ_NEVER, "a thread sleeps for ever");
    virtual_move(next - kernel.monotonic);
    return true;
}

/* Lists the threads that can run, the current one first, and then those that may wake unasked. */
static int list_threads(int *listed, int *runnable)
{
    int count = 0;
    if (run.current != OUTSIDE && can_run(self()))
        listed[count++] = run.current;
    for (int i = 0; i < run.schedule->thread_count; i++)
        if (i != run.current && can_run(&threads[i]))
            listed[count++] = i;
    *runnable = count;
    for (int i = 0; i < run.schedule->thread_count && run.schedule->choose; i++)
        if (can_wake_spuriously(&threads[i]))
            listed[count++] = i;
    return count;
}

static bool can_stall(void)
{
    return next_event() < (run.schedule->stalls_end ? run.schedule->stalls_end : DELAYQ_NEVER);
}

static void stall(void)
{
    /* Off a tick, a spinner or a taker within its timer slack could not be exactly on time. */
    tally.last_stall = on_grid(next_event(), TICK);
    virtual_move(tally.last_stall - kernel.monotonic);
    say("is held up", run.current);
}

static int pick_thread(void)
{
    static int listed[MOST_THREADS];
    /* Before a thread has had to block, any other choice is a preemption. */
    bool could_go_on = run.current != OUTSIDE && can_run(self());
    for (;;) {
        REQUIRE(++run.points < run.schedule->most_points, "the threads never come to rest");
        int runnable;
        int count = list_threads(listed, &runnable);
        if (runnable == 0) {
            if (!sleep_together())
                return OUTSIDE;
            continue;
        }
        if (!run.schedule->choose)
            return listed[0];
        int choice = run.schedule->choose(count + can_stall(), could_go_on ? 1 : runnable);
        if (choice < count) {
            say(choice < runnable ? "runs" : "wakes spuriously", listed[choice]);
            tally.spurious_wakeups += choice >= runnable;
            return listed[choice];
        }
        stall();
    }
}

void block(enum state state, int64_t until)
{
    struct thread *thread = self();
    thread->state = state;
    thread->until = until;
    thread->woken = false;
    thread->just_read_clock = false;
    bool signals = is_signalling(thread);
    run.signallers += signals;
    if (thread->has_acted || !can_run(thread))
        switch_to(pick_thread());
    run.signallers -= signals;
    thread->state = RUNNING;
    thread->until = DELAYQ_NEVER;
    thread->has_acted =
        state != SLEEPING && state != SPINNING && !(state == WAITING && run.schedule->prunes);
}

static void before_reading(void)
{
    if (!run.schedule->prunes)
        block(RUNNING, DELAYQ_NEVER);
    else if (self()->has_acted && can_stall() && run.schedule->choose(2, 1))
        stall();
    self()->just_read_clock = true;
}

static void before_kernel_call(bool reads_clock)
{
    if (!is_scheduled())
        return;
    if (reads_clock) {
        before_reading();
        return;
    }
    REQUIRE(run.queue_holder == run.current, "a re-arm without the mutex");
    block(RUNNING, DELAYQ_NEVER);
}

_Noreturn void end_thread(void)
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
    run = (struct run){.schedule = schedule, .current = OUTSIDE, .queue_holder = -1};
    tally = (struct tally){0};
    kernel.before_call = before_kernel_call;
    kernel.create_other = create_own_timer;
    kernel.set_other = set_own_timer;
    for (int i = 0; i < schedule->thread_count; i++) {
        threads[i] = (struct thread){
            .state = SLEEPING,
            .until = kernel.monotonic + (schedule->start_after ? schedule->start_after[i] : 0),
            .timer_slack = schedule->timer_slack};
        coroutine_prepare(i, start_thread);
    }
    run.is_on = true;
    switch_to(pick_thread());
    run.is_on = false;
    return run.failure;
}

void set_unobserved(bool unobserved)
{
    /* Such a call passes the gates at once, and would use up another thread's claim. */
    static bool claimed;
    if (unobserved)
        claimed = run.is_on && run.schedule->queue->lock.claimed;
    else if (claimed)
        run.schedule->queue->lock.claimed = true;
    run.unobserved = unobserved;
}

int thread_current(void)
{
    return run.current;
}

void thread_offer_preemption(void)
{
    if (is_scheduled())
        block(RUNNING, DELAYQ_NEVER);
}

void thread_sleep(int64_t span)
{
    block(SLEEPING, kernel.monotonic + span);
}

void thread_join(int thread)
{
    self()->joins = thread;
    block(JOINING, DELAYQ_NEVER);
}

void thread_await_descriptor(bool edge_triggered)
{
    block(edge_triggered ? ON_EDGE : ON_LEVEL, DELAYQ_NEVER);
    if (edge_triggered)
        kernel.edge = false;
}

void thread_set_timer_slack(int64_t slack)
{
    self()->timer_slack = slack;
}

void thread_cancel(int thread)
{
    block(RUNNING, DELAYQ_NEVER);
    struct thread *victim = &threads[thread];
    victim->cancelled = true;
    if (victim->cancel_state == PTHREAD_CANCEL_ENABLE)
        victim->woken |= is_waiting(victim);
}

void thread_wake_spuriously(int thread)
{
    threads[thread].woken |= is_waiting(&threads[thread]);
}

void thread_freeze(int thread, int64_t span)
{
    block(RUNNING, DELAYQ_NEVER);
    say("is frozen", thread);
    threads[thread].not_before = kernel.monotonic + span;
}

int64_t thread_wakes_at(int thread)
{
    return is_waiting(&threads[thread]) ? end_of_sleep(&threads[thread]) : -1;
}

bool thread_is_waiter(int thread)
{
    return threads[thread].is_waiter;
}

bool thread_awaits_descriptor(int thread)
{
    return threads[thread].state == ON_LEVEL || threads[thread].state == ON_EDGE;
}

bool thread_is_frozen(int thread)
{
    return is_frozen(&threads[thread]) && threads[thread].state != ENDED;
}

int queue_holder(void)
{
    return run.queue_holder;
}
