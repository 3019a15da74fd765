/* postponed SCENARIO delayq|control: timers under load. The threads end with the program. */
#include "../../tests/support/random.h"
#include "bench.h"

#include <stdatomic.h>

#define BUSY_THREADS 8
#define TICK DELAYQ_MS(1)
#define MANY 1000000

static bool control;
static delayq *queue;
static atomic_int fired;

static void count(struct delayq_timer *timer, void *unused)
{
    (void)timer, (void)unused;
    fired++;
}

static struct delayq_timer *new_stopped(delayq *target, int timers)
{
    struct delayq_timer *made = allocate(timers, sizeof(*made));
    for (int i = 0; i < timers; i++)
        MUST(delayq_timer_init(&made[i], target, count, NULL) == 0);
    return made;
}

/* The timeout is short enough for their stale slots to come to the head, again and again. */
static void *restart_for_ever(void *target)
{
    struct delayq_timer *timers = new_stopped(target, 1000);
    for (uint64_t seed = 1;;)
        MUST(delayq_timer_start(&timers[random_below(&seed, 1000)], DELAYQ_MS(300), 0) >= 0);
    return NULL;
}

static atomic_int ticks;

static void tick(struct delayq_timer *timer, void *unused)
{
    (void)timer, (void)unused;
    ticks++;
}

/* A ticker, beside threads that restart other timers. Control: those are on another queue. */
static void ticker(void)
{
    static struct delayq_timer timer;
    delayq *target = queue;
    if (control)
        start_thread(run_timers, target = new_timers());
    for (int i = 0; i < BUSY_THREADS; i++)
        start_thread(restart_for_ever, target);
    start_thread(run_timers, queue);
    MUST(delayq_timer_init(&timer, queue, tick, NULL) == 0);
    sleep_for(DELAYQ_MS(100));
    int64_t begin = monotonic_now();
    MUST(delayq_timer_start(&timer, TICK, TICK) == 0);
    sleep_for(DELAYQ_SEC(1));
    int delivered = ticks;
    int64_t fell_due = (monotonic_now() - begin) / TICK;
    printf("ticks %.2f\n", 100.0 * delivered / (double)fell_due);
}

/*
 * A million timers are postponed, and their old deadlines all come at once. Meanwhile another core
 * makes calls that take the lock. Control: it makes them on another queue.
 */
static void stale(void)
{
    struct delayq_timer *timers = new_stopped(queue, MANY + 1);
    struct delayq_timer *probe = new_stopped(control ? new_timers() : queue, 1);
    int64_t due = monotonic_now() + DELAYQ_MS(500);
    uint64_t seed = 1;
    for (int i = 0; i < MANY; i++)
        MUST(delayq_timer_start_at(&timers[i], due - random_below(&seed, MANY), 0) == 0);
    MUST(delayq_timer_start_at(&timers[MANY], due, 0) == 0);
    pin_to_core(1);
    start_thread(run_timers, queue);
    pin_to_core(0);
    sleep_for(DELAYQ_MS(10));
    for (int i = 0; i < MANY; i++)
        MUST(delayq_timer_start(&timers[i], DELAYQ_SEC(20) + random_below(&seed, MANY), 0) >= 0);
    int64_t longest = 0;
    while (fired == 0) {
        sleep_for(DELAYQ_US(100));
        int64_t before = monotonic_now();
        MUST(delayq_timer_stop(probe) == 0);
        longest = greater(longest, monotonic_now() - before);
    }
    print_time("call", longest);
    print_time("late", monotonic_now() - due);
}

int main(int argc, char **argv)
{
    static const char *const subjects[] = {"delayq", "control"};
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"ticker", ticker}, {"stale", stale}};
    MUST(argc == 3);
    control = FIND(argv[2], subjects);
    queue = new_timers();
    scenarios[FIND(argv[1], scenarios)].run();
    return 0;
}
