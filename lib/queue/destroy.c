/*
 * The end of a queue. A timer, a loop or a handler may outlive it. What they find is closed and
 * empty, and still has its lock, so that a thread can wait for a function that has destroyed it.
 */
#include "../platform.h"

#include "../sanitizers.h"
#include "handler.h"

#include <stdlib.h>

void dq_drop_reference(delayq *queue)
{
    dq_show_release(&queue->references);
    if (atomic_fetch_sub(&queue->references, 1) != 1)
        return;
    dq_show_acquire(&queue->references);
    dq_lock_destroy(&queue->lock);
    free(queue);
}

/* So that dq_reference_by_callback finds each function that is running. */
static void keep_handlers_joinable(delayq *queue)
{
    for (struct handler *each = queue->handlers; each; each = each->next) {
        if (each->kind == DISPATCH) /* It will not enter again to remove itself. */
            dq_remove_handler(queue, each);
        else
            dq_list_callback(&each->callback, each->id);
    }
}

void delayq_destroy(delayq *queue)
{
    if (!queue)
        return;
    /* The owners of its timers may be closing them at this moment. */
    bool entered = dq_is_for_timers(queue) && dq_enter(queue, PRODUCER) == 0;
    if (entered)
        keep_handlers_joinable(queue);
    else
        queue->handlers = NULL;
    /* First, or a start could succeed after another call had been refused. */
    atomic_store(&queue->postponing.generation, 0);
    dq_show_release(&queue->generation);
    atomic_store(&queue->generation, 0);
    queue->unlocked_generation = 0;
    queue->closed = true;
    dq_store_release(&queue->store);
    queue->store = dq_store(0, 0, false);
    /* Not disarmed first: a child of fork shares its parent's timer. */
    dq_close_fd(queue->descriptor.fd);
    queue->descriptor = dq_descriptor(false);
    if (entered) {
        dq_lock_set_depth(&queue->lock, 0);
        dq_leave(queue);
    }
    dq_drop_reference(queue);
}
