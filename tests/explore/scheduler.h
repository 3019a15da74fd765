/*
 * Runs threads as coroutines, one at a time and in virtual time. Linking scheduler.c replaces the
 * mutex, condition-variable and cancellation calls, and each of those, each clock reading and each
 * re-arm becomes a point at which something else may happen.
 */
#ifndef TESTS_SCHEDULER_H
#define TESTS_SCHEDULER_H

#include "support/virtual.h"

#define MOST_THREADS 8
/* Scenarios keep to multiples of this, and a spinning thread looks at the clock this often. */
#define TICK DELAYQ_MS(1)

struct schedule {
    int thread_count;
    int64_t start_after[MOST_THREADS];
    void (*run_thread)(int thread);
    /* Called whenever every thread is asleep, before time moves on. */
    void (*on_all_asleep)(void);
    /*
     * Picks among `count` things that could happen next. Those from `free` on are disturbances: a
     * preemption, a spurious wake-up, or time passing while threads could run.
     */
    int (*choose)(int count, int free);
    int64_t timer_slack;
    bool busy_mutex; /* Whether a trylock may fail, though the holder has left by the next try. */
    bool verbose;
};

/* Returns why the run failed, or NULL once every thread has ended. */
const char *schedule_run(const struct schedule *schedule);
/* Ends the run. */
_Noreturn void schedule_fail(const char *reason);
#define REQUIRE(condition, reason) ((condition) ? (void)0 : schedule_fail(reason))

/* While this is set, calls to the library go straight through, so that a check can make them. */
void set_unobserved(bool unobserved);

void thread_sleep(int64_t span);
void thread_await_descriptor(bool edge_triggered);
void thread_cancel(int thread);

/* When a thread that is blocked inside the library will run unprompted; -1 if it is not. */
int64_t thread_wakes_at(int thread);
bool thread_awaits_descriptor(int thread);
/* The last time to which the clock moved while some thread could have run. */
int64_t last_stall(void);
int signals_sent(void);

#endif
