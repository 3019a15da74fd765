/* The calls for event loops: they give out the descriptor, and pass due items or run due timers. */
#include "../platform.h"

#include "timer_run.h"
#include "turn.h"

#include <limits.h>

/* A turn's share of items, and of time. Descriptors wait meanwhile, so it grows with their work. */
#define ITEMS_PER_TURN 1024
#define ITEMS_PER_WATCH 16
#define TIME_PER_TURN DELAYQ_MS(2)
/* A deadline that a watch sets this soon after the wait is taken for "now", not for a timeout. */
#define SOON DELAYQ_MS(1)

/* The sequence tells which items were set since. The time cannot, as callers may cache it. */
struct moment {
    int64_t time;
    uint64_t sequence;
};

/* One call of delayq_dispatch, or one turn. */
struct dispatch {
    struct handler handler;
    delayq *queue;
    struct turn turn;    /* Without watches, for delayq_dispatch. */
    int64_t looked;      /* The loop has seen each descriptor that was ready by this time. */
    struct moment woke;  /* When its thread's wait had ended. */
    struct moment start; /* When it turned to items. In a turn, the watches come between. */
    int most;            /* Items. */
    int least;           /* With this many passed, it stops at `end_time`. */
    int64_t end_time;
};

int delayq_fd(delayq *queue)
{
    int error = dq_enter(queue, CONSUMER);
    if (error < 0)
        return error;
    if (!dq_descriptor_is_open(&queue->descriptor))
        dq_note_consumer_is_awake(queue);
    int fd = dq_descriptor_open(&queue->descriptor, &queue->clock);
    dq_note_change(queue);
    error = dq_leave(queue);
    return error < 0 ? error : fd;
}

static struct moment this_moment(delayq *queue)
{
    return (struct moment){dq_clock_read(&queue->clock), dq_store_sequence(&queue->store)};
}

/*
 * A dispatch must end, so it leaves what was set, or fell due, after its start. A turn also leaves
 * what fell due after the loop looked at its descriptors: it may be the timeout of a reply that has
 * arrived since, while the watches ran or the thread was held up.
 */
static bool may_pass(const struct store *store, const struct dispatch *dispatch, struct head head)
{
    if (!dq_store_was_set_before(store, head.slot, dispatch->start.sequence))
        return false;
    if (head.deadline <= dispatch->looked)
        return true;
    bool set_by_a_watch = !dq_store_was_set_before(store, head.slot, dispatch->woke.sequence);
    return set_by_a_watch &&
           head.deadline <= dq_min(dispatch->start.time, dq_sum(dispatch->woke.time, SOON));
}

/* Whether more callbacks may run. The last may have locked the queue, or destroyed the loop. */
ALWAYS_INLINE bool may_go_on(const delayq *queue, const struct turn *turn)
{
    return !dq_in_batch(queue) && !*turn->over;
}

/* If the last callback forked, or destroyed the queue, there is no entering at all. */
ALWAYS_INLINE bool enter_to_go_on(delayq *queue, const struct turn *turn)
{
    if (RARELY(!dq_needs_no_entry(queue)) && dq_enter(queue, CONSUMER) < 0)
        return false;
    return may_go_on(queue, turn);
}

/* Returns how many it passed, or -ESHUTDOWN. */
static NOINLINE int pass_due_items(delayq *queue, struct dispatch *dispatch)
{
    int64_t now = dispatch->start.time;
    for (int count = 0;;) {
        struct head head = dq_store_find_head(&queue->store);
        /* `now` can be before the start, if the wall clock has been set back. */
        if (RARELY(head.deadline > now || !may_pass(&queue->store, dispatch, head)))
            return count == 0 && dq_is_finished(queue, head.deadline) ? -ESHUTDOWN : count;
        struct delayq_item item;
        dq_deliver(queue, head.slot, now, &item);
        dispatch->handler.id = item.id;
        if (!dq_needs_no_entry(queue))
            dq_leave(queue);
        dispatch->turn.on_due(&item, dispatch->turn.arg);
        count++;
        if (RARELY(!enter_to_go_on(queue, &dispatch->turn) || count == dispatch->most))
            return count;
        if (RARELY(dq_is_listed(&dispatch->handler.callback))) /* Else the next id will do. */
            dq_release_id(&dispatch->handler);
        now = dq_clock_read_roughly(&queue->clock);
        if (RARELY(now > dispatch->end_time) && count >= dispatch->least)
            return count;
    }
}

/* The same for timers. Stale heads do not count, so moving them may take no longer than a turn. */
static NOINLINE int run_due_timers(delayq *queue, struct dispatch *dispatch)
{
    int64_t now = dispatch->start.time;
    for (int count = 0;;) {
        struct head head = dq_move_stale_heads(queue);
        if (head.deadline > now || !may_pass(&queue->store, dispatch, head))
            return count == 0 && dq_is_finished(queue, head.deadline) ? -ESHUTDOWN : count;
        int ran = dq_run_timer(queue, head, now);
        count += ran != 0;
        if (ran < 0 || !may_go_on(queue, &dispatch->turn) || count == dispatch->most)
            return count;
        now = dq_clock_read_roughly(&queue->clock);
        if (ran ? now > dispatch->end_time && count >= dispatch->least
                : now - dispatch->start.time > TIME_PER_TURN)
            return count;
    }
}

static int deliver_due(delayq *queue, struct dispatch *dispatch)
{
    return dq_is_for_timers(queue) ? run_due_timers(queue, dispatch)
                                   : pass_due_items(queue, dispatch);
}

/*
 * Watches come first, so that a reply can remove its timeout. To keep up with them, items then get
 * as much time as they took, and one place for each watch and for each deadline set meanwhile.
 */
static int run_watches_and_items(delayq *queue, struct dispatch *dispatch)
{
    if (queue->closed && dq_is_finished(queue, dq_store_find_head(&queue->store).deadline))
        return -ESHUTDOWN;
    dq_leave(queue);
    int watches = dispatch->turn.run_watches(dispatch->turn.loop);
    if (!enter_to_go_on(queue, &dispatch->turn))
        return watches;
    struct moment start = dispatch->start = this_moment(queue);
    int64_t set = (int64_t)(start.sequence - dispatch->woke.sequence);
    int64_t most = ITEMS_PER_TURN + ITEMS_PER_WATCH * (int64_t)watches + set;
    dispatch->most = (int)dq_min(most, INT_MAX - watches);
    dispatch->least = (int)dq_min(watches + set, INT_MAX);
    dispatch->end_time =
        dq_sum(start.time, dq_max(start.time - dispatch->woke.time, TIME_PER_TURN));
    int items = deliver_due(queue, dispatch);
    /* The queue will still be finished on the next turn. */
    return items < 0 && watches > 0 ? watches : watches + items;
}

/* The caller has entered the queue, unless that is no longer usable. */
static int end_dispatch(struct dispatch *dispatch, int count)
{
    delayq *queue = dispatch->queue;
    dq_release_id(&dispatch->handler);
    if (dq_is_usable(queue)) {
        queue->dispatches -= dq_remove_handler(queue, &dispatch->handler);
        dq_note_watcher_waits(queue);
        dq_note_change(queue);
        int error = dq_leave(queue);
        count = count != 0 ? count : error;
    }
    dq_drop_reference(queue);
    return count;
}

static void end_cancelled_dispatch(void *arg)
{
    struct dispatch *dispatch = arg;
    dq_enter(dispatch->queue, CONSUMER);
    end_dispatch(dispatch, 0);
}

/* A function of its own, or gcc warns about the setjmp in pthread_cleanup_push. */
static int run_callbacks(struct dispatch *dispatch)
{
    int count;
    pthread_cleanup_push(end_cancelled_dispatch, dispatch);
    count = dispatch->turn.run_watches ? run_watches_and_items(dispatch->queue, dispatch)
                                       : deliver_due(dispatch->queue, dispatch);
    pthread_cleanup_pop(0);
    return count;
}

/*
 * The thread may have been held up since its wait, so the clock does not say when that ended. The
 * timerfd does, unless what the wait found may have been an earlier setting of it.
 */
static int64_t time_of_look(const struct descriptor *descriptor, const struct loop_wait *wait)
{
    if (!wait)
        return DELAYQ_NEVER;
    if (!wait->found_timer || wait->expiries != descriptor->expiries)
        return wait->began;
    return dq_max(wait->began, descriptor->fires_from);
}

/* Meanwhile the descriptor is lazy, so no system call comes before a callback. */
static int dispatch_and_leave(struct dispatch *dispatch)
{
    delayq *queue = dispatch->queue;
    dispatch->handler.kind = DISPATCH;
    dq_add_handler(queue, &dispatch->handler);
    queue->dispatches++;
    dispatch->woke = dispatch->start = this_moment(queue);
    dispatch->looked =
        dq_min(time_of_look(&queue->descriptor, dispatch->turn.wait), dispatch->woke.time);
    /* What it leaves as due after `looked` waits for its rounded time, as any later item does. */
    if (RARELY(queue->slack > 0)) {
        queue->unrounded_until = dq_max(queue->unrounded_until, dispatch->looked);
        dq_note_change(queue);
    }
    return end_dispatch(dispatch, run_callbacks(dispatch));
}

bool dq_suits(const delayq *queue, delayq_item_fn *on_due)
{
    return queue && dq_is_for_timers(queue) == !on_due;
}

int delayq_dispatch(delayq *queue, size_t max, delayq_item_fn *on_due, void *arg)
{
    int error = dq_suits(queue, on_due) && max > 0 ? dq_enter(queue, CONSUMER) : -EINVAL;
    if (error < 0)
        return error;
    if (dq_in_batch(queue)) {
        dq_leave(queue);
        return -EDEADLK;
    }
    static const bool never = false;
    return dispatch_and_leave(&(struct dispatch){
        .queue = queue,
        .turn = {.on_due = on_due, .arg = arg, .over = &never},
        .most = max < INT_MAX ? (int)max : INT_MAX,
        .end_time = DELAYQ_NEVER,
    });
}

int dq_run_turn(delayq *queue, const struct turn *turn)
{
    int error = dq_enter(queue, CONSUMER);
    return error < 0 ? error
                     : dispatch_and_leave(&(struct dispatch){.queue = queue, .turn = *turn});
}

int dq_attach_loop(delayq *queue)
{
    int fd = delayq_fd(queue);
    if (fd >= 0)
        dq_add_reference(queue);
    return fd;
}

int dq_begin_wait(delayq *queue, struct loop_wait *wait)
{
    int error = dq_enter(queue, CONSUMER);
    if (error < 0)
        return error;
    *wait = (struct loop_wait){.began = dq_clock_read(&queue->clock),
                               .expiries = queue->descriptor.expiries};
    return dq_in_batch(queue) ? -EDEADLK : dq_leave(queue);
}

int dq_before_wait(delayq *queue)
{
    return dq_begin_wait(queue, &(struct loop_wait){0});
}
