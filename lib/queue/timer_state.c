/* Brings a timer's slot up to date: after its run, and after it has been postponed. */
#include "../platform.h"

#include "timer_state.h"

bool dq_find_next_run(delayq *queue, delayq_id id, int64_t *deadline)
{
    int state = dq_store_state(&queue->store, id);
    struct delayq_item held = dq_store_held_item(&queue->store, dq_slot_of(id));
    if (state == HELD_AGAIN) {
        *deadline = held.deadline;
        return true;
    }
    if (state != HELD || queue->closed)
        return false;
    struct timer *timer = dq_timer(held.data);
    int64_t period = atomic_load(&timer->period);
    if (period > 0)
        *deadline = dq_next_tick(timer->last_tick, period, dq_clock_read(&queue->clock)).deadline;
    return period > 0;
}

void dq_end_run(delayq *queue, delayq_id id, bool awaited)
{
    struct store *store = &queue->store;
    uint32_t slot = dq_slot_of(id);
    struct delayq_timer *timer = dq_store_held_item(store, slot).data;
    int64_t deadline = DELAYQ_NEVER;
    bool again = !awaited && dq_find_next_run(queue, id, &deadline);
    PROBE(done, queue, id, timer, deadline);
    dq_note_hold_ends(queue);
    if (again) {
        dq_note_new_deadline(queue, deadline);
        dq_store_change_hold(store, slot, HELD_AGAIN, deadline);
        dq_store_requeue(store, slot);
        dq_allow_postponing(dq_timer(timer), deadline);
    } else if (dq_store_state(store, id) == HELD_CANCELLED) {
        dq_store_drop_held(store, slot);
    } else {
        dq_store_stop_held(store, slot);
    }
}

/*
 * Moves the head, and with it the neighbours that would be ahead of it: their cache misses overlap,
 * and the tree is repaired once for all. Returns how many it moved.
 */
static int move_with_neighbours(delayq *queue, struct head head)
{
    struct store *store = &queue->store;
    int64_t limit = dq_true_item(queue, head.slot).deadline;
    uint32_t first = head.slot - head.slot % GROUP_SIZE;
    uint32_t early[GROUP_SIZE];
    int count = 0;
    for (uint32_t slot = first; slot < first + GROUP_SIZE; slot++) {
        if (dq_store_item(store, slot).deadline < limit) {
            __builtin_prefetch(dq_store_item(store, slot).data);
            early[count++] = slot;
        }
    }
    dq_note_old_deadline(queue, head.deadline);
    int moved = 0;
    for (int i = 0; i < count; i++) {
        int64_t deadline = dq_true_item(queue, early[i]).deadline;
        moved += deadline != dq_store_item(store, early[i]).deadline;
        dq_store_postpone(store, early[i], deadline);
    }
    return moved;
}

/* Those that are not yet due are moved too, or each would cost a wake-up. */
struct head dq_move_stale_heads(delayq *queue)
{
    struct head head = dq_store_find_head(&queue->store);
    for (int moves = 0; moves < STALE_HEADS_AT_ONCE && dq_is_stale(queue, head);) {
        moves += move_with_neighbours(queue, head);
        head = dq_store_find_head(&queue->store);
    }
    return head;
}

void dq_forbid_postponing(delayq *queue)
{
    struct store *store = &queue->store;
    for (uint32_t slot = 0; (slot = dq_store_next(store, slot)) != NO_SLOT; slot++) {
        if (!dq_store_is_pending(store, slot))
            continue;
        int64_t deadline =
            dq_set_timer_deadline(dq_timer(dq_store_item(store, slot).data), IN_SLOT);
        if (deadline != IN_SLOT)
            dq_store_postpone(store, slot, deadline);
    }
}
