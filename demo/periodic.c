/*
 * A task that runs at 1 kHz on delayq_loop for half a second, and reports its overruns. Give it
 * more than 1000 microseconds of work to see some.
 *
 * Usage: periodic [WORK_MICROSECONDS]
 */
#include <delayq/loop.h>
#include <delayq/timer.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PERIOD DELAYQ_MS(1)
#define TICKS 500

struct task {
    delayq *queue;
    struct delayq_timer timer;
    int64_t start;
    unsigned work; /* Microseconds. */
    int64_t ran;
    int64_t skipped;
};

static void check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
}

static void on_tick(struct delayq_timer *timer, void *arg)
{
    (void)timer;
    struct task *task = arg;
    /* Ticks that pass during a run are skipped, and do not pile up. The clock says how many. */
    int64_t tick = (delayq_now(task->queue) - task->start) / PERIOD;
    int64_t skipped = tick - task->ran - task->skipped;
    if (skipped > 0)
        printf("before tick %" PRId64 ": %" PRId64 " skipped\n", tick, skipped);
    task->skipped += skipped;
    if (tick >= TICKS) {
        delayq_close(task->queue); /* The timer does not repeat, and delayq_loop_run ends. */
        return;
    }
    if (task->work > 0)
        usleep(task->work);
    task->ran++;
}

static unsigned parse_work(int argc, char **argv)
{
    if (argc < 2)
        return 0;
    char *end;
    long work = strtol(argv[1], &end, 10);
    if (argc > 2 || end == argv[1] || *end || work < 0 || work > 999999)
        errx(2, "usage: %s [WORK_MICROSECONDS, up to 999999]", argv[0]);
    return (unsigned)work;
}

int main(int argc, char **argv)
{
    struct task task = {.work = parse_work(argc, argv)};
    delayq_loop *loop;
    check(delayq_create_timers(&task.queue, NULL), "delayq_create_timers");
    check(delayq_loop_create(&loop, task.queue, DELAYQ_BACKEND_AUTO, NULL, NULL),
          "delayq_loop_create");
    check(delayq_timer_init(&task.timer, task.queue, on_tick, &task), "delayq_timer_init");
    task.start = delayq_now(task.queue);
    check(delayq_timer_start_at(&task.timer, task.start, PERIOD), "delayq_timer_start_at");
    check(delayq_loop_run(loop), "delayq_loop_run");
    printf("%" PRId64 " ticks ran and %" PRId64 " were skipped in %" PRId64 " ms\n", task.ran,
           task.skipped, (delayq_now(task.queue) - task.start) / DELAYQ_MS(1));
    delayq_timer_close(&task.timer);
    delayq_loop_destroy(loop);
    delayq_destroy(task.queue);
    return 0;
}
