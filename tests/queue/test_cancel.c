/* delayq_cancel: each of its results, and who is left with the item. */
#include "support/blocked.h"

#include <delayq/private.h>

/* A new queue with one item, number 1, which is held. */
static delayq_id hold_one(uint32_t flags)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD | flags, .capacity = 2);
    delayq_id id = offer_at(0, 1);
    assert_delivers(1);
    return id;
}

static int call_cancel(struct blocked *cancel)
{
    return delayq_cancel(queue, cancel->item.id, &cancel->item, cancel->timeout, cancel->token);
}

static void start_cancel(struct blocked *cancel, delayq_id id)
{
    cancel->item.id = id;
    start_blocked(cancel, call_cancel);
    AWAIT(state_of(id) == DELAYQ_HELD_CANCELLED);
    assert_false(cancel->done);
}

TEST(it_needs_a_queue_that_holds)
{
    assert_equal(delayq_cancel(queue, offer_at(0, 1), NULL, 0, NULL), -EINVAL);
    assert_delivers(1);
}

TEST(a_negative_timeout_is_refused)
{
    delayq_id id = hold_one(0);
    assert_equal(delayq_cancel(queue, id, NULL, -1, NULL), -EINVAL);
    assert_equal(state_of(id), DELAYQ_HELD);
}

TEST(it_takes_a_pending_item_out_at_once)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id id = offer_at(-7, 1);
    int fd = delayq_fd(queue);
    struct delayq_item item;
    assert_ok(delayq_cancel(queue, id, &item, DELAYQ_NEVER, NULL));
    assert_equal(item.id, id);
    assert_equal(item.deadline, -7);
    assert_equal(number_of(&item), 1);
    assert_false(is_readable(fd, 0));
    assert_equal(stats().removed, 1);
    assert_equal(delayq_cancel(queue, id, NULL, DELAYQ_NEVER, NULL), -ENOENT);
    assert_equal(delayq_cancel(queue, 0, NULL, DELAYQ_NEVER, NULL), -ENOENT);
    assert_equal(poll_one(), 0);
}

TEST(a_raised_token_or_a_closed_queue_does_not_stop_that)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    delayq_id id = offer_at(0, 1);
    struct delayq_token token = {0};
    delayq_interrupt(queue, &token);
    delayq_close(queue);
    assert_ok(delayq_cancel(queue, id, NULL, DELAYQ_NEVER, &token));
    assert_equal(poll_one(), -ESHUTDOWN);
}

TEST_TWICE(it_waits_for_done_and_gets_the_item, plain, with_a_next_deadline)
{
    delayq_id id = hold_one(0);
    if (variant == 2)
        assert_ok(delayq_reschedule(queue, id, 0));
    struct blocked cancel = {0};
    start_cancel(&cancel, id);
    assert_equal(delayq_done(queue, id), 1);
    assert_equal(delayq_done(queue, id), -ENOENT);
    assert_equal(poll_one(), 0);
    assert_ok(join_blocked(&cancel));
    assert_equal(cancel.item.id, id);
    assert_equal(number_of(&cancel.item), 1);
    assert_equal(state_of(id), -ENOENT);
    struct delayq_stats found = stats();
    assert_equal(found.held + found.pending, 0);
    assert_equal(found.offered, found.delivered + found.removed);
    offer_at(0, 2);
    offer_at(0, 3);
}

TEST(of_several_cancels_one_gets_the_item_and_all_wait)
{
    delayq_id id = hold_one(0);
    struct blocked cancels[3] = {{0}};
    for (int i = 0; i < COUNT_OF(cancels); i++)
        start_cancel(&cancels[i], id);
    assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    assert_equal(delayq_done(queue, id), 1);
    int winners = 0;
    for (int i = 0; i < COUNT_OF(cancels); i++) {
        int result = join_blocked(&cancels[i]);
        assert_true(result == 0 || result == -ENOENT);
        winners += result == 0;
    }
    assert_equal(winners, 1);
}

TEST(done_wakes_only_the_cancels_of_its_item)
{
    delayq_id ids[] = {hold_one(0), 0};
    ids[1] = offer_at(0, 2);
    assert_delivers(2);
    struct blocked cancels[2] = {{0}};
    for (int i = 0; i < 2; i++)
        start_cancel(&cancels[i], ids[i]);
    for (int i = 1; i >= 0; i--) {
        assert_false(cancels[i].done);
        assert_equal(delayq_done(queue, ids[i]), 1);
        assert_ok(join_blocked(&cancels[i]));
        assert_equal(number_of(&cancels[i].item), 1 + i);
        assert_equal(stats().wakeups, 2 - i);
    }
}

TEST(after_a_timeout_it_stays_cancelled_and_done_gets_it)
{
    delayq_id id = hold_one(0);
    int64_t start = monotonic();
    assert_equal(delayq_cancel(queue, id, NULL, DELAYQ_MS(5), NULL), -EINPROGRESS);
    assert_true(monotonic() - start >= DELAYQ_MS(5));
    assert_equal(state_of(id), DELAYQ_HELD_CANCELLED);
    assert_ok(delayq_done(queue, id));
    assert_equal(delayq_cancel(queue, id, NULL, DELAYQ_NEVER, NULL), -ENOENT);
}

TEST(a_later_cancel_can_finish_the_wait)
{
    delayq_id id = hold_one(0);
    struct delayq_token token = {0};
    struct blocked first = {.token = &token};
    struct blocked second = {0};
    start_cancel(&first, id);
    start_cancel(&second, id);
    delayq_interrupt(queue, &token);
    assert_equal(join_blocked(&first), -EINPROGRESS);
    assert_equal(delayq_done(queue, id), 1);
    assert_ok(join_blocked(&second));
}

TEST(a_token_that_is_already_raised_still_cancels)
{
    delayq_id id = hold_one(0);
    struct delayq_token token = {0};
    delayq_interrupt(queue, &token);
    assert_equal(delayq_cancel(queue, id, NULL, DELAYQ_NEVER, &token), -EINPROGRESS);
    assert_equal(state_of(id), DELAYQ_HELD_CANCELLED);
}

TEST(when_a_token_and_done_come_together_exactly_one_call_gets_the_item)
{
    delayq_id id = hold_one(0);
    struct delayq_token token = {0};
    struct blocked cancel = {.token = &token};
    start_cancel(&cancel, id);
    delayq_lock(queue);
    delayq_interrupt(queue, &token);
    int done = delayq_done(queue, id);
    delayq_unlock(queue);
    assert_equal((join_blocked(&cancel) == 0) + (done == 0), 1);
    assert_equal(state_of(id), -ENOENT);
}

TEST(close_clear_and_trim_do_not_end_the_wait)
{
    delayq_id id = hold_one(0);
    struct blocked cancel = {0};
    start_cancel(&cancel, id);
    delayq_close(queue);
    assert_equal(delayq_clear(queue, NULL, NULL), 0);
    delayq_trim(queue);
    sleep_for(DELAYQ_MS(2));
    assert_false(cancel.done);
    delayq_lock(queue);
    assert_equal(delayq_done(queue, id), 1);
    delayq_trim(queue);
    delayq_unlock(queue);
    assert_ok(join_blocked(&cancel));
    assert_equal(number_of(&cancel.item), 1);
}

TEST_TWICE(a_wait_that_could_never_end_changes_nothing, inside_the_lock, on_a_single_thread)
{
    delayq_id id = hold_one(variant == 2 ? DELAYQ_SINGLE_THREAD : 0);
    assert_ok(delayq_reschedule(queue, id, 5));
    if (variant == 1)
        delayq_lock(queue);
    assert_equal(delayq_cancel(queue, id, NULL, PATIENCE, NULL), -EDEADLK);
    assert_equal(state_of(id), DELAYQ_HELD_AGAIN);
    assert_ok(delayq_cancel(queue, offer_at(0, 2), NULL, PATIENCE, NULL));
    assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    assert_ok(delayq_done(queue, id));
    delayq_unlock(queue);
}

static void cancel_own_item(const struct delayq_item *item, void *arg)
{
    assert_equal(delayq_repeat(queue, item, 1, NULL), 0);
    assert_equal(delayq_cancel(queue, item->id, arg, 0, NULL), -EINPROGRESS);
    assert_ok(delayq_done(queue, item->id));
}

TEST(a_handler_may_cancel_its_own_item_without_waiting)
{
    REMAKE_MANUAL(.flags = DELAYQ_HOLD);
    offer_at(0, 1);
    assert_equal(delayq_dispatch(queue, 9, cancel_own_item, NULL), 1);
    assert_equal(delayq_size(queue), 0);
}

static int cancel_and_then_test(struct blocked *cancel)
{
    cancel->result = 99;
    cancel->result = call_cancel(cancel);
    pthread_testcancel();
    return 99;
}

TEST(it_is_not_a_cancellation_point_and_leaves_cancellation_enabled)
{
    delayq_id id = hold_one(0);
    struct blocked cancel = {.item.id = id};
    start_blocked(&cancel, cancel_and_then_test);
    AWAIT(state_of(id) == DELAYQ_HELD_CANCELLED);
    assert_ok(pthread_cancel(cancel.thread));
    sleep_for(DELAYQ_MS(2));
    assert_equal(delayq_done(queue, id), 1);
    assert_ptr_equal(join_thread(cancel.thread), PTHREAD_CANCELED);
    assert_ok(cancel.result);
}

/* The cancels override the reschedule, and in variant 2 a close and a clear. */
static delayq_id hold_one_for(struct blocked *cancels, int count)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_reschedule(queue, id, 0));
    for (int i = 0; i < count; i++)
        start_cancel(&cancels[i], id);
    if (variant == 2) {
        delayq_close(queue);
        delayq_clear(queue, NULL, NULL);
    }
    return id;
}

TEST_TWICE(a_job_that_is_finished_meanwhile_was_not_prevented, plain, in_a_shutdown)
{
    struct blocked cancels[3] = {{0}};
    delayq_id id = hold_one_for(cancels, COUNT_OF(cancels));
    assert_ok(delayq_finish(queue, id));
    for (int i = 0; i < COUNT_OF(cancels); i++) {
        assert_equal(join_blocked(&cancels[i]), -ENOENT);
        assert_null(cancels[i].item.data);
    }
}

TEST_TWICE(a_job_that_would_have_run_again_goes_to_one_cancel, plain, in_a_shutdown)
{
    struct blocked cancels[3] = {{0}};
    delayq_id id = hold_one_for(cancels, COUNT_OF(cancels));
    assert_ok(delayq_retry(queue, id, 0));
    assert_equal(state_of(id), -ENOENT);
    int winners = 0;
    for (int i = 0; i < COUNT_OF(cancels); i++) {
        int result = join_blocked(&cancels[i]);
        assert_equal(result, number_of(&cancels[i].item) == 1 ? 0 : -ENOENT);
        winners += result == 0;
    }
    assert_equal(winners, 1);
}

TEST(a_retry_does_not_give_the_item_to_a_cancel_that_its_token_has_stopped)
{
    struct delayq_token token = {0};
    struct blocked cancel = {.token = &token};
    delayq_id id = hold_one_for(&cancel, 1);
    delayq_lock(queue);
    delayq_interrupt(queue, &token);
    assert_equal(delayq_retry(queue, id, 0), -ECANCELED);
    delayq_unlock(queue);
    assert_equal(join_blocked(&cancel), -EINPROGRESS);
    assert_ok(delayq_finish(queue, id));
}

TEST(nor_to_the_cancel_of_another_item)
{
    struct blocked cancel = {0};
    delayq_id awaited = hold_one_for(&cancel, 1);
    delayq_id id = offer_at(0, 2);
    assert_delivers(2);
    assert_equal(delayq_cancel(queue, id, NULL, 0, NULL), -EINPROGRESS);
    assert_equal(delayq_retry(queue, id, 0), -ECANCELED);
    assert_ok(delayq_retry(queue, awaited, 0));
    assert_ok(join_blocked(&cancel));
}

static void cancel_during_the_disposal(void *arg)
{
    struct blocked *cancels = arg;
    for (int i = 0; i < 3; i++)
        start_blocked(&cancels[i], call_cancel);
    assert_equal(join_blocked(&cancels[0]), -ENOENT);
    assert_equal(join_blocked(&cancels[1]), -ENOENT);
    assert_false(cancels[2].done);
}

TEST(only_a_cancel_with_no_timeout_or_token_waits_for_a_cpp_values_destructor)
{
    delayq_id id = hold_one(0);
    assert_ok(delayq_finish(queue, id));
    struct blocked cancels[] = {
        {.item.id = id, .timeout = 2 * PATIENCE},
        {.item.id = id, .token = &(struct delayq_token){0}},
        {.item.id = id},
    };
    delayq_handle_(queue, id, cancel_during_the_disposal, cancels);
    assert_equal(join_blocked(&cancels[2]), -ENOENT);
}
