/*
 * A pool of threads that run jobs and retry failures, with a capped back-off and jitter. It cancels
 * two jobs and lets the rest end or, given `now`, stops at once. Lines start with the time in ms.
 *
 * Usage: worker_pool [now]
 */
#include <delayq.h>
#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORKERS 3
#define MOST_ATTEMPTS 7
#define FIRST_BACKOFF DELAYQ_MS(10)
#define LONGEST_BACKOFF DELAYQ_MS(80)

/* The submitter owns a job, and keeps it for as long as it might cancel it. */
struct job {
    const char *name;
    int failures;          /* The pretend work fails this many times, */
    unsigned microseconds; /* and takes this long. */
    int attempts;
    delayq_id id; /* The queue's lock guards this and `cancelled`. */
    bool cancelled;
};

struct pool {
    delayq *queue;
    int64_t start;
    int holds; /* One for each job that has not ended, and the submitter's. Under the lock. */
    pthread_t workers[WORKERS];
};

static void check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
}

static void report(struct pool *pool, const struct job *job, const char *news)
{
    int64_t elapsed = delayq_now(pool->queue) - pool->start;
    printf("%4" PRId64 " %s: %s\n", elapsed / DELAYQ_MS(1), job->name, news);
}

static bool attempt(struct pool *pool, struct job *job)
{
    report(pool, job, "running");
    usleep(job->microseconds);
    return ++job->attempts > job->failures;
}

/* A closed queue refuses retries, so it is closed only when the last hold goes. */
static void release_hold(struct pool *pool)
{
    delayq_lock(pool->queue);
    if (--pool->holds == 0)
        delayq_close(pool->queue);
    delayq_unlock(pool->queue);
}

static void end_job(struct pool *pool, struct job *job, const char *outcome)
{
    report(pool, job, outcome);
    release_hold(pool);
}

/* Doubling stops at the cap, so it cannot overflow. The lock guards drand48's state. */
static int64_t backoff(int attempts)
{
    int64_t limit = FIRST_BACKOFF;
    for (int i = 1; i < attempts; i++)
        limit = limit < LONGEST_BACKOFF / 2 ? limit * 2 : LONGEST_BACKOFF;
    return limit - (int64_t)(drand48() * (double)limit / 2);
}

static void retry(struct pool *pool, struct job *job)
{
    int64_t delay = backoff(job->attempts);
    char news[64];
    snprintf(news, sizeof(news), "failed, next try in %" PRId64 " ms", delay / DELAYQ_MS(1));
    report(pool, job, news);
    int error = delayq_offer(pool->queue, delay, job, &job->id);
    if (error < 0)
        end_job(pool, job, error == -ESHUTDOWN ? "dropped" : strerror(-error));
}

static void *work(void *arg)
{
    struct pool *pool = arg;
    struct delayq_item item;
    /* Its only failure is -ESHUTDOWN. */
    while (delayq_take(pool->queue, &item) == 0) {
        struct job *job = item.data;
        bool succeeded = attempt(pool, job);
        /* One step, so that `cancel` either sets the flag in time or finds the new id. */
        delayq_lock(pool->queue);
        if (succeeded)
            end_job(pool, job, "done");
        else if (job->cancelled)
            end_job(pool, job, "cancelled while running");
        else if (job->attempts == MOST_ATTEMPTS)
            end_job(pool, job, "gave up");
        else
            retry(pool, job);
        delayq_unlock(pool->queue);
    }
    return NULL;
}

static int submit(struct pool *pool, struct job *job, int64_t delay)
{
    delayq_lock(pool->queue);
    int error = delayq_offer(pool->queue, delay, job, &job->id);
    if (error == 0)
        pool->holds++;
    delayq_unlock(pool->queue);
    return error;
}

/* An attempt that is under way runs to its end, but is the last. */
static void cancel(struct pool *pool, struct job *job)
{
    delayq_lock(pool->queue);
    if (delayq_remove(pool->queue, job->id, NULL) == 0)
        end_job(pool, job, "cancelled while waiting");
    else /* -ENOENT: a worker has it, or it has ended. */
        job->cancelled = true;
    delayq_unlock(pool->queue);
}

static void drop(const struct delayq_item *item, void *pool)
{
    end_job(pool, item->data, "dropped");
}

static void stop_at_once(struct pool *pool)
{
    delayq_close(pool->queue);
    delayq_clear(pool->queue, drop, pool);
}

int main(int argc, char **argv)
{
    bool at_once = argc == 2 && strcmp(argv[1], "now") == 0;
    if (argc > 1 && !at_once)
        errx(2, "usage: %s [now]", argv[0]);
    struct pool pool = {.holds = 1};
    check(delayq_create(&pool.queue, NULL), "delayq_create");
    pool.start = delayq_now(pool.queue);
    srand48((long)pool.start);
    for (int i = 0; i < WORKERS; i++)
        check(-pthread_create(&pool.workers[i], NULL, work, &pool), "pthread_create");

    struct job flaky = {.name = "flaky", .failures = 2};
    struct job hopeless = {.name = "hopeless", .failures = INT_MAX};
    struct job slow = {.name = "slow", .failures = INT_MAX, .microseconds = 300000};
    struct job tomorrow = {.name = "tomorrow"};
    check(submit(&pool, &flaky, 0), "submit");
    check(submit(&pool, &hopeless, 0), "submit");
    check(submit(&pool, &slow, 0), "submit");
    check(submit(&pool, &tomorrow, DELAYQ_SEC(86400)), "submit");
    usleep(100000);

    if (at_once) {
        stop_at_once(&pool);
    } else {
        cancel(&pool, &slow);
        cancel(&pool, &tomorrow);
        release_hold(&pool);
    }
    for (int i = 0; i < WORKERS; i++)
        check(-pthread_join(pool.workers[i], NULL), "pthread_join");
    delayq_destroy(pool.queue);
    return 0;
}
