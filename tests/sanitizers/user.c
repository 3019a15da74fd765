/*
 * A user's program, for its sanitizers to judge. The argument names a case. Some cases are correct,
 * and the others have a fault of the user's own.
 */
#include "support/expect.h"

#include <delayq/loop.h>
#include <delayq/timer.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* More than a small queue has. */
#define MANY 5000
#define THREADS 4

static delayq *queue;
static delayq_id ids[MANY];

static void create(uint32_t flags)
{
    EXPECT(delayq_create(&queue, &(struct delayq_options){.flags = flags}) == 0);
}

/* Each item's data is a block that points back to the queue. */
static void fill(uint32_t flags)
{
    create(flags);
    for (int i = 0; i < MANY; i++) {
        delayq **data = malloc(sizeof(delayq *));
        EXPECT(data);
        *data = queue;
        EXPECT(delayq_offer(queue, 0, data, &ids[i]) == 0);
    }
}

static void take(int count)
{
    while (count-- > 0)
        EXPECT(delayq_take(queue, &(struct delayq_item){0}) == 0);
}

static int message;

static void read_message(struct delayq_timer *timer, void *arg)
{
    (void)timer;
    (void)arg;
    EXPECT(message == 1);
}

static void create_timers(void)
{
    struct delayq_options options = {.clock = DELAYQ_CLOCK_MANUAL};
    EXPECT(delayq_create_timers(&queue, &options) == 0);
}

static struct delayq_timer *new_timer(void)
{
    struct delayq_timer *timer = malloc(sizeof(*timer));
    EXPECT(timer && delayq_timer_init(timer, queue, read_message, NULL) == 0);
    EXPECT(delayq_timer_start(timer, 1, 0) == 0);
    return timer;
}

/* The steps are relaxed, so they order no memory. */
static atomic_int step;

static void await_step(int number)
{
    while (atomic_load_explicit(&step, memory_order_relaxed) != number)
        sched_yield();
}

static int next_step(atomic_int *counter)
{
    return atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
}

static void in_threads(void *(*run)(void *), int count)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < count; i++)
        EXPECT(pthread_create(&threads[i], NULL, run, NULL) == 0);
    for (int i = 0; i < count; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
}

/* Correct cases */

/* The program ends with items pending and held, in memory that has grown and shrunk. */
static void pending(void)
{
    fill(DELAYQ_HOLD);
    take(MANY / 2);
    EXPECT(delayq_reserve(queue, (size_t)10 * MANY) == 0);
    delayq_trim(queue);
}

/* Its arrays come to lie where another thread's were. */
static void *grow_own_queues(void *arg)
{
    for (int round = 0; round < 3; round++) {
        delayq *own;
        EXPECT(delayq_create(&own, &(struct delayq_options){.flags = DELAYQ_SINGLE_THREAD}) == 0);
        for (int i = 0; i < 4 * MANY; i++)
            EXPECT(delayq_offer_at(own, i, NULL, NULL) == 0);
        delayq_destroy(own);
    }
    return arg;
}

static void *pass_items(void *arg)
{
    for (int i = 0; i < 200; i++) {
        int *number = malloc(sizeof(*number));
        EXPECT(number);
        *number = 1;
        EXPECT(delayq_offer(queue, i % 2 ? DELAYQ_US(100) : 0, number, NULL) == 0);
        struct delayq_item item;
        EXPECT(delayq_take(queue, &item) == 0 && *(int *)item.data == 1);
        free(item.data);
    }
    return arg;
}

static void threads(void)
{
    in_threads(grow_own_queues, THREADS);
    for (uint32_t clock = 0; clock < DELAYQ_CLOCK_MANUAL; clock++) {
        EXPECT(delayq_create(&queue, &(struct delayq_options){.clock = clock}) == 0);
        in_threads(pass_items, THREADS);
        delayq_destroy(queue);
    }
}

static void *stop_loop(void *loop)
{
    message = 1;
    delayq_loop_stop(loop);
    return NULL;
}

static void ignore(const struct delayq_item *item, void *arg)
{
    (void)item;
    (void)arg;
}

/* Only the stop orders the message, and the loop is destroyed before its stopper is joined. */
static void stop(void)
{
    create(0);
    delayq_loop *loop;
    pthread_t stopper;
    EXPECT(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, ignore, NULL) == 0);
    EXPECT(pthread_create(&stopper, NULL, stop_loop, loop) == 0);
    EXPECT(delayq_loop_run(loop) == 0 && message == 1);
    delayq_loop_destroy(loop);
    EXPECT(pthread_join(stopper, NULL) == 0);
}

/* The program ends with timers that only their queue leads to, started and stopped. */
static void open_timers(void)
{
    create_timers();
    for (int i = 0; i < MANY; i++) {
        struct delayq_timer *timer = new_timer();
        EXPECT(i % 2 || delayq_timer_stop(timer) == DELAYQ_TIMER_STARTED);
    }
}

static void *postpone_timer(void *timer)
{
    message = 1;
    EXPECT(delayq_timer_start(timer, 2, 0) == DELAYQ_TIMER_STARTED);
    next_step(&step);
    return NULL;
}

/* Only the start orders the message, and it cannot have taken the lock. */
static void postponed(void)
{
    create_timers();
    pthread_t thread;
    delayq_lock(queue);
    EXPECT(pthread_create(&thread, NULL, postpone_timer, new_timer()) == 0);
    await_step(1);
    delayq_unlock(queue);
    EXPECT(delayq_advance(queue, 2) == 0 && delayq_dispatch(queue, 1, NULL, NULL) == 1);
    EXPECT(pthread_join(thread, NULL) == 0);
}

/* Cases that leak the data of MANY items, or as many timers */

static void closed_timers(void)
{
    create_timers();
    for (int i = 0; i < MANY; i++)
        EXPECT(delayq_timer_close(new_timer()) == DELAYQ_TIMER_STARTED);
}

static void removed(void)
{
    fill(0);
    for (int i = 0; i < MANY; i++)
        EXPECT(delayq_remove(queue, ids[i], NULL) == 0);
}

static void delivered(void)
{
    fill(0);
    take(MANY);
}

static void finished(void)
{
    fill(DELAYQ_HOLD);
    take(MANY);
    for (int i = 0; i < MANY; i++)
        EXPECT(delayq_done(queue, ids[i]) == 0);
}

static void cleared(void)
{
    fill(0);
    EXPECT(delayq_clear(queue, NULL, NULL) == MANY);
}

/* The loop keeps what is left of the queue. */
static void destroyed(void)
{
    static delayq_loop *loop;
    fill(0);
    EXPECT(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, ignore, NULL) == 0);
    delayq_destroy(queue);
}

/* Only its own items lead to the queue. */
static void lost(void)
{
    fill(0);
    queue = NULL;
}

/* A case with a race */

static void *write_after_an_offer(void *arg)
{
    static atomic_int arrived;
    await_step(next_step(&arrived));
    EXPECT(delayq_offer(queue, 0, NULL, NULL) == 0);
    message++;
    next_step(&step);
    return arg;
}

static void race(void)
{
    create(0);
    in_threads(write_after_an_offer, 2);
}

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(pending),   CASE(threads),       CASE(stop),      CASE(open_timers),
                 CASE(postponed), CASE(closed_timers), CASE(removed),   CASE(delivered),
                 CASE(finished),  CASE(cleared),       CASE(destroyed), CASE(lost),
                 CASE(race)};
    for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    errx(2, "no such case");
}
