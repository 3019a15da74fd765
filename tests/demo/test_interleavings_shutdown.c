/* The guide's worker pool, and each way to shut it down, under every schedule. */
#include "explore/search.h"
#include "support/guide.h"

#include <stdlib.h>

#define JOB_TIME DELAYQ_MS(1)
#define RETRY_DELAY DELAYQ_SEC(1)
#define RETRY_TIME (JOB_TIME + RETRY_DELAY)

enum recipe {
    FOR_DEPLOY,
    WHEN_DRAINED,
    SAVING_FIRST
};
enum {
    STOPPER,
    CLIENT,
    FIRST_WORKER,
    MOST_WORKERS = 2
};
enum job_name {
    FLAKY, /* It fails once, and is the one that the client cancels or hastens. */
    STEADY,
    PARKED, /* At DELAYQ_NEVER. */
    LATE,   /* The client offers it. */
    JOBS
};
enum request {
    CANCEL_AT_ONCE,
    CANCEL_AND_WAIT,
    RUN_AGAIN,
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
    bool freed;
    bool saved;
} jobs[JOBS];

static struct delayq_token stop;
static enum request request;
static int worker_count;
static int64_t start_after[FIRST_WORKER + MOST_WORKERS];
static int flaky_fates; /* Of all the schedules so far. */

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
    thread_sleep(JOB_TIME);
    job->running = false;
    job->succeeded = ++job->attempts > 1 || job != &jobs[FLAKY];
    *retry_delay = RETRY_DELAY;
    return job->succeeded;
}

void free_job(void *data)
{
    struct job *job = data;
    require_idle(job);
    job->freed = true;
}

void save_job(const struct delayq_item *item, void *arg)
{
    (void)arg;
    struct job *job = item->data;
    require_idle(job);
    job->saved = true;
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
    if (variant == FOR_DEPLOY)
        stop_for_deploy(queue, &stop, workers, worker_count);
    else if (variant == WHEN_DRAINED)
        stop_when_drained(queue, workers, worker_count);
    else
        stop_saving_first(queue, workers, worker_count);
    for (int i = 0; i < JOBS; i++)
        REQUIRE(!jobs[i].running, "a job is still running after the shutdown");
}

static int cancel_and_wait(delayq_id id)
{
    struct delayq_item item;
    int result = delayq_cancel(queue, id, &item, DELAYQ_NEVER, NULL);
    if (result == 0)
        free_job(item.data);
    return result;
}

static void cancel_flaky(void)
{
    delayq_id id = jobs[FLAKY].id;
    int result = request == CANCEL_AT_ONCE ? cancel_job(queue, id) : cancel_and_wait(id);
    jobs[FLAKY].cancelled = result == 0 || result == -EINPROGRESS;
}

static void run_thread(int thread)
{
    if (thread >= FIRST_WORKER)
        run_worker(queue, &stop);
    else if (thread == STOPPER)
        follow_recipe();
    else if (request == RUN_AGAIN)
        delayq_hasten(queue, jobs[FLAKY].id, 0);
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
    if (job->saved && job->attempts == 0 && variant == WHEN_DRAINED && job != &jobs[PARKED])
        return "a drain leaves a waiting job untried";
    return NULL;
}

static const char *play_shutdown(const struct setting *setting, struct schedule schedule)
{
    virtual_reset();
    struct delayq_options options = setting->options;
    options.flags |= DELAYQ_HOLD;
    remake_queue(options);
    stop = (struct delayq_token){0};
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
        assert_equal(flaky_fates, COMPLETED | CANCELLED | SAVED);
}
