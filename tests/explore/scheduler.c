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

static bool is_awake(const struct thread *thread)
{
    return thread->woken || thread->until <= kernel.monotonic;
}

/* A thread that is about to lock a waiter's mutex may owe signals, and would hold others up. */
static bool is_frozen(const struct thread *thread)
{
    return thread->not_before > kernel.monotonic && thread->mutexes_held == 0 &&
           (thread->state != LOCKING || is_queues(thread->wanted));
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
        if (is_queues(thread->wanted))
            return !is_kept_from_the_queue(thread);
        if (is_signalling(thread) && run.queue_holder >= 0)
            return false;
        return holder_of(thread->wanted) < 0;
    case WAITING:
        return is_awake(thread) && holder_of(thread->wanted) < 0 &&
               !(run.schedule->prunes && is_kept_from_the_queue(thread));
    case ON_MUTEX:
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

/* To do so while the queue is locked would show nothing that doing so a little later does not. */
static bool can_wake_spuriously(const struct thread *thread)
{
    return thread->state == WAITING && !is_awake(thread) && !is_frozen(thread) &&
           !is_kept_from_the_queue(thread) && holder_of(thread->wanted) < 0;
}

static int64_t next_event(void)
{
    int64_t next = virtual_timer_end();
    for (const struct thread *thread = threads; thread < threads + run.schedule->thread_count;
         thread++) {
        if (!is_awake(thread) && thread->until < next)
            next = thread->until;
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
    for (int i = 0; i < run.schedule->thread_count; i++) {
        ended += threads[i].state == ENDED;
        REQUIRE(threads[i].mutexes_held == 0 || threads[i].state == SLEEPING,
                "a thread has ended or blocked with a mutex locked");
    }
    if (run.schedule->on_all_asleep)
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
        bool can_stall = next_event() != DELAYQ_NEVER;
        int choice = run.schedule->choose(count + can_stall, could_go_on ? 1 : runnable);
        if (choice < count) {
            say(choice < runnable ? "runs" : "wakes spuriously", listed[choice]);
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
    else if (self()->has_acted && next_event() != DELAYQ_NEVER && run.schedule->choose(2, 1))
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
    for (int i = 0; i < schedule->thread_count; i++) {
        threads[i] = (struct thread){
            .state = SLEEPING,
            .until = kernel.monotonic + (schedule->start_after ? schedule->start_after[i] : 0),
            .timer_slack = schedule->timer_slack};
        coroutine_prepare(i, start_thread);
    }
    switch_to(pick_thread());
    return run.failure;
}

void set_unobserved(bool unobserved)
{
    run.unobserved = unobserved;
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
        victim->woken |= victim->state == WAITING || victim->state == SPINNING;
}

void thread_freeze(int thread, int64_t span)
{
    block(RUNNING, DELAYQ_NEVER);
    say("is frozen", thread);
    threads[thread].not_before = kernel.monotonic + span;
}

int64_t thread_wakes_at(int thread)
{
    enum state state = threads[thread].state;
    return state == WAITING || state == SPINNING ? threads[thread].until : -1;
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
