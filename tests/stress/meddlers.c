/* The threads that move, remove and look at items while others add and consume them. */
#include "stress.h"

#include <string.h>

static struct job *recent_job(uint64_t *seed)
{
    static struct job none;
    uint32_t index = random_below(seed, COUNT_OF(stress.recent));
    struct job *job = atomic_load_explicit(&stress.recent[index], memory_order_acquire);
    return job ? job : &none;
}

static void move_some(int64_t delay, uint64_t *seed)
{
    int64_t deadline = delayq_now(queue) + delay;
    int results[] = {delayq_reschedule(queue, recent_job(seed)->id, delay),
                     delayq_reschedule_at(queue, recent_job(seed)->id, deadline),
                     delayq_hasten(queue, recent_job(seed)->id, delay),
                     delayq_hasten_at(queue, recent_job(seed)->id, deadline)};
    for (int i = 0; i < COUNT_OF(results); i++)
        expect(results[i] == 0 || results[i] == -ENOENT || results[i] == -ESHUTDOWN);
}

void *move_and_remove(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    do {
        bool batch = random_below(&seed, 2);
        if (batch)
            delayq_lock(queue);
        for (int i = 0; i < 8; i++) {
            struct delayq_item item;
            int result = delayq_remove(queue, recent_job(&seed)->id, &item);
            expect(result == 0 || result == -ENOENT || (result == -EBUSY && items_are_held()));
            if (result == 0)
                depart_undelivered(&item, worker);
            move_some(DELAYQ_US(40) * i, &seed);
        }
        if (batch)
            delayq_unlock(queue);
    } while (carry_on(DELAYQ_US(50)));
    return NULL;
}

/* Every canceller looks from the same end, so that two often meet on one held item. */
static struct job *job_in_hand(uint64_t *seed)
{
    for (int i = 0; i < COUNT_OF(stress.recent); i++) {
        struct job *job = atomic_load_explicit(&stress.recent[i], memory_order_acquire);
        if (job && is_in_handler(job))
            return job;
    }
    return recent_job(seed);
}

void *cancel_items(void *worker)
{
    static const int64_t timeouts[] = {0, DELAYQ_US(20), DELAYQ_NEVER};
    uint64_t seed = (uintptr_t)worker;
    while (items_are_held() && carry_on(DELAYQ_US(50))) {
        struct job *job = job_in_hand(&seed);
        int64_t timeout = timeouts[random_below(&seed, COUNT_OF(timeouts))];
        struct delayq_item item;
        int result = delayq_cancel(queue, job->id, &item, timeout, NULL);
        if (result == -EINPROGRESS && timeout != DELAYQ_NEVER)
            continue;
        expect(result == 0 || result == -ENOENT);
        expect(!is_in_handler(job));
        expect(timeout != DELAYQ_NEVER || !LOAD(job->disposing));
        STORE(job->cancelled, true);
        if (result == 0)
            (item.deadline == DELAYQ_NEVER ? depart : depart_undelivered)(&item, worker);
    }
    return NULL;
}

/* A job that was in hand before a flush must have been put down by its end. */
void *flush(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    while (items_are_held() && carry_on(DELAYQ_US(200))) {
        struct job *job = job_in_hand(&seed);
        unsigned steps = LOAD(job->steps);
        int64_t deadline = random_below(&seed, 2) ? delayq_now(queue) : INT64_MIN;
        int result = delayq_flush(queue, deadline, DELAYQ_MS(random_below(&seed, 3)), NULL);
        expect(result == 0 ? steps % 2 == 0 || LOAD(job->steps) > steps : result == -ETIMEDOUT);
    }
    return NULL;
}

static void count_item(const struct delayq_item *item, void *count)
{
    const struct job *job = item->data;
    expect(job->departures == 0);
    ++*(size_t *)count;
}

static uint64_t count_deliveries(void)
{
    uint64_t counts[DELAYQ_LATENESS_BUCKETS];
    uint64_t sum = 0;
    delayq_get_lateness(queue, counts);
    for (int i = 0; i < DELAYQ_LATENESS_BUCKETS; i++)
        sum += counts[i];
    return sum;
}

static void check_stats(void)
{
    struct delayq_stats least = {.offered = (uint64_t)LOAD(stress.placed),
                                 .delivered = LOAD(stress.delivered),
                                 .removed = LOAD(stress.removed)};
    struct delayq_stats found;
    delayq_get_stats(queue, &found);
    expect(found.offered >= least.offered && found.delivered >= least.delivered);
    expect(found.removed >= least.removed && found.removed <= (uint64_t)stress.total);
    expect(found.pending + found.held <= found.peak && found.peak <= stress.options.capacity);
}

/* Each call is made alone, so that nothing but its own locking orders it. */
static void look_once(uint32_t how, struct job *job)
{
    struct delayq_item item;
    size_t count = 0;
    switch (how) {
    case 0:
        if (delayq_peek(queue, &item) == 0)
            expect((struct job *)item.data - stress.jobs < stress.total);
        break;
    case 1:
        if (delayq_get(queue, job->id, &item) >= 0)
            expect(item.data == job);
        break;
    case 2:
        expect(delayq_size(queue) <= stress.options.capacity);
        break;
    case 3:
        delayq_foreach(queue, count_item, &count);
        expect(count <= stress.options.capacity);
        count = 0;
        delayq_foreach_held(queue, count_item, &count);
        expect(count <= stress.options.capacity);
        break;
    case 4:
        check_stats();
        break;
    default:
        count = (size_t)count_deliveries();
        expect(count <= stats().delivered);
    }
}

void *look(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    uint32_t round = 0;
    do
        look_once(round++ % 6, recent_job(&seed));
    while (carry_on(DELAYQ_US(50)) || round < 6);
    return NULL;
}

/* Queues share nothing, so one may come and go while another is in use. */
static void use_another_queue(void)
{
    delayq *other = NULL;
    expect(delayq_create(&other, &stress.options) == 0);
    expect(delayq_offer(other, 0, NULL, NULL) == 0);
    delayq_destroy(other);
    expect(strchr(delayq_version(), '.'));
}

void *keep_house(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    int round = 0;
    do {
        if (stress.options.clock == DELAYQ_CLOCK_MANUAL)
            expect(delayq_advance(queue, DELAYQ_US(200)) == 0);
        if (round % 8 == 1)
            expect(delayq_reserve(queue, random_below(&seed, (uint32_t)stress.options.capacity)) ==
                   0);
        if (round % 8 == 2)
            delayq_trim(queue);
        if (round % 8 == 3)
            delayq_loop_stop(stress.loop);
        if (round % 128 == 4)
            use_another_queue();
        if (round % 128 == 5)
            delayq_clear(queue, depart_undelivered, worker);
        round++;
    } while (carry_on(DELAYQ_US(50)) || round < 8);
    return NULL;
}
