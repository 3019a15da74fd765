/* A parent project's program, in C. It prints the library's version once an item is delivered. */
#include <delayq/loop.h>
#include <stdio.h>

static void print_version(const struct delayq_item *item, void *arg)
{
    (void)item;
    (void)arg;
    puts(delayq_version());
}

int main(void)
{
    delayq *queue;
    delayq_loop *loop;
    int error;
    if (delayq_create(&queue, NULL) < 0 || delayq_offer(queue, DELAYQ_MS(1), NULL, NULL) < 0 ||
        delayq_loop_create(&loop, queue, DELAYQ_BACKEND_AUTO, print_version, NULL) < 0)
        return 1;
    delayq_close(queue);
    error = delayq_loop_run(loop);
    delayq_loop_destroy(loop);
    delayq_destroy(queue);
    return error != 0;
}
