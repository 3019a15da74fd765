/* The record of callbacks and waits, in cases that the public calls reach only by chance. */
#include "queue/circles.h" /* First, as its parameters would shadow `queue`. */

#include "support/expect.h"
#include "timers/timers.h"

int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    EXPECT(pthread_mutex_trylock(mutex) != 0);
    return __real_pthread_mutex_unlock(mutex);
}

TEST(a_callback_gives_a_reference_only_for_its_own_queue_and_id)
{
    delayq *other;
    assert_ok(delayq_create(&other, NULL));
    struct callback callbacks[] = {{.queue = other}, {.queue = queue}, {.queue = queue}};
    dq_list_callback(&callbacks[0], 7);
    dq_list_callback(&callbacks[2], 8);
    assert_false(dq_reference_by_callback(queue, 7));
    dq_list_callback(&callbacks[1], 7);
    assert_true(dq_reference_by_callback(queue, 7));
    assert_equal(queue->references, 2);
    dq_drop_reference(queue);
    for (int i = 0; i < COUNT_OF(callbacks); i++)
        dq_unlist_callback(&callbacks[i]);
    assert_false(dq_reference_by_callback(queue, 7));
    delayq_destroy(other);
}

static struct callback theirs;
static struct callback mine;
static struct callback_wait their_wait;

static void *begin_to_wait_for_mine(void *unused)
{
    theirs = (struct callback){.queue = queue, .thread = dq_this_thread()};
    dq_list_callback(&theirs, 1);
    EXPECT(dq_begin_callback_wait(&their_wait, &mine) == 0);
    return unused;
}

TEST(a_wait_for_an_earlier_run_is_no_part_of_a_circle)
{
    mine = (struct callback){.queue = queue, .thread = dq_this_thread()};
    dq_list_callback(&mine, 2);
    join_thread(start_thread(begin_to_wait_for_mine, NULL));
    assert_equal(dq_begin_callback_wait(NULL, &theirs), -EDEADLK);
    dq_unlist_callback(&mine);
    assert_ok(dq_begin_callback_wait(NULL, &theirs));
    dq_list_callback(&mine, 2);
    assert_ok(dq_begin_callback_wait(NULL, &theirs));
    assert_true(dq_reference_by_callback(queue, 2));
    dq_drop_reference(queue);
    dq_end_callback_wait(&their_wait);
    dq_unlist_callback(&mine);
    dq_unlist_callback(&theirs);
}

TEST(a_child_forgets_its_parents_waits_and_may_unlist_its_parents_callbacks)
{
    mine = (struct callback){.queue = queue, .thread = dq_this_thread()};
    dq_list_callback(&mine, 2);
    join_thread(start_thread(begin_to_wait_for_mine, NULL));
    dq_reset_circles();
    assert_false(dq_reference_by_callback(queue, 2));
    assert_ok(dq_begin_callback_wait(NULL, &theirs));
    dq_unlist_callback(&mine);
}
