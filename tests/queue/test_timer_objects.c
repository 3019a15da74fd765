/* Real threads free objects while their timers fire. The sanitizers see the most here. */
#include "support/expect.h"
#include "timers/timers.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define ALIVE 0x600d

/* Its two timers start each other. Each plain field is ordered by the library alone. */
struct object {
    struct delayq_timer timers[2];
    int alive;
    int runs[2];
    bool closes_itself;
    atomic_bool has_run;
};

static void run_half(struct delayq_timer *timer, void *arg)
{
    struct object *object = arg;
    int half = timer == &object->timers[1];
    int before = object->runs[half];
    atomic_store_explicit(&object->has_run, true, memory_order_relaxed);
    delayq_timer_start(&object->timers[!half], before % 2 * DELAYQ_US(20), 0);
    if (object->closes_itself)
        delayq_timer_close(timer);
    if (before % 4 == 0)
        sched_yield();
    EXPECT(object->alive == ALIVE && object->runs[half] == before);
    object->runs[half] = before + 1;
}

static struct object *make_object(delayq *first, delayq *second, uint64_t *seed)
{
    struct object *object = malloc(sizeof(*object));
    *object = (struct object){.alive = ALIVE, .closes_itself = random_below(seed, 4) == 0};
    EXPECT(delayq_timer_init(&object->timers[0], first, run_half, object) == 0);
    EXPECT(delayq_timer_init(&object->timers[1], second, run_half, object) == 0);
    delayq_timer_start(&object->timers[0], 0, random_below(seed, 2) * DELAYQ_US(50));
    return object;
}

static void free_object(struct object *object)
{
    EXPECT(delayq_timer_close(&object->timers[0]) >= 0);
    EXPECT(delayq_timer_close(&object->timers[1]) >= 0);
    memset(object, 0x55, sizeof(*object));
    free(object);
}

static void await_run(struct object *object)
{
    for (int64_t end = monotonic() + PATIENCE;
         !atomic_load_explicit(&object->has_run, memory_order_relaxed); sleep_for(DELAYQ_US(10)))
        EXPECT(monotonic() < end);
}

static delayq *other;

static void *own_objects(void *arg)
{
    uint64_t seed = (uintptr_t)arg;
    int64_t end = monotonic() + DELAYQ_MS(300) * effort();
    for (int made = 0; made < 20 || monotonic() < end; made++) {
        struct object *object = make_object(queue, made % 2 ? other : queue, &seed);
        if (random_below(&seed, 4) != 0)
            await_run(object);
        for (uint32_t calls = random_below(&seed, 20); calls > 0; calls--) {
            struct delayq_timer *timer = &object->timers[calls % 2];
            uint32_t kind = random_below(&seed, 8);
            int result = kind == 0   ? delayq_timer_stop(timer)
                         : kind == 1 ? delayq_timer_stop_wait(timer)
                                     : delayq_timer_start(timer, 0, 0);
            EXPECT(result >= 0 || (result == -ESHUTDOWN && object->closes_itself));
        }
        free_object(object);
    }
    return NULL;
}

static void *run_loop(void *loop)
{
    EXPECT(delayq_loop_run(loop) >= 0);
    return NULL;
}

TEST_BACKENDS(objects_are_freed_while_their_timers_start_each_other)
{
    remake_bare_queue((struct delayq_options){0});
    delayq_loop *loop = make_loop(NULL, NULL);
    pthread_t looper = start_thread(run_loop, loop);
    assert_ok(delayq_create_timers(&other, NULL));
    struct runner runners[3] = {[0].queue = other};
    for (int i = 0; i < 3; i++)
        start_runner(&runners[i]);
    pthread_t owners[3];
    for (int i = 0; i < 3; i++)
        owners[i] = start_thread(own_objects, data_of(i));
    for (int i = 0; i < 3; i++)
        assert_ok(pthread_join(owners[i], NULL));
    for (int i = 0; i < 3; i++)
        stop_runner(&runners[i]);
    delayq_loop_stop(loop);
    join_thread(looper);
    delayq_loop_destroy(loop);
    assert_equal(stats().pending + stats().held + delayq_size(other), 0);
    delayq_destroy(other);
}

static void destroy_queue(struct delayq_timer *timer, void *arg)
{
    delayq_destroy(arg);
    sched_yield();
    EXPECT(delayq_timer_get(timer, NULL) == -ESHUTDOWN);
}

TEST(a_function_destroys_the_queue_while_another_thread_uses_its_timers)
{
    uint64_t seed = 0;
    for (int round = 0; round < 100 * effort(); round++) {
        struct runner runner = {0};
        assert_ok(delayq_create_timers(&runner.queue, NULL));
        struct object *objects[4];
        for (int i = 0; i < 4; i++)
            objects[i] = make_object(runner.queue, runner.queue, &seed);
        struct delayq_timer *last = malloc(sizeof(*last));
        assert_ok(delayq_timer_init(last, runner.queue, destroy_queue, runner.queue));
        start_runner(&runner);
        delayq_timer_start(last, DELAYQ_US(random_below(&seed, 100)), 0);
        for (int i = 0; delayq_timer_get(last, NULL) == STARTED; i++) {
            delayq_timer_start(&objects[i % 4]->timers[0], DELAYQ_US(10), 0);
            delayq_timer_stop_wait(&objects[i % 4]->timers[1]);
        }
        for (int i = 0; i < 4; i++)
            free_object(objects[i]);
        delayq_timer_close(last);
        free(last);
        join_runner(&runner);
    }
}

static int message;

static void read_message(struct delayq_timer *timer)
{
    (void)timer;
    EXPECT(message == 1);
}

static void *postpone_with_message(void *unused)
{
    message = 1;
    EXPECT(delayq_timer_start_at(A, 2, 0) == STARTED);
    return unused;
}

TEST(a_postponement_orders_memory_before_the_run)
{
    TIMERS();
    on_run = read_message;
    delayq_timer_start_at(A, 1, 0);
    pthread_t thread = start_thread(postpone_with_message, NULL);
    AWAIT(next_run(A) == 2);
    advance(2);
    assert_runs("A");
    join_thread(thread);
}

static _Atomic int64_t last_run;

static void note_time(struct delayq_timer *timer, void *arg)
{
    (void)timer, (void)arg;
    last_run = delayq_now(queue);
    runs++;
}

TEST(a_start_that_races_a_run_is_never_lost_and_adds_a_run_only_if_it_says_so)
{
    remake_bare_queue((struct delayq_options){0});
    assert_ok(delayq_timer_init(A, queue, note_time, NULL));
    struct runner runner = {0};
    start_runner(&runner);
    int promised = 0;
    uint64_t seed = 0;
    int64_t end = monotonic() + DELAYQ_MS(200) * effort();
    while (monotonic() < end) {
        int64_t deadline = 0;
        for (uint32_t starts = 1 + random_below(&seed, 2000); starts > 0; starts--) {
            deadline = delayq_now(queue);
            promised += !(delayq_timer_start_at(A, deadline, 0) & STARTED);
        }
        assert_ok(delayq_flush(queue, DELAYQ_NEVER, PATIENCE, NULL));
        assert_true(last_run >= deadline);
        assert_equal(runs, promised);
    }
    stop_runner(&runner);
}
