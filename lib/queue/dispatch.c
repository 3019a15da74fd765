/* The calls for event loops: they give out the descriptor, and pass due items to a callback. */
#include "../platform.h"

#include "deliver.h"
#include "turn.h"

#include <limits.h>

/* A turn's share of items. Descriptors wait for that many, so it grows only with their work. */
#define ITEMS_PER_TURN 1024
#define ITEMS_PER_WATCH 16

/* The sequence tells which items were set since. The time cannot, as callers may cache it. */
struct moment {
    int64_t time;
    uint64_t sequence;
};

/* One call of delayq_dispatch, or one turn, on its thread's stack. */
struct dispatch {
    struct dispatch *next;
    pthread_t thread;
    delayq_item_fn *on_due;
    void *arg;
    size_t max;
    struct moment woke;  /* When its thread's wait had ended. */
    struct moment start; /* When it turned to items. In a turn, the watches come between. */
};

static int open_descriptor(delayq *queue)
{
    int fd = dq_timer_open(&queue->timer, &queue->clock);
    dq_note_change(queue);
    int error = dq_leave(queue);
    return error < 0 ? error : fd;
}

int delayq_fd(delayq *queue)
{
    int error = dq_enter(queue, CONSUMER);
    if (error < 0)
        return error;
    queue->exposed = true;
    return open_descriptor(queue);
}

static struct moment this_moment(delayq *queue)
{
    return (struct moment){dq_clock_read(&queue->clock), dq_store_sequence(&queue->store)};
}

/* While it is listed the timer is lazy, so no system call comes before a callback. */
static void begin(delayq *queue, struct dispatch *dispatch)
{
    dispatch->thread = pthread_self();
    dispatch->woke = dispatch->start = this_moment(queue);
    dispatch->next = queue->dispatches;
    queue->dispatches = dispatch;
}

static int end_and_leave(delayq *queue, struct dispatch *dispatch, int count)
{
    struct dispatch **link = &queue->dispatches;
    while (*link != dispatch)
        link = &(*link)->next;
    *link = dispatch->next;
    return dq_rearm_and_leave(queue, count);
}

/*
 * An item that was set, or fell due, after the start is left for the next dispatch, so that this
 * one ends. So is one that fell due while the watches ran, unless they set it: what it times out
 * may have arrived meanwhile, on a descriptor that the loop has not looked at since.
 */
static bool may_pass(const delayq *queue, const struct dispatch *dispatch, struct head head)
{
    const struct store *store = &queue->store;
    if (head.deadline > dispatch->start.time ||
        !dq_store_was_set_before(store, head.slot, dispatch->start.sequence))
        return false;
    return !RARELY(head.deadline > dispatch->woke.time) ||
           !dq_store_was_set_before(store, head.slot, dispatch->woke.sequence);
}

/* Returns how many it passed, or -ESHUTDOWN. */
static int pass_due_items(delayq *queue, struct dispatch *dispatch)
{
    int64_t now = dispatch->start.time;
    for (int count = 0;;) {
        struct head head = dq_store_find_head(&queue->store);
        /* `now` can be before the start, if the wall clock has been set back. */
        if (RARELY(head.deadline > now || !may_pass(queue, dispatch, head)))
            return count == 0 && dq_is_finished(queue, head.deadline) ? -ESHUTDOWN : count;
        struct delayq_item item;
        dq_deliver(queue, head.slot, now, &item);
        if (!queue->needs_no_entry)
            dq_leave(queue);
        dispatch->on_due(&item, dispatch->arg);
        if (RARELY(!queue->needs_no_entry))
            dq_enter(queue, CONSUMER);
        if (RARELY((size_t)++count == dispatch->max || dq_in_batch(queue)))
            return count;
        now = dq_clock_read_roughly(&queue->clock);
    }
}

static bool is_dispatching(const delayq *queue)
{
    const struct dispatch *dispatch = queue->dispatches;
    while (dispatch && !pthread_equal(dispatch->thread, pthread_self()))
        dispatch = dispatch->next;
    return dispatch && dispatch->max > 0;
}

int delayq_dispatch(delayq *queue, size_t max, delayq_item_fn *on_due, void *arg)
{
    int error = on_due && max > 0 ? dq_enter(queue, CONSUMER) : -EINVAL;
    if (error < 0)
        return error;
    if (dq_in_batch(queue) || is_dispatching(queue)) {
        dq_leave(queue);
        return -EDEADLK;
    }
    struct dispatch dispatch = {.on_due = on_due, .arg = arg, .max = max};
    begin(queue, &dispatch);
    return end_and_leave(queue, &dispatch, pass_due_items(queue, &dispatch));
}

int dq_attach_loop(delayq *queue)
{
    int error = dq_enter(queue, CONSUMER);
    return error < 0 ? error : open_descriptor(queue);
}

int dq_before_wait(delayq *queue)
{
    int error = dq_enter(queue, CONSUMER);
    return error < 0 ? error : dq_leave(queue);
}

/* Watches come first, so that a reply can remove its timeout. */
static int run_turn(delayq *queue, const struct turn *turn, struct dispatch *dispatch)
{
    if (queue->closed && dq_is_finished(queue, dq_store_find_head(&queue->store).deadline))
        return -ESHUTDOWN;
    dq_leave(queue);
    int watches = turn->run_watches(turn->loop);
    dq_enter(queue, CONSUMER);
    if (dq_in_batch(queue))
        return watches;
    dispatch->start = this_moment(queue);
    int64_t set = (int64_t)(dispatch->start.sequence - dispatch->woke.sequence);
    int64_t share = ITEMS_PER_TURN + ITEMS_PER_WATCH * (int64_t)watches + set;
    dispatch->max = (size_t)dq_min(share, INT_MAX - watches);
    int items = pass_due_items(queue, dispatch);
    /* The queue will still be finished on the next turn. */
    return items < 0 && watches > 0 ? watches : watches + items;
}

int dq_run_turn(delayq *queue, const struct turn *turn)
{
    int error = dq_enter(queue, CONSUMER);
    if (error < 0)
        return error;
    struct dispatch dispatch = {.on_due = turn->on_due, .arg = turn->arg};
    begin(queue, &dispatch);
    return end_and_leave(queue, &dispatch, run_turn(queue, turn, &dispatch));
}
