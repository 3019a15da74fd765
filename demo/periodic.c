/*
 * A task that runs at 1 kHz on delayq_loop for half a second, and reports its overruns. Give it
 * more than 1000 microseconds of work to see some.
 *
 * Usage: periodic [WORK_MICROSECONDS]
 */
#include <delayq/loop.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PERIOD DELAYQ_MS(1)
#define TICKS 500

struct task {
    unsigned work; /* Microseconds. */
    int64_t ran;
    int64_t skipped;
};

static void check(int64_t result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror((int)-result));
}

static void on_tick(const struct delayq_item *item, void *queue)
{
    struct task *task = item->data;
    if (task->ran + task->skipped >= TICKS) {
        /* Closed and empty, the queue is finished, which ends delayq_loop_run. */
        delayq_close(queue);
        return;
    }
    if (task->work > 0)
        usleep(task->work);
    task->ran++;
    /* After the work, so that ticks which passed meanwhile are skipped and do not pile up. */
    int64_t skipped = delayq_repeat(queue, item, PERIOD, NULL);
    check(skipped, "delayq_repeat");
    if (skipped > 0)
        printf("tick %" PRId64 " overran: %" PRId64 " skipped\n", task->ran + task->skipped,
               skipped);
    task->skipped += skipped;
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
    delayq *queue;
    delayq_loop *loop;
    check(delayq_create(&queue, NULL), "delayq_create");
    check(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, on_tick, queue),
          "delayq_loop_create");
    int64_t start = delayq_now(queue);
    check(delayq_offer_at(queue, start, &task, NULL), "delayq_offer_at");
    check(delayq_loop_run(loop), "delayq_loop_run");
    printf("%" PRId64 " ticks ran and %" PRId64 " were skipped in %" PRId64 " ms\n", task.ran,
           task.skipped, (delayq_now(queue) - start) / DELAYQ_MS(1));
    delayq_loop_destroy(loop);
    delayq_destroy(queue);
    return 0;
}
