/* The steps that add, move and remove items. Odd items are set by delay, and even by deadline. */
#include "steps.h"

struct aim {
    bool by_delay;
    int64_t argument;
    int64_t delay;
    int64_t earliest; /* That the deadline can be. */
};

static struct aim aim_at(int item, int64_t delay)
{
    bool by_delay = item % 2 || delay == DELAYQ_NEVER;
    int64_t deadline = after(queue_now(), delay);
    return (struct aim){by_delay, by_delay ? delay : deadline, delay, deadline};
}

static bool is_as_aimed(int thread, struct aim aim, int64_t deadline)
{
    const struct call *call = &ledger.calls[thread];
    int64_t latest = after(call->has_unlocked ? call->first_unlock : queue_now(), aim.delay);
    if (!aim.by_delay)
        return deadline == aim.earliest;
    return ledger.last_moved > 0 || (aim.earliest <= deadline && deadline <= latest);
}

static int64_t deadline_of(const struct entry *entry)
{
    struct delayq_item found;
    REQUIRE(look_up(entry->id, &found) >= 0, "an item that was set is not in the queue");
    return found.deadline;
}

static bool is_full(size_t more)
{
    return ledger.options.capacity > 0 &&
           count_in(PENDING) + count_in(HELD) + more >= ledger.options.capacity;
}

/* The puts that wait, and came before `put`. Those that are on their way out may count or not. */
static size_t count_puts_before(const struct call *put, bool or_leaving)
{
    size_t count = 0;
    for (const struct call *call = ledger.calls; call < ledger.calls + ledger.thread_count; call++)
        count += call != put && call->kind == PUTTING && call->arrival > 0 &&
                 (or_leaving || (!is_interrupted(call) && !call->is_doomed &&
                                 (put->arrival == 0 || call->arrival < put->arrival)));
    return count;
}

static void check_added(int thread, int result, int when_full)
{
    struct call *call = &ledger.calls[thread];
    bool is_put = call->kind == PUTTING;
    call->kind = OTHER_CALL;
    if (is_interrupted(&ledger.calls[thread]))
        REQUIRE(result == -EINTR, "a put ignored its token");
    else if (ledger.closed)
        REQUIRE(result == -ESHUTDOWN, "a closed queue did not refuse an item");
    else if (result == 0)
        REQUIRE(!is_full(is_put ? count_puts_before(call, false) : 0),
                "a queue is over its capacity, or a put has overtaken another");
    else
        REQUIRE(result == when_full &&
                    is_full(count_in(PROMISED) + (is_put ? count_puts_before(call, true) : 0)),
                "an item was refused room");
    if (result == -ETIMEDOUT)
        check_timeout(thread);
}

int add_item(int thread, struct step step)
{
    struct entry *entry = &ledger.items[step.subject];
    bool waits = step.action != OFFER;
    struct aim aim = aim_at(step.subject, waits ? DELAYQ_MS(PUT_DELAY_MS) : span_of(step));
    int result;
    if (waits) {
        begin_call(thread, PUTTING, span_of(step), step.action == PUT_TOKEN);
        result = (aim.by_delay ? delayq_put : delayq_put_at)(
            ledger.queue, aim.argument, entry, &entry->id, span_of(step), token_of(thread));
    } else {
        result = (aim.by_delay ? delayq_offer : delayq_offer_at)(ledger.queue, aim.argument, entry,
                                                                 &entry->id);
    }
    check_added(thread, result, waits ? -ETIMEDOUT : -ENOSPC);
    if (result < 0)
        return result;
    record_pending(entry, deadline_of(entry));
    REQUIRE(is_as_aimed(thread, aim, entry->deadline), "a deadline is not what its call asked");
    return 0;
}

static int64_t call_to_move(struct step step, delayq_id id, struct aim aim)
{
    const struct entry *entry = &ledger.items[step.subject];
    if (step.action == REPEAT) {
        struct delayq_item item = {.id = id, .deadline = entry->delivered_deadline};
        return earlier(delayq_repeat(ledger.queue, &item, aim.delay, NULL), 0);
    }
    if (step.action == HASTEN)
        return (aim.by_delay ? delayq_hasten : delayq_hasten_at)(ledger.queue, id, aim.argument);
    return (aim.by_delay ? delayq_reschedule : delayq_reschedule_at)(ledger.queue, id,
                                                                     aim.argument);
}

void move_item(int thread, struct step step)
{
    struct entry *entry = &ledger.items[step.subject];
    struct aim aim = aim_at(step.subject, span_of(step));
    delayq_id id = entry->id;
    int64_t result = call_to_move(step, id, aim);
    bool movable =
        entry->id == id &&
        (entry->place == HELD ? !entry->cancelled || (entry->only_cleared && ledger.closed)
                              : entry->place == PENDING && step.action != REPEAT);
    REQUIRE(result == (!movable ? -ENOENT : ledger.closed ? -ESHUTDOWN : 0), "a wrong result");
    if (result < 0)
        return;
    int64_t deadline = deadline_of(entry);
    if (step.action == REPEAT) {
        REQUIRE(!entry->again || deadline == entry->deadline, "a repeat replaced a next deadline");
    } else if (step.action == HASTEN && deadline >= entry->deadline) {
        REQUIRE(deadline == entry->deadline, "a hasten moved an item later");
        REQUIRE(deadline <= after(queue_now(), aim.delay) || ledger.last_moved > 0,
                "a hasten did not move an item");
        if (entry->place == PENDING)
            return;
    } else {
        REQUIRE(is_as_aimed(thread, aim, deadline), "a deadline is not what its call asked");
    }
    if (entry->place == PENDING) {
        record_pending(entry, deadline);
    } else {
        entry->only_hastened = entry->again ? entry->only_hastened && step.action != RESCHEDULE
                                            : step.action == HASTEN;
        entry->again = true;
        entry->deadline = deadline;
    }
}

int retry_item(int thread, struct entry *entry, int64_t delay)
{
    struct aim aim = {true, delay, delay, after(queue_now(), delay)};
    begin_call(thread, OTHER_CALL, 0, false);
    int result = delayq_retry(ledger.queue, entry->id, delay);
    if (entry->cancelled && !entry->only_cleared) {
        REQUIRE(result == 0 ? entry->waiting_cancels > 0
                            : result == -ECANCELED && !is_awaited(entry),
                "a retry and a cancel disagree on who has the item");
        entry->place = result == 0 ? PROMISED : HELD;
        return result;
    }
    REQUIRE(result == (ledger.closed      ? -ESHUTDOWN
                       : entry->cancelled ? -ECANCELED
                                          : 0),
            "a wrong result of retry");
    if (result < 0)
        return result;
    int64_t deadline = deadline_of(entry);
    if (entry->again && !entry->only_hastened)
        REQUIRE(deadline == entry->deadline, "a retry has undone a reschedule");
    else if (deadline < entry->deadline)
        REQUIRE(is_as_aimed(thread, aim, deadline), "a deadline is not what its call asked");
    else
        REQUIRE(deadline == entry->deadline &&
                    (deadline <= after(queue_now(), delay) || ledger.last_moved > 0),
                "a retry is not due at the earliest of the times");
    record_pending(entry, deadline);
    return 0;
}

void remove_item(struct entry *entry)
{
    struct delayq_item item;
    delayq_id id = entry->id;
    int result = delayq_remove(ledger.queue, id, &item);
    enum place place = entry->id == id ? entry->place : ABSENT;
    if (result == 0)
        record_removed(&item, NULL);
    else
        REQUIRE(place != PENDING && result == (place == HELD ? -EBUSY : -ENOENT),
                "a wrong result of remove");
}

int cancel_item(int thread, struct step step)
{
    struct entry *entry = &ledger.items[step.subject];
    struct call *call = &ledger.calls[thread];
    struct delayq_item item;
    begin_call(thread, CANCELLING, span_of(step), step.action == CANCEL_TOKEN);
    call->entry = entry;
    call->id = entry->id;
    int result = delayq_cancel(ledger.queue, call->id, &item, span_of(step), token_of(thread));
    record_unlock(thread); /* Inside delayq_lock there has been none. */
    entry->waiting_cancels -= call->found_held;
    call->found_held = false;
    enum place place = entry->id == call->id ? entry->place : ABSENT;
    if (place == HELD) {
        REQUIRE(result == -EINPROGRESS, "a cancel has returned while a consumer has the item");
        if (!is_interrupted(call))
            check_timeout(thread);
    } else if (place == PROMISED && result == 0) {
        REQUIRE(item.data == entry && item.id == entry->id, "a cancel got another item");
        entry->place = ABSENT;
    } else if (result == 0) {
        record_removed(&item, NULL);
    } else {
        REQUIRE(result == -ENOENT && place != PENDING, "a wrong result of cancel");
        REQUIRE(place != PROMISED || entry->waiting_cancels > 0, "no call got an item");
    }
    return result;
}

void clear_items(void)
{
    delayq_clear(ledger.queue, record_removed, NULL);
    REQUIRE(count_in(PENDING) == 0, "a clear has left an item");
    FOR_EACH_ENTRY(entry)
    if (entry->place == HELD && !entry->cancelled) {
        record_cancelled(entry);
        entry->only_cleared = true;
    }
}
