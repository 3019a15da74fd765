/* The public calls on one timer. timer_state.h says how its queue sees it. */
#include "../platform.h"

#include "handler.h"
#include "look.h"
#include "timer_state.h"

#include <assert.h>
#include <delayq/private.h>

static_assert(sizeof(struct timer) + alignof(struct timer) - alignof(struct delayq_timer) <=
                  sizeof(struct delayq_timer),
              "a timer fits in the public structure");

int delayq_timer_init(struct delayq_timer *timer, delayq *queue, delayq_timer_fn *fn, void *arg)
{
    int error =
        timer && fn && queue && dq_is_for_timers(queue) ? dq_enter(queue, PRODUCER) : -EINVAL;
    if (error < 0)
        return error;
    error = dq_make_room(queue);
    if (error == 0) {
        delayq_id id = dq_store_next_id(&queue->store);
        dq_store_add_stopped(&queue->store, timer, id);
        dq_add_reference(queue);
        *dq_timer(timer) = (struct timer){
            .deadline = IN_SLOT, .queue = queue, .id = id, .function = fn, .arg = arg};
    }
    dq_leave(queue);
    return error;
}

static delayq *queue_of(struct delayq_timer *timer)
{
    return atomic_load_explicit(&dq_timer(timer)->queue, memory_order_acquire);
}

/*
 * Returns the state of the timer's slot. That says whether it is open, as a close or the queue's
 * destruction may have come since `queue` was read.
 */
ALWAYS_INLINE int enter_if_open(delayq *queue, delayq_id id)
{
    int error = queue ? dq_enter(queue, PRODUCER) : -ESHUTDOWN;
    if (error < 0)
        return error;
    int state = dq_store_state(&queue->store, id);
    if (state >= 0 && state != HELD_CANCELLED)
        return state;
    dq_leave(queue);
    return -ESHUTDOWN;
}

/* The bits of enum delayq_timer_state, for a slot in this state. */
ALWAYS_INLINE int bits_of(delayq *queue, delayq_id id, int state)
{
    if (!RARELY(dq_is_held(state)))
        return state == PENDING ? DELAYQ_TIMER_STARTED : 0;
    int64_t next;
    return DELAYQ_TIMER_RUNNING | (dq_find_next_run(queue, id, &next) ? DELAYQ_TIMER_STARTED : 0);
}

/* Starting */

ALWAYS_INLINE bool has_period(struct timer *timer, int64_t period)
{
    return atomic_load_explicit(&timer->period, memory_order_relaxed) == period;
}

ALWAYS_INLINE int64_t now_of(delayq *queue)
{
    struct postponing *shared = &queue->postponing;
    return RARELY(shared->is_manual) ? atomic_load(&shared->manual_time) : dq_now(shared->clock);
}

/* Only a start under the lock can spare a deadline that is due already from `slack`. */
ALWAYS_INLINE bool must_skip_slack(delayq *queue, int64_t deadline)
{
    return RARELY(queue->postponing.has_slack) && deadline <= now_of(queue);
}

/*
 * Takes no lock. Another thread's start can change the period and leave the deadline as it was, so
 * the period is compared afterwards too.
 */
ALWAYS_INLINE bool postpone(struct timer *timer, delayq *queue, int64_t deadline, int64_t period)
{
    int64_t old = atomic_load_explicit(&timer->deadline, memory_order_relaxed);
    if (deadline < old || deadline == IN_SLOT || !has_period(timer, period) ||
        atomic_load_explicit(&queue->postponing.generation, memory_order_relaxed) != dq_generation)
        return false;
    dq_show_release(&timer->deadline);
    while (RARELY(!atomic_compare_exchange_weak_explicit(
        &timer->deadline, &old, deadline, memory_order_acq_rel, memory_order_relaxed)))
        if (deadline < old)
            return false;
    dq_show_acquire(&timer->deadline);
    return has_period(timer, period);
}

ALWAYS_INLINE void set_deadline(delayq *queue, struct delayq_timer *timer, int state,
                                int64_t deadline)
{
    struct store *store = &queue->store;
    delayq_id id = dq_timer(timer)->id;
    uint32_t slot = dq_slot_of(id);
    if (state == STOPPED) {
        PROBE(offer, queue, id, timer, deadline);
        dq_note_new_deadline(queue, deadline);
        dq_store_start(store, slot, deadline);
        dq_allow_postponing(dq_timer(timer), deadline);
        return;
    }
    PROBE(move, queue, id, timer, deadline);
    if (state == PENDING) {
        dq_note_old_deadline(queue, dq_store_item(store, slot).deadline);
        dq_note_new_deadline(queue, deadline);
        dq_store_move(store, slot, deadline);
        dq_set_timer_deadline(dq_timer(timer), deadline);
    } else {
        dq_store_change_hold(store, slot, HELD_AGAIN, deadline);
    }
}

static NOINLINE int enter_and_start(delayq *queue, struct delayq_timer *timer, int64_t deadline,
                                    int64_t period)
{
    delayq_id id = dq_timer(timer)->id;
    int state = enter_if_open(queue, id);
    if (state < 0)
        return state;
    int result = bits_of(queue, id, state);
    if (RARELY(queue->closed)) {
        result = -ESHUTDOWN;
    } else if (RARELY(queue->visiting) && state == STOPPED) {
        result = -EBUSY; /* As an offer, or a clear might never end. */
    } else {
        atomic_store_explicit(&dq_timer(timer)->period, period, memory_order_relaxed);
        set_deadline(queue, timer, state, deadline);
    }
    dq_leave(queue);
    return result;
}

ALWAYS_INLINE int start(delayq *queue, struct delayq_timer *timer, int64_t deadline, int64_t period,
                        bool may_be_due)
{
    delayq_id id = dq_timer(timer)->id;
    if ((may_be_due && must_skip_slack(queue, deadline)) ||
        !postpone(dq_timer(timer), queue, deadline, period))
        return enter_and_start(queue, timer, deadline, period);
    PROBE(move, queue, id, timer, deadline);
    (void)id;
    return DELAYQ_TIMER_STARTED;
}

int delayq_timer_start_at(struct delayq_timer *timer, int64_t deadline, int64_t period)
{
    if (RARELY(!timer || period < 0))
        return -EINVAL;
    delayq *queue = queue_of(timer);
    return queue ? start(queue, timer, deadline, period, true) : -ESHUTDOWN;
}

int delayq_timer_start(struct delayq_timer *timer, int64_t delay, int64_t period)
{
    if (RARELY(!timer || period < 0))
        return -EINVAL;
    delayq *queue = queue_of(timer);
    return queue ? start(queue, timer, dq_sum(now_of(queue), delay), period, delay <= 0)
                 : -ESHUTDOWN;
}

int delayq_timer_move_(struct delayq_timer *timer, int64_t deadline, int64_t period)
{
    delayq *queue = queue_of(timer);
    struct timer *moved = dq_timer(timer);
    delayq_id id = moved->id;
    if (queue && !must_skip_slack(queue, deadline) &&
        postpone(moved, queue, deadline, period < 0 ? moved->period : period)) {
        PROBE(move, queue, id, timer, deadline);
        return 0;
    }
    int state = enter_if_open(queue, id);
    if (state < 0)
        return state;
    int error = state == PENDING && !queue->closed ? 0 : -ENOENT;
    if (error == 0) {
        if (period >= 0)
            atomic_store_explicit(&moved->period, period, memory_order_relaxed);
        set_deadline(queue, timer, state, deadline);
    }
    dq_leave(queue);
    return error;
}

/* Stopping */

/* The timer may be closed, and its memory gone. Returns the bits that it had. */
ALWAYS_INLINE int stop(delayq *queue, delayq_id id)
{
    int state = dq_store_state(&queue->store, id);
    int bits = bits_of(queue, id, state);
    if (state == PENDING) {
        dq_stop_pending(queue, dq_slot_of(id));
    } else if (bits & DELAYQ_TIMER_STARTED) {
        dq_note_hold_ends(queue);
        dq_store_change_hold(&queue->store, dq_slot_of(id), HELD_CLEARED, DELAYQ_NEVER);
    }
    return bits;
}

int delayq_timer_stop(struct delayq_timer *timer)
{
    if (RARELY(!timer))
        return -EINVAL;
    delayq *queue = queue_of(timer);
    delayq_id id = dq_timer(timer)->id;
    int result = enter_if_open(queue, id);
    if (result < 0)
        return result;
    result = stop(queue, id);
    dq_leave(queue);
    return result;
}

/* Leaves the queue, and drops a reference that the caller has. Returns `bits`, or -EDEADLK. */
static int wait_and_leave(delayq *queue, delayq_id id, int bits)
{
    int waited;
    while ((waited = dq_join_handler(queue, id)) > 0)
        stop(queue, id);
    dq_leave(queue);
    dq_drop_reference(queue);
    return waited < 0 ? waited : bits;
}

/*
 * For a timer that cannot be entered. Its function may have closed it or destroyed the queue, and
 * still be using what the caller will free. `queue` is from queue_of.
 */
static int wait_unentered(delayq *queue, struct timer *timer, delayq_id id)
{
    if (queue) {
        dq_show_acquire(&queue->generation);
    } else {
        dq_show_acquire(&timer->queue);
        queue = atomic_load(&timer->closed_in);
    }
    if (!queue || !dq_reference_by_callback(queue, id))
        return 0;
    dq_lock_acquire(&queue->lock, PRODUCER);
    return wait_and_leave(queue, id, stop(queue, id));
}

int delayq_timer_stop_wait(struct delayq_timer *timer)
{
    if (!timer)
        return -EINVAL;
    delayq *queue = queue_of(timer);
    delayq_id id = dq_timer(timer)->id;
    int error = enter_if_open(queue, id);
    if (error < 0)
        return wait_unentered(queue, dq_timer(timer), id) < 0 ? -EDEADLK : error;
    dq_add_reference(queue);
    return wait_and_leave(queue, id, stop(queue, id));
}

/* Returns whether the caller has got the timer's reference. */
static bool detach(struct timer *timer)
{
    dq_show_release(&timer->queue);
    return atomic_exchange(&timer->queue, NULL);
}

/* For a timer that is stopped, though it may be running. */
static void close_slot(delayq *queue, struct timer *timer)
{
    for (struct handler *each = queue->handlers; each; each = each->next) {
        if (each->id == timer->id) {
            dq_list_callback(&each->callback, timer->id);
            atomic_store(&timer->closed_in, queue);
        }
    }
    struct store *store = &queue->store;
    uint32_t slot = dq_slot_of(timer->id);
    if (dq_store_state(store, timer->id) == STOPPED) {
        dq_store_drop_stopped(store, slot);
    } else {
        dq_store_change_hold(store, slot, HELD_CANCELLED, DELAYQ_NEVER);
        dq_store_slots(store)[slot].data = NULL;
    }
}

int delayq_timer_close(struct delayq_timer *timer)
{
    if (!timer)
        return -EINVAL;
    struct timer *inner = dq_timer(timer);
    delayq *queue = queue_of(timer);
    delayq_id id = inner->id;
    if (enter_if_open(queue, id) >= 0) {
        int bits = stop(queue, id);
        close_slot(queue, inner);
        detach(inner);
        return wait_and_leave(queue, id, bits);
    }
    /* A queue that is destroyed, or is the parent's, will never touch the timer again. */
    bool has_reference = false;
    if (queue && !dq_is_usable(queue)) {
        atomic_store(&inner->closed_in, queue);
        has_reference = detach(inner);
    }
    int result = wait_unentered(queue, inner, id);
    if (has_reference)
        dq_drop_reference(queue);
    return result;
}

/* Looking */

int delayq_timer_get(struct delayq_timer *timer, int64_t *deadline)
{
    if (!timer)
        return -EINVAL;
    delayq *queue = queue_of(timer);
    delayq_id id = dq_timer(timer)->id;
    int64_t next = DELAYQ_NEVER;
    int result = enter_if_open(queue, id);
    if (result >= 0) {
        if (result == PENDING)
            next = dq_true_item(queue, dq_slot_of(id)).deadline;
        else
            dq_find_next_run(queue, id, &next);
        result = bits_of(queue, id, result);
        dq_leave_after_look(queue);
    }
    if (deadline)
        *deadline = next;
    return result;
}

delayq_id delayq_timer_id_(struct delayq_timer *timer)
{
    return dq_timer(timer)->id;
}
