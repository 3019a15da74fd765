/* Each of the queue's allocations and system calls fails in turn, and nothing is lost. */
#include "support/check.h"
#include "support/faults.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static void grow_shrink_and_drain(void)
{
    enum {
        COUNT = 5000
    };
    int fd;
    INSIST(fd = delayq_fd(queue));
    for (int i = 1; i <= COUNT; i++) {
        delayq_id id = 0;
        while (failed(delayq_offer_at(queue, i, data_of(i), &id)))
            assert_true(id == 0 && stats().offered == (uint64_t)i - 1);
    }
    INSIST(delayq_reserve(queue, 100000));
    delayq_trim(queue);
    assert_true(is_readable(fd, PATIENCE));
    /* In batches, as each poll re-arms, and each re-arm makes for one more run. */
    for (int taken = 0; taken < COUNT;) {
        struct delayq_item items[COUNT / 10];
        assert_equal(delayq_poll(queue, items, COUNT_OF(items)), COUNT_OF(items));
        for (int i = 0; i < COUNT_OF(items); i++)
            assert_equal(number_of(&items[i]), ++taken);
    }
    INSIST(delayq_offer(queue, DELAYQ_US(30), data_of(1), NULL));
    delayq_trim(queue);
    struct delayq_item item;
    assert_ok(delayq_take(queue, &item));
    assert_equal(number_of(&item), 1);
    INSIST(poll_one());
    assert_false(is_readable(fd, 0));
}

TEST(the_queue_survives_every_failure)
{
    fail_each_call_in_turn(grow_shrink_and_drain, 0, EPERM);
}

/* On the wall clock, a taker makes a timerfd for each sleep. */
static void take_on_the_wall_clock(void)
{
    delayq *other;
    struct delayq_item item;
    INSIST(delayq_create(&other, &(struct delayq_options){.clock = DELAYQ_CLOCK_REALTIME}));
    INSIST(delayq_offer(other, DELAYQ_SEC(1000), NULL, NULL));
    assert_equal(delayq_take_many(other, &item, 1, DELAYQ_MS(5), NULL), -ETIMEDOUT);
    INSIST(delayq_offer(other, DELAYQ_MS(5), NULL, NULL));
    assert_ok(delayq_take(other, &item));
    delayq_destroy(other);
}

TEST(a_take_on_the_wall_clock_survives_every_failure)
{
    fail_each_call_in_turn(take_on_the_wall_clock, 0, EPERM);
}

static int next_number;

static void expect_next(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_equal(number_of(item), next_number++);
}

/* The survivors make trim give back pages from the middle, which later offers then use again. */
static void trim_around_survivors(void)
{
    enum {
        COUNT = 6000,
        SPACING = 2000
    };
    for (int round = 0; round < 2; round++) {
        for (int i = 1; i <= COUNT; i++) {
            INSIST(delayq_offer_at(queue, i, data_of(i), NULL));
            if (i % SPACING == 0)
                INSIST(delayq_offer(queue, DELAYQ_NEVER, NULL, NULL));
        }
        next_number = 1;
        assert_equal(delayq_dispatch(queue, SIZE_MAX, expect_next, NULL), COUNT);
        delayq_trim(queue);
    }
    assert_equal(delayq_clear(queue, NULL, NULL), 2 * COUNT / SPACING);
    delayq_trim(queue);
}

TEST(a_trim_around_long_lived_items_survives_every_failure)
{
    fail_each_call_in_turn(trim_around_survivors, 0, EPERM);
}

static void put_and_dispatch(void)
{
    enum {
        COUNT = 100
    };
    int fd;
    INSIST(fd = delayq_fd(queue));
    for (int i = 1; i <= COUNT; i++) {
        delayq_id id = 0;
        while (failed(delayq_put_at(queue, i, data_of(i), &id, DELAYQ_NEVER, NULL)))
            assert_true(id == 0 && delayq_size(queue) == (size_t)i - 1);
    }
    for (next_number = 1; next_number <= COUNT;) {
        INSIST(delayq_fd(queue));
        assert_true(is_readable(fd, PATIENCE));
        assert_equal(delayq_dispatch(queue, COUNT / 4, expect_next, NULL), COUNT / 4);
    }
    INSIST(delayq_dispatch(queue, 1, expect_next, NULL));
    assert_false(is_readable(fd, 0));
}

TEST(put_and_dispatch_survive_every_failure)
{
    fail_each_call_in_turn(put_and_dispatch, 0, EPERM);
}

static bool has_priority_inheritance(void)
{
    delayq *probe = NULL;
    int error = delayq_create(&probe, &(struct delayq_options){.flags = DELAYQ_PRIO_INHERIT});
    delayq_destroy(probe);
    return error != -ENOTSUP;
}

static void wait_for_an_item(void)
{
    INSIST(delayq_offer(queue, DELAYQ_US(200), data_of(1), NULL));
    struct delayq_item item;
    assert_ok(delayq_take(queue, &item));
    assert_equal(number_of(&item), 1);
}

TEST(a_queue_with_priority_inheritance_survives_every_failure)
{
    if (!has_priority_inheritance())
        skip_because("priority inheritance is not supported");
    fail_each_call_in_turn(wait_for_an_item, DELAYQ_PRIO_INHERIT, EPERM);
}

/* Items are held, in each state, while the store grows and is trimmed under them. */
static void hold_through_growth(void)
{
    delayq_id held[3];
    INSIST(delayq_fd(queue));
    for (int i = 0; i < COUNT_OF(held); i++) {
        INSIST(delayq_offer_at(queue, 0, data_of(i + 1), &held[i]));
        assert_equal(poll_one(), i + 1);
    }
    assert_ok(delayq_hasten_at(queue, held[1], 0));
    assert_equal(delayq_cancel(queue, held[2], NULL, DELAYQ_US(1), NULL), -EINPROGRESS);
    for (int i = 0; i < 5000; i++)
        INSIST(delayq_offer(queue, DELAYQ_NEVER, NULL, NULL));
    delayq_trim(queue);
    assert_equal(stats().held, 3);
    assert_ok(delayq_done(queue, held[0]));
    assert_equal(delayq_done(queue, held[1]), 1);
    assert_ok(delayq_done(queue, held[2]));
    assert_equal(poll_one(), 2);
    assert_equal(delayq_clear(queue, ignore_item, NULL), 5000);
    delayq_trim(queue);
    assert_ok(delayq_done(queue, held[1]));
    assert_equal(delayq_cancel(queue, held[1], NULL, 0, NULL), -ENOENT);
}

TEST(held_items_survive_every_failure)
{
    fail_each_call_in_turn(hold_through_growth, DELAYQ_HOLD, EPERM);
}

static void hold_again(const struct delayq_item *item, void *arg)
{
    (void)arg;
    assert_true(delayq_repeat(queue, item, 1, NULL) >= 0);
}

/* With no reserve, and at every size at which the store is about to grow. */
TEST(only_an_offer_allocates_in_a_queue_that_holds_items)
{
    enum {
        MOST = 300
    };
    delayq_id ids[MOST];
    for (int count = 1; count <= MOST; count++) {
        REMAKE_MANUAL(.flags = DELAYQ_HOLD);
        for (int i = 0; i < count; i++)
            ids[i] = offer_at(0, 1);
        delayq_trim(queue);
        faults.allocations = 0;
        assert_equal(delayq_dispatch(queue, SIZE_MAX, hold_again, NULL), count);
        for (int i = 0; i < count; i++)
            assert_ok(i % 2 ? delayq_done(queue, ids[i]) - 1 : delayq_retry(queue, ids[i], 1));
        assert_equal(delayq_flush(queue, 1, 1, NULL), -ETIMEDOUT);
        advance(1);
        for (int i = 0; i < count; i++)
            assert_ok(delayq_take(queue, &(struct delayq_item){0}));
        for (int i = 0; i < count; i++) {
            if (i % 2)
                assert_equal(delayq_cancel(queue, ids[i], NULL, 0, NULL), -EINPROGRESS);
            assert_ok(i % 3 ? delayq_done(queue, ids[i]) : delayq_finish(queue, ids[i]));
        }
        assert_equal(faults.allocations, 0);
        for (int i = 0; i < count; i++)
            offer_at(-i, 1);
        faults.allocations = 0;
        assert_equal(delayq_clear(queue, ignore_item, NULL), count);
        assert_equal(faults.allocations, 0);
    }
}

TEST(a_timer_that_cannot_be_armed_is_reported_and_tried_again)
{
    int fd = delayq_fd(queue);
    offer_at(5, 1);
    faults = (struct faults){.first = 1, .count = 1000, .error = EPERM};
    advance(5);
    assert_equal(delayq_fd(queue), -EPERM);
    faults = (struct faults){0};
    assert_equal(delayq_size(queue), 1);
    assert_true(is_readable(fd, PATIENCE));
    faults = (struct faults){.first = 1, .count = 1000, .error = EPERM};
    assert_equal(poll_one(), 1);
    assert_equal(poll_one(), -EPERM);
    assert_equal(delayq_dispatch(queue, 1, expect_next, NULL), -EPERM);
    faults = (struct faults){0};
}

/* Leaves an item due behind a timer that is armed for much later. */
static void fail_one_rearm(void)
{
    offer_at(delayq_now(queue) + DELAYQ_SEC(1000), 2);
    faults = (struct faults){.first = 1, .count = 1, .error = EPERM};
    offer_at(0, 1);
    assert_equal(faults.calls, 1);
    faults = (struct faults){0};
}

TEST(even_a_change_that_cannot_matter_retries_a_failed_rearm)
{
    REMAKE(.flags = DELAYQ_SINGLE_THREAD);
    int fd = delayq_fd(queue);
    fail_one_rearm();
    offer_at(DELAYQ_NEVER, 3);
    assert_true(is_readable(fd, PATIENCE));
}

TEST(no_call_allocates_within_reserved_room)
{
    enum {
        ROOM = 3000
    };
    assert_ok(delayq_reserve(queue, ROOM));
    faults.allocations = 0;
    for (int round = 0; round < 3; round++) {
        while (delayq_size(queue) < ROOM)
            assert_ok(delayq_reschedule(queue, offer_at(9, 1), round));
        assert_true(delayq_fd(queue) >= 0);
        while (poll_one() > 0)
            continue;
        advance(1);
    }
    assert_equal(faults.allocations, 0);
}

TEST(held_items_are_part_of_that_room)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    assert_ok(delayq_reserve(queue, 3000));
    faults.allocations = 0;
    for (int i = 0; i < 3000; i++) {
        offer_at(0, 1);
        assert_delivers(1);
    }
    assert_equal(faults.allocations, 0);
}

TEST(under_a_memory_limit_offers_fail_and_nothing_is_lost)
{
    char pages[32] = "";
    FILE *usage = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(pages, sizeof(pages), usage));
    fclose(usage);
    struct rlimit old;
    struct rlimit set;
    assert_ok(getrlimit(RLIMIT_AS, &old));
    rlim_t limit = (rlim_t)strtoull(pages, NULL, 10) * (rlim_t)getpagesize() + (8 << 20);
    assert_ok(setrlimit(RLIMIT_AS, &(struct rlimit){limit, old.rlim_max}));
    assert_ok(getrlimit(RLIMIT_AS, &set));
    if (set.rlim_cur != limit)
        skip_because("an emulator ignores memory limits");
    int count = 0;
    int error = 0;
    while (count < 1 << 20 && (error = delayq_offer(queue, 0, data_of(count + 1), NULL)) == 0)
        count++;
    int reserved = delayq_reserve(queue, 1 << 28);
    assert_ok(setrlimit(RLIMIT_AS, &old));
    assert_equal(error, -ENOMEM);
    assert_equal(reserved, -ENOMEM);
    for (int i = 1; i <= count; i++)
        assert_equal(poll_one(), i);
}
