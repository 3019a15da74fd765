/* Every call leaves its thread as it found it, and only those that say so can be cancelled. */
#include "support/blocked.h"

#include <signal.h>
#include <sys/prctl.h>

#define SHORT_WAIT DELAYQ_MS(1)

struct thread_state {
    int cancel_state;
    int cancel_type;
    int timer_slack;
    uint64_t blocked_signals;
};

static struct thread_state at_first;
/* The call in progress, or the first that went wrong. */
static const char *culprit;

static struct thread_state thread_state(void)
{
    struct thread_state state = {.timer_slack = prctl(PR_GET_TIMERSLACK, 0L, 0L, 0L, 0L)};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancel_state);
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &state.cancel_type);
    pthread_setcancelstate(state.cancel_state, &(int){0});
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < 32; number++)
        state.blocked_signals |= (uint64_t)sigismember(&mask, number) << number;
    return state;
}

static bool is_as_at_first(void)
{
    struct thread_state now = thread_state();
    return now.cancel_state == at_first.cancel_state && now.cancel_type == at_first.cancel_type &&
           now.timer_slack == at_first.timer_slack &&
           now.blocked_signals == at_first.blocked_signals;
}

static void make_this_thread_unusual(int cancel_state)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    prctl(PR_SET_TIMERSLACK, (long)DELAYQ_MS(40), 0L, 0L, 0L);
    pthread_setcancelstate(cancel_state, &cancel_state);
    at_first = thread_state();
}

#define CALL(expression)                                                                           \
    if (culprit = #expression, !(expression) || !is_as_at_first())                                 \
    return false

static void count_if_as_at_first(const struct delayq_item *item, void *count)
{
    (void)item;
    *(int *)count += is_as_at_first();
}

/* `wait` is how long those calls wait that can. Each leaves the queue empty. */
static bool call_the_cancellation_points(delayq *own, int64_t wait)
{
    struct delayq_item item;
    CALL(delayq_put(own, wait, NULL, NULL, wait, NULL) == 0);
    CALL(delayq_put_at(own, 0, NULL, NULL, wait, NULL) == -ETIMEDOUT);
    CALL(delayq_flush(own, DELAYQ_NEVER, wait, NULL) == -ETIMEDOUT);
    CALL(delayq_take(own, &item) == 0);
    CALL(delayq_retry(own, item.id, DELAYQ_SEC(1000)) == 0);
    CALL(delayq_take_many(own, &item, 1, wait, NULL) == -ETIMEDOUT);
    CALL(delayq_remove(own, item.id, NULL) == 0);
    return true;
}

static bool call_the_rest(delayq *own, int64_t wait)
{
    struct delayq_item item;
    struct delayq_stats counts;
    uint64_t lateness[DELAYQ_LATENESS_BUCKETS];
    delayq_id id;
    int visits = 0;
    CALL(delayq_fd(own) >= 0);
    CALL(delayq_reserve(own, 1) == 0);
    CALL(delayq_offer(own, DELAYQ_SEC(1000), NULL, &id) == 0);
    CALL(delayq_timeout_ms(own) > 0);
    CALL(delayq_peek(own, &item) == 0 && delayq_get(own, id, &item) == 0 && delayq_size(own) == 1);
    CALL((delayq_get_stats(own, &counts), delayq_get_lateness(own, lateness), true));
    CALL((delayq_foreach(own, count_if_as_at_first, &visits), visits == 1));
    CALL(delayq_reschedule(own, id, DELAYQ_NEVER) == 0 && delayq_hasten_at(own, id, 0) == 0);
    CALL(delayq_poll(own, &item, 1) == 1);
    CALL((delayq_foreach_held(own, count_if_as_at_first, &visits), visits == 2));
    CALL(delayq_repeat(own, &item, 1, NULL) >= 0 && delayq_hasten(own, id, -DELAYQ_SEC(1)) == 0);
    CALL(delayq_done(own, id) == 1);
    CALL(delayq_dispatch(own, 1, count_if_as_at_first, &visits) == -EDEADLK
             ? delayq_poll(own, &item, 1) == 1
             : visits == 3);
    CALL(delayq_cancel(own, id, NULL, wait, NULL) == -EINPROGRESS);
    CALL(delayq_finish(own, id) == 0);
    CALL(delayq_offer_at(own, 0, NULL, &id) == 0 && delayq_reschedule_at(own, id, 1) == 0);
    visits = 0;
    CALL(delayq_clear(own, count_if_as_at_first, &visits) == 1 && visits == 1);
    CALL((delayq_interrupt(own, &(struct delayq_token){0}), delayq_trim(own), true));
    CALL(delayq_advance(own, 1) == -EINVAL && delayq_now(own) >= 0);
    return true;
}

static bool make_every_call(uint32_t clock, bool is_cancelled)
{
    delayq *own;
    struct delayq_options options = {.flags = DELAYQ_HOLD, .clock = clock, .capacity = 1};
    CALL(delayq_create(&own, &options) == 0);
    if (!call_the_rest(own, SHORT_WAIT) ||
        (!is_cancelled && !call_the_cancellation_points(own, SHORT_WAIT)))
        return false;
    CALL((delayq_lock(own), true));
    if (!call_the_rest(own, 0) || !call_the_cancellation_points(own, 0))
        return false;
    CALL((delayq_unlock(own), true));
    CALL((delayq_close(own), true));
    CALL((delayq_destroy(own), true));
    return true;
}

static void *call_on_each_clock(void *unused)
{
    make_this_thread_unusual(variant == 2 ? PTHREAD_CANCEL_DISABLE : PTHREAD_CANCEL_ENABLE);
    if (variant >= 2)
        pthread_cancel(pthread_self());
    for (uint32_t clock = 0; clock < DELAYQ_CLOCK_MANUAL; clock++)
        if (!make_every_call(clock, variant == 3))
            return unused;
    culprit = NULL;
    forget_stack_frames();
    pthread_testcancel();
    return unused;
}

TEST_VARIANT(every_call, leaves_its_thread_as_it_found_it, 1)
TEST_VARIANT(every_call, does_so_with_cancellation_disabled, 2)
TEST_VARIANT(every_call, but_a_take_put_or_flush_outside_the_lock_ignores_a_cancellation, 3)
static void every_call(void)
{
    void *result = join_thread(start_thread(call_on_each_clock, NULL));
    if (culprit)
        fail_msg("%s", culprit);
    assert_ptr_equal(result, variant == 3 ? PTHREAD_CANCELED : NULL);
}

static void note_the_timer_slack(void *result)
{
    *(int *)result = thread_state().timer_slack == at_first.timer_slack;
}

static int call_a_cancellation_point(struct blocked *caller)
{
    make_this_thread_unusual(PTHREAD_CANCEL_ENABLE);
    if (variant == 1)
        pthread_cancel(pthread_self());
    pthread_cleanup_push(note_the_timer_slack, &caller->result);
    if (number_of(&caller->item) == 0)
        delayq_take_many(queue, &caller->item, 1, PATIENCE, NULL);
    else if (number_of(&caller->item) == 1)
        delayq_put(queue, 0, NULL, NULL, PATIENCE, NULL);
    else
        delayq_flush(queue, DELAYQ_NEVER, PATIENCE, NULL);
    pthread_cleanup_pop(0);
    return 0;
}

TEST_TWICE(a_take_put_or_flush_can_be_cancelled, though_it_need_not_wait, while_it_waits)
{
    for (int call = 0; call < 3; call++) {
        REMAKE(.flags = DELAYQ_HOLD, .capacity = 1);
        if (variant == 2 || call == 0)
            assert_ok(delayq_offer(queue, variant == 1 ? 0 : DELAYQ_SEC(1000), NULL, NULL));
        struct blocked caller = {.call = call_a_cancellation_point, .item.data = data_of(call)};
        if (variant == 1) {
            caller.thread = start_thread(run_blocked, &caller);
        } else {
            start_blocked(&caller, caller.call);
            assert_ok(pthread_cancel(caller.thread));
        }
        assert_ptr_equal(join_thread(caller.thread), PTHREAD_CANCELED);
        assert_equal(caller.result, 1);
    }
}
