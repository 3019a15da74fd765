/* Makes large scenarios from seeds. */
#include "scenario.h"
#include "support/random.h"

static uint64_t *state;

static int below(int bound)
{
    return (int)random_below(state, (uint32_t)bound);
}

static int some_delay(void)
{
    return below(12) == 0 ? NEVER_MS : below(14) - 2;
}

static void make_taker(struct step *steps)
{
    for (int i = 1 + below(4); i > 0; i--) {
        if (below(4) == 0)
            *steps++ = (struct step){SLEEP, 0, 1 + below(6)};
        *steps++ = (struct step){below(4) ? TAKE : TAKE_TOKEN, below(3) ? 1 : 3,
                                 below(3) ? NEVER_MS : below(10)};
    }
}

static struct step some_step(int *offered, int takers, bool in_batch, uint32_t clock)
{
    int roll = below(32);
    if (roll < 12 && *offered < MOST_ITEMS)
        return (struct step){OFFER, (*offered)++, some_delay()};
    if (roll < 20)
        return (struct step){roll < 17 ? RESCHEDULE : REMOVE, below(*offered), some_delay()};
    if (roll < 24) {
        static const enum action rare[] = {CLEAR, CLOSE, INTERRUPT, CANCEL};
        return (struct step){rare[roll - 20], below(takers), 0};
    }
    if (in_batch)
        return (struct step){TAKE, 1, 0};
    if (roll < (clock == DELAYQ_CLOCK_MANUAL ? 30 : 25))
        return (struct step){MOVE_CLOCK, 0, below(8) - (clock == DELAYQ_CLOCK_REALTIME ? 4 : 0)};
    return (struct step){SLEEP, 0, 1 + below(5)};
}

static void make_producer(struct step *steps, int *offered, int takers, uint32_t clock)
{
    int lock_at = below(2 * MOST_STEPS);
    int unlock_at = lock_at + 2 + below(3);
    if (unlock_at >= MOST_STEPS)
        lock_at = unlock_at = -1;
    for (int i = 0; i < MOST_STEPS; i++) {
        if (i == lock_at || i == unlock_at)
            steps[i] = (struct step){.action = i == lock_at ? LOCK : UNLOCK};
        else
            steps[i] = some_step(offered, takers, lock_at < i && i < unlock_at, clock);
    }
}

struct scenario random_scenario(uint64_t *seed, const struct setting *setting)
{
    state = seed;
    struct scenario scenario = {.name = "random"};
    int offered = 0;
    for (int count = 1 + below(3); offered < count; offered++)
        scenario.before[offered] = (struct step){OFFER, offered, some_delay()};
    int takers = 1 + below(3);
    int thread = 0;
    while (thread < takers)
        make_taker(scenario.threads[thread++]);
    for (int i = 1 + below(2); i > 0; i--)
        make_producer(scenario.threads[thread++], &offered, takers, setting->options.clock);
    int watcher = WATCH_LEVEL + below(6);
    if (watcher <= WATCH_LOOP)
        scenario.threads[thread][0] = (struct step){
            .action = (enum action)watcher, .subject = watcher == WATCH_LOOP ? 1 : 1 + below(2)};
    return scenario;
}
