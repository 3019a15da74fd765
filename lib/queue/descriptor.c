/* The calls for event loops: those that give out the descriptor, and those that answer it. */
#include "../platform.h"

#include "deliver.h"
#include "turn.h"

/* One call of delayq_dispatch, on its thread's stack. */
struct dispatch {
    struct dispatch *next;
    pthread_t thread;
    bool runs_a_loop; /* Its callback has begun a turn of another loop, whose dispatch may nest. */
};

/* For a caller that is about to rely on the timer, and so should hear if it cannot be armed. */
static int settle_and_report(delayq *queue)
{
    return dq_is_settled(queue) || dq_in_batch(queue) ? 0 : dq_settle(queue);
}

static void end_turn(delayq *queue)
{
    queue->watchers.in_turn = false;
    dq_note_change(queue);
}

static int open_descriptor(delayq *queue)
{
    int error = dq_timer_is_open(&queue->timer) ? 0 : dq_timer_open(&queue->timer, &queue->clock);
    if (error < 0)
        return error;
    dq_note_change(queue);
    error = settle_and_report(queue);
    return error < 0 ? error : queue->timer.fd;
}

int delayq_fd(delayq *queue)
{
    if (!queue)
        return -EINVAL;
    dq_enter(queue);
    queue->watchers.exposed = true;
    int result = open_descriptor(queue);
    dq_leave(queue);
    return result;
}

/* The watcher will now wait for the next expiry, so it needs one, even for the same time. */
static int rearm_for_watcher(delayq *queue, int count)
{
    dq_timer_acknowledge(&queue->timer, &queue->clock);
    dq_note_change(queue);
    return count != 0 ? count : settle_and_report(queue);
}

int delayq_poll(delayq *queue, struct delayq_item *items, size_t max)
{
    if (!queue || !items || max == 0)
        return -EINVAL;
    dq_enter(queue);
    int count = dq_deliver_due(queue, items, max);
    if (count < 0 || (size_t)count < max)
        count = rearm_for_watcher(queue, count);
    dq_leave(queue);
    return count;
}

/* This thread's innermost, or NULL. */
static struct dispatch *own_dispatch(const delayq *queue)
{
    struct dispatch *dispatch = queue->watchers.dispatches;
    while (dispatch && !pthread_equal(dispatch->thread, pthread_self()))
        dispatch = dispatch->next;
    return dispatch;
}

static bool is_own_turn(const delayq *queue)
{
    return queue->watchers.in_turn && pthread_equal(queue->watchers.turn_thread, pthread_self());
}

static struct moment this_moment(delayq *queue)
{
    return (struct moment){dq_clock_read(&queue->clock), dq_store_sequence(&queue->store)};
}

/*
 * An item that fell due while the loop ran its watches waits for the next turn. What it times out
 * may have arrived meanwhile, on a descriptor that the loop has not looked at since.
 */
static bool must_wait_a_turn(const delayq *queue, struct head head, struct moment turn)
{
    return RARELY(head.deadline > turn.time) &&
           dq_store_was_set_before(&queue->store, head.slot, turn.sequence);
}

static int pass_due_items(delayq *queue, size_t max, delayq_item_fn *on_due, void *arg)
{
    struct moment start = this_moment(queue);
    struct moment turn = is_own_turn(queue) ? queue->watchers.turn_start : start;
    int64_t now = start.time;
    for (size_t count = 0;;) {
        struct head head = dq_store_find_head(&queue->store);
        /* `now` is the earlier of the two only if the wall clock has been set back. */
        if (RARELY(head.deadline > dq_min(start.time, now) ||
                   !dq_store_was_set_before(&queue->store, head.slot, start.sequence) ||
                   must_wait_a_turn(queue, head, turn)))
            return count == 0 && dq_is_finished(queue, head.deadline) ? -ESHUTDOWN : (int)count;
        struct delayq_item item;
        dq_deliver(queue, head.slot, now, &item);
        if (!dq_needs_no_entry(queue)) {
            dq_lock_forgive(&queue->lock);
            dq_leave(queue);
        }
        on_due(&item, arg);
        if (RARELY(!dq_needs_no_entry(queue)))
            dq_enter(queue);
        if (RARELY(++count == max || dq_in_batch(queue)))
            return (int)count;
        now = dq_clock_read_roughly(&queue->clock);
    }
}

/* While it is listed the timer is lazy, so no system call comes between a deadline and its
 * callback. */
static int dispatch(delayq *queue, size_t max, delayq_item_fn *on_due, void *arg)
{
    struct dispatch *outer = own_dispatch(queue);
    if ((outer && !outer->runs_a_loop) || dq_in_batch(queue))
        return -EDEADLK;
    if (outer)
        outer->runs_a_loop = false;
    struct dispatch **link = &queue->watchers.dispatches;
    struct dispatch own = {.next = *link, .thread = pthread_self()};
    *link = &own;
    int count = pass_due_items(queue, max, on_due, arg);
    while (*link != &own)
        link = &(*link)->next;
    *link = own.next;
    if (is_own_turn(queue))
        end_turn(queue);
    return rearm_for_watcher(queue, count);
}

int delayq_dispatch(delayq *queue, size_t max, delayq_item_fn *on_due, void *arg)
{
    if (!queue || !on_due || max == 0)
        return -EINVAL;
    dq_enter(queue);
    int result = dispatch(queue, max, on_due, arg);
    dq_leave(queue);
    return result;
}

int dq_attach_loop(delayq *queue)
{
    dq_enter(queue);
    int result = open_descriptor(queue);
    queue->watchers.loops += result >= 0;
    dq_leave(queue);
    return result;
}

void dq_detach_loop(delayq *queue)
{
    dq_enter(queue);
    queue->watchers.loops--;
    dq_leave(queue);
}

int dq_before_wait(delayq *queue)
{
    dq_enter(queue);
    if (queue->watchers.in_turn)
        end_turn(queue);
    int error = settle_and_report(queue);
    dq_leave(queue);
    return error;
}

int dq_begin_turn(delayq *queue)
{
    struct watchers *watchers = &queue->watchers;
    dq_enter(queue);
    bool finished =
        queue->closed && dq_is_finished(queue, dq_store_find_head(&queue->store).deadline);
    watchers->in_turn = !finished && watchers->loops == 1;
    watchers->turn_start = this_moment(queue);
    watchers->turn_thread = pthread_self();
    struct dispatch *outer = own_dispatch(queue);
    if (outer)
        outer->runs_a_loop = !finished;
    dq_leave(queue);
    return finished ? -ESHUTDOWN : 0;
}

uint64_t dq_deadlines_set(delayq *queue)
{
    dq_enter(queue);
    uint64_t count = dq_store_sequence(&queue->store);
    dq_leave(queue);
    return count;
}
