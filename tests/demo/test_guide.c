/* Runs the guide's C blocks, and checks what it says of them. The sanitizers check their frees. */
#include "support/check.h"
#include "support/guide.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* As the guide defines it. */
struct connection {
    int fd;
    delayq_id timer;
};

static struct delayq_item take_now(void)
{
    struct delayq_item item;
    assert_equal(delayq_poll(queue, &item, 1), 1);
    return item;
}

TEST(the_guides_own_test_passes)
{
    test_timeout();
}

TEST_TWICE(a_loop_ends_the_sessions_and_stops_when_the_queue_is_finished, your_own, the_librarys)
{
    assert_ok(open_session(queue, 1, NULL));
    assert_ok(open_session(queue, 2, NULL));
    delayq_close(queue);
    advance(DELAYQ_SEC(30));
    if (variant == 1) {
        assert_true(on_queue_readable(queue));
        assert_false(on_queue_readable(queue));
    } else {
        assert_ok(run_loop(queue, end_session));
    }
    assert_equal(stats().delivered, 2);
    assert_equal(open_session(queue, 3, NULL), -ESHUTDOWN);
}

TEST(a_session_expires_when_it_has_been_idle_for_thirty_seconds)
{
    delayq_id timeout;
    assert_ok(open_session(queue, 1, &timeout));
    advance(DELAYQ_SEC(20));
    assert_ok(touch_session(queue, timeout));
    advance(DELAYQ_SEC(30) - 1);
    assert_true(on_queue_readable(queue));
    assert_equal(delayq_size(queue), 1);
    advance(1);
    assert_true(on_queue_readable(queue));
    assert_equal(touch_session(queue, timeout), -ENOENT);
}

TEST(a_log_out_frees_only_what_it_got)
{
    delayq_id timeout;
    assert_ok(open_session(queue, 1, &timeout));
    advance(DELAYQ_SEC(30));
    struct delayq_item item = take_now();
    log_out(queue, timeout);
    end_session(&item, NULL);
    assert_ok(open_session(queue, 2, &timeout));
    log_out(queue, timeout);
    assert_equal(stats().removed, 1);
}

static void *free_from_owner(void *connection)
{
    return data_of(free_connection(queue, connection));
}

/* Returns a connection whose idle timer has just been delivered. */
static struct connection *idle_connection(int ends[2], struct delayq_item *item)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    struct connection *connection = malloc(sizeof(*connection));
    if (!connection)
        abort();
    connection->fd = ends[0];
    assert_ok(delayq_offer(queue, 0, connection, &connection->timer));
    *item = take_now();
    return connection;
}

TEST(a_connection_that_spoke_as_its_timeout_was_delivered_is_spared)
{
    int ends[2];
    struct delayq_item item;
    struct connection *connection = idle_connection(ends, &item);
    assert_ok(delayq_reschedule(queue, item.id, 10));
    on_idle(&item, queue);
    assert_false(is_readable(ends[0], 0));

    advance(10);
    item = take_now();
    on_idle(&item, queue);
    assert_true(is_readable(ends[0], 0));
    assert_equal(delayq_reschedule(queue, item.id, 10), -ENOENT);
    assert_ok(free_connection(queue, connection));
    close(ends[0]);
    close(ends[1]);
}

TEST(the_owner_waits_for_the_handler)
{
    int ends[2];
    struct delayq_item item;
    pthread_t owner = start_thread(free_from_owner, idle_connection(ends, &item));
    for (int64_t end = monotonic() + PATIENCE; state_of(item.id) != DELAYQ_HELD_CANCELLED;) {
        assert_true(monotonic() < end);
        sleep_for(DELAYQ_US(100));
    }
    assert_equal(((struct connection *)item.data)->fd, ends[0]);
    on_idle(&item, queue);
    assert_null(join_thread(owner));
    close(ends[0]);
    close(ends[1]);
}

TEST(a_retry_backs_off_unless_it_was_hastened_or_cancelled)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id id = offer_at(0, 1);
    struct delayq_item item = take_now();
    assert_equal(retry(queue, &item, 100), 0);
    advance(99);
    assert_equal(poll_one(), 0);
    advance(1);

    item = take_now();
    assert_ok(delayq_hasten(queue, id, 0));
    assert_equal(retry(queue, &item, 100), 0);

    item = take_now();
    assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    assert_equal(retry(queue, &item, 100), -ENOENT);
}

TEST_TWICE(a_retry_tells_a_shutdown_from_a_cancel, after_a_close, after_a_close_and_a_clear)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    offer_at(0, 1);
    offer_at(0, 2);
    struct delayq_item wanted = take_now();
    struct delayq_item cancelled = take_now();
    assert_equal(delayq_cancel(queue, cancelled.id, NULL, 0, NULL), -EINPROGRESS);
    delayq_close(queue);
    if (variant == 2)
        delayq_clear(queue, NULL, NULL);
    assert_equal(retry(queue, &wanted, 100), -ESHUTDOWN);
    assert_equal(retry(queue, &cancelled, 100), -ENOENT);
    assert_equal(stats().held, 0);
}

TEST(the_back_off_doubles_up_to_its_cap)
{
    assert_equal(backoff(3, 0), DELAYQ_SEC(8));
    for (int attempt = 6; attempt < 100; attempt++)
        assert_in_range(backoff(attempt, UINT64_MAX / (uint64_t)attempt), DELAYQ_SEC(30),
                        DELAYQ_SEC(60));
}

static void *submit_second(void *arg)
{
    (void)arg;
    int error;
    do
        error = submit(queue, data_of(2));
    while (error == -ETIMEDOUT);
    return data_of(error);
}

TEST(a_producer_waits_for_room)
{
    REMAKE_MANUAL(.capacity = 1);
    assert_ok(submit(queue, data_of(1)));
    pthread_t producer = start_thread(submit_second, NULL);
    for (int64_t end = monotonic() + PATIENCE; stats().full == 0; sleep_for(DELAYQ_US(100)))
        assert_true(monotonic() < end);
    assert_equal(poll_one(), 1);
    assert_null(join_thread(producer));
    assert_delivers(2);
}

/* test_interleavings_shutdown.c tries the races. Here the recipes meet real threads. */
enum {
    SUCCEEDS,
    FAILS,
    WAITS,
    JOBS
};
static atomic_int runs[JOBS];
static atomic_int frees[JOBS];
static atomic_int saves[JOBS];
static atomic_int saved_with_time_left;

bool run_job(void *job, int64_t *retry_delay)
{
    *retry_delay = DELAYQ_NEVER; /* So that a drain does not wait for it. */
    runs[(intptr_t)job]++;
    sleep_for(DELAYQ_MS(10));
    return job != data_of(FAILS);
}

void free_job(void *job)
{
    frees[(intptr_t)job]++;
}

void save_job(const struct delayq_item *item, void *arg)
{
    saves[number_of(item)]++;
    saved_with_time_left += item->deadline > delayq_now(arg);
}

static void forget_jobs(void)
{
    for (int job = 0; job < JOBS; job++)
        runs[job] = frees[job] = saves[job] = 0;
    saved_with_time_left = 0;
}

TEST(a_cancel_frees_a_waiting_job_and_leaves_a_running_one_to_its_worker)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    forget_jobs();
    delayq_id waiting = offer_at(0, WAITS);
    assert_equal(cancel_job(queue, waiting), 0);
    assert_equal(cancel_job(queue, waiting), -ENOENT);
    assert_equal(frees[WAITS], 1);

    delayq_id running = offer_at(0, FAILS);
    take_now();
    assert_equal(cancel_job(queue, running), -EINPROGRESS);
    assert_equal(frees[FAILS], 0);
    assert_equal(delayq_done(queue, running), 0);
}

static void serve(delayq *jobs)
{
    for (int job = 0; job < JOBS; job++)
        assert_ok(delayq_offer(jobs, job == WAITS ? DELAYQ_SEC(3600) : 0, data_of(job), NULL));
    AWAIT(runs[SUCCEEDS] && runs[FAILS]);
}

static void assert_the_unfinished_are_saved(void)
{
    for (int job = 0; job < JOBS; job++) {
        assert_equal(runs[job], job != WAITS);
        assert_equal(frees[job], job == SUCCEEDS);
        assert_equal(saves[job], job != SUCCEEDS);
    }
}

TEST(a_deploy_ends_the_running_jobs_and_saves_the_rest_with_their_time_left)
{
    forget_jobs();
    assert_ok(run_pool(serve));
    assert_the_unfinished_are_saved();
    assert_equal(saved_with_time_left, 2);
}

static void *be_a_worker(void *stop)
{
    run_worker(queue, stop);
    return NULL;
}

TEST_TWICE(a_shutdown_ends_the_running_jobs_and_saves_the_rest, when_drained, saving_first)
{
    REMAKE(.flags = DELAYQ_HOLD);
    forget_jobs();
    for (int job = 0; job < JOBS; job++) {
        int64_t wait = variant == 1 ? DELAYQ_NEVER : DELAYQ_SEC(3600);
        assert_ok(delayq_offer(queue, job == WAITS ? wait : 0, data_of(job), NULL));
    }
    struct delayq_token stop = {0};
    pthread_t workers[] = {start_thread(be_a_worker, &stop), start_thread(be_a_worker, &stop)};
    AWAIT(runs[SUCCEEDS] && runs[FAILS]);
    if (variant == 1)
        stop_when_drained(queue, workers, COUNT_OF(workers));
    else
        stop_saving_first(queue, workers, COUNT_OF(workers));
    assert_the_unfinished_are_saved();
}
