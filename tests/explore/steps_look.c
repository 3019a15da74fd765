/* The calls that only look, each of which must wait for the lock and agree with the ledger. */
#include "steps.h"

static void count_item(const struct delayq_item *item, void *count)
{
    const struct entry *entry = item->data;
    REQUIRE(entry->place == PENDING, "a walk met an item that is not pending");
    ++*(size_t *)count;
}

void look(int thread, const struct entry *entry)
{
    int64_t now = delayq_now(ledger.queue);
    if (ledger.options.clock == DELAYQ_CLOCK_MANUAL)
        require_exclusion(thread);
    REQUIRE(now == queue_now(), "a wrong time");

    struct delayq_item item;
    int result = delayq_peek(ledger.queue, &item);
    require_exclusion(thread);
    REQUIRE(result == 0 ? item.data == first_entry(NULL) : count_in(PENDING) == 0, "a wrong head");

    delayq_id id = entry->id;
    result = delayq_get(ledger.queue, id, &item);
    require_exclusion(thread);
    REQUIRE(result == (entry->id == id ? expected_state(entry) : -ENOENT), "a wrong state");

    size_t count = delayq_size(ledger.queue);
    require_exclusion(thread);
    REQUIRE(count == count_in(PENDING), "a wrong size");

    count = 0;
    delayq_foreach(ledger.queue, count_item, &count);
    require_exclusion(thread);
    REQUIRE(count == count_in(PENDING), "a walk missed an item");

    struct delayq_stats stats;
    delayq_get_stats(ledger.queue, &stats);
    require_exclusion(thread);
    REQUIRE(stats.pending == count_in(PENDING) && stats.held == count_in(HELD) &&
                stats.offered == stats.delivered + stats.removed + stats.pending,
            "wrong statistics");

    uint64_t lateness[DELAYQ_LATENESS_BUCKETS];
    delayq_get_lateness(ledger.queue, lateness);
    require_exclusion(thread);

    result = delayq_reserve(ledger.queue, 1);
    require_exclusion(thread);
    REQUIRE(result == 0, "no room could be reserved");
}
