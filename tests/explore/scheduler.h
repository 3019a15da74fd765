/*
 * Runs threads as coroutines, one at a time and in virtual time. Linking it replaces the mutex,
 * condition-variable and cancellation calls, and each of those, each clock reading and each re-arm
 * becomes a point at which something else may happen.
 */
#ifndef TESTS_SCHEDULER_H
#define TESTS_SCHEDULER_H

#include "support/virtual.h"

#define MOST_THREADS 300
/* Scenarios keep to multiples of this, and a spinning thread looks at the clock this often. */
#define TICK DELAYQ_MS(1)

/* The kernel's default. */
#define TIMER_SLACK DELAYQ_US(50)

enum trylock_rule {
    TRYLOCK_WAITS, /* Like pthread_mutex_lock, which leaves the fewest schedules. */
    TRYLOCK_FAILS_IF_HELD,
    TRYLOCK_MAY_FAIL, /* Also when the mutex is free, as if its holder had just left. */
};

struct schedule {
    delayq *queue;
    int thread_count;
    const int64_t *start_after; /* For each thread, or NULL. */
    void (*run_thread)(int thread);
    /*
     * Picks among `count` things that could happen next. Those from `free` on are disturbances: a
     * preemption, a spurious wake-up, or time passing while threads could run. If it is NULL, each
     * thread runs until it blocks.
     */
    int (*choose)(int count, int free);
    void (*on_all_asleep)(void);         /* Before time moves on. May be NULL. */
    void (*on_queue_unlock)(int thread); /* May be NULL. */
    int64_t timer_slack;                 /* Each thread's, to begin with. */
    int64_t wake_latency;                /* From a signal or an unlock until the sleeper runs. */
    int64_t call_time;                   /* How long the queue's mutex is held each time. */
    int64_t stalls_end; /* If set, time passes to this only when every thread is asleep. */
    bool no_timerfds;   /* Waiters cannot make one. */
    enum trylock_rule trylock;
    int most_points; /* More than this many, and the threads are taken to be in an endless loop. */
    /*
     * Leaves out the choices that mostly repeat others. A clock reading may then be
     * held up but not preempted, and a waiter's own mutex is a point of choice only when the queue
     * is not locked.
     */
    bool prunes;
    bool verbose;
};

/* What the threads have done in this run. */
extern struct tally {
    int signals;
    int locked_signals; /* Those sent with the queue locked. */
    int wakeups;        /* Waits, on a condition variable or a timerfd, that have ended. */
    int spurious_wakeups;
    int failed_trylocks;
    int64_t last_stall; /* The last time to which the clock moved while a thread could have run. */
} tally;

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Returns why the run failed, or NULL once every thread has ended. */
const char *schedule_run(const struct schedule *schedule);
/* Ends the run. */
_Noreturn void schedule_fail(const char *reason);
#define REQUIRE(condition, reason) ((condition) ? (void)0 : schedule_fail(reason))

/* While this is set, calls to the library go straight through, so that a check can make them. */
void set_unobserved(bool unobserved);

int thread_current(void);
/* A point of choice, unless it is outside a run or unobserved. */
void thread_offer_preemption(void);
void thread_sleep(int64_t span);
void thread_join(int thread);
void thread_await_descriptor(bool edge_triggered);
void thread_set_timer_slack(int64_t slack);
void thread_cancel(int thread);
void thread_wake_spuriously(int thread);
/*
 * Stops a thread for `span`, as a signal handler would, from the first moment that it holds no
 * mutex but a gate, and owes no signal. A signal to its condition variable stays pending.
 */
void thread_freeze(int thread, int64_t span);

/* When a thread that is blocked inside the library will run unprompted; -1 if it is not. */
int64_t thread_wakes_at(int thread);
bool thread_is_waiter(int thread);
bool thread_awaits_descriptor(int thread);
bool thread_is_frozen(int thread);
/* The thread that holds the queue's mutex, or -1. */
int queue_holder(void);

#endif
