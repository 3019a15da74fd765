/* Each of the queue's clocks is the system's clock of that name. */
#include "support/check.h"

#include <sys/timerfd.h>
#include <time.h>

static const clockid_t system_clocks[] = {
    [DELAYQ_CLOCK_MONOTONIC] = CLOCK_MONOTONIC,
    [DELAYQ_CLOCK_BOOTTIME] = CLOCK_BOOTTIME,
    [DELAYQ_CLOCK_REALTIME] = CLOCK_REALTIME,
};

#define TEST_CLOCKS(name)                                                                          \
    TEST_VARIANT(name, monotonic, DELAYQ_CLOCK_MONOTONIC)                                          \
    TEST_VARIANT(name, boottime, DELAYQ_CLOCK_BOOTTIME)                                            \
    TEST_VARIANT(name, realtime, DELAYQ_CLOCK_REALTIME) static void name(void)

/* BOOTTIME equals MONOTONIC on a machine that has never been suspended, so this adds a day. */
int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = __real_clock_gettime(clock, time);
    if (clock == CLOCK_BOOTTIME)
        time->tv_sec += 86400;
    return result;
}

static clockid_t timer_clock;

int __real_timerfd_create(clockid_t clock, int flags);
int __wrap_timerfd_create(clockid_t clock, int flags)
{
    timer_clock = clock;
    return __real_timerfd_create(clock, flags);
}

static int64_t system_now(void)
{
    struct timespec now;
    assert_ok(clock_gettime(system_clocks[variant], &now));
    return DELAYQ_SEC(now.tv_sec) + now.tv_nsec;
}

TEST_CLOCKS(now_reads_the_systems_clock)
{
    REMAKE(.clock = (uint32_t)variant);
    int64_t before = system_now();
    int64_t now = delayq_now(queue);
    assert_in_range(now, before, system_now());
}

TEST_CLOCKS(a_delay_counts_from_the_systems_clock)
{
    REMAKE(.clock = (uint32_t)variant);
    delayq_id id;
    struct delayq_item item;
    int64_t before = system_now();
    assert_ok(delayq_offer(queue, 7, NULL, &id));
    assert_ok(delayq_get(queue, id, &item));
    assert_in_range(item.deadline - 7, before, system_now());
    before = system_now();
    assert_ok(delayq_reschedule(queue, id, 9));
    assert_ok(delayq_get(queue, id, &item));
    assert_in_range(item.deadline - 9, before, system_now());
}

TEST_CLOCKS(an_item_is_due_by_the_systems_clock)
{
    REMAKE(.clock = (uint32_t)variant);
    offer_at(system_now() + DELAYQ_SEC(3600), 3);
    offer_at(system_now(), 1);
    assert_delivers(1);
    struct delayq_item item;
    offer_at(system_now() + DELAYQ_MS(2), 2);
    assert_equal(delayq_take_many(queue, &item, 1, PATIENCE, NULL), 1);
    assert_equal(number_of(&item), 2);
    assert_true(system_now() >= item.deadline);
}

TEST_CLOCKS(a_timeout_runs_on_the_monotonic_clock)
{
    REMAKE(.clock = (uint32_t)variant);
    offer_at(system_now() + PATIENCE, 1);
    struct delayq_item item;
    int64_t start = monotonic();
    assert_equal(delayq_take_many(queue, &item, 1, DELAYQ_MS(2), NULL), -ETIMEDOUT);
    assert_true(monotonic() - start >= DELAYQ_MS(2));
}

TEST_CLOCKS(the_descriptor_runs_on_the_systems_clock)
{
    REMAKE(.clock = (uint32_t)variant);
    timer_clock = -1;
    assert_true(delayq_fd(queue) >= 0);
    assert_equal(timer_clock, system_clocks[variant]);
}
