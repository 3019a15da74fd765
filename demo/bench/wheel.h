/*
 * A plain hashed timing wheel, as a peer. It has no lock, no ids and no descriptor, rounds
 * deadlines up to a millisecond, and keeps no order within one.
 */
#ifndef BENCH_WHEEL_H
#define BENCH_WHEEL_H

#include <stdint.h>

#define WHEEL_SLOTS 65536

struct wheel_timer {
    struct wheel_timer *next;
    struct wheel_timer **link; /* What points to it, or NULL while it is stopped. */
    int64_t tick;
};

struct wheel {
    int64_t tick; /* The first that has not passed. */
    struct wheel_timer *slots[WHEEL_SLOTS];
};

/* Times are nanoseconds from 0. Starting a timer that is running moves it. */
void wheel_start(struct wheel *wheel, struct wheel_timer *timer, int64_t deadline);
void wheel_stop(struct wheel_timer *timer);
void wheel_advance(struct wheel *wheel, int64_t now, void (*on_due)(struct wheel_timer *timer));

#endif
