/* The steps that look at the queue: single items, walks over all of them, and the statistics. */
#include "run.h"

#include "audit.h"
#include "support/virtual.h"

#include <limits.h>
#include <stdlib.h>

static uint64_t time_past(int64_t deadline)
{
    return deadline < now() ? (uint64_t)now() - (uint64_t)deadline : 0;
}

static int bucket_of(uint64_t lateness)
{
    int bucket = 0;
    for (uint64_t limit = 1000; lateness >= limit && bucket < DELAYQ_LATENESS_BUCKETS - 1;
         limit *= 4)
        bucket++;
    return bucket;
}

/* How old a reading of the clock may be, in a backlog. */
static uint64_t doubt(void)
{
    return run.options.clock == DELAYQ_CLOCK_MANUAL ? 0 : KERNEL_TICK;
}

void note_delivery(int64_t deadline)
{
    uint64_t lateness = time_past(deadline);
    run.stats.delivered++;
    run.stats.total_lateness += lateness;
    run.lateness[bucket_of(lateness)]++;
    run.least_lateness[bucket_of(lateness > doubt() ? lateness - doubt() : 0)]++;
}

static void check_lateness(void)
{
    uint64_t counts[DELAYQ_LATENESS_BUCKETS];
    delayq_get_lateness(run.queue, counts);
    uint64_t least = 0;
    uint64_t counted = 0;
    uint64_t most = 0;
    for (int bucket = DELAYQ_LATENESS_BUCKETS - 1; bucket >= 0; bucket--) {
        least += run.least_lateness[bucket];
        counted += counts[bucket];
        most += run.lateness[bucket];
        EXPECT(least <= counted && counted <= most);
    }
}

struct holds_seen {
    int count;
    int64_t earliest;
};

static void see_hold(const struct delayq_item *item, void *arg)
{
    struct holds_seen *seen = arg;
    const struct record *record = item->data;
    EXPECT(is_held(record) && item->id == record->item.id);
    EXPECT((uint64_t)record->delivered_at - (uint64_t)item->deadline <= doubt());
    seen->count++;
    seen->earliest = item->deadline < seen->earliest ? item->deadline : seen->earliest;
}

void check_statistics(void)
{
    struct delayq_stats found;
    delayq_get_stats(run.queue, &found);
    EXPECT(found.offered == run.stats.offered);
    EXPECT(found.delivered == run.stats.delivered);
    EXPECT(found.removed == run.stats.removed);
    EXPECT(found.pending == (uint64_t)list.count);
    EXPECT(found.held == (uint64_t)list.held_count);
    EXPECT(found.peak == run.stats.peak);
    EXPECT(found.full == run.stats.full);
    EXPECT(found.overdue == time_past(list_deadline(0)));
    EXPECT((found.waiting | found.wakeups | found.lock_wait | found.overslept) == 0);
    EXPECT(run.stats.total_lateness - found.total_lateness <= found.delivered * doubt());
    check_lateness();
    struct holds_seen seen = {.earliest = DELAYQ_NEVER};
    delayq_foreach_held(run.queue, see_hold, &seen);
    EXPECT(seen.count == list.held_count && found.longest_held == time_past(seen.earliest));
}

static void get(void)
{
    const struct record *record = next_record();
    struct delayq_item item = {0};
    EXPECT(delayq_get(run.queue, record->item.id, &item) == record->state);
    EXPECT(record->state == GONE || is_item_of(&item, record));
}

static void peek(void)
{
    struct delayq_item item = {0};
    EXPECT(delayq_peek(run.queue, &item) == (list.count > 0 ? 0 : -ENOENT));
    if (list.count > 0) {
        EXPECT(is_item_of(&item, list.pending[0]));
        EXPECT(second_deadline(run.queue) == list_deadline(1));
    }
}

static void ask_the_size(void)
{
    EXPECT(delayq_size(run.queue) == (size_t)list.count);
}

static void ask_the_timeout(void)
{
    int64_t timeout = delayq_timeout_ms(run.queue);
    if (is_finished() || list_deadline(0) <= now()) {
        EXPECT(timeout == 0);
    } else if (list_deadline(0) == DELAYQ_NEVER) {
        EXPECT(timeout == -1);
    } else {
        int64_t left = on_grid(list_deadline(0), run.options.slack) - now();
        EXPECT(DELAYQ_MS(timeout - 1) < left && (left <= DELAYQ_MS(timeout) || timeout == INT_MAX));
    }
}

void look(void)
{
    void (*const looks[])(void) = {get, get, peek, peek, ask_the_size, ask_the_timeout};
    looks[next_byte() % 6]();
    bool may_be_readable = is_finished() || list_deadline(0) <= now();
    EXPECT(!kernel.readable || may_be_readable || run.depth > 0 || run.readiness_is_stale);
}

static void trim(void)
{
    delayq_trim(run.queue);
}

struct walk {
    bool clears;
    bool meddles;
    size_t visited;
};

static void visit(const struct delayq_item *item, void *arg)
{
    void (*const steps[])(void) = {offer, reschedule, hasten, remove_one, cancel, look, trim, done};
    struct walk *state = arg;
    struct record *record = item->data;
    EXPECT(record->state == DELAYQ_PENDING && is_item_of(item, record));
    EXPECT(record->last_walk != run.walks);
    record->last_walk = run.walks;
    state->visited++;
    if (state->clears) {
        EXPECT(record == list.pending[0]);
        list_set(record, GONE, 0);
        run.stats.removed++;
    }
    if (state->meddles)
        steps[next_byte() % 8]();
}

static void walk_over_items(bool clears)
{
    struct walk state = {.clears = clears, .meddles = list.count < 100 && next_byte() < 128};
    run.walks++;
    run.walking = true;
    run.depth++;
    if (clears) {
        size_t cleared = delayq_clear(run.queue, visit, &state);
        EXPECT(cleared == state.visited);
    } else {
        delayq_foreach(run.queue, visit, &state);
    }
    run.depth--;
    run.walking = false;
}

void walk(void)
{
    walk_over_items(false);
    for (int i = 0; i < list.count; i++)
        EXPECT(abs(list.pending[i]->last_walk) == run.walks);
}

void clear(void)
{
    for (int i = list.held_count - 1; i >= 0; i--) {
        list.held[i]->only_cleared |= list.held[i]->state != DELAYQ_HELD_CANCELLED;
        list_set(list.held[i], DELAYQ_HELD_CANCELLED, DELAYQ_NEVER);
    }
    walk_over_items(true);
    EXPECT(list.count == 0);
}

void check_everything(void)
{
    /* These two come first, as any call could settle the queue and so hide a fault. */
    check_timer();
    if (!run.failure)
        run.failure = audit_queue(run.queue, (size_t)list.count, (size_t)list.held_count);
    EXPECT(delayq_now(run.queue) == now());
}
