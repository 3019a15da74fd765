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
    expect(!LOAD(job->in_handler));
    job->departures++;
    BUMP(worker->items);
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

static void handle_held(const struct delayq_item *item, void *worker)
{
    struct job *job = item->data;
    expect(!SWAP(job->in_handler, true));
    repeat_some(item);
    /* Gives the other threads time to find an item held. */
    if ((job - stress.jobs) % 64 == 1)
        sched_yield();
    expect(!LOAD(job->cancelled) && job->departures == 0);
    STORE(job->in_handler, false);
    int result = delayq_done(queue, item->id);
    expect(result == 0 || result == 1);
    if (result == 0)
        depart(item, worker);
}

void handle(const struct delayq_item *item, void *worker)
{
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
