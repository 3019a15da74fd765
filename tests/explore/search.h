/*
 * Chooses the schedules to try. A failure prints a value for DELAYQ_REPLAY, which makes the same
 * program run that one schedule alone and narrate it.
 */
#ifndef TESTS_SEARCH_H
#define TESTS_SEARCH_H

#include "scenario.h"

struct findings {
    long runs;
    uint64_t most_wakeups;
    int most_signals;
};

/* Tries every schedule that has at most `bound` disturbances. */
struct findings try_every_schedule(const struct scenario *scenario, const struct setting *setting,
                                   int bound);
/* Tries one random scenario under a few random schedules. */
void try_seed(int seed, const struct setting *setting);

#endif
