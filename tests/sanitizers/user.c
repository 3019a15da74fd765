/*
 * A user's program, for its sanitizers to judge. The argument names a case. Some cases are correct,
 * and the others have a fault of the user's own.
 */
#include "support/expect.h"

#include <delayq/loop.h>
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

static int message;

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

/* Cases that leak the data of MANY items */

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

/* The turns are relaxed, so they order nothing. */
static void *write_after_an_offer(void *arg)
{
    static atomic_int arrived;
    static atomic_int turn;
    int mine = atomic_fetch_add_explicit(&arrived, 1, memory_order_relaxed);
    while (atomic_load_explicit(&turn, memory_order_relaxed) != mine)
        sched_yield();
    EXPECT(delayq_offer(queue, 0, NULL, NULL) == 0);
    message++;
    atomic_store_explicit(&turn, mine + 1, memory_order_relaxed);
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
    } cases[] = {CASE(pending),  CASE(threads), CASE(stop),      CASE(removed), CASE(delivered),
                 CASE(finished), CASE(cleared), CASE(destroyed), CASE(lost),    CASE(race)};
    for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(*cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    errx(2, "no such case");
}
