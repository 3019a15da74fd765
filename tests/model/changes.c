/* The steps that add, move and take out one item. */
#include "run.h"

/* What an offer gives. */
static int admit(void)
{
    if (run.closed)
        return -ESHUTDOWN;
    if (run.walking)
        return -EBUSY;
    if (list.count + list.held_count != (int)run.options.capacity || run.options.capacity == 0)
        return 0;
    run.stats.full++;
    return -ENOSPC;
}

static void make_pending(struct record *record, int64_t deadline)
{
    list_set(record, DELAYQ_PENDING, deadline);
    run.stats.offered++;
    if (list.count + list.held_count > (int)run.stats.peak)
        run.stats.peak++;
}

static struct record *add_unless(int error, struct record *record, int64_t deadline)
{
    EXPECT((record->item.id == 0) == (error < 0));
    if (error < 0)
        return NULL;
    make_pending(record, deadline);
    return record;
}

/* The deadline that goes with a delay. Extreme ones stand as they are, for the calls by deadline.
 */
static int64_t deadline_for(int64_t delay, bool absolute)
{
    return absolute && (delay < -DELAYQ_SEC(1) || delay > DELAYQ_SEC(1)) ? delay : after(delay);
}

/* No put here has to wait: it has no timeout, or is not allowed to block. */
static struct record *put(struct record *record, int64_t time, bool absolute, int64_t deadline)
{
    int byte = next_byte();
    struct delayq_token token = {0};
    if (byte < 4)
        delayq_interrupt(run.queue, &token);
    int expected = token.raised ? -EINTR : admit();
    int64_t timeout = byte % 2 && (expected != -ENOSPC || !may_block()) ? DELAYQ_NEVER : 0;
    if (expected == -ENOSPC)
        expected = timeout ? -EDEADLK : -ETIMEDOUT;
    EXPECT((absolute ? delayq_put_at : delayq_put)(run.queue, time, record, &record->item.id,
                                                   timeout, &token) == expected);
    return add_unless(expected, record, deadline);
}

struct record *offer_after(int64_t delay)
{
    struct record *record = list_new_record();
    if (!record)
        return NULL;
    int byte = next_byte();
    bool absolute = byte % 2;
    int64_t deadline = deadline_for(delay, absolute);
    int64_t time = absolute ? deadline : delay;
    if (byte >= 208)
        return put(record, time, absolute, deadline);
    int expected = admit();
    EXPECT((absolute ? delayq_offer_at : delayq_offer)(run.queue, time, record, &record->item.id) ==
           expected);
    return add_unless(expected, record, deadline);
}

void offer(void)
{
    offer_after(next_delay());
}

/* What a call that sets an item's deadline gives. */
static int may_set(const struct record *record)
{
    if (record->state == GONE)
        return -ENOENT;
    if (record->state == DELAYQ_HELD_CANCELLED)
        return record->only_cleared && run.closed ? -ESHUTDOWN : -ENOENT;
    return run.closed ? -ESHUTDOWN : 0;
}

void move_to_after(struct record *record, int64_t delay, bool only_earlier)
{
    int (*const calls[2][2])(delayq *, delayq_id, int64_t) = {
        {delayq_reschedule, delayq_reschedule_at}, {delayq_hasten, delayq_hasten_at}};
    bool absolute = next_byte() % 2;
    int64_t deadline = deadline_for(delay, absolute);
    EXPECT(calls[only_earlier][absolute](run.queue, record->item.id, absolute ? deadline : delay) ==
           may_set(record));
    bool stays = only_earlier && record->state != DELAYQ_HELD && deadline >= record->item.deadline;
    if (may_set(record) == 0 && !only_earlier)
        record->only_hastened = false;
    if (may_set(record) == 0 && !stays)
        list_set(record, is_held(record) ? DELAYQ_HELD_AGAIN : DELAYQ_PENDING, deadline);
}

void reschedule(void)
{
    struct record *record = next_record();
    move_to_after(record, next_delay(), false);
}

void hasten(void)
{
    struct record *record = next_record();
    move_to_after(record, next_delay(), true);
}

static void repeat_held(struct record *record, int64_t last, int64_t period, int64_t next,
                        int64_t skipped)
{
    struct delayq_item item = {record, record->item.id, last};
    delayq_id id = 0;
    int error = is_held(record) ? may_set(record) : -ENOENT;
    int64_t result = delayq_repeat(run.queue, &item, period, &id);
    EXPECT(error < 0 ? result == error && id == 0 : result >= 0 && id == item.id);
    if (error == 0 && record->state == DELAYQ_HELD) {
        EXPECT(result == skipped);
        record->only_hastened = false;
        list_set(record, DELAYQ_HELD_AGAIN, next);
    }
}

void repeat(void)
{
    int64_t period = 1 + next_byte() % 64;
    int64_t last = after(20 - next_byte());
    int64_t next = last;
    int64_t skipped = -1;
    do {
        next = next > INT64_MAX - period ? INT64_MAX : next + period;
        skipped++;
    } while (next <= now());
    if (has_flag(DELAYQ_HOLD)) {
        repeat_held(next_record(), last, period, next, skipped);
        return;
    }
    struct record *record = list_new_record();
    if (!record)
        return;
    const struct record *old = next_record();
    int error = old->state == DELAYQ_PENDING && !run.walking ? -EEXIST : admit();
    struct delayq_item item = {record, old->item.id, last};
    EXPECT(delayq_repeat(run.queue, &item, period, &record->item.id) == (error ? error : skipped));
    add_unless(error, record, next);
}

static void expect_removal(int result, const struct delayq_item *item, struct record *record)
{
    EXPECT(result == (record->state == GONE ? -ENOENT : is_held(record) ? -EBUSY : 0));
    if (record->state == DELAYQ_PENDING) {
        EXPECT(is_item_of(item, record));
        list_set(record, GONE, 0);
        run.stats.removed++;
    }
}

void take_out(struct record *record)
{
    struct delayq_item item = {0};
    expect_removal(delayq_remove(run.queue, record->item.id, &item), &item, record);
}

void remove_one(void)
{
    take_out(next_record());
}

/* No cancel here has to wait: it has no timeout, has a raised token, or is not allowed to block. */
void cancel(void)
{
    struct record *record = next_record();
    int64_t timeout = next_byte() % 2 ? DELAYQ_NEVER : 0;
    struct delayq_token token = {0};
    if (timeout && may_block())
        delayq_interrupt(run.queue, &token);
    struct delayq_item item = {0};
    int result = delayq_cancel(run.queue, record->item.id, &item, timeout, &token);
    if (!has_flag(DELAYQ_HOLD)) {
        EXPECT(result == -EINVAL);
    } else if (!is_held(record)) {
        expect_removal(result, &item, record);
    } else if (timeout && !may_block()) {
        EXPECT(result == -EDEADLK);
    } else {
        EXPECT(result == -EINPROGRESS);
        record->only_cleared = false;
        list_set(record, DELAYQ_HELD_CANCELLED, DELAYQ_NEVER);
    }
}

/* Returns whether the item is to be pending again. */
static bool retry(struct record *record)
{
    int64_t delay = next_delay();
    int error = is_held(record) ? may_set(record) : -ENOENT;
    EXPECT(delayq_retry(run.queue, record->item.id, delay) ==
           (is_held(record) && error == -ENOENT ? -ECANCELED : error));
    if (error == 0 && record->only_hastened && after(delay) < record->item.deadline)
        record->item.deadline = after(delay);
    return error == 0;
}

void end_hold(struct record *record)
{
    int byte = next_byte();
    bool again = false;
    if (byte < 140) {
        again = record->state == DELAYQ_HELD_AGAIN;
        EXPECT(delayq_done(run.queue, record->item.id) == (is_held(record) ? again : -ENOENT));
    } else if (byte >= 176 && retry(record)) {
        again = true;
    } else {
        EXPECT(delayq_finish(run.queue, record->item.id) == (is_held(record) ? 0 : -ENOENT));
    }
    record->in_callback = 0;
    if (again) {
        make_pending(record, record->item.deadline);
        /* A walk in progress may or may not come to it. */
        record->last_walk = -run.walks;
    } else if (is_held(record)) {
        list_set(record, GONE, 0);
    }
}

void done(void)
{
    end_hold(next_record());
}
