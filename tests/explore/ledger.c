/* Where each item should be, and the promises checked against that. */
#include "ledger.h"

struct ledger ledger;

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

int64_t after(int64_t time, int64_t span)
{
    return span == DELAYQ_NEVER ? span : time + span;
}

static int look_up(delayq_id id, struct delayq_item *item)
{
    set_unobserved(true);
    int state = delayq_get(ledger.queue, id, item);
    set_unobserved(false);
    return state;
}

static bool is_manual(void)
{
    return ledger.options.clock == DELAYQ_CLOCK_MANUAL;
}

int64_t queue_now(void)
{
    bool offset = ledger.options.clock != DELAYQ_CLOCK_MONOTONIC;
    return is_manual() ? ledger.manual_now : virtual_now(offset ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

static const struct entry *head(void)
{
    static const struct entry none = {.deadline = DELAYQ_NEVER, .sequence = INT32_MAX};
    const struct entry *first = &none;
    for (const struct entry *entry = ledger.items; entry < ledger.items + MOST_ITEMS; entry++)
        if (entry->pending &&
            (entry->deadline < first->deadline ||
             (entry->deadline == first->deadline && entry->sequence < first->sequence)))
            first = entry;
    return first;
}

bool is_finished(void)
{
    return ledger.closed && head()->deadline == DELAYQ_NEVER;
}

/* When consumers owe it a wake-up, on CLOCK_MONOTONIC. */
static int64_t wake_for(int64_t deadline)
{
    int64_t wake = on_grid(deadline, ledger.options.slack);
    if (wake == DELAYQ_NEVER || (is_manual() && wake > queue_now()))
        return DELAYQ_NEVER;
    return is_manual() ? 0 : wake - queue_now() + kernel.monotonic;
}

/* A taker may take a second to notice that a real clock was moved. */
static int64_t noticed_by(void)
{
    return ledger.last_moved + (ledger.last_moved == 0 || is_manual() ? 0 : DELAYQ_SEC(1));
}

void record_set(int item, int64_t from, int64_t delay)
{
    struct entry *entry = &ledger.items[item];
    struct delayq_item found;
    REQUIRE(look_up(entry->id, &found) == 0, "an item that was set is not in the queue");
    entry->pending = true;
    entry->deadline = found.deadline;
    entry->sequence = ledger.sequence++;
    entry->set_at = kernel.monotonic;
    REQUIRE(ledger.last_moved > 0 || (entry->deadline >= after(from, delay) &&
                                      entry->deadline <= after(queue_now(), delay)),
            "a deadline is not the delay after its call");
}

void record_removed(const struct delayq_item *item, void *unused)
{
    (void)unused;
    struct entry *entry = item->data;
    REQUIRE(entry->pending, "an item left twice");
    REQUIRE(entry->id == item->id && entry->deadline == item->deadline, "an item changed");
    entry->pending = false;
}

void record_delivered(int thread, const struct delayq_item *item)
{
    const struct entry *entry = item->data;
    REQUIRE(entry == head(), "an item left out of order");
    record_removed(item, NULL);
    REQUIRE(item->deadline <= later(queue_now(), ledger.highest), "an item left early");
    /* Calls take no virtual time, so nothing else excuses even a nanosecond. */
    int64_t could_leave = later(wake_for(item->deadline), entry->set_at);
    int64_t could_take = later(ledger.calls[thread].start, later(tally.last_stall, noticed_by()));
    REQUIRE(kernel.monotonic <= later(could_leave, could_take), "an item left late");
}

void check_timed_out(int thread)
{
    int64_t end = ledger.calls[thread].timeout_end;
    int64_t timeout = end - ledger.calls[thread].start;
    REQUIRE(kernel.monotonic >= end, "a take timed out early");
    /* A stall may have come before the call could read the clock. */
    REQUIRE(kernel.monotonic <= later(end, tally.last_stall + timeout), "a take timed out late");
    REQUIRE(!is_finished(), "a take timed out on a finished queue");
    REQUIRE(head()->deadline > queue_now() || tally.last_stall == kernel.monotonic ||
                ledger.last_moved > 0,
            "a take timed out with an item due");
}

static void check_places(void)
{
    size_t pending = 0;
    for (const struct entry *entry = ledger.items; entry < ledger.items + MOST_ITEMS; entry++) {
        struct delayq_item found;
        REQUIRE(!entry->id || (look_up(entry->id, &found) == 0) == entry->pending,
                "an item is in two places, or none");
        pending += entry->pending;
    }
    set_unobserved(true);
    REQUIRE(delayq_size(ledger.queue) == pending, "the counts do not add up");
    set_unobserved(false);
}

static void check_waiters(int64_t wake)
{
    int64_t first = DELAYQ_NEVER;
    uint32_t count = 0;
    for (int thread = 0; thread < ledger.thread_count; thread++) {
        if (thread_wakes_at(thread) < 0)
            continue;
        REQUIRE(!(ledger.interrupted && ledger.calls[thread].has_token), "a token was ignored");
        REQUIRE(!is_finished(), "a taker sleeps on a finished queue");
        first = earlier(first, thread_wakes_at(thread));
        count++;
    }
    REQUIRE(count == 0 || first <= later(wake, noticed_by()), "no taker will wake for the head");
}

static void check_timer(int64_t wake)
{
    bool watched = false;
    for (int thread = 0; thread < ledger.thread_count; thread++)
        watched |= thread_awaits_descriptor(thread);
    if (watched)
        REQUIRE(virtual_timer_end() <= wake, "the descriptor's watcher will not wake for the head");
    if (wake <= kernel.monotonic)
        REQUIRE(kernel.readable, "an item is due, and the descriptor is not readable");
    else if ((ledger.options.flags & DELAYQ_LAZY_REARM) || ledger.highest > 0)
        REQUIRE(kernel.readable || virtual_timer_end() <= wake, "the timer is armed too late");
    else
        REQUIRE(!kernel.readable && virtual_timer_end() == wake, "the timer is not the head's");
}

void check_all_asleep(void)
{
    int64_t wake = is_finished() ? 0 : wake_for(head()->deadline);
    check_places();
    check_waiters(wake);
    if (kernel.timer_exists)
        check_timer(wake);
}
