/* The public calls that visit every item: to look at it, or to clear it. */
#include "../platform.h"

#include "hold.h"
#include "look.h"
#include "timer_state.h"

struct walk {
    /* Gives the next item, from `slot` on. Returns false if there is none. */
    bool (*next)(delayq *queue, uint32_t *slot, struct delayq_item *item);
    delayq_item_fn *visit;
    void *arg;
    size_t count;
};

static bool find_pending(const struct store *store, uint32_t *slot)
{
    while ((*slot = dq_store_next(store, *slot)) != NO_SLOT && !dq_store_is_pending(store, *slot))
        ++*slot;
    return *slot != NO_SLOT;
}

static bool next_pending(delayq *queue, uint32_t *slot, struct delayq_item *item)
{
    if (!find_pending(&queue->store, slot))
        return false;
    *item = dq_true_item(queue, *slot);
    return true;
}

static bool next_held(delayq *queue, uint32_t *slot, struct delayq_item *item)
{
    *slot = dq_store_next_held(&queue->store, *slot);
    if (*slot == NO_SLOT)
        return false;
    *item = dq_store_held_item(&queue->store, *slot);
    item->deadline = dq_store_delivery_time(&queue->store, *slot);
    return true;
}

ALWAYS_INLINE void take_out(delayq *queue, uint32_t slot, struct delayq_item *item)
{
    if (dq_is_for_timers(queue))
        *item = dq_stop_pending(queue, slot);
    else
        dq_remove_pending(queue, slot, item);
}

static bool clear_head(delayq *queue, uint32_t *slot, struct delayq_item *item)
{
    /* Only the callback can have postponed a timer, after starting it under the lock. */
    *slot = dq_find_true_head(queue, DELAYQ_NEVER).slot;
    if (*slot == NO_SLOT)
        return false;
    take_out(queue, *slot, item);
    return true;
}

static void visit_items(delayq *queue, struct walk *walk)
{
    struct delayq_item item;
    for (uint32_t slot = 0; walk->next(queue, &slot, &item); slot++) {
        walk->count++;
        walk->visit(&item, walk->arg);
        if (!dq_is_usable(queue) && dq_adopt(queue) < 0) /* The callback destroyed it, or forked. */
            return;
    }
}

static void end_walk(void *arg)
{
    delayq *queue = arg;
    if (dq_enter(queue, PRODUCER) == 0) {
        queue->visiting--;
        dq_leave_after_look(queue);
        delayq_unlock(queue);
    }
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
static size_t walk_and_leave(delayq *queue, struct walk walk)
{
    dq_add_reference(queue);
    dq_lock_set_depth(&queue->lock, queue->lock.depth + 1);
    queue->visiting++;
    dq_note_change(queue); /* So that no offer skips its checks. */
    visit_and_end(queue, &walk);
    return walk.count;
}

void delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg)
{
    if (visit && dq_enter(queue, PRODUCER) == 0)
        walk_and_leave(queue, (struct walk){.next = next_pending, .visit = visit, .arg = arg});
}

void delayq_foreach_held(delayq *queue, delayq_item_fn *visit, void *arg)
{
    if (visit && dq_enter(queue, PRODUCER) == 0)
        walk_and_leave(queue, (struct walk){.next = next_held, .visit = visit, .arg = arg});
}

/* With no callback nobody sees the order, and that of the slots is the quickest. */
static size_t clear_unseen(delayq *queue)
{
    size_t count = 0;
    struct delayq_item item;
    for (uint32_t slot = 0; find_pending(&queue->store, &slot); slot++, count++)
        take_out(queue, slot, &item);
    dq_leave_after_look(queue);
    return count;
}

size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg)
{
    if (dq_enter(queue, PRODUCER) < 0)
        return 0;
    /* Held items first, or a delayq_done in `release` could make one pending again. */
    struct store *store = &queue->store;
    for (uint32_t slot = 0; (slot = dq_store_next_held(store, slot)) != NO_SLOT; slot++)
        dq_change_hold(queue, dq_store_held_item(store, slot).id, CLEAR, DELAYQ_NEVER);
    if (!release)
        return clear_unseen(queue);
    if (dq_is_for_timers(queue))
        dq_forbid_postponing(queue);
    return walk_and_leave(queue, (struct walk){.next = clear_head, .visit = release, .arg = arg});
}
