/* Moves each item through the ledger, and checks that the move is allowed. */
#include "ledger.h"

struct ledger ledger;

static bool is_manual(void)
{
    return ledger.options.clock == DELAYQ_CLOCK_MANUAL;
}

int64_t queue_now(void)
{
    bool offset = ledger.options.clock != DELAYQ_CLOCK_MONOTONIC;
    return is_manual() ? ledger.manual_now : virtual_now(offset ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

int64_t wake_for(int64_t deadline)
{
    int64_t wake = on_grid(deadline, ledger.options.slack);
    if (wake == DELAYQ_NEVER || (is_manual() && wake > queue_now()))
        return DELAYQ_NEVER;
    return is_manual() ? 0 : wake - queue_now() + kernel.monotonic;
}

int64_t noticed_by(void)
{
    return ledger.last_moved + (ledger.last_moved > 0 && ledger.options.spin > 0 ? TICK : 0);
}

const struct entry *first_entry(const struct entry *except)
{
    static const struct entry none = {.deadline = DELAYQ_NEVER, .sequence = INT32_MAX};
    const struct entry *first = &none;
    FOR_EACH_ENTRY(entry)
    if (entry->place == PENDING && entry != except &&
        (entry->deadline < first->deadline ||
         (entry->deadline == first->deadline && entry->sequence < first->sequence)))
        first = entry;
    return first;
}

size_t count_in(enum place place)
{
    size_t count = 0;
    FOR_EACH_ENTRY(entry)
    count += entry->place == place;
    return count;
}

bool is_finished(void)
{
    if (!ledger.closed)
        return false;
    FOR_EACH_ENTRY(entry)
    if ((entry->place == PENDING || entry->place == HELD) && entry->deadline != DELAYQ_NEVER)
        return false;
    return true;
}

bool is_flushed(int64_t deadline)
{
    int64_t head = first_entry(NULL)->deadline;
    return count_in(HELD) == 0 && (head > deadline || head == DELAYQ_NEVER);
}

int expected_state(const struct entry *entry)
{
    if (entry->place != HELD)
        return entry->place == PENDING ? DELAYQ_PENDING : -ENOENT;
    if (entry->cancelled)
        return DELAYQ_HELD_CANCELLED;
    return entry->again ? DELAYQ_HELD_AGAIN : DELAYQ_HELD;
}

int look_up(delayq_id id, struct delayq_item *item)
{
    set_unobserved(true);
    int state = delayq_get(ledger.queue, id, item);
    set_unobserved(false);
    return state;
}

void begin_call(int thread, enum call_kind kind, int64_t timeout, bool has_token)
{
    ledger.calls[thread] = (struct call){.kind = kind,
                                         .start = kernel.monotonic,
                                         .timeout_end = after(kernel.monotonic, timeout),
                                         .has_token = has_token,
                                         .is_doomed = ledger.calls[thread].is_doomed};
}

void record_flushes(int thread)
{
    for (struct call *call = ledger.calls; call < ledger.calls + ledger.thread_count; call++)
        if (call->kind == FLUSHING && call->has_unlocked &&
            (ledger.batch_depth == 0 || call == &ledger.calls[thread]))
            call->was_flushed |= is_flushed(call->deadline);
}

/* A call that waits has done part of its work by its first unlock, long before it returns. */
void record_unlock(int thread)
{
    struct call *call = &ledger.calls[thread];
    if (call->arrival == 0 && thread_is_waiter(thread))
        call->arrival = ++ledger.arrivals;
    bool is_first = !call->has_unlocked;
    call->has_unlocked = true;
    record_flushes(thread);
    if (!is_first)
        return;
    call->first_unlock = queue_now();
    if (call->kind == CANCELLING && call->entry->place == HELD && call->entry->id == call->id) {
        call->found_held = true;
        call->entry->waiting_cancels++;
        record_cancelled(call->entry);
    }
}

void record_pending(struct entry *entry, int64_t deadline)
{
    ledger.offers += entry->place != PENDING;
    *entry = (struct entry){.place = PENDING,
                            .id = entry->id,
                            .deadline = deadline,
                            .sequence = ledger.sequence++,
                            .set_at = kernel.monotonic};
    if (entry - ledger.items >= ledger.item_count)
        ledger.item_count = (int)(entry - ledger.items) + 1;
}

static void record_left(const struct delayq_item *item)
{
    struct entry *entry = item->data;
    REQUIRE(entry->place != HELD, "an item is with a consumer and with another caller");
    REQUIRE(entry->place == PENDING, "an item left twice");
    REQUIRE(entry->id == item->id && entry->deadline == item->deadline, "an item changed");
    entry->place = ABSENT;
}

void record_removed(const struct delayq_item *item, void *unused)
{
    (void)unused;
    record_left(item);
    ledger.removals++;
}

void record_cancelled(struct entry *entry)
{
    entry->cancelled = true;
    entry->only_cleared = false;
    entry->again = false;
    entry->deadline = DELAYQ_NEVER;
}

/* Calls take no virtual time, so only these excuse even a nanosecond. */
static int64_t last_excuse(void)
{
    return later(later(tally.last_stall, ledger.last_thaw), ledger.last_batch_end);
}

void record_delivered(int thread, const struct delayq_item *item)
{
    struct entry *entry = item->data;
    bool in_order = entry == first_entry(NULL);
    record_left(item);
    ledger.deliveries++;
    REQUIRE(in_order, "an item left out of order");
    REQUIRE(item->deadline <= later(queue_now(), ledger.highest), "an item left early");
    int64_t could_leave = later(wake_for(item->deadline), entry->set_at);
    int64_t could_take = later(ledger.calls[thread].start, later(last_excuse(), noticed_by()));
    REQUIRE(kernel.monotonic <= later(could_leave, could_take), "an item left late");
    if (ledger.options.flags & DELAYQ_HOLD) {
        entry->place = HELD;
        entry->consumer = thread;
        entry->delivered_deadline = item->deadline;
        entry->deadline = DELAYQ_NEVER;
    }
}

/* A cancel whose token is raised is on its way out, so done may or may not leave it the item. */
bool is_awaited(const struct entry *entry)
{
    for (const struct call *call = ledger.calls; call < ledger.calls + ledger.thread_count; call++)
        if (call->found_held && call->entry == entry && !is_interrupted(call))
            return true;
    return false;
}

void record_done(struct entry *entry, int result)
{
    if (entry->again || is_awaited(entry))
        REQUIRE(result == 1, "done has claimed an item that is not its own");
    else
        REQUIRE(result == 0 || (result == 1 && entry->waiting_cancels > 0), "no call got an item");
    if (entry->again)
        record_pending(entry, entry->deadline);
    else
        entry->place = result ? PROMISED : ABSENT;
}

void check_timeout(int thread)
{
    int64_t end = ledger.calls[thread].timeout_end;
    int64_t timeout = end - ledger.calls[thread].start;
    REQUIRE(kernel.monotonic >= end, "a call timed out early");
    /* A stall may have come before the call could read the clock, and a spinner goes by ticks. */
    int64_t latest = on_grid(later(end, last_excuse() + timeout), ledger.options.spin ? TICK : 0);
    REQUIRE(kernel.monotonic <= latest, "a call timed out late");
}
