/* What the threads and the timers' functions do in one run. Times are milliseconds from its start.
 */
#ifndef TESTS_SCRIPT_H
#define TESTS_SCRIPT_H

#include "explore/scenario.h"

#include <delayq/timer.h>

#define TIMERS 3
#define QUEUES 2
#define ACTORS 5
#define MOST_ORDERS 5
/* Then one more thread closes the queues, so that every runner must return. */
#define CLOSING_MS 20

enum verb {
    NOTHING,
    START,    /* At `ms`, which may be NEVER_MS, with `period`. */
    START_IN, /* After `ms`, with no period. */
    MOVE,     /* As START, by delayq_timer_move_. */
    STOP,
    STOP_WAIT,
    CLOSE_TIMER,
    FREE, /* Closes it, and then spoils its memory. */
    GET,
    PAUSE, /* Until `ms`. */
    /* These act on the timer's queue. */
    PEEK,
    FLUSH_TO, /* The deadline `ms`. */
    CLOSE_QUEUE,
    CLEAR_QUEUE,
    CLEAR_IN_ORDER, /* With a callback. */
    DESTROY_QUEUE,  /* Only if no other thread is in a call on the queue itself. */
    RUN,            /* These two go on until it is finished. */
    DISPATCH,
};

struct order {
    enum verb verb;
    int timer;
    int ms;
    int period;
};

struct script {
    const char *name;
    struct order before[MOST_ORDERS];
    struct order threads[ACTORS - 1][MOST_ORDERS];
    struct order first_runs[TIMERS][MOST_ORDERS]; /* Later runs only return. */
    int queue_of[TIMERS];                         /* Only queue 0 can be dispatched. */
};

/* A set of results. Each is a few bits of state, or an error. */
#define ONE_RESULT(result) (UINT32_C(1) << ((result) < 0 ? 4 + -(result) % 27 : (result)))

/*
 * Tries every schedule, as `explore` does. Returns the results that thread 0's last call on a timer
 * gave, be that its own call or a function's.
 */
uint32_t explore_timers(const struct script *script, int settings, int bound);

/* For try_seed. Its script has one queue, one or two runners, and two threads that do all else. */
struct scenario random_timer_scenario(uint64_t *seed, const struct setting *setting);
struct script random_script(uint64_t *seed);

#endif
