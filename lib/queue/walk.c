/* The public calls that visit every item: to look at it, or to clear it. */
#include "../platform.h"

#include "queue.h"

struct walk {
    enum {
        PENDING,
        PENDING_TO_REMOVE,
        HELD,
    } items;
    delayq_item_fn *visit; /* May be NULL. */
    void *arg;
    size_t count;
};

static void visit_items(delayq *queue, struct walk *walk)
{
    struct store *store = &queue->store;
    uint32_t (*next)(const struct store *, uint32_t) =
        walk->items == HELD ? dq_store_next_held : dq_store_next;
    for (uint32_t slot = 0; (slot = next(store, slot)) != NO_SLOT; slot++) {
        struct delayq_item item = dq_store_item(store, slot);
        if (walk->items == HELD) {
            item = dq_store_held_item(store, slot);
            item.deadline = dq_store_delivery_time(store, slot);
        } else if (dq_store_is_held(store, slot)) {
            continue;
        } else if (walk->items == PENDING_TO_REMOVE) {
            dq_remove_pending(queue, slot, NULL);
        }
        walk->count++;
        if (walk->visit)
            walk->visit(&item, walk->arg);
        if (dq_queue_error(queue) == -ESHUTDOWN) /* The callback has destroyed it. */
            return;
    }
}

static void end_walk(void *arg)
{
    delayq *queue = arg;
    queue->visiting--;
    delayq_unlock(queue);
    dq_drop_reference(queue);
}

/* A function of its own, or gcc warns about the setjmp in pthread_cleanup_push. */
static void visit_and_end(delayq *queue, struct walk *walk)
{
    pthread_cleanup_push(end_walk, queue);
    visit_items(queue, walk);
    pthread_cleanup_pop(1);
}

/* The callbacks run as if inside delayq_lock. If one is cancelled, that ends too. */
static void walk_and_leave(delayq *queue, struct walk *walk)
{
    atomic_fetch_add(&queue->references, 1);
    dq_lock_nest(&queue->lock);
    queue->visiting++;
    dq_note_change(queue); /* So that no offer skips its checks. */
    visit_and_end(queue, walk);
}

void delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg)
{
    if (visit && dq_enter(queue, PRODUCER) == 0)
        walk_and_leave(queue, &(struct walk){PENDING, visit, arg, 0});
}

void delayq_foreach_held(delayq *queue, delayq_item_fn *visit, void *arg)
{
    if (visit && dq_enter(queue, PRODUCER) == 0)
        walk_and_leave(queue, &(struct walk){HELD, visit, arg, 0});
}

static void clear_held(struct store *store)
{
    for (uint32_t slot = 0; (slot = dq_store_next_held(store, slot)) != NO_SLOT; slot++)
        if (dq_store_state(store, dq_store_held_item(store, slot).id) != DELAYQ_HELD_CANCELLED)
            dq_store_change_hold(store, slot, HELD_CLEARED, DELAYQ_NEVER);
}

size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg)
{
    struct walk walk = {PENDING_TO_REMOVE, release, arg, 0};
    int error = dq_enter(queue, PRODUCER);
    if (error == 0) {
        /* Held items first, or a delayq_done in `release` could make one pending behind the walk.
         */
        clear_held(&queue->store);
        walk_and_leave(queue, &walk);
    } else if (error == -ECHILD && dq_lock_inherited(queue)) {
        atomic_fetch_add(&queue->references, 1);
        visit_items(queue, &walk);
        dq_unlock_inherited(queue);
        dq_drop_reference(queue);
    }
    return walk.count;
}
