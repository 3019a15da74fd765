/* The threads that run, start, stop and close timers. */
#include "stress.h"

#include <sched.h>
#include <stdlib.h>

#define STARTED DELAYQ_TIMER_STARTED
#define RUNNING DELAYQ_TIMER_RUNNING

static int64_t some_delay(uint64_t *seed)
{
    return DELAYQ_US(random_below(seed, 200));
}

void *run_timers(void *worker)
{
    expect(delayq_run_timers(queue, NULL) == 0);
    return worker;
}

void *cancel_runners(void *worker)
{
    while (!LOAD(stress.over))
        run_and_cancel(run_timers, worker);
    return NULL;
}

/* Timers that every thread uses. The bits that the calls return say how many runs each is owed. */

static struct shared {
    struct delayq_timer timer;
    atomic_int owed;
    atomic_bool running;
    int runs; /* Plain, so that ThreadSanitizer sees whether each run is ordered after the last. */
} shared[16];

static void start_shared(struct shared *each, int64_t delay)
{
    int bits = delayq_timer_start(&each->timer, delay, 0);
    expect(bits >= 0 || bits == -ESHUTDOWN);
    if (bits >= 0 && !(bits & STARTED))
        BUMP(each->owed);
}

static void owe_one_less(struct shared *each)
{
    atomic_fetch_sub_explicit(&each->owed, 1, memory_order_relaxed);
}

static void stop_shared(struct shared *each)
{
    int bits = delayq_timer_stop(&each->timer);
    expect(bits >= 0);
    if (bits & STARTED)
        owe_one_less(each);
    if (bits == STARTED)
        BUMP(stress.removed);
}

static void run_shared(struct delayq_timer *timer, void *arg)
{
    struct shared *each = arg;
    expect(timer == &each->timer && !SWAP(each->running, true));
    BUMP(stress.delivered);
    owe_one_less(each);
    if (++each->runs % 4 == 0)
        start_shared(each, 0);
    if (each->runs % 32 == 0)
        sched_yield();
    expect(delayq_timer_get(timer, NULL) & RUNNING);
    STORE(each->running, false);
}

void open_shared_timers(void)
{
    for (struct shared *each = shared; each < shared + COUNT_OF(shared); each++) {
        *each = (struct shared){0};
        assert_ok(delayq_timer_init(&each->timer, queue, run_shared, each));
    }
}

void *start_and_stop_shared_timers(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    do {
        for (int i = 0; i < 32; i++)
            start_shared(&shared[random_below(&seed, COUNT_OF(shared))], some_delay(&seed));
        /* A move neither adds a run nor takes one away. */
        int error = delayq_timer_move_(&shared[random_below(&seed, COUNT_OF(shared))].timer,
                                       delayq_now(queue) + some_delay(&seed), -1);
        expect(error == 0 || error == -ENOENT);
        stop_shared(&shared[random_below(&seed, COUNT_OF(shared))]);
    } while (carry_on(DELAYQ_US(50)));
    return NULL;
}

void close_shared_timers(void)
{
    for (struct shared *each = shared; each < shared + COUNT_OF(shared); each++) {
        assert_equal(each->owed, 0);
        assert_ok(delayq_timer_close(&each->timer));
    }
}

static void use_another_queue(void)
{
    delayq *other = NULL;
    struct delayq_timer timer;
    expect(delayq_create_timers(&other, NULL) == 0);
    expect(delayq_timer_init(&timer, other, run_shared, NULL) == 0);
    delayq_destroy(other);
    expect(delayq_timer_start(&timer, 0, 0) == -ESHUTDOWN && delayq_timer_close(&timer) == 0);
}

void *look_at_timers(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    use_another_queue();
    do {
        if (stress.options.clock == DELAYQ_CLOCK_MANUAL)
            expect(delayq_advance(queue, DELAYQ_US(100)) == 0);
        struct delayq_timer *timer = &shared[random_below(&seed, COUNT_OF(shared))].timer;
        struct delayq_item item;
        if (delayq_get(queue, delayq_timer_id_(timer), &item) >= 0)
            expect(item.data == timer);
        int64_t deadline;
        int bits = delayq_timer_get(timer, &deadline);
        expect(bits & STARTED ? deadline <= delayq_now(queue) + DELAYQ_MS(1)
                              : deadline == DELAYQ_NEVER);
        if (random_below(&seed, 8) == 0)
            delayq_loop_stop(stress.loop);
    } while (carry_on(DELAYQ_US(50)));
    return NULL;
}

/* Timers in objects that one thread makes, postpones, closes and frees. */

struct owned {
    struct delayq_timer timer;
    atomic_bool running;
    /* Plain, so that ThreadSanitizer sees whether a start and a wait order them. */
    bool closes_itself;
    int runs;
    int64_t first_run;
};

static void run_owned(struct delayq_timer *timer, void *arg)
{
    struct owned *owned = arg;
    expect(!SWAP(owned->running, true));
    BUMP(stress.delivered);
    if (owned->closes_itself)
        expect(delayq_timer_close(timer) & RUNNING);
    sched_yield();
    if (owned->runs++ == 0)
        owned->first_run = delayq_now(queue);
    STORE(owned->running, false);
}

/* Returns the time before which it must not have run. */
static int64_t start_and_postpone(struct delayq_timer *timer, int64_t period, uint64_t *seed)
{
    int64_t deadline = delayq_now(queue) + some_delay(seed);
    expect(delayq_timer_start_at(timer, deadline, period) == 0);
    /* With a period, a start cannot tell whether there has been a run. */
    for (int i = 0; i < 3 && period == 0; i++) {
        sleep_for(some_delay(seed) / 8);
        int64_t later = deadline + some_delay(seed) / 2;
        if (delayq_timer_start_at(timer, later, 0) != STARTED)
            break;
        deadline = later;
    }
    return deadline;
}

static void own_one_timer(uint64_t *seed)
{
    struct owned *owned = calloc(1, sizeof(*owned));
    owned->closes_itself = random_below(seed, 4) == 0;
    expect(delayq_timer_init(&owned->timer, queue, run_owned, owned) == 0);
    int64_t period = random_below(seed, 2) ? DELAYQ_US(50) : 0;
    int64_t earliest = start_and_postpone(&owned->timer, period, seed);
    sleep_for(some_delay(seed) / 2);
    int bits = random_below(seed, 2) ? delayq_timer_stop_wait(&owned->timer)
                                     : delayq_timer_close(&owned->timer);
    expect(bits >= 0 || (bits == -ESHUTDOWN && owned->closes_itself));
    expect(!LOAD(owned->running));
    expect(owned->runs > 0 ? owned->first_run >= earliest : bits == STARTED);
    if (bits == STARTED)
        BUMP(stress.removed);
    expect(delayq_timer_close(&owned->timer) == 0);
    free(owned);
}

void *own_timers(void *worker)
{
    uint64_t seed = (uintptr_t)worker;
    while (BUMP(stress.claimed) < stress.total) {
        own_one_timer(&seed);
        BUMP(stress.placed);
    }
    return NULL;
}
