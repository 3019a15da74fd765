/* idle: the bytes of an empty queue, and what its consumers cost while nothing is due. */
#include "bench.h"

#include <unistd.h>

#define THREADS 6

static delayq *queue;

/* A loop on each backend, and four takers. */
static void *wait_idly(void *number)
{
    delayq_loop *loop;
    struct delayq_item item;
    if (delayq_loop_create(&loop, queue, (enum delayq_backend)(intptr_t)number, ignore_item,
                           NULL) == 0)
        delayq_loop_run(loop);
    else
        delayq_take(queue, &item);
    return NULL;
}

static int64_t cpu_of(const pthread_t *threads)
{
    int64_t total = 0;
    for (int i = 0; i < THREADS; i++) {
        clockid_t clock;
        MUST(pthread_getcpuclockid(threads[i], &clock) == 0);
        total += read_clock(clock);
    }
    return total;
}

int main(void)
{
    struct delayq_stats stats;
    queue = new_queue(0);
    MUST(delayq_fd(queue) >= 0);
    MUST(delayq_offer(queue, 0, NULL, NULL) == 0 && delayq_clear(queue, NULL, NULL) == 1);
    delayq_get_stats(queue, &stats);
    printf("bytes %.0f\n", (double)stats.bytes);

    for (int i = 0; i < 1000; i++)
        MUST(delayq_offer(queue, DELAYQ_SEC(3600) + i, NULL, NULL) == 0);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(wait_idly, (void *)(i + 1));
    sleep(1);
    int64_t before = cpu_of(threads);
    sleep(3);
    delayq_get_stats(queue, &stats);
    printf("cpu %.0f\nwakeups %.0f\n", (double)(cpu_of(threads) - before), (double)stats.wakeups);
    return 0;
}
