/* delayq_hasten, on pending items. */
#include "support/check.h"

#define TEST_LOCKING(name)                                                                         \
    TEST_VARIANT(name, thread_safe, 0)                                                             \
    TEST_VARIANT(name, single_thread, DELAYQ_SINGLE_THREAD) static void name(void)

TEST_LOCKING(hasten_only_ever_moves_an_item_earlier)
{
    REMAKE_MANUAL(.flags = (uint32_t)variant);
    advance(10);
    delayq_id id = offer_at(DELAYQ_NEVER, 1);
    assert_ok(delayq_hasten(queue, id, 90));
    assert_equal(deadline_of(id), 100);
    assert_ok(delayq_hasten(queue, id, 91));
    assert_ok(delayq_hasten(queue, id, INT64_MAX));
    assert_ok(delayq_hasten_at(queue, id, 101));
    assert_equal(deadline_of(id), 100);
    assert_ok(delayq_hasten_at(queue, id, 99));
    assert_equal(deadline_of(id), 99);
    assert_ok(delayq_hasten(queue, id, -5));
    assert_equal(deadline_of(id), 5);
    assert_ok(delayq_hasten_at(queue, id, INT64_MIN));
    assert_equal(deadline_of(id), INT64_MIN);
    assert_delivers(1);
}

TEST_LOCKING(only_an_item_that_moves_goes_behind_its_equals)
{
    REMAKE_MANUAL(.flags = (uint32_t)variant);
    delayq_id moves = offer_at(6, 3);
    delayq_id stays = offer_at(5, 1);
    offer_at(5, 2);
    assert_ok(delayq_hasten_at(queue, moves, 5));
    assert_ok(delayq_hasten_at(queue, stays, 5));
    assert_ok(delayq_hasten(queue, stays, 5));
    assert_ok(delayq_hasten_at(queue, stays, 6));
    advance(5);
    assert_delivers(1, 2, 3);
}

TEST_LOCKING(hasten_fails_as_reschedule_does)
{
    REMAKE_MANUAL(.flags = (uint32_t)variant);
    delayq_id gone = offer_at(0, 1);
    delayq_id id = offer_at(10, 2);
    assert_delivers(1);
    assert_equal(delayq_hasten(queue, gone, 0), -ENOENT);
    assert_equal(delayq_hasten_at(queue, gone, 0), -ENOENT);
    assert_equal(delayq_hasten_at(queue, 0, 0), -ENOENT);
    delayq_close(queue);
    assert_equal(delayq_hasten(queue, id, 0), -ESHUTDOWN);
    assert_equal(delayq_hasten_at(queue, id, 0), -ESHUTDOWN);
    assert_equal(delayq_hasten_at(queue, id, 20), -ESHUTDOWN);
    assert_equal(deadline_of(id), 10);
}

TEST_LOCKING(the_descriptor_follows_only_a_hasten_that_moves)
{
    REMAKE(.flags = (uint32_t)variant);
    int64_t later = delayq_now(queue) + DELAYQ_SEC(1000);
    delayq_id id = offer_at(later, 1);
    int fd = delayq_fd(queue);
    assert_ok(delayq_hasten_at(queue, id, later + 1));
    assert_equal(stats().rearms, 1);
    assert_ok(delayq_hasten_at(queue, id, 0));
    assert_true(is_readable(fd, PATIENCE));
}

TEST(hasten_wakes_a_taker)
{
    delayq_id id = offer_at(DELAYQ_NEVER, 1);
    struct taker taker = {0};
    start_taker(&taker);
    assert_ok(delayq_hasten(queue, id, 0));
    assert_equal(join_taker(&taker), 1);
}
