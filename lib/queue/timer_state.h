/*
 * A timer as its queue sees it: an item whose data is the timer, and that keeps its slot until it
 * is closed.
 *
 *   Slot            Timer
 *   STOPPED         Stopped
 *   PENDING         Started
 *   HELD            Running. If it has a period, it will repeat.
 *   HELD_AGAIN      Running, and started again
 *   HELD_CLEARED    Running, and stopped
 *   HELD_CANCELLED  Running, and closed. Its memory may be gone, so the slot's data is NULL.
 *
 * A start that only postpones writes the timer and not the slot. So a slot may be earlier than its
 * timer, and never later. Such a slot is stale, and is moved when it comes to be the head.
 */
#ifndef DQ_TIMER_STATE_H
#define DQ_TIMER_STATE_H

#include "../sanitizers.h"
#include "queue.h"

#include <delayq/timer.h>

/* As a timer's `deadline`: only its slot knows, so every start must take the lock. */
#define IN_SLOT DELAYQ_NEVER

/*
 * What a struct delayq_timer holds. The queue's lock guards all changes but a postponement. On
 * 32-bit x86, gcc before 11 would align the atomics to only 4 bytes.
 */
struct __attribute__((may_alias)) timer {
    /* IN_SLOT unless it is pending. With no lock it only grows, never to or from IN_SLOT. */
    alignas(8) _Atomic int64_t deadline;
    _Atomic(delayq *) queue; /* It has a reference. NULL once it is closed. */
    alignas(8) _Atomic int64_t period;
    delayq_id id;
    delayq_timer_fn *function;
    void *arg;
    int64_t last_tick; /* The deadline of its latest run. */
    /* Where a later close looks for its function, if that may be running. It has no reference. */
    _Atomic(delayq *) closed_in;
};

/* 32-bit x86 aligns the public structure to only 4 bytes, and an atomic needs 8. */
static inline struct timer *dq_timer(struct delayq_timer *timer)
{
    size_t gap = alignof(struct delayq_timer) < alignof(struct timer) ? (uintptr_t)timer % 8 : 0;
    return (struct timer *)((char *)timer + gap);
}

/* Returns the old value. It orders memory with any postponement, before or after. */
static inline int64_t dq_set_timer_deadline(struct timer *timer, int64_t deadline)
{
    dq_show_release(&timer->deadline);
    int64_t old = atomic_exchange_explicit(&timer->deadline, deadline, memory_order_acq_rel);
    dq_show_acquire(&timer->deadline);
    return old;
}

/* The same for a timer that was not pending, and so cannot have been postponed. It costs less. */
static inline void dq_allow_postponing(struct timer *timer, int64_t deadline)
{
    dq_show_release(&timer->deadline);
    atomic_store_explicit(&timer->deadline, deadline, memory_order_release);
}

/* A slot's pending item. A timer has the deadline that it has been postponed to. */
static inline struct delayq_item dq_true_item(const delayq *queue, uint32_t slot)
{
    struct delayq_item item = dq_store_item(&queue->store, slot);
    int64_t deadline =
        dq_is_for_timers(queue) ? atomic_load(&dq_timer(item.data)->deadline) : IN_SLOT;
    item.deadline = deadline == IN_SLOT ? item.deadline : deadline;
    return item;
}

static inline bool dq_is_stale(const delayq *queue, struct head head)
{
    return head.slot != NO_SLOT && dq_true_item(queue, head.slot).deadline != head.deadline;
}

/* For a timer that is pending. Returns it as an item. */
static inline struct delayq_item dq_stop_pending(delayq *queue, uint32_t slot)
{
    struct delayq_item item = dq_store_item(&queue->store, slot);
    dq_note_old_deadline(queue, item.deadline);
    int64_t deadline = dq_set_timer_deadline(dq_timer(item.data), IN_SLOT);
    item.deadline = deadline == IN_SLOT ? item.deadline : deadline;
    PROBE(remove, queue, item.id, item.data, item.deadline);
    dq_store_stop(&queue->store, slot);
    return item;
}

/* For a timer that is not pending. Returns whether a run is to come, and if so sets its time. */
bool dq_find_next_run(delayq *queue, delayq_id id, int64_t *deadline);
/* Its function has returned. If it was `awaited`, a start that came meanwhile is undone. */
void dq_end_run(delayq *queue, delayq_id id, bool awaited);

/* Moves a bounded number of stale heads. Returns the head, which may still be stale. */
struct head dq_move_stale_heads(delayq *queue);
/* Keeps each pending timer from being postponed without the lock, and so makes every slot true. */
void dq_forbid_postponing(delayq *queue);

/* The most that it moves, and so holds the lock for: well under a millisecond. */
#define STALE_HEADS_AT_ONCE 512

/*
 * The head of any queue. It is true if it is due by `time`, unless other threads never stop
 * postponing. It may release the lock meanwhile.
 */
static inline struct head dq_find_true_head(delayq *queue, int64_t time)
{
    if (!dq_is_for_timers(queue))
        return dq_store_find_head(&queue->store);
    for (uint32_t rounds = dq_store_count(&queue->store) / STALE_HEADS_AT_ONCE;; rounds--) {
        struct head head = dq_move_stale_heads(queue);
        if (rounds == 0 || head.deadline > time || !dq_is_stale(queue, head))
            return head;
        dq_let_others_in(queue);
    }
}

#endif
