/* What the threads of one run do. Times are in milliseconds, and items are small numbers. */
#ifndef TESTS_SCENARIO_H
#define TESTS_SCENARIO_H

#include "scheduler.h"

#define MOST_PLAYERS 8
#define MOST_ITEMS 12
#define MOST_STEPS 10
#define NEVER_MS INT32_MAX
#define LOOKS 8
#define PUT_DELAY_MS 2

/* Each comment gives the meaning of a step's `subject` and `ms`. */
enum action {
    END,
    OFFER,      /* item, delay */
    PUT,        /* item, timeout */
    PUT_TOKEN,  /* item, timeout */
    RESCHEDULE, /* item, delay */
    HASTEN,     /* item, delay */
    REPEAT,     /* item, period: only with DELAYQ_HOLD */
    CREEP,      /* item, delay: reschedules it many times, each earlier, ending there */
    REMOVE,     /* item */
    CANCEL,     /* item, timeout */
    CANCEL_TOKEN,
    CLEAR,
    CLOSE,
    TRIM,
    LOOK, /* which of the LOOKS calls in steps_look.c */
    LOCK,
    UNLOCK,
    TAKE, /* most items, timeout */
    TAKE_TOKEN,
    /* Ends the thread's holds. Its next call that may wait does so too, and so does its end. */
    DONE,
    FINISH, /* Ends them by delayq_finish. */
    RETRY,  /* -, delay: ends them by delayq_retry, but for those that it refuses. */
    FLUSH,  /* deadline (from now), timeout */
    FLUSH_TOKEN,
    INTERRUPT,     /* Raises the token. */
    CANCEL_THREAD, /* thread */
    FREEZE,        /* thread, span */
    SLEEP,         /* -, span */
    MOVE_CLOCK,    /* -, change: an advance, a suspend or a setting, as suits the clock */
    /* These consume until the queue is finished: most items a call, time to handle each. */
    POLL_LEVEL,
    POLL_EDGE,
    POLL_AFTER_READ,
    DISPATCH_LEVEL,
    DISPATCH_EDGE,
    LOOP, /* Takes turns as delayq_loop does. */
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
    uint32_t flags; /* Added to the setting's. */
    uint32_t capacity;
    bool contends; /* A thread that finds the lock busy goes through its gates. */
    /* If set, it takes the place of `play` and of all the steps. */
    const char *(*own_play)(const struct setting *setting, struct schedule schedule);
};

/* What a run did before the queue was wound up. */
struct outcome {
    int wakeups;
    int signals;
    uint32_t
        results[MOST_PLAYERS]; /* RESULT_BIT of each thread's last put, cancel, retry or flush. */
};
#define RESULT_BIT(result) (UINT32_C(1) << -(result) % 31)

/* Runs it once, with the choices that `schedule` makes. Returns the promise broken, or NULL. */
const char *play(const struct scenario *scenario, const struct setting *setting,
                 struct schedule schedule, struct outcome *outcome);

/* Whether the scenario's own steps are over, so that further choices show nothing new. */
bool is_winding_up(void);

/* Three takers, three producers and a descriptor consumer at most. */
struct scenario random_scenario(uint64_t *seed, const struct setting *setting);

#endif
