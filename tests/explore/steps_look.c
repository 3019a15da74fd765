/* The calls that move no item, each of which must wait for the lock and agree with the ledger. */
#include "steps.h"

static void peek(void)
{
    struct delayq_item item;
    int result = delayq_peek(ledger.queue, &item);
    REQUIRE(result == 0 ? item.data == first_entry(NULL) : count_in(PENDING) == 0, "a wrong head");
}

static void get(void)
{
    struct delayq_item item;
    const struct entry *entry = &ledger.items[0];
    int state = delayq_get(ledger.queue, entry->id, &item);
    REQUIRE(state == expected_state(entry), "a wrong state");
}

static void size(void)
{
    size_t count = delayq_size(ledger.queue);
    REQUIRE(count == count_in(PENDING), "a wrong size");
}

static void count_item(const struct delayq_item *item, void *count)
{
    const struct entry *entry = item->data;
    REQUIRE(entry->place == PENDING, "a walk met an item that is not pending");
    ++*(size_t *)count;
}

static void walk(void)
{
    size_t count = 0;
    delayq_foreach(ledger.queue, count_item, &count);
    REQUIRE(count == count_in(PENDING), "a walk missed an item");
}

static void get_stats(void)
{
    struct delayq_stats stats;
    delayq_get_stats(ledger.queue, &stats);
    REQUIRE(stats.pending == count_in(PENDING) && stats.held == count_in(HELD) &&
                stats.delivered == ledger.deliveries && stats.offered == ledger.offers &&
                stats.removed == ledger.removals,
            "wrong statistics");
}

static void get_lateness(void)
{
    uint64_t counts[DELAYQ_LATENESS_BUCKETS];
    uint64_t sum = 0;
    delayq_get_lateness(ledger.queue, counts);
    for (int i = 0; i < DELAYQ_LATENESS_BUCKETS; i++)
        sum += counts[i];
    REQUIRE(sum == ledger.deliveries, "the lateness counts do not add up");
}

static void reserve(void)
{
    REQUIRE(delayq_reserve(ledger.queue, 1) == 0, "no room could be reserved");
}

/* Only the manual clock is behind the lock. */
static void read_manual_clock(void)
{
    if (ledger.options.clock != DELAYQ_CLOCK_MANUAL) {
        size();
        return;
    }
    int64_t now = delayq_now(ledger.queue);
    REQUIRE(now == queue_now(), "a wrong time");
}

void look(int how)
{
    static void (*const looks[LOOKS])(void) = {peek,      get,          size,    walk,
                                               get_stats, get_lateness, reserve, read_manual_clock};
    looks[how]();
}
