/* A thread with nothing to destroy can be cancelled in a take, whichever unwinder is linked. */
#include "../support/expect.h"

#include <delayq.h>
#include <pthread.h>

static void *take(void *queue)
{
    struct delayq_item item;
    delayq_take(queue, &item);
    return NULL;
}

int main(void)
{
    delayq *queue;
    pthread_t taker;
    void *result;
    EXPECT(delayq_create(&queue, NULL) == 0 && pthread_create(&taker, NULL, take, queue) == 0);
    for (struct delayq_stats stats = {0}; stats.waiting == 0; sched_yield())
        delayq_get_stats(queue, &stats);
    EXPECT(pthread_cancel(taker) == 0 && pthread_join(taker, &result) == 0);
    EXPECT(result == PTHREAD_CANCELED);
    delayq_destroy(queue);
}
