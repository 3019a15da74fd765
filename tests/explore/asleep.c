/* What must hold whenever every thread is asleep, and so nobody is about to put it right. */
#include "ledger.h"

/* How long after the leader a deputy may wake for items that are due together. */
#define GRACE DELAYQ_MS(1)

static void check_places(void)
{
    FOR_EACH_ENTRY(entry)
    {
        struct delayq_item found;
        if (entry->place == PROMISED) {
            REQUIRE(ledger.last_thaw > kernel.monotonic, "a cancel sleeps on after done");
            continue;
        }
        int state = look_up(entry->id, &found);
        REQUIRE(state == expected_state(entry), "an item is not where it should be");
        REQUIRE(state < 0 || found.deadline == entry->deadline, "a deadline has changed");
    }
    set_unobserved(true);
    REQUIRE(delayq_size(ledger.queue) == count_in(PENDING), "the counts do not add up");
    set_unobserved(false);
}

static int count_frozen(enum call_kind kind)
{
    int count = 0;
    for (int thread = 0; thread < ledger.thread_count; thread++)
        count += ledger.calls[thread].kind == kind && thread_is_frozen(thread);
    return count;
}

static void check_sleeper(const struct call *call)
{
    REQUIRE(!is_interrupted(call), "a token was ignored");
    if (call->kind == TAKING) {
        REQUIRE(!is_finished(), "a taker sleeps on a finished queue");
    } else if (call->kind == PUTTING) {
        /* A frozen put may have been chosen for some of the room. */
        size_t used =
            count_in(PENDING) + count_in(HELD) + count_in(PROMISED) + (size_t)count_frozen(PUTTING);
        REQUIRE(!ledger.closed, "a put sleeps on a closed queue");
        REQUIRE(used >= ledger.options.capacity, "a put sleeps while there is room");
    } else if (call->kind == FLUSHING) {
        REQUIRE(!call->was_flushed && !is_flushed(call->deadline), "a flush was lost");
    } else {
        REQUIRE(call->found_held && call->entry->place == HELD,
                "a cancel waits for an item that is not held");
    }
}

/* Unless a taker has left the deputy's place vacant, only a lone item waits for a frozen leader. */
static void check_takeover(int64_t wake, int64_t first_to_wake)
{
    int64_t second = wake_for(first_entry(first_entry(NULL))->deadline);
    if (ledger.freezes == 1 && ledger.takes_served == 0 && ledger.last_moved == 0 &&
        second != DELAYQ_NEVER)
        REQUIRE(first_to_wake <= later(second, wake + ledger.options.spin + GRACE),
                "no taker will step in for a frozen one");
}

static void check_sleepers(int64_t wake)
{
    int64_t first = DELAYQ_NEVER;
    int takers = 0;
    for (int thread = 0; thread < ledger.thread_count; thread++) {
        if (thread_wakes_at(thread) < 0 || thread_is_frozen(thread))
            continue;
        check_sleeper(&ledger.calls[thread]);
        if (ledger.calls[thread].kind == TAKING) {
            first = earlier(first, thread_wakes_at(thread));
            takers++;
        }
    }
    if (takers == 0 || first <= later(wake, noticed_by()))
        return;
    REQUIRE(count_frozen(TAKING) > 0, "no taker will wake for the head");
    check_takeover(wake, first);
}

static void check_timer(int64_t wake)
{
    bool watched = false;
    for (int thread = 0; thread < ledger.thread_count; thread++)
        watched |= thread_awaits_descriptor(thread) && !thread_is_frozen(thread);
    if (watched)
        REQUIRE(virtual_timer_end() <= wake, "the descriptor's watcher will not wake for the head");
    if (ledger.was_read)
        return;
    bool exact = kernel.most_rearms_unfired < 32 && ledger.dispatches == 0 && ledger.highest == 0 &&
                 !(ledger.options.flags & DELAYQ_LAZY_REARM);
    /* `slack` may no longer apply to an item that is due. */
    exact &= ledger.options.slack == 0 || first_entry(NULL)->deadline > queue_now();
    if (wake <= kernel.monotonic)
        REQUIRE(kernel.readable, "an item is due, and the descriptor is not readable");
    else if (!exact)
        REQUIRE(kernel.readable || virtual_timer_end() <= wake, "the timer is armed too late");
    else
        REQUIRE(!kernel.readable && virtual_timer_end() == wake, "the timer is not the head's");
}

void check_all_asleep(void)
{
    int64_t wake = is_finished() ? 0 : wake_for(first_entry(NULL)->deadline);
    check_places();
    check_sleepers(wake);
    if (kernel.timer_exists)
        check_timer(wake);
}
