/* Makes large scenarios from seeds. */
#include "scenario.h"
#include "support/random.h"

static struct maker {
    uint64_t *seed;
    uint32_t clock;
    bool holds;
    int items;
    int takers;
    int threads; /* The takers, and then the producers. */
} maker;

static int below(int bound)
{
    return (int)random_below(maker.seed, (uint32_t)bound);
}

static int some_delay(void)
{
    return below(12) == 0 ? NEVER_MS : below(14) - 2;
}

static int some_timeout(void)
{
    return below(2) ? NEVER_MS : below(10);
}

static struct step some_ending(void)
{
    static const enum action endings[] = {DONE, FINISH, RETRY, RETRY};
    return (struct step){endings[below(4)], 0, some_delay()};
}

static void make_taker(struct step *steps)
{
    for (int i = 1 + below(4); i > 0; i--) {
        if (below(4) == 0)
            *steps++ = (struct step){SLEEP, 0, 1 + below(6)};
        else if (maker.holds)
            *steps++ = some_ending();
        *steps++ = (struct step){below(4) ? TAKE : TAKE_TOKEN, below(3) ? 1 : 3, some_timeout()};
    }
    /* A sleep after a take is the time for which it holds its items. */
    if (maker.holds) {
        *steps++ = (struct step){SLEEP, 0, 1 + below(8)};
        *steps = some_ending();
    }
}

static struct step some_addition(bool in_batch)
{
    if (below(3) > 0)
        return (struct step){OFFER, maker.items++, some_delay()};
    return (struct step){below(4) ? PUT : PUT_TOKEN, maker.items++, in_batch ? 0 : some_timeout()};
}

static struct step some_change(bool in_batch)
{
    int item = below(maker.items);
    int roll = below(maker.holds ? 14 : 7);
    if (roll < 7)
        return (struct step){roll < 3   ? RESCHEDULE
                             : roll < 5 ? HASTEN
                                        : REMOVE,
                             item, some_delay()};
    if (roll < 8)
        return (struct step){REPEAT, item, 1 + below(5)};
    if (roll < 10)
        return (struct step){below(4) ? FLUSH : FLUSH_TOKEN, some_delay(),
                             in_batch ? 0 : some_timeout()};
    return (struct step){below(4) ? CANCEL : CANCEL_TOKEN, item, in_batch ? 0 : some_timeout()};
}

static struct step some_step(bool in_batch)
{
    static const enum action rare[] = {CLEAR, CLOSE, INTERRUPT, CANCEL_THREAD, TRIM, LOOK, FREEZE};
    int roll = below(40);
    if (roll < 12 && maker.items < MOST_ITEMS)
        return some_addition(in_batch);
    if (roll < 24)
        return some_change(in_batch);
    if (roll < 28) {
        enum action action = rare[below((int)(sizeof(rare) / sizeof(*rare)))];
        int subjects = action == LOOK ? LOOKS : action == FREEZE ? maker.takers : maker.threads;
        return (struct step){action, below(subjects), 1 + below(30)};
    }
    if (in_batch)
        return (struct step){TAKE, 1, 0};
    if (roll < (maker.clock == DELAYQ_CLOCK_MANUAL ? 35 : 29))
        return (struct step){MOVE_CLOCK, 0,
                             below(8) - (maker.clock == DELAYQ_CLOCK_REALTIME ? 4 : 0)};
    return (struct step){SLEEP, 0, 1 + below(5)};
}

static void make_producer(struct step *steps)
{
    int lock_at = below(2 * MOST_STEPS);
    int unlock_at = lock_at + 2 + below(3);
    if (unlock_at >= MOST_STEPS)
        lock_at = unlock_at = -1;
    for (int i = 0; i < MOST_STEPS; i++) {
        if (i == lock_at || i == unlock_at)
            steps[i] = (struct step){.action = i == lock_at ? LOCK : UNLOCK};
        else
            steps[i] = some_step(lock_at < i && i < unlock_at);
    }
}

struct scenario random_scenario(uint64_t *seed, const struct setting *setting)
{
    maker = (struct maker){.seed = seed, .clock = setting->options.clock};
    maker.holds = below(2);
    maker.takers = 1 + below(3);
    maker.threads = maker.takers + 1 + below(3);
    struct scenario scenario = {.name = "random", .flags = maker.holds ? DELAYQ_HOLD : 0};
    if (below(8) == 0)
        scenario.flags |= DELAYQ_PRIO_INHERIT;
    if (below(2))
        scenario.capacity = 1 + (uint32_t)below(4);
    for (int count = 1 + below(3); maker.items < count; maker.items++)
        scenario.before[maker.items] = (struct step){OFFER, maker.items, some_delay()};
    for (int thread = 0; thread < maker.threads; thread++)
        (thread < maker.takers ? make_taker : make_producer)(scenario.threads[thread]);
    int watcher = POLL_LEVEL + below(9);
    if (watcher <= LOOP)
        scenario.threads[maker.threads][0] =
            (struct step){(enum action)watcher, 1 + below(2), below(3) ? 0 : 1 + below(3)};
    return scenario;
}
