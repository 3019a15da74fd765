/* The threads that add items, and the one that closes the queue after them. */
#include "stress.h"

static struct job *claim_job(void)
{
    int number = BUMP(stress.claimed);
    return number < stress.total ? &stress.jobs[number] : NULL;
}

static void publish(struct job *job)
{
    atomic_store_explicit(&stress.recent[(job - stress.jobs) % COUNT_OF(stress.recent)], job,
                          memory_order_release);
    BUMP(stress.placed);
}

static int try_to_place(struct job *job, uint64_t *seed)
{
    int64_t delay = delayq_duration((double)random_below(seed, 400) - 100, DELAYQ_US(1));
    switch (random_below(seed, 4)) {
    case 0:
        return delayq_offer(queue, delay, job, &job->id);
    case 1:
        return delayq_offer_at(queue, delayq_now(queue) + delay, job, &job->id);
    case 2:
        return delayq_put(queue, delay, job, &job->id, DELAYQ_NEVER, NULL);
    default:
        return delayq_put_at(queue, delayq_now(queue) + delay, job, &job->id,
                             DELAYQ_US(random_below(seed, 50)), NULL);
    }
}

static void place(struct job *job, uint64_t *seed)
{
    int error;
    do
        error = try_to_place(job, seed);
    while (error == -ENOSPC || error == -ETIMEDOUT);
    expect(error == 0);
    publish(job);
}

void *produce(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    for (struct job *job; (job = claim_job());) {
        place(job, &seed);
        /* Lulls let the consumers catch up and fall asleep. */
        if (random_below(&seed, 1000) == 0)
            sleep_for(DELAYQ_US(300));
    }
    return NULL;
}

static void *put_for_ever(void *arg)
{
    struct job **unplaced = arg;
    while ((*unplaced = claim_job())) {
        expect(delayq_put(queue, 0, *unplaced, &(*unplaced)->id, DELAYQ_NEVER, NULL) == 0);
        publish(*unplaced);
    }
    return NULL;
}

/* A put that added its item and was cancelled too would make that item leave twice. */
void *cancel_putters(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    while (LOAD(stress.claimed) < stress.total) {
        struct job *unplaced = NULL;
        run_and_cancel(put_for_ever, &unplaced);
        if (unplaced)
            place(unplaced, &seed);
        sleep_for(DELAYQ_MS(2));
    }
    return NULL;
}

void *close_at_the_end(void *worker)
{
    while (LOAD(stress.placed) < stress.total)
        sleep_for(DELAYQ_US(200));
    delayq_close(queue);
    if (items_are_held())
        expect(delayq_flush(queue, DELAYQ_NEVER, DELAYQ_NEVER, NULL) == 0 &&
               delayq_size(queue) + stats().held == 0);
    return worker;
}
