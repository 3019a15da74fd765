/* A shared library that embeds delayq, for host.c to load. */
#include <delayq/loop.h>

typedef const char *version_fn(void);

/* Uses the queue and the loop, and returns a function of the copy that it is bound to. */
__attribute__((visibility("default"))) version_fn *plugin(void);

version_fn *plugin(void)
{
    delayq *queue;
    struct delayq_item item;
    int error = delayq_create(&queue, NULL);
    if (error < 0)
        return NULL;
    error = delayq_offer(queue, DELAYQ_MS(1), NULL, NULL);
    if (error == 0)
        error = delayq_take(queue, &item);
    delayq_loop_destroy(NULL);
    delayq_destroy(queue);
    return error == 0 ? delayq_version : NULL;
}
