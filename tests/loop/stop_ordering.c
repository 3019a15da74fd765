/*
 * For ThreadSanitizer: what a thread wrote before delayq_loop_stop may be read once the run has
 * returned, and the loop may then be destroyed.
 */
#include "../support/expect.h"

#include <delayq/loop.h>
#include <pthread.h>
#include <stddef.h>

static int reason;

static void ignore(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
}

static void *stop(void *loop)
{
    reason++;
    delayq_loop_stop(loop);
    return NULL;
}

int main(void)
{
    for (int round = 1; round <= 100; round++) {
        delayq *queue;
        delayq_loop *loop;
        pthread_t stopper;
        EXPECT(delayq_create(&queue, NULL) == 0);
        EXPECT(delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, ignore, NULL) == 0);
        EXPECT(pthread_create(&stopper, NULL, stop, loop) == 0);
        EXPECT(delayq_loop_run(loop) == 0);
        EXPECT(reason == round);
        delayq_loop_destroy(loop);
        delayq_destroy(queue);
        EXPECT(pthread_join(stopper, NULL) == 0);
    }
    return 0;
}
