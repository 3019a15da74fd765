/* One thread's sleep, until a time or until another thread signals it. It knows of no queue. */
#ifndef DQ_SLEEP_H
#define DQ_SLEEP_H

#include "lock.h"

enum sleep_kind {
    ON_CONDITION,
    ON_TIMERFD,
    BY_SPINNING,
};

/* It lives on the sleeping thread's stack, and starts as zero but for the first five fields. */
struct sleeper {
    clockid_t clock;
    int64_t alarm;       /* On `clock`, or DELAYQ_NEVER. */
    int64_t spin;        /* How much of the time before the alarm to spend running. */
    int64_t timeout_end; /* On CLOCK_MONOTONIC, or DELAYQ_NEVER. */
    /* The alarm must follow a suspend or a step of `clock`, which only a timerfd does. */
    bool follows_jumps;

    enum sleep_kind kind; /* dq_sleep chooses it. */
    int64_t overslept;    /* How long after its alarm or its timeout it resumed. */

    /*
     * Set by whoever ends the sleep first: the sleeper or a waker. If it was a waker, the sleeper
     * stays until the signal has come, so this structure outlives the signal.
     */
    atomic_bool ended;
    struct sleeper *next; /* In that waker's list. */
    /* A shared condition variable cannot wake a chosen thread, and in old glibc loses signals. */
    pthread_cond_t cond;
    pthread_mutex_t mutex; /* Guards the next two. */
    bool signalled;
    int timer_fd; /* If it is not -1, the thread sleeps on this and not on `cond`. */
};

/* Call it before another thread can find the sleeper, and then call dq_sleep. */
void dq_sleeper_init(struct sleeper *sleeper, bool inherits_priority);

/* It may end early for no reason. If the thread is cancelled, it ends and calls on_cancel(arg). */
void dq_sleep(struct sleeper *sleeper, void (*on_cancel)(void *), void *arg);

/* Adds it to a list for dq_signal_all, unless its sleep has ended already. */
void dq_signal_later(struct sleeper **list, struct sleeper *sleeper);
void dq_signal_all(struct sleeper *list);

#endif
