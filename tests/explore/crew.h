/* Runs a director and a crew of threads on the test's queue, each until it blocks. */
#ifndef TESTS_CREW_H
#define TESTS_CREW_H

#include "scheduler.h"
#include "support/check.h"

#define CROWD 256

/* By the item's number. */
extern struct delivery {
    int thread;
    int64_t late;
} deliveries[CROWD];
extern int delivered;

/* The director is thread 0. When it returns, the queue is closed and cleared. */
void perform_with(void (*direct)(void), void (*work)(int thread), int crew_size,
                  struct delayq_options options, struct schedule schedule);

static inline void perform(void (*direct)(void), void (*work)(int thread), int crew_size,
                           uint32_t flags, struct schedule schedule)
{
    perform_with(direct, work, crew_size, (struct delayq_options){.flags = flags}, schedule);
}

void offer_after(int64_t delay, int number);
/* These enter what they take in `deliveries`. */
int take_within(int thread, int64_t timeout);
void take_once(int thread);
void take_until_closed(int thread);

int64_t worst_lateness(void);

#endif
