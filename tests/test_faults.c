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
    for (int i = 1; i <= COUNT; i++)
        assert_equal(poll_one(), i);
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
    fail_each_call_in_turn(grow_shrink_and_drain, 0);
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
