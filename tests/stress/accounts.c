/* What happens to an item once it is out of the queue. */
#include "stress.h"

#include <sched.h>
#include <stdio.h>

struct stress stress;

void note_mistake(const char *file, int line)
{
    if (BUMP(stress.mistakes) < 10)
        fprintf(stderr, "%s:%d: not as expected\n", file, line);
}

void depart(const struct delayq_item *item, void *arg)
{
    struct worker *worker = arg;
    struct job *job = item->data;
    expect(!is_in_handler(job));
    job->departures++;
    BUMP(worker->items);
}

void depart_undelivered(const struct delayq_item *item, void *worker)
{
    BUMP(stress.removed);
    depart(item, worker);
}

/* One job in sixteen runs twice. Returns whether it is to run again. */
static bool repeat_some(const struct delayq_item *item)
{
    struct job *job = item->data;
    if ((job - stress.jobs) % 16 != 0 || job->repeated)
        return false;
    job->repeated = true;
    int64_t result = delayq_repeat(queue, item, DELAYQ_US(100), NULL);
    expect(result >= 0 || result == -ESHUTDOWN || result == (items_are_held() ? -ENOENT : -ENOSPC));
    return result >= 0;
}

static void end_by_done(const struct delayq_item *item, void *worker)
{
    int result = delayq_done(queue, item->id);
    expect(result == 0 || result == 1);
    if (result == 0)
        depart(item, worker);
}

static void end_by_finish(const struct delayq_item *item, void *worker)
{
    expect(delayq_finish(queue, item->id) == 0);
    depart(item, worker);
}

static void end_by_retry(const struct delayq_item *item, void *worker)
{
    int error = delayq_retry(queue, item->id, DELAYQ_US(100));
    expect(error == 0 || error == -ECANCELED || error == -ESHUTDOWN);
    if (error < 0)
        end_by_finish(item, worker);
}

static void end_by_planned_retry(const struct delayq_item *item, void *worker)
{
    int error = delayq_plan_retry_(queue, item->id, DELAYQ_US(100));
    expect(error == 0 || error == -ENOENT || error == -ESHUTDOWN);
    expect(delayq_get(queue, item->id, &(struct delayq_item){0}) > DELAYQ_HELD || error < 0);
    end_by_done(item, worker);
}

struct disposal {
    const struct delayq_item *item;
    void *worker;
};

static void dispose(void *arg)
{
    const struct disposal *disposal = arg;
    struct job *job = disposal->item->data;
    STORE(job->disposing, true);
    end_by_finish(disposal->item, disposal->worker);
    if ((job - stress.jobs) % 64 == 1)
        sched_yield();
    STORE(job->disposing, false);
}

static void end_by_disposal(const struct delayq_item *item, void *worker)
{
    delayq_handle_(queue, item->id, dispose, &(struct disposal){item, worker});
}

static void handle_held(const struct delayq_item *item, void *worker)
{
    static delayq_item_fn *const endings[] = {end_by_done, end_by_finish, end_by_disposal,
                                              end_by_retry, end_by_planned_retry};
    struct job *job = item->data;
    unsigned steps = BUMP(job->steps);
    expect(steps % 2 == 0);
    repeat_some(item);
    /* Gives the other threads time to find an item held. */
    if ((job - stress.jobs) % 64 == 1)
        sched_yield();
    expect(!LOAD(job->cancelled) && job->departures == 0);
    BUMP(job->steps);
    /* A job that comes back gets the next ending, so each is over in the end. */
    endings[((unsigned)(job - stress.jobs) + steps / 2) % COUNT_OF(endings)](item, worker);
}

void handle(const struct delayq_item *item, void *worker)
{
    BUMP(stress.delivered);
    expect(item->deadline <= delayq_now(queue));
    if (items_are_held())
        handle_held(item, worker);
    else if (!repeat_some(item))
        depart(item, worker);
}

void run_and_cancel(void *(*run)(void *), void *arg)
{
    pthread_t thread;
    expect(pthread_create(&thread, NULL, run, arg) == 0);
    sleep_for(DELAYQ_US(500));
    pthread_cancel(thread);
    pthread_join(thread, NULL);
}
