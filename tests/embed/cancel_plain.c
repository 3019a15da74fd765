/*
 * A thread with nothing to destroy can be cancelled in a take, whichever unwinder is linked. Given
 * an argument, it is cancelled in a callback instead, which may have no unwind table.
 */
#include "../support/expect.h"

#include <delayq.h>
#include <pthread.h>
#include <unistd.h>

static void *take(void *queue)
{
    struct delayq_item item;
    delayq_take(queue, &item);
    return NULL;
}

static void wait_for_ever(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
    for (;;)
        pause();
}

static void *visit(void *queue)
{
    delayq_foreach(queue, wait_for_ever, NULL);
    return NULL;
}

int main(int argc, char **argv)
{
    (void)argv;
    delayq *queue;
    pthread_t thread;
    void *result;
    struct delayq_stats stats = {0};
    EXPECT(delayq_create(&queue, NULL) == 0 && delayq_offer(queue, DELAYQ_NEVER, NULL, NULL) == 0);
    EXPECT(pthread_create(&thread, NULL, argc > 1 ? visit : take, queue) == 0);
    for (; argc == 1 && stats.waiting == 0; sched_yield())
        delayq_get_stats(queue, &stats);
    EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    alarm(10); /* If its cleanup did not run, the queue is still locked. */
    delayq_get_stats(queue, &stats);
    EXPECT(result == PTHREAD_CANCELED && stats.waiting == 0);
    EXPECT(delayq_offer(queue, 0, NULL, NULL) == 0);
    delayq_destroy(queue);
}
