/* The guide's worker pool, and each way to shut it down, under every schedule. */
#include "explore/search.h"
#include "support/guide.h"

#include <stdlib.h>

#define JOB_TIME DELAYQ_MS(1)
#define RETRY_DELAY DELAYQ_SEC(1)
#define RETRY_TIME (JOB_TIME + RETRY_DELAY)
#define POSTPONEMENT DELAYQ_SEC(3600)

enum recipe {
    FOR_DEPLOY,
    WHEN_DRAINED,
    SAVING_FIRST,
    CLOSING_FIRST
};
enum {
    STOPPER,
    CLIENT,
    FIRST_WORKER,
    MOST_WORKERS = 2
};
enum job_name {
    FLAKY, /* It fails once, and is the one that the client cancels or moves. */
    STEADY,
    PARKED, /* At DELAYQ_NEVER. */
    LATE,   /* The client offers it. */
    JOBS
};
enum request {
    CANCEL_AT_ONCE,
    CANCEL_AND_WAIT,
    RUN_AGAIN,
    POSTPONE,
    OFFER_ANOTHER,
    REQUESTS
};
enum fate {
    COMPLETED = 1,
    CANCELLED = 2,
    SAVED = 4
};

static struct job {
    delayq_id id; /* 0 unless the queue accepted it. */
    int attempts;
    bool running;
    bool succeeded;
    bool cancelled; /* The client was told that it will not run again. */
    bool recorded;
    bool retrying; /* Its worker is in retry_or_save. */
    bool freed;
    bool saved;
    int64_t next_time; /* Of its last attempt, or as it was saved. */
} jobs[JOBS];

static struct delayq_token stop;
static enum request request;
static int worker_count;
static int64_t start_after[FIRST_WORKER + MOST_WORKERS];
static int64_t start_time;
static int64_t postponed_when; /* DELAYQ_NEVER unless a postponement was acknowledged. */
static int flaky_fates;        /* Of all the schedules so far. */

static void require_idle(const struct job *job)
{
    REQUIRE(!job->freed && !job->saved, "a job is used after its end");
    REQUIRE(!job->running, "a job is taken from its worker");
}

bool run_job(void *data, int64_t *retry_delay)
{
    struct job *job = data;
    require_idle(job);
    REQUIRE(!job->succeeded, "a completed job runs again");
    job->running = true;
    job->next_time = delayq_now(queue);
    thread_sleep(JOB_TIME);
    job->running = false;
    job->succeeded = ++job->attempts > 1 || job != &jobs[FLAKY];
    *retry_delay = RETRY_DELAY;
    return job->succeeded;
}

void record_job(void *data, int error)
{
    struct job *job = data;
    delayq_size(queue); /* Lets other threads in, as writing a record would. */
    require_idle(job);
    REQUIRE(!job->recorded, "a job has two outcomes");
    REQUIRE(error == (job->succeeded ? 0 : -ECANCELED), "a job has the wrong outcome");
    job->recorded = true;
}

void free_job(void *data)
{
    struct job *job = data;
    require_idle(job);
    REQUIRE(job->recorded, "a job is freed with no outcome");
    job->freed = true;
}

void save_job(const struct delayq_item *item, void *arg)
{
    (void)arg;
    struct job *job = item->data;
    require_idle(job);
    job->saved = true;
    job->next_time = item->deadline;
}

int __real_delayq_retry(delayq *its_queue, delayq_id id, int64_t delay);

/* Makes the change to the worker that closing first asks for. Only the flaky job is retried. */
int __wrap_delayq_retry(delayq *its_queue, delayq_id id, int64_t delay)
{
    if (variant != CLOSING_FIRST || jobs[FLAKY].retrying)
        return __real_delayq_retry(its_queue, id, delay);
    jobs[FLAKY].retrying = true;
    int error = retry_or_save(its_queue, id, delay);
    jobs[FLAKY].retrying = false;
    return error;
}

int __wrap_pthread_join(pthread_t thread, void **result)
{
    (void)result;
    thread_join((int)thread);
    return 0;
}

static void follow_recipe(void)
{
    static const pthread_t workers[MOST_WORKERS] = {FIRST_WORKER, FIRST_WORKER + 1};
    if (variant == CLOSING_FIRST)
        delayq_close(queue);
    if (variant == WHEN_DRAINED)
        stop_when_drained(queue, &stop, workers, worker_count, DELAYQ_NEVER);
    else if (variant == SAVING_FIRST)
        stop_saving_first(queue, &stop, workers, worker_count);
    else
        stop_for_deploy(queue, &stop, workers, worker_count);
    for (int i = 0; i < JOBS; i++)
        REQUIRE(!jobs[i].running, "a job is still running after the shutdown");
}

static void cancel_flaky(void)
{
    struct job *job = &jobs[FLAKY];
    int result = cancel_job(queue, job->id, request == CANCEL_AT_ONCE ? 0 : DELAYQ_NEVER);
    job->cancelled = result == 0 || result == -EINPROGRESS;
    REQUIRE(result != 0 || !job->succeeded, "a cancel claims a job that succeeded");
    REQUIRE(result != -ENOENT || job->recorded || job->saved, "an ended job has no record");
}

static void postpone_flaky(void)
{
    if (delayq_reschedule_at(queue, jobs[FLAKY].id, start_time + POSTPONEMENT) == 0)
        postponed_when = delayq_now(queue);
}

static void run_thread(int thread)
{
    if (thread >= FIRST_WORKER)
        run_worker(queue, &stop);
    else if (thread == STOPPER)
        follow_recipe();
    else if (request == RUN_AGAIN)
        delayq_hasten(queue, jobs[FLAKY].id, 0);
    else if (request == POSTPONE)
        postpone_flaky();
    else if (request == OFFER_ANOTHER)
        delayq_offer(queue, 0, &jobs[LATE], &jobs[LATE].id);
    else
        cancel_flaky();
}

static const char *audit(const struct job *job)
{
    if (!job->freed && !job->saved)
        return "a job is left behind";
    if (job->freed && !job->succeeded && !job->cancelled)
        return "a job is dropped, though nobody cancelled it";
    if (job->saved && job->cancelled)
        return "a cancelled job is saved";
    if (job->saved && job->succeeded)
        return "a completed job is saved";
    if (job->saved && variant == WHEN_DRAINED && job < &jobs[PARKED])
        return "a drain does not wait for a job";
    /* One that comes as late as the retry may find that under way. */
    bool postponed =
        job->saved ? postponed_when != DELAYQ_NEVER : postponed_when < start_time + RETRY_DELAY;
    if (job == &jobs[FLAKY] && postponed && job->next_time < start_time + POSTPONEMENT)
        return "a postponement is dropped";
    return NULL;
}

static const char *play_shutdown(const struct setting *setting, struct schedule schedule)
{
    virtual_reset();
    struct delayq_options options = setting->options;
    options.flags |= DELAYQ_HOLD;
    remake_queue(options);
    stop = (struct delayq_token){0};
    start_time = delayq_now(queue);
    postponed_when = DELAYQ_NEVER;
    for (int i = 0; i < JOBS; i++)
        jobs[i] = (struct job){0};
    for (int i = 0; i < LATE; i++)
        assert_ok(delayq_offer(queue, i == PARKED ? DELAYQ_NEVER : 0, &jobs[i], &jobs[i].id));

    schedule.queue = queue;
    schedule.thread_count = FIRST_WORKER + worker_count;
    schedule.start_after = start_after;
    schedule.run_thread = run_thread;
    schedule.timer_slack = setting->timer_slack;
    schedule.most_points = 5000;
    const char *failure = schedule_run(&schedule);
    for (int i = 0; i < JOBS && !failure; i++)
        failure = jobs[i].id ? audit(&jobs[i]) : NULL;
    flaky_fates |= jobs[FLAKY].saved ? SAVED : jobs[FLAKY].cancelled ? CANCELLED : COMPLETED;
    return failure;
}

static void try_stop(int workers, int64_t moment, enum request asked)
{
    worker_count = workers;
    start_after[STOPPER] = start_after[CLIENT] = moment;
    request = asked;
    char name[80];
    snprintf(name, sizeof(name), "recipe-%d-workers-%d-ms-%d-request-%d", variant, workers,
             (int)(moment / DELAYQ_MS(1)), (int)asked);
    explore(&(struct scenario){name, .own_play = play_shutdown}, DEFAULT, USUAL_BOUND);
}

/* The stop and the request come as the flaky job starts, as it fails, or as its retry falls due. */
TEST_VARIANT(every_job_ends_exactly_once, for_a_deploy, FOR_DEPLOY)
TEST_VARIANT(every_job_ends_exactly_once, when_drained, WHEN_DRAINED)
TEST_VARIANT(every_job_ends_exactly_once, saving_first, SAVING_FIRST)
TEST_VARIANT(every_job_ends_exactly_once, closing_first, CLOSING_FIRST)
static void every_job_ends_exactly_once(void)
{
    flaky_fates = 0;
    for (enum request asked = 0; asked < REQUESTS; asked++) {
        try_stop(1, 0, asked);
        try_stop(1, JOB_TIME, asked);
        try_stop(1, RETRY_TIME, asked);
    }
    try_stop(2, JOB_TIME, CANCEL_AT_ONCE); /* A second worker makes many times the schedules. */
    if (!getenv("DELAYQ_REPLAY"))
        assert_equal(flaky_fates, COMPLETED | CANCELLED | (variant == WHEN_DRAINED ? 0 : SAVED));
}
