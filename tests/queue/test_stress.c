/* Every exported function at once, on real threads, under a storm of signals. */
#include "stress/stress.h"

#include <signal.h>
#include <stdlib.h>

static struct worker workers[] = {
    {.name = "delayq_loop_run", .run = run_loop, .ends_itself = true},
    {.name = "taker", .run = take_for_ever, .ends_itself = true},
    {.name = "taker", .run = take_for_ever, .ends_itself = true},
    {.name = "timed taker", .run = take_with_timeouts, .ends_itself = true},
    {.name = "level-triggered poll", .run = poll_level, .ends_itself = true},
    {.name = "edge-triggered poll", .run = poll_edge, .ends_itself = true},
    {.name = "multishot poll", .run = poll_multishot, .ends_itself = true},
    {.name = "level-triggered dispatch", .run = dispatch_level, .ends_itself = true},
    {.name = "edge-triggered dispatch", .run = dispatch_edge, .ends_itself = true},
    {.name = "cancelled takers", .run = cancel_takers},
    {.name = "interrupted takers", .run = interrupt_takers},
    {.name = "brief loops", .run = step_brief_loops},
    {.name = "delayq_remove", .run = move_and_remove},
    {.name = "delayq_cancel", .run = cancel_items},
    {.name = "delayq_cancel", .run = cancel_items},
    {.name = "delayq_clear", .run = keep_house},
    {.run = look},
    {.run = produce, .ends_itself = true},
    {.run = produce, .ends_itself = true},
    {.run = cancel_putters, .ends_itself = true},
    {.run = close_at_the_end, .ends_itself = true},
};

static void *start_worker(void *arg)
{
    struct worker *worker = arg;
    count_this_threads_calls();
    return worker->run(worker);
}

static void ignore(int number)
{
    (void)number;
}

static void send_signals_while_items_are_added(void)
{
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    int placed = 0;
    int64_t end = monotonic() + PATIENCE;
    for (int i = 0; placed < stress.total; i = (i + 1) % COUNT_OF(workers)) {
        pthread_kill(workers[i].thread, SIGUSR1);
        sleep_for(DELAYQ_US(20));
        if (LOAD(stress.placed) > placed)
            end = monotonic() + PATIENCE;
        placed = LOAD(stress.placed);
        assert_true(monotonic() < end);
    }
}

static void join_workers(bool that_end_themselves)
{
    for (int i = 0; i < COUNT_OF(workers); i++) {
        if (workers[i].ends_itself != that_end_themselves)
            continue;
        join_thread(workers[i].thread);
        int items = SWAP(workers[i].items, 0);
        if (workers[i].name && effort() > 1)
            print_message("%8d %s\n", items, workers[i].name);
    }
}

static void run_stress(struct delayq_options options, enum delayq_backend backend, int total)
{
    remake_queue(options);
    stress = (struct stress){.options = options, .total = total * effort()};
    variant = (int)backend;
    stress.loop = make_loop(handle, &workers[0]);
    stress.jobs = calloc((size_t)stress.total, sizeof(*stress.jobs));
    for (int i = 0; i < COUNT_OF(workers); i++)
        workers[i].thread = start_thread(start_worker, &workers[i]);
    send_signals_while_items_are_added();
    join_workers(true);
    STORE(stress.over, true);
    join_workers(false);

    assert_equal(stress.mistakes, 0);
    for (int i = 0; i < stress.total; i++)
        assert_equal(stress.jobs[i].departures, 1);
    assert_equal(stats().delivered + stats().removed, stats().offered);
    assert_equal(stats().held + stats().waiting, 0);
    delayq_loop_destroy(stress.loop);
    free(stress.jobs);
}

static enum delayq_backend uring_if_possible(void)
{
    return kernel_has_io_uring() ? DELAYQ_BACKEND_URING : DELAYQ_BACKEND_EPOLL;
}

TEST(every_item_leaves_once_and_none_early)
{
    run_stress((struct delayq_options){.capacity = 20000}, uring_if_possible(), 100000);
}

TEST(every_item_leaves_a_small_lazy_spinning_queue_once)
{
    struct delayq_options options = {
        .flags = DELAYQ_LAZY_REARM, .capacity = 200, .spin = DELAYQ_US(20)};
    run_stress(options, DELAYQ_BACKEND_EPOLL, 40000);
}

TEST(a_held_item_has_one_consumer_and_none_after_a_cancel)
{
    run_stress((struct delayq_options){.flags = DELAYQ_HOLD, .capacity = 200}, uring_if_possible(),
               40000);
}

TEST(the_same_holds_on_the_manual_clock_with_priority_inheritance)
{
    struct delayq_options options = {
        .flags = DELAYQ_HOLD | DELAYQ_PRIO_INHERIT, .clock = DELAYQ_CLOCK_MANUAL, .capacity = 2000};
    run_stress(options, DELAYQ_BACKEND_EPOLL, 10000);
}

/* It judges the runs above, so it cannot be picked alone. */
TEST(every_export_has_run_beside_the_others)
{
    assert_every_export_ran();
}
