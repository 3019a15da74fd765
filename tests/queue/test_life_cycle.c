/* Creating, closing and destroying a queue, and what bad arguments do. */
#include "support/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

TEST(no_options_mean_the_monotonic_clock)
{
    delayq_destroy(queue);
    assert_ok(delayq_create(&queue, NULL));
    int64_t before = monotonic();
    int64_t now = delayq_now(queue);
    assert_true(before <= now && now <= monotonic());
    assert_equal(delayq_advance(queue, 1), -EINVAL);
}

TEST(bad_options_are_refused)
{
    const struct delayq_options bad[] = {
        {.flags = 16}, {.clock = 4},      {.capacity = (1 << 28) + 1}, {.capacity = UINT64_MAX},
        {.slack = -1}, {.reserved = {1}}, {.reserved[7] = 1},          {.spin = -1},
    };
    delayq *untouched = queue;
    for (int i = 0; i < COUNT_OF(bad); i++)
        assert_equal(delayq_create(&untouched, &bad[i]), -EINVAL);
    assert_ptr_equal(untouched, queue);
    REMAKE(.capacity = 1 << 28, .slack = INT64_MAX, .spin = INT64_MAX);
}

static void must_not_be_called(const struct delayq_item *item, void *arg)
{
    fail_msg("called with %p and %p", (const void *)item, arg);
}

TEST(a_null_queue_is_refused)
{
    struct delayq_item item = {0};
    struct delayq_token token = {0};
    struct delayq_stats untouched = {.offered = 9};
    const int64_t results[] = {
        delayq_create(NULL, NULL),
        delayq_offer(NULL, 0, NULL, NULL),
        delayq_offer_at(NULL, 0, NULL, NULL),
        delayq_put(NULL, 0, NULL, NULL, 0, NULL),
        delayq_put_at(NULL, 0, NULL, NULL, 0, NULL),
        delayq_repeat(NULL, &item, 1, NULL),
        delayq_hasten(NULL, 1, 0),
        delayq_hasten_at(NULL, 1, 0),
        delayq_dispatch(NULL, 1, must_not_be_called, NULL),
        delayq_done(NULL, 1),
        delayq_finish(NULL, 1),
        delayq_retry(NULL, 1, 0),
        delayq_flush(NULL, 0, 0, NULL),
        delayq_cancel(NULL, 1, NULL, 0, NULL),
        delayq_reschedule(NULL, 1, 0),
        delayq_reschedule_at(NULL, 1, 0),
        delayq_remove(NULL, 1, NULL),
        delayq_take(NULL, &item),
        delayq_take_many(NULL, &item, 1, 0, NULL),
        delayq_fd(NULL),
        delayq_poll(NULL, &item, 1),
        delayq_peek(NULL, &item),
        delayq_get(NULL, 1, &item),
        delayq_reserve(NULL, 1),
        delayq_now(NULL),
        delayq_advance(NULL, 1),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        assert_equal(results[i], -EINVAL);
    assert_equal(delayq_size(NULL), 0);
    assert_equal(delayq_timeout_ms(NULL), 0);
    assert_equal(delayq_clear(NULL, must_not_be_called, NULL), 0);
    delayq_foreach(NULL, must_not_be_called, NULL);
    delayq_interrupt(NULL, &token);
    delayq_get_stats(NULL, &untouched);
    uint64_t counts[DELAYQ_LATENESS_BUCKETS] = {9};
    delayq_get_lateness(NULL, counts);
    assert_equal(counts[0], 9);
    delayq_lock(NULL);
    delayq_unlock(NULL);
    delayq_trim(NULL);
    delayq_close(NULL);
    delayq_destroy(NULL);
    assert_equal(token.raised, 0);
    assert_equal(untouched.offered, 9);
}

TEST(other_bad_arguments_are_refused_and_change_nothing)
{
    delayq_id id = offer_at(0, 1);
    struct delayq_item item = {0};
    const int64_t results[] = {
        delayq_repeat(queue, NULL, 1, NULL),
        delayq_repeat(queue, &item, 0, NULL),
        delayq_repeat(queue, &item, -1, NULL),
        delayq_put(queue, 0, NULL, NULL, -1, NULL),
        delayq_put_at(queue, 0, NULL, NULL, -1, NULL),
        delayq_dispatch(queue, 0, must_not_be_called, NULL),
        delayq_dispatch(queue, 1, NULL, NULL),
        delayq_take(queue, NULL),
        delayq_take_many(queue, &item, 0, 0, NULL),
        delayq_take_many(queue, &item, 1, -1, NULL),
        delayq_poll(queue, NULL, 1),
        delayq_poll(queue, &item, 0),
        delayq_peek(queue, NULL),
        delayq_get(queue, id, NULL),
        delayq_advance(queue, -1),
    };
    for (int i = 0; i < COUNT_OF(results); i++)
        assert_equal(results[i], -EINVAL);
    delayq_foreach(queue, NULL, NULL);
    delayq_interrupt(queue, NULL);
    delayq_get_stats(queue, NULL);
    delayq_get_lateness(queue, NULL);
    delayq_unlock(queue);
    assert_equal(delayq_now(queue), 0);
    assert_delivers(1);
}

TEST(close_refuses_changes_and_delivers_what_is_pending)
{
    delayq_id id = offer_at(10, 1);
    delayq_id untouched = 99;
    delayq_close(queue);
    delayq_close(queue);
    assert_equal(delayq_offer(queue, 0, NULL, &untouched), -ESHUTDOWN);
    assert_equal(delayq_offer_at(queue, 0, NULL, &untouched), -ESHUTDOWN);
    assert_equal(delayq_reschedule(queue, id, 0), -ESHUTDOWN);
    assert_equal(delayq_reschedule_at(queue, id, 0), -ESHUTDOWN);
    assert_equal(untouched, 99);
    assert_equal(poll_one(), 0);
    advance(10);
    assert_equal(poll_one(), 1);
    assert_equal(poll_one(), -ESHUTDOWN);
}

TEST(close_with_only_a_never_item_finishes_the_queue)
{
    offer_at(DELAYQ_NEVER, 1);
    struct taker taker = {0};
    start_taker(&taker);
    delayq_close(queue);
    assert_equal(join_taker(&taker), -ESHUTDOWN);
    assert_equal(delayq_clear(queue, NULL, NULL), 1);
}

TEST(close_and_clear_stop_at_once)
{
    offer_at(1000, 1);
    struct taker taker = {0};
    start_taker(&taker);
    delayq_close(queue);
    delayq_clear(queue, NULL, NULL);
    assert_equal(join_taker(&taker), -ESHUTDOWN);
}

static void *take_and_return_error(void *unused)
{
    (void)unused;
    struct delayq_item item;
    return data_of(delayq_take(queue, &item));
}

TEST(close_reaches_takers_on_their_way_to_sleep)
{
    for (int round = 0; round < 100; round++) {
        REMAKE();
        pthread_t takers[4];
        for (int i = 0; i < COUNT_OF(takers); i++)
            takers[i] = start_thread(take_and_return_error, NULL);
        delayq_close(queue);
        for (int i = 0; i < COUNT_OF(takers); i++)
            assert_ptr_equal(join_thread(takers[i]), data_of(-ESHUTDOWN));
    }
}

static void *destroy_with_a_cancellation_pending(void *unused)
{
    pthread_cancel(pthread_self());
    delayq_destroy(queue);
    queue = NULL;
    pthread_testcancel();
    return unused;
}

TEST(destroy_is_not_a_cancellation_point_and_leaves_cancellation_enabled)
{
    assert_true(delayq_fd(queue) >= 0);
    pthread_t thread = start_thread(destroy_with_a_cancellation_pending, NULL);
    assert_ptr_equal(join_thread(thread), PTHREAD_CANCELED);
    assert_null(queue);
}

TEST(destroy_closes_the_descriptor)
{
    int fd = delayq_fd(queue);
    assert_true(fd >= 0);
    REMAKE();
    assert_equal(fcntl(fd, F_GETFD), -1);
}

TEST_TWICE(a_child_can_destroy_an_inherited_queue, unlocked, locked)
{
    REMAKE();
    int fd = delayq_fd(queue);
    assert_ok(delayq_offer(queue, DELAYQ_MS(30), data_of(1), NULL));
    if (variant == 2)
        delayq_lock(queue);
    pid_t child = fork();
    if (child == 0) {
        delayq_destroy(queue);
        _exit(0);
    }
    delayq_unlock(queue);
    int status;
    assert_equal(waitpid(child, &status, 0), child);
    assert_ok(status);
    assert_true(is_readable(fd, PATIENCE));
    assert_delivers(1);
}

#if DELAYQ_VERSION_MAJOR * 10000 + DELAYQ_VERSION_MINOR * 100 + DELAYQ_VERSION_PATCH < 10100
#error "The preprocessor must be able to test the version."
#endif

TEST(the_version_is_the_headers_and_the_one_built)
{
    char version[40];
    snprintf(version, sizeof(version), "%d.%d.%d", DELAYQ_VERSION_MAJOR, DELAYQ_VERSION_MINOR,
             DELAYQ_VERSION_PATCH);
    assert_string_equal(delayq_version(), version);
    assert_string_equal(delayq_version(), DELAYQ_VERSION);
}
