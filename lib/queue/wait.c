/*
 * Keeps the blocked threads, and settles: decides which of them to wake, and when the timerfd
 * should fire. queue.h has the state and its invariants, and sleep.c does the sleeping.
 *
 * Of the takers, the leader sleeps until the head is due, so that one thread wakes for an item. The
 * deputy sleeps until the item after it, so that when the leader leaves with the head, nobody has
 * to be woken only to set an alarm. Followers sleep until they are woken. A role is only a place in
 * the order of alarms, and a taker settles however its sleep ends, which passes its role on.
 */
#include "../platform.h"

#include "wait.h"

#include "sleep.h"
#include "tree.h"

/* How long after the leader the deputy wakes, if only to see whether the leader is frozen. */
#define DEPUTY_DELAY DELAYQ_MS(1)

/* A blocked thread, on its own stack. */
struct waiter {
    struct tree_node place; /* First, so that a node of `line` leads here. */
    struct tree_node by_token;
    struct tree_node **line; /* One of the trees in struct waiters. */
    delayq *queue;
    bool is_out;  /* Of both trees. */
    bool granted; /* A put was promised room, a cancel given its item, or a flush satisfied. */
    struct sleeper sleeper;
};

/* Lines of waiters */

static struct waiter *first_in(struct tree_node *line)
{
    return (struct waiter *)dq_tree_from(line, INT64_MIN, INT64_MIN);
}

static struct waiter *second_in(struct tree_node *line)
{
    const struct tree_node *first = &first_in(line)->place;
    return (struct waiter *)dq_tree_from(line, first->key, first->order + 1);
}

static void leave_line(struct waiter *waiter)
{
    dq_tree_remove(waiter->line, &waiter->place);
    if (waiter->by_token.key != 0)
        dq_tree_remove(&waiter->queue->waiters.by_token, &waiter->by_token);
    waiter->is_out = true;
}

/* Wakes it, and relies on it for nothing more. */
static void dismiss(struct waiter *waiter)
{
    leave_line(waiter);
    dq_signal_later(&waiter->queue->waiters.unsignalled, &waiter->sleeper);
    dq_note_change(waiter->queue);
}

/* The takers' roles */

static int64_t alarm_of(const struct waiter *taker)
{
    return taker->place.key;
}

/* The kernel cannot wait for a manual clock. Instead, each delayq_advance settles. */
int64_t dq_alarm_for(const delayq *queue, int64_t deadline)
{
    int64_t time = dq_round_up(deadline, deadline > queue->unrounded_until ? queue->slack : 0);
    if (!queue->clock.is_manual)
        return time;
    return time <= queue->clock.last_reading ? AT_ONCE : DELAYQ_NEVER;
}

/*
 * A deputy does not wake with the leader, which may take both items, or spin beside it. But it is
 * needed at once for an item that is due already: so in a burst, each taker wakes two more.
 */
static int64_t deputy_alarm(delayq *queue, int64_t leader_alarm)
{
    int64_t next = dq_alarm_for(queue, dq_store_find_second(&queue->store));
    if (next <= queue->clock.last_reading)
        return AT_ONCE;
    int64_t too_close = dq_sum(leader_alarm, queue->spin);
    return next > too_close ? next : dq_sum(too_close, DEPUTY_DELAY);
}

/* For a taker that is about to sleep: the first role that is vacant. */
static int64_t choose_alarm(delayq *queue, bool must_lead)
{
    struct tree_node *takers = queue->waiters.takers;
    int64_t time = dq_alarm_for(queue, dq_store_find_head(&queue->store).deadline);
    if (must_lead || !takers || alarm_of(first_in(takers)) > time)
        return time;
    const struct waiter *deputy = second_in(takers);
    time = deputy_alarm(queue, time);
    return !deputy || alarm_of(deputy) > time ? time : DELAYQ_NEVER;
}

/* Wakes a taker to choose a new alarm. Until it is back, it fills a role as one that is AT_ONCE. */
static void promote(struct waiter *taker)
{
    dq_tree_remove(taker->line, &taker->place);
    taker->place.key = AT_ONCE;
    dq_tree_add(taker->line, &taker->place);
    dq_signal_later(&taker->queue->waiters.unsignalled, &taker->sleeper);
}

/* A taker that is running does not count on others whose alarm has passed: they may be frozen. */
static void dismiss_overdue_takers(delayq *queue, int64_t now)
{
    for (struct waiter *taker; (taker = first_in(queue->waiters.takers)) && alarm_of(taker) <= now;)
        dismiss(taker);
}

/* Returns the time before which a new deadline calls for this again: AT_ONCE if none does. */
static int64_t fill_roles(delayq *queue, int64_t leader_alarm)
{
    struct waiters *waiters = &queue->waiters;
    if (!waiters->takers)
        return AT_ONCE;
    struct waiter *leader = first_in(waiters->takers);
    struct waiter *deputy = second_in(waiters->takers);
    bool needs_leader = alarm_of(leader) > leader_alarm;
    if (!deputy) {
        if (needs_leader)
            promote(leader);
        return alarm_of(leader);
    }
    if (needs_leader) {
        promote(deputy); /* Not the old leader, whose alarm may suit a deputy. */
        deputy = leader;
    }
    int64_t alarm = deputy_alarm(queue, leader_alarm);
    bool vacancy_is_new = needs_leader || alarm < waiters->deputy_wanted_before;
    if (alarm_of(deputy) > alarm && vacancy_is_new)
        promote(deputy);
    waiters->deputy_wanted_before = alarm;
    /* A promoted deputy now sorts first, and the old leader must back it up. */
    return dq_min(alarm_of(second_in(waiters->takers)), alarm);
}

/* A suspend moves the boot clock and the wall clock, and a condition variable sees neither move. */
static bool can_jump(const delayq *queue)
{
    return queue->clock.id != CLOCK_MONOTONIC;
}

/* Wakes a taker to watch for jumps, if none does so for the head. Returns as fill_roles does. */
static int64_t fill_jump_watcher(delayq *queue, int64_t leader_alarm)
{
    struct waiter *watcher = queue->waiters.jump_watcher;
    if (!can_jump(queue) || !queue->waiters.takers || (watcher && watcher->is_out))
        return AT_ONCE;
    int64_t alarm = watcher ? alarm_of(watcher) : DELAYQ_NEVER;
    if (alarm <= leader_alarm)
        return alarm;
    promote(watcher ? watcher : first_in(queue->waiters.takers));
    return AT_ONCE;
}

/* Settling */

static bool has_unpromised_room(const delayq *queue)
{
    return dq_store_room(&queue->store) > queue->waiters.promised_room;
}

static void wake_putters(delayq *queue)
{
    while (queue->waiters.putters && (queue->closed || has_unpromised_room(queue))) {
        struct waiter *putter = first_in(queue->waiters.putters);
        putter->granted = true;
        queue->waiters.promised_room++;
        dismiss(putter);
    }
}

static void wake_flushers(delayq *queue, int64_t head)
{
    while (queue->waiters.flushers) {
        struct waiter *flusher = first_in(queue->waiters.flushers);
        if (!dq_is_flushed(queue, head, flusher->place.key))
            return;
        flusher->granted = true;
        dismiss(flusher);
    }
}

static int settle_descriptor(delayq *queue, int64_t head, int64_t alarm)
{
    struct descriptor *descriptor = &queue->descriptor;
    uint64_t rearms = descriptor->rearms;
    int error = dq_descriptor_update(descriptor, &queue->clock, alarm, queue->dispatches > 0);
    if (descriptor->rearms != rearms)
        PROBE(rearm, queue, descriptor->armed);
    queue->new_matters_before = dq_max(queue->new_matters_before, descriptor->armed);
    /* A callback may set a deadline that is due already, which the next re-arm must not round. */
    if (queue->slack > 0 && queue->dispatches > 0)
        queue->new_matters_before = DELAYQ_NEVER;
    if (queue->dispatches == 0 && !dq_descriptor_is_lazy(descriptor))
        queue->old_matters_until = dq_max(queue->old_matters_until, head);
    return error;
}

/* The descriptor has fired, and no consumer has begun to answer that. */
static bool is_waking_its_watcher(delayq *queue)
{
    const struct descriptor *descriptor = &queue->descriptor;
    return descriptor->armed != DELAYQ_NEVER && !descriptor->spent && queue->dispatches == 0 &&
           descriptor->armed <= dq_clock_read(&queue->clock);
}

static int settle(delayq *queue)
{
    struct waiters *waiters = &queue->waiters;
    if (queue->slack > 0 && is_waking_its_watcher(queue))
        dq_note_consumer_is_awake(queue);
    int64_t head = dq_store_find_head(&queue->store).deadline;
    bool finished = dq_is_finished(queue, head);
    int64_t alarm = finished ? AT_ONCE : dq_alarm_for(queue, head);
    if (finished) /* Then every taker is overdue. */
        dismiss_overdue_takers(queue, DELAYQ_NEVER);
    int64_t watched_until = fill_jump_watcher(queue, alarm);
    queue->new_matters_before = dq_max(fill_roles(queue, alarm), watched_until);
    wake_putters(queue);
    wake_flushers(queue, head);
    /* Any item may be the last of a closed queue or of a flush, or leave the room for a put. */
    bool any_matters = queue->closed || waiters->putters || waiters->flushers;
    queue->old_matters_until = any_matters ? DELAYQ_NEVER : AT_ONCE;
    return dq_descriptor_is_open(&queue->descriptor) ? settle_descriptor(queue, head, alarm) : 0;
}

/*
 * Signals follow the unlock, as a woken thread often takes this one's core. But with inheritance a
 * more urgent thread can hurry this one along, for as long as it holds the lock.
 */
int dq_settle_and_unlock(delayq *queue)
{
    CHECK_LOCKED(&queue->lock);
    int error = settle(queue);
    queue->unsettled = error < 0;
    if (dq_lock_is_skipped(&queue->lock) && !dq_is_for_timers(queue))
        queue->unlocked_generation = queue->unsettled || queue->closed ? 0 : dq_generation;
    struct sleeper *woken = queue->waiters.unsignalled;
    queue->waiters.unsignalled = NULL;
    if (queue->lock.inherits) {
        dq_signal_all(woken);
        woken = NULL;
    }
    dq_lock_release(&queue->lock);
    dq_signal_all(woken);
    return error;
}

/* Waiting */

static void enter_again(struct waiter *waiter)
{
    delayq *queue = waiter->queue;
    struct waiters *waiters = &queue->waiters;
    dq_lock_acquire(&queue->lock, waiter->line == &waiters->takers ? CONSUMER : PRODUCER);
    if (!waiter->is_out)
        leave_line(waiter);
    waiters->wakeups += waiter->sleeper.kind != BY_SPINNING;
    dq_note_change(queue);
    if (waiter->line == &waiters->putters)
        waiters->promised_room -= waiter->granted;
    if (waiter->line == &waiters->takers) {
        waiters->taker_count--;
        if (waiter->sleeper.follows_jumps)
            waiters->jump_watcher = NULL;
        waiters->overslept += (uint64_t)waiter->sleeper.overslept;
        waiters->deputy_wanted_before = DELAYQ_NEVER; /* It may have been the deputy. */
        dq_note_consumer_is_awake(queue);
        dismiss_overdue_takers(queue, dq_clock_read(&queue->clock));
    }
}

static void on_cancel(void *arg)
{
    struct waiter *waiter = arg;
    enter_again(waiter);
    dq_leave(waiter->queue);
}

/* The waiter has its queue, its line, its key and its alarm. */
static void sleep_in_line(struct waiter *waiter, struct blocking_call *call)
{
    delayq *queue = waiter->queue;
    struct waiters *waiters = &queue->waiters;
    if (call->arrival == 0)
        call->arrival = ++waiters->arrivals;
    /* Of the followers, the last to come has the warmest cache, so it sorts first. */
    waiter->place.order = waiter->line == &waiters->takers ? -call->arrival : call->arrival;
    dq_tree_add(waiter->line, &waiter->place);
    waiter->by_token = (struct tree_node){.key = (intptr_t)call->token, .order = call->arrival};
    if (call->token)
        dq_tree_add(&waiters->by_token, &waiter->by_token);
    waiter->sleeper.timeout_end = call->timeout_end;
    dq_sleeper_init(&waiter->sleeper, queue->lock.inherits);
    dq_settle_and_unlock(queue);
    dq_sleep(&waiter->sleeper, on_cancel, waiter);
    enter_again(waiter);
}

int dq_why_not_wait(const delayq *queue, const struct blocking_call *call)
{
    if (dq_has_timed_out(call->timeout_end))
        return -ETIMEDOUT;
    return dq_can_sleep(queue) ? 0 : -EDEADLK;
}

void dq_wait_for_item(delayq *queue, struct blocking_call *call)
{
    dismiss_overdue_takers(queue, queue->clock.last_reading);
    bool needs_watcher = can_jump(queue) && !queue->waiters.jump_watcher;
    int64_t alarm = choose_alarm(queue, needs_watcher);
    struct waiter taker = {
        .queue = queue,
        .line = &queue->waiters.takers,
        .place.key = alarm,
        .sleeper = {.clock = queue->clock.id, .alarm = alarm, .spin = queue->spin},
    };
    if (needs_watcher && alarm != DELAYQ_NEVER) {
        queue->waiters.jump_watcher = &taker;
        taker.sleeper.follows_jumps = true;
    }
    queue->waiters.taker_count++;
    sleep_in_line(&taker, call);
}

bool dq_ask_for_room(delayq *queue, const struct blocking_call *put)
{
    if (put->arrival == 0) /* Inside a batch, there may be room that has yet to be promised. */
        wake_putters(queue);
    const struct waiter *first = first_in(queue->waiters.putters);
    return (!first || put->arrival < first->place.order) && has_unpromised_room(queue);
}

/* For a wait that has no alarm. Returns whether it was granted. */
static bool wait_in(delayq *queue, struct tree_node **line, int64_t key, struct blocking_call *call)
{
    struct waiter waiter = {
        .queue = queue, .line = line, .place.key = key, .sleeper.alarm = DELAYQ_NEVER};
    sleep_in_line(&waiter, call);
    return waiter.granted;
}

static bool wait_uncancellably_in(delayq *queue, struct tree_node **line, int64_t key,
                                  struct blocking_call *call)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    bool granted = wait_in(queue, line, key, call);
    pthread_setcancelstate(cancel_state, &cancel_state);
    return granted;
}

void dq_wait_for_room(delayq *queue, struct blocking_call *call)
{
    wait_in(queue, &queue->waiters.putters, 0, call);
}

bool dq_wait_for_flush(delayq *queue, struct blocking_call *call, int64_t deadline)
{
    return wait_in(queue, &queue->waiters.flushers, deadline, call);
}

bool dq_wait_for_done(delayq *queue, struct blocking_call *call, delayq_id id)
{
    return wait_uncancellably_in(queue, &queue->waiters.cancellers, (int64_t)id, call);
}

void dq_wait_for_handler(delayq *queue, const struct handler *handler)
{
    struct blocking_call call = {.timeout_end = DELAYQ_NEVER};
    wait_uncancellably_in(queue, &queue->waiters.joiners, (intptr_t)handler, &call);
}

/* Waking */

static bool wake_with_key(struct tree_node **line, int64_t key, bool grant_first)
{
    bool any = false;
    for (struct tree_node *node; (node = dq_tree_first_with(*line, key)); any = true) {
        struct waiter *waiter = (struct waiter *)node;
        waiter->granted = grant_first && !any;
        dismiss(waiter);
    }
    return any;
}

bool dq_has_canceller(const delayq *queue, delayq_id id)
{
    return dq_tree_first_with(queue->waiters.cancellers, (int64_t)id);
}

bool dq_wake_cancellers(delayq *queue, delayq_id id, bool give)
{
    return wake_with_key(&queue->waiters.cancellers, (int64_t)id, give);
}

bool dq_wake_joiners(delayq *queue, const struct handler *handler)
{
    return wake_with_key(&queue->waiters.joiners, (intptr_t)handler, false);
}

void delayq_interrupt(delayq *queue, struct delayq_token *token)
{
    if (!token || dq_enter(queue, PRODUCER) < 0)
        return;
    __atomic_store_n(&token->raised, 1, __ATOMIC_RELAXED);
    for (struct tree_node *node;
         (node = dq_tree_first_with(queue->waiters.by_token, (intptr_t)token));)
        dismiss((struct waiter *)((char *)node - offsetof(struct waiter, by_token)));
    dq_leave(queue);
}
