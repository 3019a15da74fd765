/*
 * Chooses the schedules to try. A failure prints a value for DELAYQ_REPLAY, which makes the same
 * program run that one schedule alone and narrate it.
 */
#ifndef TESTS_SEARCH_H
#define TESTS_SEARCH_H

#include "scenario.h"
#include "support/check.h"

/* Sets of the settings that search.c lists. */
enum {
    DEFAULT = 1,
    LAZY = 2,
    WITH_SLACK = 4,
    WITH_SPIN = 8,
    REALTIME = 16,
    BOOTTIME = 32,
    RUNNING_CLOCKS = 63,
    MANUAL = 64,
    LAZY_MANUAL = 128,
    EVERY_SETTING = 255
};

struct findings {
    long runs;
    struct outcome most; /* The highest counts, and every result, of any run. */
};

/* In each chosen setting, tries every schedule that has at most `bound` disturbances. */
struct findings explore(const struct scenario *scenario, int chosen, int bound);
/* Tries one random scenario, in one of the chosen settings, under a few random schedules. */
void try_seed(int seed, int chosen, struct scenario (*make)(uint64_t *, const struct setting *));

#define USUAL_BOUND (effort() > 1 ? 3 : 2)

#define SCENARIO(title, chosen, ...)                                                               \
    TEST(title)                                                                                    \
    {                                                                                              \
        static const struct scenario scenario = {.name = #title, __VA_ARGS__};                     \
        explore(&scenario, chosen, USUAL_BOUND);                                                   \
    }

/* A race is tested only if the schedules between them give `thread` each of its results. */
#define RACE(title, thread, its_results, ...)                                                      \
    TEST(title)                                                                                    \
    {                                                                                              \
        static const struct scenario scenario = {.name = #title, __VA_ARGS__};                     \
        assert_equal(explore(&scenario, DEFAULT, USUAL_BOUND).most.results[thread], its_results);  \
    }

/* clang-format off */
#define DO(action) {action, 1, 0}
#define WAIT {TAKE, 1, NEVER_MS}
#define AWAIT_DONE(item) {CANCEL, item, NEVER_MS}
#define NAP(ms) {SLEEP, 0, ms}
/* clang-format on */

#endif
