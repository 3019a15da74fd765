/* Runs the guide's C blocks, and checks what it says of them. The sanitizers check their frees. */
#include "support/check.h"
#include "support/guide.h"

#include <delayq/timer.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define HOUR DELAYQ_SEC(3600)

static struct delayq_item take_now(void)
{
    struct delayq_item item;
    assert_equal(delayq_poll(queue, &item, 1), 1);
    return item;
}

/* Timers */

static struct delayq_token stop;
static int ends[2]; /* The connection's socket, and its peer's. */

static struct connection *connect_peer(void)
{
    delayq_destroy(queue);
    assert_ok(delayq_create_timers(&queue, &(struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL}));
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));
    struct connection *connection = open_connection(queue, ends[0]);
    assert_non_null(connection);
    return connection;
}

/* How many heartbeats the peer has had since it last looked. With none, 0 is end-of-file. */
static int heartbeats(void)
{
    char beats[16];
    return (int)recv(ends[1], beats, sizeof(beats), 0);
}

static bool is_shut_down(void)
{
    while (heartbeats() > 0)
        continue;
    return heartbeats() == 0;
}

static void *run_timers(void *arg)
{
    (void)arg;
    return data_of(delayq_run_timers(queue, &stop));
}

static void pass_time_in_a_loop(int64_t elapsed)
{
    advance(elapsed);
    assert_true(delayq_dispatch(queue, 1024, NULL, NULL) >= 0);
}

static void pass_time_on_threads(int64_t elapsed)
{
    assert_ok(pass_time(queue, elapsed));
}

TEST_TWICE(a_connection_beats_until_it_has_been_idle_for_thirty_seconds, in_a_loop, on_threads)
{
    struct connection *connection = connect_peer();
    void (*pass)(int64_t) = variant == 1 ? pass_time_in_a_loop : pass_time_on_threads;
    pthread_t threads[2];
    int count = variant == 1 ? 0 : COUNT_OF(threads);
    stop = (struct delayq_token){0};
    for (int i = 0; i < count; i++)
        threads[i] = start_thread(run_timers, NULL);
    for (int i = 0; i < 2; i++) {
        pass(DELAYQ_SEC(10) - 1);
        assert_equal(heartbeats(), -1);
        pass(1);
        assert_equal(heartbeats(), 1);
    }
    heard_from(connection);
    pass(DELAYQ_SEC(30) - 1);
    assert_false(is_shut_down());
    pass(1);
    assert_true(is_shut_down());
    close_connection(connection);
    assert_equal(delayq_size(queue), 0);
    delayq_interrupt(queue, &stop);
    for (int i = 0; i < count; i++)
        assert_null(join_thread(threads[i]));
    close(ends[1]);
}

TEST(input_that_is_still_unread_spares_a_connection)
{
    struct connection *connection = connect_peer();
    char byte = 'x';
    assert_equal(send(ends[1], &byte, 1, 0), 1);
    pass_time_in_a_loop(DELAYQ_SEC(30));
    assert_false(is_shut_down());
    assert_equal(recv(ends[0], &byte, 1, 0), 1);
    pass_time_in_a_loop(DELAYQ_SEC(30));
    assert_true(is_shut_down());
    close_connection(connection);
    close(ends[1]);
}

static struct connection *heard_meanwhile;

int __real_delayq_timer_get(struct delayq_timer *timer, int64_t *deadline);

/* Stands for a thread that reads the connection's input just as its timeout begins to run. */
int __wrap_delayq_timer_get(struct delayq_timer *timer, int64_t *deadline)
{
    if (heard_meanwhile)
        heard_from(heard_meanwhile);
    heard_meanwhile = NULL;
    return __real_delayq_timer_get(timer, deadline);
}

TEST(so_does_input_that_another_thread_has_just_read)
{
    struct connection *connection = connect_peer();
    heard_meanwhile = connection;
    pass_time_in_a_loop(DELAYQ_SEC(30));
    assert_false(is_shut_down());
    close_connection(connection);
    close(ends[1]);
}

TEST(a_connection_with_room_for_only_one_timer_is_closed)
{
    delayq *timers;
    assert_ok(delayq_create_timers(&timers, &(struct delayq_options){.capacity = 1}));
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));
    assert_null(open_connection(timers, ends[0]));
    assert_true(is_shut_down());
    close(ends[1]);
    delayq_destroy(timers);
}

/* Recipes */

TEST(the_back_off_doubles_up_to_its_cap)
{
    assert_equal(backoff(3, 0), DELAYQ_SEC(8));
    for (int attempt = 6; attempt < 100; attempt++)
        assert_in_range(backoff(attempt, UINT64_MAX / (uint64_t)attempt), DELAYQ_SEC(30),
                        DELAYQ_SEC(60));
}

TEST_TWICE(a_daily_job_keeps_its_hour_after_a_run_out_of_turn, hastened, retried)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    int64_t anchor = (variant == 1 ? 7 : 7 + 2400) * HOUR; /* It may be still to come. */
    delayq_id id = offer_at(7 * HOUR, 1);
    advance(7 * HOUR);
    take_now();
    if (variant == 1) {
        assert_ok(repeat_in_phase(queue, id, anchor, 24 * HOUR));
        assert_equal(deadline_of(id), 31 * HOUR);
        assert_ok(delayq_hasten(queue, id, 6 * HOUR));
    } else {
        assert_ok(delayq_retry(queue, id, 6 * HOUR));
    }
    advance(6 * HOUR);
    take_now();
    assert_ok(repeat_in_phase(queue, id, anchor, 24 * HOUR));
    assert_equal(deadline_of(id), 31 * HOUR);

    /* A hasten that comes during a run cannot put the next one off. */
    advance(18 * HOUR);
    take_now();
    assert_ok(delayq_hasten(queue, id, 30 * HOUR));
    assert_ok(repeat_in_phase(queue, id, anchor, 24 * HOUR));
    assert_equal(deadline_of(id), 55 * HOUR);
}

/* The pool. test_interleavings_shutdown.c tries the races, and here it meets real threads. */

enum {
    SUCCEEDS,
    FAILS,
    WAITS,
    JOBS
};

/* As the recipe for a lease defines it. */
struct task {
    delayq_id id;
    char input[64];
};

static struct task tasks[JOBS];
static struct tally {
    atomic_int runs;
    atomic_int completions;
    atomic_int cancels;
    atomic_int frees;
    atomic_int saves;
    _Atomic int64_t time_left; /* When it was saved. */
} tallies[JOBS];
static void (*during_a_run)(void); /* The next run calls it. */

static struct tally *tally_of(const struct task *task)
{
    return &tallies[(int)task->input[0]];
}

bool run_job(void *job, int64_t *retry_delay)
{
    void (*meanwhile)(void) = during_a_run;
    if (meanwhile) {
        during_a_run = NULL;
        meanwhile();
    }
    *retry_delay = HOUR;
    tally_of(job)->runs++;
    return tally_of(job) != &tallies[FAILS];
}

void record_job(void *job, int error)
{
    tally_of(job)->completions += error == 0;
    tally_of(job)->cancels += error == -ECANCELED;
}

void free_job(void *job)
{
    tally_of(job)->frees++;
}

void save_job(const struct delayq_item *item, void *arg)
{
    tally_of(item->data)->saves++;
    tally_of(item->data)->time_left = item->deadline - delayq_now(arg);
}

static delayq_id submit(delayq *jobs, int job, int64_t delay)
{
    tallies[job] = (struct tally){0};
    tasks[job].input[0] = (char)job;
    assert_ok(delayq_offer(jobs, delay, &tasks[job], &tasks[job].id));
    return tasks[job].id;
}

TEST(a_cancel_ends_a_waiting_job_and_leaves_a_running_one_to_its_worker)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id waiting = submit(queue, WAITS, 0);
    assert_equal(cancel_job(queue, waiting, 0), 0);
    assert_equal(cancel_job(queue, waiting, 0), -ENOENT);
    assert_equal(tallies[WAITS].cancels, 1);
    assert_equal(tallies[WAITS].frees, 1);

    delayq_id running = submit(queue, FAILS, 0);
    take_now();
    assert_equal(cancel_job(queue, running, 0), -EINPROGRESS);
    assert_equal(tallies[FAILS].frees, 0);
    assert_equal(retry_or_save(queue, running, 0), -ECANCELED);
}

TEST_TWICE(a_job_saved_after_a_close_keeps_its_time, from_its_worker, from_a_client)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id id = submit(queue, FAILS, 0);
    take_now();
    if (variant == 2)
        assert_ok(delayq_reschedule(queue, id, 2 * HOUR));
    delayq_close(queue);
    assert_ok(retry_or_save(queue, id, HOUR));
    assert_equal(tallies[FAILS].time_left, variant * HOUR);
    assert_equal(state_of(id), -ENOENT);
}

static void serve(delayq *jobs)
{
    for (int job = 0; job < JOBS; job++)
        submit(jobs, job, job == WAITS ? HOUR : 0);
    AWAIT(tallies[SUCCEEDS].runs && tallies[FAILS].runs);
}

static void *be_a_worker(void *arg)
{
    run_worker(queue, &stop);
    return arg;
}

TEST_VARIANT(a_shutdown_saves_the_unfinished_jobs_with_their_time_left, for_a_deploy, 0)
TEST_TWICE(a_shutdown_saves_the_unfinished_jobs_with_their_time_left, out_of_time, saving_first)
{
    if (variant == 0) {
        assert_ok(run_pool(serve));
    } else {
        REMAKE(.flags = DELAYQ_HOLD);
        stop = (struct delayq_token){0};
        pthread_t workers[] = {start_thread(be_a_worker, NULL), start_thread(be_a_worker, NULL)};
        serve(queue);
        if (variant == 1)
            stop_when_drained(queue, &stop, workers, COUNT_OF(workers), DELAYQ_MS(10));
        else
            stop_saving_first(queue, &stop, workers, COUNT_OF(workers));
    }
    for (int job = 0; job < JOBS; job++) {
        assert_equal(tallies[job].runs, job != WAITS);
        assert_equal(tallies[job].completions, job == SUCCEEDS);
        assert_equal(tallies[job].frees, job == SUCCEEDS);
        assert_equal(tallies[job].saves, job != SUCCEEDS);
        assert_equal(tallies[job].time_left > HOUR / 2, job != SUCCEEDS);
    }
}

/* A lease */

static delayq *leases;

static void *be_the_supervisor(void *arg)
{
    supervise(queue, leases);
    return arg;
}

static void hang_until_a_second_worker_has_the_job(void)
{
    assert_ok(delayq_advance(leases, HOUR));
    struct delayq_item item;
    assert_equal(delayq_take_many(queue, &item, 1, PATIENCE, NULL), 1);
}

TEST_TWICE(a_late_worker_leaves_its_successors_hold_alone, if_it_succeeds, if_it_fails)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    assert_ok(delayq_create(&leases, &(struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL}));
    pthread_t supervisor = start_thread(be_the_supervisor, NULL);
    int job = variant == 1 ? SUCCEEDS : FAILS;
    delayq_id id = submit(queue, job, 0);
    during_a_run = hang_until_a_second_worker_has_the_job;
    run_leased(queue, leases, take_now().data, HOUR);
    assert_equal(state_of(id), DELAYQ_HELD);
    assert_equal(tallies[job].frees, 0);

    run_leased(queue, leases, &tasks[job], HOUR);
    assert_equal(state_of(id), job == SUCCEEDS ? -ENOENT : DELAYQ_PENDING);
    assert_equal(tallies[job].frees, job == SUCCEEDS);
    assert_equal(delayq_size(leases), 0);
    delayq_close(leases);
    join_thread(supervisor);
    delayq_destroy(leases);
}

TEST(a_job_that_gets_no_lease_is_retried_without_running)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    assert_ok(delayq_create(&leases, NULL));
    delayq_close(leases);
    delayq_id id = submit(queue, SUCCEEDS, 0);
    run_leased(queue, leases, take_now().data, HOUR);
    assert_equal(deadline_of(id), HOUR);
    assert_equal(tallies[SUCCEEDS].runs, 0);
    delayq_destroy(leases);
}
