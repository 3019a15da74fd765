/* Chooses the schedules to try: depth first, at random, or as a failure printed them. */
#include "search.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_CHOICES 20000

static const struct setting settings[] = {
    {"default", {0}, TIMER_SLACK},
    {"lazy", {.flags = DELAYQ_LAZY_REARM}, 0},
    {"slack", {.slack = DELAYQ_MS(4)}, TIMER_SLACK},
    {"spin", {.spin = DELAYQ_MS(2)}, TIMER_SLACK},
    {"realtime", {.clock = DELAYQ_CLOCK_REALTIME}, TIMER_SLACK},
    {"boottime", {DELAYQ_LAZY_REARM, DELAYQ_CLOCK_BOOTTIME, 0, DELAYQ_MS(2), DELAYQ_MS(1), {0}}, 0},
    {"manual", {.clock = DELAYQ_CLOCK_MANUAL}, TIMER_SLACK},
    {"lazy-manual", {DELAYQ_LAZY_REARM, DELAYQ_CLOCK_MANUAL, 0, DELAYQ_MS(2), 0, {0}}, TIMER_SLACK},
};

static const struct schedule sampled = {.trylock = TRYLOCK_MAY_FAIL};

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

static struct outcome run_once(const struct scenario *scenario, const struct setting *setting,
                               struct schedule schedule, int bound)
{
    struct outcome found = {0};
    made = 0;
    budget = bound;
    schedule.choose = choose;
    const char *failure = scenario->own_play ? scenario->own_play(setting, schedule)
                                             : play(scenario, setting, schedule, &found);
    if (failure) {
        print_replay();
        fail_msg("%s", failure);
    }
    return found;
}

/* Returns whether a replay was asked for, in which case nothing else is to be run. */
static bool replay(const struct scenario *scenario, const struct setting *setting,
                   struct schedule schedule)
{
    const char *wanted = getenv("DELAYQ_REPLAY");
    snprintf(label, sizeof(label), "%s/%s/", scenario->name, setting->name);
    signal(SIGSEGV, on_crash);
    given = 0;
    dice = NULL;
    if (wanted && strncmp(wanted, label, strlen(label)) == 0) {
        snprintf(choices, sizeof(choices), "%s", wanted + strlen(label));
        given = (int)strlen(choices);
        schedule.verbose = true;
        run_once(scenario, setting, schedule, INT32_MAX);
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

static void add_findings(struct findings *total, struct findings more)
{
    total->runs += more.runs;
    total->most.wakeups = (int)later(total->most.wakeups, more.most.wakeups);
    total->most.signals = (int)later(total->most.signals, more.most.signals);
    for (int i = 0; i < MOST_PLAYERS; i++)
        total->most.results[i] |= more.most.results[i];
}

static bool moves_clock(const struct scenario *scenario)
{
    for (int thread = 0; thread < COUNT_OF(scenario->threads); thread++)
        for (int i = 0; i < MOST_STEPS; i++)
            if (scenario->threads[thread][i].action == MOVE_CLOCK)
                return true;
    return false;
}

static struct findings try_every_schedule(const struct scenario *scenario,
                                          const struct setting *setting, int bound)
{
    /* A real clock must be able to move between any two readings. */
    struct schedule exhaustive = {.prunes = setting->options.clock == DELAYQ_CLOCK_MANUAL ||
                                            !moves_clock(scenario)};
    struct findings findings = {0};
    if (replay(scenario, setting, exhaustive))
        return findings;
    do {
        struct outcome outcome = run_once(scenario, setting, exhaustive, bound);
        add_findings(&findings, (struct findings){1, outcome});
    } while (backtrack());
    return findings;
}

struct findings explore(const struct scenario *scenario, int chosen, int bound)
{
    struct findings total = {0};
    for (int i = 0; i < COUNT_OF(settings); i++)
        if (chosen & 1 << i)
            add_findings(&total, try_every_schedule(scenario, &settings[i], bound));
    print_message("%ld schedules with up to %d disturbances\n", total.runs, bound);
    return total;
}

void try_seed(int seed, int chosen, struct scenario (*make)(uint64_t *, const struct setting *))
{
    for (int skipped = seed % __builtin_popcount((unsigned)chosen); skipped > 0; skipped--)
        chosen &= chosen - 1;
    const struct setting *setting = &settings[__builtin_ctz((unsigned)chosen)];
    static uint64_t state;
    char name[32];
    snprintf(name, sizeof(name), "seed-%d", seed);
    state = (uint64_t)seed;
    struct scenario scenario = make(&state, setting);
    scenario.name = name;
    if (replay(&scenario, setting, sampled))
        return;
    dice = &state;
    for (int bound = 1; bound <= 64; bound *= 4)
        run_once(&scenario, setting, sampled, bound);
}
