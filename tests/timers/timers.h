/* What the tests of timers share: a queue with four of them, and each way to serve it. */
#ifndef TESTS_TIMERS_H
#define TESTS_TIMERS_H

#include "support/loop.h"

#include <delayq/timer.h>

#define STARTED DELAYQ_TIMER_STARTED
#define RUNNING DELAYQ_TIMER_RUNNING

/* As a test's variant. */
enum server {
    BY_IO_URING = DELAYQ_BACKEND_URING,
    BY_EPOLL = DELAYQ_BACKEND_EPOLL,
    BY_DISPATCH,
    BY_RUN_TIMERS,
};

#define TEST_SERVERS(name)                                                                         \
    TEST_VARIANT(name, by_dispatch, BY_DISPATCH)                                                   \
    TEST_VARIANT(name, by_run_timers, BY_RUN_TIMERS) TEST_BACKENDS(name)

extern struct delayq_timer timers[4];
#define A (&timers[0])
#define B (&timers[1])
#define C (&timers[2])
#define D (&timers[3])
/* If set, their function calls this, having counted the run. */
extern void (*on_run)(struct delayq_timer *timer);
extern atomic_int runs;

/* Makes `queue` a queue of timers, and leaves these four closed. */
void remake_bare_queue(struct delayq_options options);
/* The same, with these four stopped. */
void remake_timers(struct delayq_options options);
#define TIMERS(...)                                                                                \
    remake_timers((struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL, __VA_ARGS__})

/* Their function. */
void note_run(struct delayq_timer *timer, void *arg);
/* The letters of the runs since the last call. */
const char *take_runs(void);
/* What delayq_timer_get gives. */
int64_t next_run(struct delayq_timer *timer);

/*
 * Runs what is due, on this thread, as `variant` says. Any other variant is BY_DISPATCH. A function
 * that destroys `queue` must set it to NULL, and cannot be served BY_RUN_TIMERS.
 */
void serve(void);
#define assert_runs(letters) (serve(), assert_string_equal(take_runs(), letters))

/* A thread in delayq_run_timers. */
struct runner {
    delayq *queue; /* NULL stands for `queue`. */
    struct delayq_token token;
    pthread_t thread;
    int result;
};
void start_runner(struct runner *runner);
/* Both expect it to return 0. */
void join_runner(struct runner *runner);
void stop_runner(struct runner *runner);

#endif
