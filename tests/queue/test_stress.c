/* Every exported function at once, on real threads, under a storm of signals. */
#include "stress/stress.h"

#include <signal.h>
#include <stdlib.h>

static struct worker item_workers[] = {
    {.name = "delayq_loop_run", .run = run_loop, .ends_itself = true},
    {.name = "taker", .run = take_for_ever, .ends_itself = true},
    {.name = "taker", .run = take_for_ever, .ends_itself = true},
    {.name = "timed taker", .run = take_with_timeouts, .ends_itself = true},
    {.name = "level-triggered poll", .run = poll_level, .ends_itself = true},
    {.name = "edge-triggered poll", .run = poll_edge, .ends_itself = true},
    {.name = "multishot poll", .run = poll_multishot, .ends_itself = true},
    {.name = "level-triggered dispatch", .run = dispatch_level, .ends_itself = true},
    {.name = "edge-triggered dispatch", .run = dispatch_edge, .ends_itself = true},
    {.name = "dispatch by timeout", .run = dispatch_by_timeout, .ends_itself = true},
    {.name = "cancelled takers", .run = cancel_takers},
    {.name = "interrupted takers", .run = interrupt_takers},
    {.name = "brief loops", .run = step_brief_loops},
    {.name = "delayq_remove", .run = move_and_remove},
    {.name = "delayq_cancel", .run = cancel_items},
    {.name = "delayq_cancel", .run = cancel_items},
    {.name = "delayq_clear", .run = keep_house},
    {.run = flush},
    {.run = look},
    {.run = produce, .ends_itself = true},
    {.run = produce, .ends_itself = true},
    {.run = cancel_putters, .ends_itself = true},
    {.run = close_at_the_end, .ends_itself = true},
};

static struct worker timer_workers[] = {
    {.run = run_loop, .ends_itself = true},
    {.run = run_timers, .ends_itself = true},
    {.run = run_timers, .ends_itself = true},
    {.run = dispatch_edge, .ends_itself = true},
    {.run = dispatch_by_timeout, .ends_itself = true},
    {.run = cancel_runners},
    {.run = start_and_stop_shared_timers},
    {.run = start_and_stop_shared_timers},
    {.run = look_at_timers},
    {.run = own_timers, .ends_itself = true},
    {.run = own_timers, .ends_itself = true},
    {.run = own_timers, .ends_itself = true},
    {.run = close_at_the_end, .ends_itself = true},
};

static struct worker *workers;
static int worker_count;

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
    for (int i = 0; placed < stress.total; i = (i + 1) % worker_count) {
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
    for (int i = 0; i < worker_count; i++) {
        if (workers[i].ends_itself != that_end_themselves)
            continue;
        join_thread(workers[i].thread);
        int items = SWAP(workers[i].items, 0);
        if (workers[i].name && effort() > 1)
            print_message("%8d %s\n", items, workers[i].name);
    }
}

static void run_workers(struct worker *chosen, int count)
{
    workers = chosen;
    worker_count = count;
    for (int i = 0; i < count; i++)
        workers[i].thread = start_thread(start_worker, &workers[i]);
    send_signals_while_items_are_added();
    join_workers(true);
    STORE(stress.over, true);
    join_workers(false);

    assert_equal(stress.mistakes, 0);
    assert_equal(stats().delivered, stress.delivered);
    assert_equal(stats().removed, stress.removed);
    assert_equal(stats().pending + stats().held + stats().waiting, 0);
    delayq_loop_destroy(stress.loop);
}

static void run_stress(struct delayq_options options, enum delayq_backend backend, int total)
{
    remake_queue(options);
    stress = (struct stress){.options = options, .total = total * effort()};
    variant = (int)backend;
    stress.loop = make_loop(handle, &item_workers[0]);
    stress.jobs = calloc((size_t)stress.total, sizeof(*stress.jobs));
    run_workers(item_workers, COUNT_OF(item_workers));
    for (int i = 0; i < stress.total; i++)
        assert_equal(stress.jobs[i].departures, 1);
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

TEST_TWICE(a_timer_runs_once_for_each_start_and_never_after_its_close, on_a_real_clock,
           on_the_manual_clock)
{
    stress = (struct stress){.options.flags = DELAYQ_HOLD, .total = 600 * effort()};
    stress.options.clock = variant == 1 ? DELAYQ_CLOCK_MONOTONIC : DELAYQ_CLOCK_MANUAL;
    delayq_destroy(queue);
    assert_ok(delayq_create_timers(&queue, &stress.options));
    variant = (int)(variant == 1 ? uring_if_possible() : DELAYQ_BACKEND_EPOLL);
    stress.loop = make_loop(NULL, NULL);
    open_shared_timers();
    run_workers(timer_workers, COUNT_OF(timer_workers));
    close_shared_timers();
}

/* It judges the runs above, so it cannot be picked alone. */
TEST(every_export_has_run_beside_the_others)
{
    assert_every_export_ran();
}
