/* Stages each cause of late items, and checks that the table in docs/guide/lateness.md names it. */
#include "support/check.h"

#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

enum cause {
    NOT_LATE,
    HELD_LOCK,
    NO_CPU,
    TOO_MUCH_SLACK,
    SLOW_CONSUMERS,
    UNEXPLAINED
};

/* Each stage makes one item about `stall` late, and reads `during` while that item is overdue. */
static int64_t stall;
static int64_t slack;
static struct delayq_stats during;

/* The bounds of the highest bucket that has a delivery. */
static void worst_lateness(int64_t *least, int64_t *most)
{
    uint64_t counts[DELAYQ_LATENESS_BUCKETS];
    delayq_get_lateness(queue, counts);
    int worst = DELAYQ_LATENESS_BUCKETS - 1;
    while (worst > 0 && counts[worst] == 0)
        worst--;
    *most = DELAYQ_US(1) << (2 * worst);
    *least = *most / 4;
}

/* The guide's table, but that exactly one of the first two rows may fit. */
static enum cause diagnose(void)
{
    int64_t least;
    int64_t most;
    worst_lateness(&least, &most);
    if (most < stall / 2)
        return NOT_LATE;
    uint64_t much = (uint64_t)stall / 2;
    bool locked = stats().lock_wait > much;
    bool overslept = stats().overslept > much;
    if (locked || overslept)
        return !overslept ? HELD_LOCK : !locked ? NO_CPU : UNEXPLAINED;
    if (during.waiting > 0 && during.overdue > (uint64_t)slack + much)
        return NO_CPU;
    if (least <= slack && during.waiting > 0 && during.overdue > 0)
        return TOO_MUCH_SLACK;
    return during.overdue > much && during.waiting == 0 ? SLOW_CONSUMERS : UNEXPLAINED;
}

/* A busy machine adds delays of its own, so a stage is tried again with a stall to dwarf them. */
static void expect(enum cause cause, void (*stage)(void))
{
    enum cause found = UNEXPLAINED;
    for (stall = DELAYQ_MS(60); found != cause && stall < PATIENCE / 2; stall *= 4) {
        slack = cause == TOO_MUCH_SLACK ? stall : 0;
        REMAKE(.slack = slack);
        during = stats();
        stage();
        found = diagnose();
    }
    assert_equal(found, cause);
}

static void sleep_until(int64_t time)
{
    int64_t left = time - monotonic();
    sleep_for(left > 0 ? left : 0);
}

/* Starts a taker that sleeps for an item, and returns the item's deadline. */
static int64_t await_item(struct taker *taker)
{
    int64_t deadline = monotonic() + stall / 2;
    offer_at(deadline, 1);
    start_taker(taker);
    return deadline;
}

static void nothing_wrong(void)
{
    struct taker taker = {0};
    await_item(&taker);
    assert_equal(join_taker(&taker), 1);
}

TEST(a_punctual_queue_shows_no_late_delivery)
{
    expect(NOT_LATE, nothing_wrong);
}

static void lock_out_a_sleeping_taker(void)
{
    struct taker taker = {0};
    int64_t deadline = await_item(&taker);
    delayq_lock(queue);
    sleep_until(deadline + stall);
    during = stats();
    delayq_unlock(queue);
    assert_equal(join_taker(&taker), 1);
}

TEST(a_lock_held_while_a_taker_wakes_shows_as_lock_wait)
{
    expect(HELD_LOCK, lock_out_a_sleeping_taker);
}

static void *dispatch(void *arg)
{
    return data_of(delayq_dispatch(queue, 1024, ignore_item, arg));
}

static void lock_out_an_event_loop(void)
{
    delayq_lock(queue);
    offer_at(monotonic(), 1);
    pthread_t loop = start_thread(dispatch, NULL);
    sleep_for(stall);
    during = stats();
    delayq_unlock(queue);
    assert_ptr_equal(join_thread(loop), data_of(1));
}

TEST(a_lock_held_while_a_loop_dispatches_shows_as_lock_wait)
{
    expect(HELD_LOCK, lock_out_an_event_loop);
}

static _Atomic int64_t frozen_until;
static atomic_bool frozen;

static void sleep_in_handler(int signal)
{
    (void)signal;
    frozen = true;
    sleep_until(frozen_until);
}

/* To the queue, a thread in a signal handler is one that the scheduler does not run. */
static void freeze(struct taker *taker, int64_t until)
{
    frozen = false;
    frozen_until = until;
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = sleep_in_handler}, NULL));
    pthread_kill(taker->thread, SIGUSR1);
    while (!frozen && monotonic() < until)
        sleep_for(DELAYQ_US(100));
}

/* Nothing is read meanwhile, so only the totals can tell. */
static void freeze_a_taker_over_its_deadline(void)
{
    struct taker taker = {0};
    freeze(&taker, await_item(&taker) + stall);
    assert_equal(join_taker(&taker), 1);
}

TEST(a_taker_that_gets_no_cpu_at_its_deadline_shows_as_overslept)
{
    expect(NO_CPU, freeze_a_taker_over_its_deadline);
}

static void freeze_an_idle_taker_over_an_offer(void)
{
    struct taker taker = {0};
    start_taker(&taker);
    freeze(&taker, monotonic() + stall);
    offer_at(monotonic(), 1);
    sleep_until(frozen_until - stall / 4);
    during = stats();
    assert_equal(join_taker(&taker), 1);
}

TEST(a_taker_that_gets_no_cpu_after_an_offer_shows_as_waiting_beyond_the_slack)
{
    expect(NO_CPU, freeze_an_idle_taker_over_an_offer);
}

/* A deadline just past a multiple of the slack waits for the next. */
static void round_a_wake_up_far(void)
{
    struct taker taker = {0};
    int64_t deadline = (monotonic() / slack + 2) * slack + 1;
    offer_at(deadline, 1);
    start_taker(&taker);
    sleep_until(deadline + slack / 2);
    during = stats();
    assert_equal(join_taker(&taker), 1);
}

TEST(too_much_slack_shows_as_a_taker_that_waits_beside_an_overdue_item)
{
    expect(TOO_MUCH_SLACK, round_a_wake_up_far);
}

static void handle_slowly(const struct delayq_item *item, void *arg)
{
    (void)arg;
    if (number_of(item) == 1) {
        sleep_for(stall);
        during = stats();
    }
}

static void run_a_slow_handler(void)
{
    int64_t deadline = monotonic() + (variant == 1 ? stall / 4 : 0);
    offer_at(deadline, 1);
    offer_at(deadline, 2);
    while (delayq_size(queue) > 0) {
        struct delayq_item item;
        if (variant == 2)
            assert_true(delayq_dispatch(queue, 1024, handle_slowly, NULL) >= 0);
        else if (delayq_take(queue, &item) == 0)
            handle_slowly(&item, NULL);
    }
}

TEST_TWICE(a_slow_handler_shows_as_an_overdue_item_with_nobody_waiting, in_a_taker, in_a_loop)
{
    expect(SLOW_CONSUMERS, run_a_slow_handler);
}

TEST(every_loop_on_a_queue_wakes_for_an_item_that_only_one_gets)
{
    int loops[4];
    for (int i = 0; i < COUNT_OF(loops); i++) {
        loops[i] = epoll_create1(EPOLL_CLOEXEC);
        struct epoll_event event = {.events = EPOLLIN};
        assert_ok(epoll_ctl(loops[i], EPOLL_CTL_ADD, delayq_fd(queue), &event));
    }
    offer_at(10, 1);
    advance(10);
    for (int i = 0; i < COUNT_OF(loops); i++)
        assert_true(is_readable(loops[i], PATIENCE));
    for (int i = 0; i < COUNT_OF(loops); i++) {
        assert_equal(delayq_dispatch(queue, 1024, ignore_item, NULL), i == 0);
        close(loops[i]);
    }
}

static void *take(void *arg)
{
    struct delayq_item item;
    delayq_take(queue, &item);
    return arg;
}

TEST(only_one_of_several_takers_wakes_for_an_item)
{
    pthread_t takers[4];
    offer_at(10, 1);
    for (int i = 0; i < COUNT_OF(takers); i++)
        takers[i] = start_thread(take, NULL);
    await_waiters(COUNT_OF(takers));
    advance(10);
    await_waiters(COUNT_OF(takers) - 1);
    sleep_for(DELAYQ_MS(20));
    assert_equal(stats().wakeups, 1);
    delayq_close(queue);
    for (int i = 0; i < COUNT_OF(takers); i++)
        join_thread(takers[i]);
}
