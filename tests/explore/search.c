/* Chooses the schedules to try: depth first, at random, or as a failure printed them. */
#include "search.h"

#include "support/check.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_CHOICES 20000

static char label[200];
static char choices[MOST_CHOICES + 1]; /* As letters, from 'a'. */
static int counts[MOST_CHOICES];
static int made;
static int given; /* How many choices are dictated by `choices`. */
static int budget;
static uint64_t *dice;

static int choose(int count, int free)
{
    if (is_winding_up())
        return 0;
    REQUIRE(made < MOST_CHOICES, "the threads never come to rest");
    int choice = 0;
    counts[made] = budget > 0 ? count : free;
    if (made < given)
        choice = choices[made] - 'a';
    else if (dice)
        choice = (int)random_below(dice, (uint32_t)(random_below(dice, 5) ? free : counts[made]));
    REQUIRE(choice >= 0 && choice < count, "the schedule is for other code");
    budget -= choice >= free;
    choices[made++] = (char)('a' + choice);
    return choice;
}

static void print_replay(void)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): worth trying even after a crash. */
    printf("To replay: DELAYQ_REPLAY=%s%.*s\n", label, made, choices);
}

static void on_crash(int number)
{
    print_replay();
    _exit(128 + number);
}

static struct delayq_stats run_once(const struct scenario *scenario, const struct setting *setting,
                                    struct schedule schedule, int bound)
{
    struct delayq_stats found = {0};
    made = 0;
    budget = bound;
    schedule.choose = choose;
    const char *failure = play(scenario, setting, schedule, &found);
    if (failure) {
        print_replay();
        fail_msg("%s", failure);
    }
    return found;
}

/* Returns whether a replay was asked for, in which case nothing else is to be run. */
static bool replay(const struct scenario *scenario, const struct setting *setting,
                   enum trylock_rule trylock)
{
    const char *wanted = getenv("DELAYQ_REPLAY");
    snprintf(label, sizeof(label), "%s/%s/", scenario->name, setting->name);
    signal(SIGSEGV, on_crash);
    given = 0;
    dice = NULL;
    if (wanted && strncmp(wanted, label, strlen(label)) == 0) {
        snprintf(choices, sizeof(choices), "%s", wanted + strlen(label));
        given = (int)strlen(choices);
        run_once(scenario, setting, (struct schedule){.trylock = trylock, .verbose = true},
                 INT32_MAX);
    }
    return wanted != NULL;
}

/* Moves on to the next choice at the last point that has one left. */
static bool backtrack(void)
{
    given = made;
    while (given > 0 && choices[given - 1] - 'a' == counts[given - 1] - 1)
        given--;
    if (given > 0)
        choices[given - 1]++;
    return given > 0;
}

struct findings try_every_schedule(const struct scenario *scenario, const struct setting *setting,
                                   int bound)
{
    struct findings findings = {0};
    if (replay(scenario, setting, TRYLOCK_WAITS))
        return findings;
    do {
        uint64_t wakeups = run_once(scenario, setting, (struct schedule){0}, bound).wakeups;
        findings.most_wakeups = wakeups > findings.most_wakeups ? wakeups : findings.most_wakeups;
        if (tally.signals > findings.most_signals)
            findings.most_signals = tally.signals;
        findings.runs++;
    } while (backtrack());
    return findings;
}

void try_seed(int seed, const struct setting *setting)
{
    static uint64_t state;
    char name[32];
    snprintf(name, sizeof(name), "seed-%d", seed);
    state = (uint64_t)seed;
    struct scenario scenario = random_scenario(&state, setting);
    scenario.name = name;
    if (replay(&scenario, setting, TRYLOCK_MAY_FAIL))
        return;
    dice = &state;
    for (int bound = 1; bound <= 64; bound *= 4)
        run_once(&scenario, setting, (struct schedule){.trylock = TRYLOCK_MAY_FAIL}, bound);
}
