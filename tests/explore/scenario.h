/* What the threads of one run do. Times are in milliseconds, and items are small numbers. */
#ifndef TESTS_SCENARIO_H
#define TESTS_SCENARIO_H

#include "scheduler.h"

#define MOST_PLAYERS 8
#define MOST_ITEMS 12
#define MOST_STEPS 10
#define NEVER_MS INT32_MAX

enum action {
    DONE,
    OFFER,      /* item, delay */
    RESCHEDULE, /* item, delay */
    HASTEN,     /* item, delay: reschedules it many times, each earlier, ending there */
    REMOVE,     /* item */
    CLEAR,
    CLOSE,
    LOCK,
    UNLOCK,
    TAKE,       /* most items, timeout */
    TAKE_TOKEN, /* most items, timeout */
    INTERRUPT,  /* Raises that token. */
    CANCEL,     /* thread */
    /* These four consume until the queue is finished: most items a poll, time to handle them. */
    WATCH_LEVEL,
    WATCH_EDGE,
    WATCH_READ, /* Reads the descriptor first. */
    WATCH_LOOP, /* Polls as delayq_loop does. */
    SLEEP,      /* -, span */
    MOVE_CLOCK, /* -, change: an advance, a suspend or a setting, as suits the clock */
};

struct step {
    enum action action;
    int subject;
    int ms;
};

struct setting {
    const char *name;
    struct delayq_options options;
    int64_t timer_slack;
};

struct scenario {
    const char *name;
    /* One more thread closes and clears the queue long after, so that every thread must end. */
    struct step threads[MOST_PLAYERS - 1][MOST_STEPS];
    struct step before[MOST_STEPS];
};

/* Runs it once, with the choices that `schedule` makes. Returns the promise broken, or NULL. */
const char *play(const struct scenario *scenario, const struct setting *setting,
                 struct schedule schedule, struct delayq_stats *stats);

/* Whether the scenario's own steps are over, so that further choices show nothing new. */
bool is_winding_up(void);

/* Three takers, two producers and a descriptor consumer at most. */
struct scenario random_scenario(uint64_t *seed, const struct setting *setting);

#endif
