/* Clocks and one timerfd that exist only in memory. Linking virtual.c puts them in place. */
#ifndef TESTS_VIRTUAL_H
#define TESTS_VIRTUAL_H

#include <delayq.h>
#include <stdbool.h>
#include <time.h>

/* The coarse clocks move in steps of this. */
#define KERNEL_TICK DELAYQ_MS(4)

extern struct virtual_kernel {
    int64_t monotonic;
    int64_t offset; /* Of BOOTTIME and REALTIME from that. */
    bool timer_exists;
    clockid_t timer_clock;
    int64_t expiry; /* On the timer's clock; DELAYQ_NEVER when it is not running. */
    bool readable;
    int rearms_unfired;      /* Since it last fired, */
    int most_rearms_unfired; /* and the most that this has been since a test cleared it. */
    bool edge;               /* It has fired since a watcher last cleared this. */
    /* Runs at the start of each clock reading and each re-arm. */
    void (*before_call)(bool reads_clock);
    /* If set, these see each timerfd call first, and return whether it is for some other timer. */
    bool (*create_other)(clockid_t clock, int *fd);
    bool (*set_other)(int fd, int64_t expiry);
} kernel;

void virtual_reset(void);
int64_t virtual_now(clockid_t clock);
void virtual_move(int64_t elapsed);
/* A suspend, or a setting of the wall clock. */
void virtual_step(int64_t change);
/* When the timer will fire, on CLOCK_MONOTONIC. */
int64_t virtual_timer_end(void);

int64_t nanoseconds_of(const struct timespec *time);
/* Rounds a deadline up to a multiple of `slack`, without the library's help. */
int64_t on_grid(int64_t deadline, int64_t slack);

#endif
