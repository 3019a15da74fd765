/* Stages each incident of docs/guide/troubleshooting.md, and follows that page to its cause. */
#include "support/blocked.h"
#include "support/guide.h"

#include <delayq/timer.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* An item fires late */

enum cause {
    NOT_LATE,
    HELD_LOCK,
    NO_CPU,
    TOO_MUCH_SLACK,
    SLOW_CONSUMERS,
    OFFERED_LATE,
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

/* The page's list, but that exactly one of the first two causes may fit. */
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
    if (least <= slack)
        return TOO_MUCH_SLACK;
    return during.overdue > much && during.waiting == 0 ? SLOW_CONSUMERS : OFFERED_LATE;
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
    /* ThreadSanitizer holds back a signal that comes just before the thread sleeps. */
    for (; !frozen && monotonic() < until; sleep_for(DELAYQ_MS(1)))
        pthread_kill(taker->thread, SIGUSR1);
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

static void offer_a_deadline_that_has_passed(void)
{
    struct taker taker = {0};
    start_taker(&taker);
    during = stats();
    offer_at(monotonic() - stall, 1);
    assert_equal(join_taker(&taker), 1);
}

TEST(a_deadline_in_the_past_shows_as_lateness_with_no_other_sign)
{
    expect(OFFERED_LATE, offer_a_deadline_that_has_passed);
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

/* An item never fires */

TEST(a_deadline_from_another_clock_shows_as_pending_far_ahead)
{
    REMAKE();
    delayq_id id = offer_at(DELAYQ_SEC(1700000000), 1); /* A date in 2023. */
    assert_equal(poll_one(), 0);
    assert_true(deadline_of(id) - delayq_now(queue) > 365 * DELAYQ_SEC(86400));
    assert_equal(stats().overdue, 0);
}

TEST_TWICE(an_item_that_is_always_postponed_never_fires, by_reschedule, but_not_by_hasten)
{
    delayq_id id = offer_at(10, 1);
    for (int64_t last = 10; last < 100; last += 5) {
        advance(5);
        assert_ok((variant == 1 ? delayq_reschedule : delayq_hasten)(queue, id, 10));
        assert_equal(deadline_of(id), variant == 1 ? last + 5 : 10);
    }
    assert_equal(poll_one(), variant == 2);
}

TEST(a_consumer_that_has_gone_shows_as_an_overdue_item_with_nobody_waiting)
{
    struct taker taker = {0};
    offer_at(10, 1);
    delayq_id id = offer_at(20, 2);
    start_taker(&taker);
    assert_equal(stats().waiting, 1);
    advance(100);
    assert_equal(join_taker(&taker), 1);
    assert_equal(state_of(id), DELAYQ_PENDING);
    assert_equal(stats().overdue, 80);
    assert_equal(stats().waiting, 0);
}

TEST(an_offer_that_found_no_room_shows_as_full)
{
    REMAKE_MANUAL(.capacity = 1);
    offer_at(10, 1);
    delayq_id id = 0;
    assert_equal(delayq_offer(queue, 0, NULL, &id), -ENOSPC);
    assert_equal(state_of(id), -ENOENT);
    assert_equal(stats().full, 1);
}

/* An item is stuck in a worker */

static void copy_item(const struct delayq_item *item, void *copy)
{
    *(struct delayq_item *)copy = *item;
}

static void *skip_finish_for_item_2(void *arg)
{
    for (struct delayq_item item; delayq_take(queue, &item) == 0;)
        if (number_of(&item) != 2)
            delayq_finish(queue, item.id);
    return arg;
}

TEST(a_skipped_finish_shows_as_a_hold_that_ages_while_every_worker_waits)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    for (int number = 1; number <= 3; number++)
        offer_at(0, number);
    pthread_t worker = start_thread(skip_finish_for_item_2, NULL);
    await_waiters(1);
    for (int hours = 1; hours <= 2; hours++) {
        advance(DELAYQ_SEC(3600));
        assert_equal(stats().longest_held, hours * DELAYQ_SEC(3600));
    }
    struct delayq_item stuck = {0};
    delayq_foreach_held(queue, copy_item, &stuck);
    assert_equal(number_of(&stuck), 2);
    delayq_close(queue);
    join_thread(worker);
}

static pthread_mutex_t job_lock = PTHREAD_MUTEX_INITIALIZER;

static int cancel_under_the_jobs_lock(struct blocked *call)
{
    pthread_mutex_lock(&job_lock);
    int result = delayq_cancel(queue, call->item.id, NULL, call->timeout, call->token);
    pthread_mutex_unlock(&job_lock);
    return result;
}

static int run_job_with_its_lock(struct blocked *call)
{
    pthread_mutex_lock(&job_lock);
    pthread_mutex_unlock(&job_lock);
    return delayq_finish(queue, call->item.id);
}

TEST(a_cancel_under_the_jobs_lock_shows_as_a_cancelled_hold_that_ages)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    struct delayq_token token = {0};
    struct blocked cancel = {.item.id = offer_at(0, 1), .token = &token};
    struct blocked job = {.item = cancel.item};
    assert_equal(poll_one(), 1);
    start_blocked(&cancel, cancel_under_the_jobs_lock);
    AWAIT(state_of(job.item.id) == DELAYQ_HELD_CANCELLED);
    start_blocked(&job, run_job_with_its_lock);
    advance(100);
    assert_equal(stats().longest_held, 100);
    delayq_interrupt(queue, &token);
    assert_equal(join_blocked(&cancel), -EINPROGRESS);
    assert_ok(join_blocked(&job));
}

static void hang_for_an_hour(struct delayq_timer *timer, void *stuck)
{
    (void)timer;
    advance(DELAYQ_SEC(3600));
    during = stats();
    delayq_foreach_held(queue, copy_item, stuck);
}

TEST(a_stuck_timer_shows_as_a_hold_that_ages)
{
    delayq_destroy(queue);
    assert_ok(delayq_create_timers(&queue, &(struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL}));
    struct delayq_timer timer;
    struct delayq_item stuck = {0};
    assert_ok(delayq_timer_init(&timer, queue, hang_for_an_hour, &stuck));
    assert_ok(delayq_timer_start(&timer, 0, 0));
    assert_equal(stats().pending, 1);
    assert_equal(delayq_dispatch(queue, 1, NULL, NULL), 1);
    assert_equal(during.longest_held, DELAYQ_SEC(3600));
    assert_ptr_equal(stuck.data, &timer);
    assert_ok(delayq_timer_close(&timer));
}

/* The page's code */

/* The page's job is one int. */
static delayq_id offer_job(int64_t deadline, int tenant)
{
    int *job = malloc(sizeof(*job));
    assert_non_null(job);
    *job = tenant;
    delayq_id id = 0;
    assert_ok(delayq_offer_at(queue, deadline, job, &id));
    return id;
}

TEST(dropping_a_tenant_ends_its_pending_and_running_jobs_and_no_others)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    offer_job(0, 1);
    offer_job(0, 1);
    offer_job(0, 2);
    delayq_id dropped = offer_job(10, 1);
    delayq_id kept = offer_job(10, 2);
    struct delayq_item running[3];
    assert_equal(delayq_poll(queue, running, 3), 3);
    assert_ok(delayq_reschedule(queue, running[0].id, 10)); /* Just before the drop. */
    for (int i = 0; i < 2; i++) {
        assert_equal(drop_tenant(queue, 1), 2 - i);
        assert_equal(delayq_retry(queue, running[i].id, 10), -ECANCELED);
        assert_ok(delayq_finish(queue, running[i].id));
        free(running[i].data);
    }
    assert_equal(drop_tenant(queue, 1), 0);
    assert_equal(state_of(dropped), -ENOENT);
    assert_equal(state_of(kept), DELAYQ_PENDING);
    assert_ok(delayq_retry(queue, running[2].id, 10));
    assert_equal(drop_tenant(queue, 2), 0);
    assert_equal(delayq_size(queue), 0);
}

TEST(the_exporter_gives_seconds_and_a_cumulative_histogram)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    offer_at(-DELAYQ_SEC(1000), 1);
    offer_at(-DELAYQ_MS(3), 2);
    offer_at(0, 3);
    offer_at(5, 4);
    assert_delivers(1, 2, 3);
    advance(7);
    char text[4096] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    write_metrics(out, "q", queue);
    assert_ok(fclose(out));
    static const char *const expected[] = {
        "\nq_pending 1\n",
        "\nq_held 3\n",
        "\nq_overdue_seconds 2e-9\n",
        "\nq_longest_held_seconds 7e-9\n",
        "{le=\"1e-6\"} 1\n",
        "{le=\"1024e-6\"} 1\n",
        "{le=\"4096e-6\"} 2\n",
        "{le=\"268435456e-6\"} 2\n",
        "{le=\"+Inf\"} 3\n",
        "_sum 1000003000000e-9\nq_lateness_seconds_count 3\n",
    };
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_non_null(strstr(text, expected[i]));
}
