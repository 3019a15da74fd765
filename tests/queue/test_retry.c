/* delayq_finish and delayq_retry, and what was asked before them. test_cancel.c has the waits. */
#include "queue/lock.h"
#include "support/blocked.h"

#include <delayq/private.h>
#include <sched.h>

#define GONE INT64_MIN
#define RETRY_DELAY 20
#define PERIOD 40

/* A new queue at time 0, with one item that is held. */
static struct delayq_item hold_one(void)
{
    struct delayq_item item;
    REMAKE_MANUAL(.flags = DELAYQ_HOLD, .capacity = 1);
    offer_at(0, 1);
    assert_ok(delayq_take(queue, &item));
    return item;
}

/* The deadline of an item that is not held. */
static int64_t fate_of(delayq_id id)
{
    return state_of(id) == -ENOENT ? GONE : deadline_of(id);
}

/* A call is a letter: reschedule to 5, 50 or never; hasten to 10, 30 or 60; and four more. */
static const char all_calls[] = "rRNhHLpxcz";

static int ask(char call, const struct delayq_item *item)
{
    switch (call) {
    case 'r':
    case 'R':
    case 'N':
        return delayq_reschedule(queue, item->id,
                                 call == 'r'   ? 5
                                 : call == 'R' ? 50
                                               : DELAYQ_NEVER);
    case 'h':
    case 'H':
    case 'L':
        return delayq_hasten(queue, item->id, call == 'h' ? 10 : call == 'H' ? 30 : 60);
    case 'p':
        return (int)delayq_repeat(queue, item, PERIOD, NULL);
    case 'x':
        delayq_cancel(queue, item->id, NULL, 0, NULL);
        break;
    case 'c':
        delayq_clear(queue, NULL, NULL);
        break;
    default:
        delayq_close(queue);
    }
    return -1;
}

static const struct row {
    const char *meanwhile;
    int result; /* Of a retry. */
    int64_t fate;
} table[] = {
    {"", 0, RETRY_DELAY},
    {"r", 0, 5},
    {"R", 0, 50},
    {"N", 0, DELAYQ_NEVER},
    {"p", 0, PERIOD},
    {"h", 0, 10},
    {"H", 0, RETRY_DELAY},
    {"LhH", 0, 10},
    {"hR", 0, 50},
    {"RH", 0, 30},
    {"Lp", 0, RETRY_DELAY},
    {"x", -ECANCELED, GONE},
    {"Rx", -ECANCELED, GONE},
    {"zxc", -ECANCELED, GONE},
    {"z", -ESHUTDOWN, GONE},
    {"Rz", -ESHUTDOWN, GONE},
    {"cz", -ESHUTDOWN, GONE},
    {"zc", -ESHUTDOWN, GONE},
    {"c", -ECANCELED, GONE},
    {"hc", -ECANCELED, GONE},
};

static delayq_id hold_one_through(const char *calls)
{
    struct delayq_item item = hold_one();
    for (; *calls; calls++)
        ask(*calls, &item);
    return item.id;
}

TEST_TWICE(each_cell_of_the_table_holds, for_finish, for_retry)
{
    for (const struct row *row = table; row < table + COUNT_OF(table); row++) {
        delayq_id id = hold_one_through(row->meanwhile);
        int state = state_of(id);
        int result = variant == 1 ? 0 : delayq_retry(queue, id, RETRY_DELAY);
        if (variant == 1 || result < 0) {
            assert_equal(state_of(id), state);
            assert_ok(delayq_finish(queue, id));
        }
        if (variant == 1 ? fate_of(id) != GONE : result != row->result || fate_of(id) != row->fate)
            fail_msg("after \"%s\"", row->meanwhile);
        assert_equal(stats().held, 0);
    }
}

/* That is how the C++ header retries, as its hold lasts until the end of a scope. */
TEST(a_planned_retry_and_a_done_follow_the_same_table)
{
    assert_equal(delayq_plan_retry_(NULL, 1, 0), -EINVAL);
    for (const struct row *row = table; row < table + COUNT_OF(table); row++) {
        delayq_id id = hold_one_through(row->meanwhile);
        assert_equal(delayq_plan_retry_(queue, id, RETRY_DELAY),
                     row->result == -ECANCELED ? -ENOENT : row->result);
        if (row->result < 0)
            continue;
        assert_equal(delayq_done(queue, id), 1);
        assert_equal(fate_of(id), row->fate);
    }
}

/* Only a held item can be repeated, so here a reschedule stands for a repeat that set a time. */
static int64_t fate_if_asked_afterwards(const char *calls, int64_t delay, const bool *accepted)
{
    struct delayq_item item = hold_one();
    assert_ok(delayq_retry(queue, item.id, delay));
    bool has_time = false;
    for (int i = 0; calls[i]; i++) {
        if (calls[i] != 'p')
            assert_equal(ask(calls[i], &item) == 0, accepted[i]);
        else if (!has_time)
            assert_equal(delayq_reschedule(queue, item.id, PERIOD) == 0, accepted[i]);
        has_time |= accepted[i];
    }
    return delay == DELAYQ_NEVER && !has_time ? GONE : fate_of(item.id);
}

static void compare_with_afterwards(const char *calls)
{
    struct delayq_item item = hold_one();
    bool accepted[8] = {false};
    for (int i = 0; calls[i]; i++)
        accepted[i] = ask(calls[i], &item) == 0;
    bool refused = variant == 1 && delayq_retry(queue, item.id, RETRY_DELAY) < 0;
    if (variant == 2) {
        int again = delayq_done(queue, item.id);
        assert_equal(again, fate_of(item.id) != GONE);
    }
    if (refused)
        assert_ok(delayq_finish(queue, item.id));
    int64_t fate = fate_of(item.id);
    int64_t expected =
        fate_if_asked_afterwards(calls, variant == 1 ? RETRY_DELAY : DELAYQ_NEVER, accepted);
    /* The retry itself comes after the close. */
    if (fate != (variant == 1 && strchr(calls, 'z') ? GONE : expected))
        fail_msg("after \"%s\"", calls);
}

TEST_TWICE(what_is_asked_during_a_hold_acts_as_if_it_came_just_after, a_retry, a_done)
{
    const int base = COUNT_OF(all_calls) - 1;
    for (int length = 0, count = 1; length <= 4; length++, count *= base) {
        for (int number = 0; number < count; number++) {
            char calls[8] = "";
            for (int i = 0, rest = number; i < length; i++, rest /= base)
                calls[i] = all_calls[rest % base];
            compare_with_afterwards(calls);
        }
    }
}

static void assert_not_held(delayq_id id)
{
    assert_equal(delayq_finish(queue, id), -ENOENT);
    assert_equal(delayq_retry(queue, id, 0), -ENOENT);
}

TEST(both_fail_for_what_is_not_held)
{
    assert_not_held(offer_at(0, 1));
    assert_delivers(1);
    delayq_id id = hold_one().id;
    assert_ok(delayq_retry(queue, id, 5));
    assert_not_held(id);
    assert_not_held(0);
    delayq_close(queue);
    assert_not_held(id);
    assert_equal(deadline_of(id), 5);
    assert_ok(delayq_remove(queue, id, NULL));
    assert_not_held(id);
}

TEST(a_retry_counts_from_its_call_and_saturates)
{
    delayq_id id = hold_one().id;
    advance(100);
    assert_ok(delayq_retry(queue, id, -1));
    assert_equal(deadline_of(id), 99);
    assert_delivers(1);
    assert_ok(delayq_retry(queue, id, INT64_MAX - 1));
    assert_equal(deadline_of(id), DELAYQ_NEVER);
}

TEST(a_retry_wakes_a_taker_and_a_finish_ends_its_wait_in_a_closed_queue)
{
    delayq_id id = hold_one().id;
    struct taker takers[2] = {{0}};
    start_taker(&takers[0]);
    assert_ok(delayq_retry(queue, id, 0));
    assert_equal(join_taker(&takers[0]), 1);
    assert_ok(delayq_reschedule(queue, id, 0));
    delayq_close(queue);
    start_taker(&takers[1]);
    assert_ok(delayq_finish(queue, id));
    assert_equal(join_taker(&takers[1]), -ESHUTDOWN);
}

static atomic_int contender;

void __real_dq_lock_contend(struct lock *lock, enum caller caller);
void __wrap_dq_lock_contend(struct lock *lock, enum caller caller)
{
    contender = (int)caller;
    __real_dq_lock_contend(lock, caller);
}

static int end_the_job(struct blocked *worker)
{
    if (variant == 0)
        return delayq_finish(queue, worker->item.id);
    if (variant == 1)
        return delayq_retry(queue, worker->item.id, 0);
    return variant == 2 ? delayq_done(queue, worker->item.id)
                        : (int)delayq_repeat(queue, &worker->item, 1, NULL);
}

/* What the lock does for a consumer is the interleaving search's subject. */
TEST(no_call_that_ends_a_job_waits_behind_all_the_producers)
{
    for (variant = 0; variant < 4; variant++) {
        struct blocked worker = {.item = hold_one()};
        contender = -1;
        delayq_lock(queue);
        start_blocked(&worker, end_the_job);
        AWAIT(contender >= 0);
        delayq_unlock(queue);
        assert_ok(join_blocked(&worker));
        assert_equal(contender, CONSUMER);
    }
}

enum {
    JOBS = 2000
};

static struct job {
    delayq_id id;
    int runs; /* Not atomic, so that ThreadSanitizer checks each handover. */
    atomic_int owners;
} jobs[JOBS];

static void own(const struct delayq_item *item, void *arg)
{
    (void)arg;
    struct job *job = item->data;
    job->runs = -1;
    job->owners++;
}

/* The header's worker, with jobs that fail twice. */
static void *work(void *unused)
{
    struct delayq_item item;
    while (delayq_take(queue, &item) == 0) {
        struct job *job = item.data;
        if (job->id % 64 == 0)
            sched_yield();
        if (++job->runs == 3 || delayq_retry(queue, item.id, 0) < 0) {
            if (delayq_finish(queue, item.id) == 0)
                own(&item, NULL);
        }
    }
    return unused;
}

static void *meddle(void *arg)
{
    uint64_t seed = (uintptr_t)arg;
    for (int i = 0; i < JOBS / 4; i++) {
        struct delayq_item item;
        if (delayq_peek(queue, &item) < 0)
            break;
        if (i % 4 == 0)
            sched_yield();
        int call = (int)random_below(&seed, 5);
        if (call == 0)
            delayq_reschedule(queue, item.id, 0);
        else if (call == 1 ? delayq_remove(queue, item.id, &item) == 0
                           : delayq_cancel(queue, item.id, &item, call == 2 ? 0 : DELAYQ_NEVER,
                                           NULL) == 0)
            own(&item, NULL);
    }
    return NULL;
}

TEST_TWICE(with_many_threads_every_job_ends_exactly_once, by_flush, by_close_and_clear)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    pthread_t threads[8];
    delayq_lock(queue);
    for (int i = 0; i < JOBS; i++) {
        jobs[i] = (struct job){0};
        assert_ok(delayq_offer(queue, 0, &jobs[i], &jobs[i].id));
    }
    for (int i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread(i < 4 ? work : meddle, data_of(i));
    delayq_unlock(queue);
    if (variant == 1)
        assert_ok(delayq_flush(queue, DELAYQ_NEVER, PATIENCE, NULL));
    else
        AWAIT(stats().delivered >= JOBS / 4);
    delayq_close(queue);
    size_t cleared = delayq_clear(queue, own, NULL);
    assert_true(variant == 2 || cleared == 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
    for (int i = 0; i < JOBS; i++)
        assert_equal(jobs[i].owners, 1);
}
