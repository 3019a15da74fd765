/*
 * A pool of threads that run jobs and retry failures, with a capped back-off and jitter. It cancels
 * two jobs and lets the rest end. Given `deploy`, it instead finishes the jobs that are running and
 * saves the rest. Lines start with the time in ms.
 *
 * Only the queue points to a job, so whoever takes it out for good frees it. The submitter keeps
 * only the id, which lasts through retries.
 *
 * Usage: worker_pool [deploy]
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

struct job {
    const char *name;
    int failures;          /* The pretend work fails this many times, */
    unsigned microseconds; /* and takes this long. */
    int attempts;
};

struct pool {
    delayq *queue;
    struct delayq_token stop;
    int64_t start;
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

/* A real service would write the job down here, for its next run. */
static void save(const struct delayq_item *item, void *pool)
{
    report(pool, item->data, "saved");
    free(item->data);
}

static int64_t backoff(int attempts)
{
    int64_t limit = FIRST_BACKOFF;
    for (int i = 1; i < attempts; i++)
        limit = limit < LONGEST_BACKOFF / 2 ? limit * 2 : LONGEST_BACKOFF;
    return limit - random() % (limit / 2);
}

/* Returns the job's outcome, or NULL if the queue has it again. */
static const char *attempt(struct pool *pool, struct job *job, delayq_id id)
{
    report(pool, job, "running");
    usleep(job->microseconds);
    if (++job->attempts > job->failures)
        return "done";
    if (job->attempts == MOST_ATTEMPTS)
        return "gave up";
    int64_t delay = backoff(job->attempts);
    char news[64];
    snprintf(news, sizeof(news), "failed, next try in %" PRId64 " ms", delay / DELAYQ_MS(1));
    report(pool, job, news); /* Now, as another thread may free the job after the retry. */
    int error = delayq_retry(pool->queue, id, delay);
    if (error == -ECANCELED)
        return "cancelled while running";
    check(error, "delayq_retry"); /* Never -ESHUTDOWN: the queue is closed after the join. */
    return NULL;
}

static void *work(void *arg)
{
    struct pool *pool = arg;
    struct delayq_item item;
    while (delayq_take_many(pool->queue, &item, 1, DELAYQ_NEVER, &pool->stop) == 1) {
        const char *outcome = attempt(pool, item.data, item.id);
        if (outcome) {
            report(pool, item.data, outcome);
            check(delayq_finish(pool->queue, item.id), "delayq_finish");
            free(item.data);
        }
    }
    return NULL;
}

static delayq_id submit(struct pool *pool, int64_t delay, struct job work_to_do)
{
    struct job *job = malloc(sizeof(*job));
    if (!job)
        err(1, "malloc");
    *job = work_to_do;
    delayq_id id;
    check(delayq_offer(pool->queue, delay, job, &id), "delayq_offer");
    return id;
}

/* Does not wait. An attempt that is under way is the job's last, and its worker frees the job. */
static void cancel(struct pool *pool, delayq_id id)
{
    struct delayq_item item;
    if (delayq_cancel(pool->queue, id, &item, 0, NULL) == 0) {
        report(pool, item.data, "cancelled while waiting");
        free(item.data);
    }
}

int main(int argc, char **argv)
{
    bool deploy = argc == 2 && strcmp(argv[1], "deploy") == 0;
    if (argc > 1 && !deploy)
        errx(2, "usage: %s [deploy]", argv[0]);
    struct pool pool = {0};
    struct delayq_options options = {.flags = DELAYQ_HOLD};
    check(delayq_create(&pool.queue, &options), "delayq_create");
    pool.start = delayq_now(pool.queue);
    srandom((unsigned)pool.start);
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        check(-pthread_create(&workers[i], NULL, work, &pool), "pthread_create");

    submit(&pool, 0, (struct job){.name = "flaky", .failures = 2});
    submit(&pool, 0, (struct job){.name = "hopeless", .failures = INT_MAX});
    delayq_id slow = submit(&pool, 0, (struct job){"slow", INT_MAX, .microseconds = 300000});
    delayq_id tomorrow = submit(&pool, DELAYQ_SEC(86400), (struct job){.name = "tomorrow"});
    usleep(100000);

    if (!deploy) {
        cancel(&pool, slow);
        cancel(&pool, tomorrow);
        check(delayq_flush(pool.queue, DELAYQ_NEVER, DELAYQ_NEVER, NULL), "delayq_flush");
    }
    delayq_interrupt(pool.queue, &pool.stop);
    for (int i = 0; i < WORKERS; i++)
        check(-pthread_join(workers[i], NULL), "pthread_join");
    delayq_close(pool.queue);
    delayq_clear(pool.queue, save, &pool);
    delayq_destroy(pool.queue);
    return 0;
}
