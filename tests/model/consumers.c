/* The steps that deliver items: take, poll and dispatch, whose callbacks meddle. And flush. */
#include "run.h"

#include "support/virtual.h"

#define MOST_AT_ONCE 40

bool is_finished(void)
{
    if (!run.closed || list_deadline(0) != DELAYQ_NEVER)
        return false;
    for (int i = 0; i < list.held_count; i++)
        if (list.held[i]->item.deadline != DELAYQ_NEVER)
            return false;
    return true;
}

/* The head, which must be due, goes to a consumer. */
static struct record *deliver(const struct delayq_item *item)
{
    struct record *record = list.pending[0];
    EXPECT(is_item_of(item, record));
    note_delivery(record->item.deadline);
    record->delivered_at = now();
    record->only_hastened = true;
    list_set(record, has_flag(DELAYQ_HOLD) ? DELAYQ_HELD : GONE, DELAYQ_NEVER);
    return record;
}

static int take_or_poll(int max, bool polls)
{
    struct delayq_item items[MOST_AT_ONCE] = {{0}};
    int expected = is_finished() ? -ESHUTDOWN : 0;
    kernel.edge &= run.dispatching > 0;
    int result = polls ? delayq_poll(run.queue, items, (size_t)max)
                       : delayq_take_many(run.queue, items, (size_t)max, 0, NULL);
    for (; expected < max && list_deadline(0) <= now(); expected++)
        deliver(&items[expected]);
    EXPECT(result == (expected == 0 && !polls ? -ETIMEDOUT : expected));
    if (!run.dispatching) {
        if (run.depth == 0 && expected == 0)
            kernel.most_rearms_unfired = kernel.rearms_unfired;
        run.readiness_is_stale = false;
        EXPECT(!kernel.readable || run.depth > 0 ||
               (kernel.edge && (is_finished() || list_deadline(0) <= now())));
    }
    return expected;
}

struct round {
    int64_t began;
    uint64_t first_new_order;
    bool meddles;
    int passed;
};

static bool may_pass_head(const struct round *round)
{
    return list_deadline(0) <= round->began && list.pending[0]->order < round->first_new_order;
}

static void take_a_while(void)
{
    let_pass(next_byte() % 32);
}

static void on_due(const struct delayq_item *item, void *arg)
{
    void (*const steps[])(void) = {
        offer, offer,   reschedule, hasten, repeat,       remove_one,      cancel,
        done,  consume, dispatch,   look,   take_a_while, read_descriptor, flush,
    };
    struct round *round = arg;
    round->passed++;
    EXPECT(may_pass_head(round));
    if (run.failure)
        return;
    struct record *record = deliver(item);
    record->in_callback = run.dispatching;
    int byte = round->meddles ? next_byte() : 0;
    if (byte & 1)
        move_to_after(record, next_delay(), byte & 2);
    if (byte & 12)
        end_hold(record);
    if (byte >= 252)
        clear();
    else if (byte >= 244)
        delayq_trim(run.queue);
    else if (byte >= 128)
        steps[(size_t)next_byte() % (sizeof(steps) / sizeof(*steps))]();
    if (record->in_callback == run.dispatching)
        record->in_callback = 0;
}

static int dispatch_up_to(int max, bool meddles)
{
    struct round round = {now(), list.next_order, meddles, 0};
    if (run.depth > 0) {
        EXPECT(delayq_dispatch(run.queue, (size_t)max, on_due, &round) == -EDEADLK);
        return 0;
    }
    bool finished = is_finished();
    kernel.edge = false;
    run.dispatching++;
    int result = delayq_dispatch(run.queue, (size_t)max, on_due, &round);
    run.dispatching--;
    EXPECT(result == (finished ? -ESHUTDOWN : round.passed));
    EXPECT(round.passed == max || (round.passed < max && !may_pass_head(&round)));
    run.readiness_is_stale = false;
    EXPECT(!kernel.readable || kernel.edge);
    EXPECT(!kernel.readable || meddles || is_finished() || list_deadline(0) <= now());
    return result;
}

int consume_up_to(int max)
{
    int byte = next_byte();
    max = max < MOST_AT_ONCE ? max : MOST_AT_ONCE;
    return byte < 80 && run.depth == 0 ? dispatch_up_to(max, false) : take_or_poll(max, byte % 2);
}

static int next_max(void)
{
    int byte = next_byte();
    return byte < 100 ? 1 : 1 + byte % MOST_AT_ONCE;
}

void consume(void)
{
    int max = next_max();
    take_or_poll(max, next_byte() % 3 != 0);
}

void dispatch(void)
{
    int max = next_max();
    dispatch_up_to(max, next_byte() >= 64);
}

/* No flush here has to wait: it has no timeout, or is not allowed to block. */
void flush(void)
{
    int64_t deadline = after(next_delay());
    int byte = next_byte();
    struct delayq_token token = {0};
    if (byte < 8)
        delayq_interrupt(run.queue, &token);
    bool would_hang = !may_block();
    for (int i = 0; i < list.held_count; i++)
        would_hang |= list.held[i]->in_callback > 0;
    bool is_flushed =
        list.held_count == 0 && (list_deadline(0) > deadline || list_deadline(0) == DELAYQ_NEVER);
    int64_t timeout = byte % 2 && (is_flushed || would_hang) ? DELAYQ_NEVER : 0;
    int expected = token.raised ? -EINTR : is_flushed ? 0 : timeout ? -EDEADLK : -ETIMEDOUT;
    EXPECT(delayq_flush(run.queue, deadline, timeout, &token) ==
           (has_flag(DELAYQ_HOLD) ? expected : -EINVAL));
}
