/* The public calls that visit every item: to look at it, or to clear it. */
#include "../platform.h"

#include "queue.h"

struct walk {
    bool removes;
    delayq_item_fn *visit; /* May be NULL. */
    void *arg;
    size_t count;
};

static void visit_pending(struct store *store, struct walk *walk)
{
    for (uint32_t slot = 0; (slot = dq_store_next(store, slot)) != NO_SLOT; slot++) {
        if (dq_store_is_held(store, slot))
            continue;
        struct delayq_item item = dq_store_item(store, slot);
        if (walk->removes)
            dq_store_remove(store, slot);
        walk->count++;
        if (walk->visit)
            walk->visit(&item, walk->arg);
    }
}

static void end_walk(void *arg)
{
    delayq *queue = arg;
    queue->visiting--;
    delayq_unlock(queue);
}

/* The callbacks run as if inside delayq_lock. If one is cancelled, that ends too. */
static void walk_and_leave(delayq *queue, struct walk *walk)
{
    dq_lock_nest(&queue->lock);
    queue->visiting++;
    dq_note_change(queue); /* So that no offer skips its checks. */
    pthread_cleanup_push(end_walk, queue);
    visit_pending(&queue->store, walk);
    pthread_cleanup_pop(1);
}

void delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg)
{
    if (visit && dq_enter(queue, PRODUCER) == 0)
        walk_and_leave(queue, &(struct walk){.visit = visit, .arg = arg});
}

static void clear_held(struct store *store)
{
    for (uint32_t slot = 0; (slot = dq_store_next_held(store, slot)) != NO_SLOT; slot++)
        if (dq_store_state(store, dq_store_held_item(store, slot).id) != DELAYQ_HELD_CANCELLED)
            dq_store_change_hold(store, slot, HELD_CLEARED, DELAYQ_NEVER);
}

size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg)
{
    struct walk walk = {.removes = true, .visit = release, .arg = arg};
    int error = dq_enter(queue, PRODUCER);
    if (error == 0) {
        /* Held items first, or a delayq_done in `release` could make one pending behind the walk.
         */
        clear_held(&queue->store);
        walk_and_leave(queue, &walk);
    } else if (error == -ECHILD && dq_lock_inherited(queue)) {
        visit_pending(&queue->store, &walk);
        dq_unlock_inherited(queue);
    }
    return walk.count;
}
