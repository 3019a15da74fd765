/* A leader or a lock holder that is held up, on real threads and the real kernel. */
#include "support/blocked.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>

static atomic_bool in_handler;
static atomic_bool released;

static void stay_until_released(int number)
{
    (void)number;
    in_handler = true;
    while (!released)
        sleep_for(DELAYQ_MS(1));
}

static int take(struct blocked *taker)
{
    return delayq_take(queue, &taker->item);
}

TEST(a_taker_steps_in_for_a_leader_that_is_in_a_signal_handler)
{
    REMAKE();
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stay_until_released}, NULL));
    delayq_id id = offer_at(delayq_now(queue) + DELAYQ_SEC(1000), 1);
    struct blocked leader = {0};
    struct blocked follower = {0};
    start_blocked(&leader, take);
    await_waiters(1);
    start_blocked(&follower, take);
    await_waiters(2);
    AWAIT(is_asleep(leader.task));
    assert_ok(pthread_kill(leader.thread, SIGUSR1));
    AWAIT(in_handler);

    /* An earlier head wakes the follower to lead, and it does not count on the old leader. */
    assert_ok(delayq_reschedule(queue, id, 0));
    AWAIT(follower.done);
    assert_ok(join_blocked(&follower));
    assert_equal(number_of(&follower.item), 1);

    released = true;
    offer_at(0, 2);
    assert_ok(join_blocked(&leader));
    assert_equal(number_of(&leader.item), 2);
}

static atomic_bool stalls_on_waking;

int __real_pthread_cond_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
int __wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *until)
{
    int result = __real_pthread_cond_timedwait(cond, mutex, until);
    if (atomic_exchange(&stalls_on_waking, false))
        stay_until_released(0);
    return result;
}

static int offer_one_more(struct blocked *caller)
{
    (void)caller;
    return delayq_offer(queue, 0, data_of(2), NULL);
}

TEST(nobody_waits_for_a_leader_that_stalls_with_its_own_mutex_held)
{
    REMAKE();
    in_handler = released = false;
    stalls_on_waking = true;
    struct blocked leader = {0};
    struct blocked producer = {0};
    offer_at(delayq_now(queue) + DELAYQ_MS(300), 1);
    start_blocked(&leader, take);
    AWAIT(in_handler || leader.done);
    sleep_for(DELAYQ_MS(20));
    start_blocked(&producer, offer_one_more);
    AWAIT(producer.done);
    stalls_on_waking = false;
    released = true;
    assert_ok(join_blocked(&producer));
    assert_ok(join_blocked(&leader));
    assert_equal(number_of(&leader.item), 1);
}

/* As the kernel reports it: below 0 while the thread runs as a real-time one. */
static long own_priority(void)
{
    char line[512] = "";
    FILE *file = fopen("/proc/thread-self/stat", "re");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof(line), file));
    fclose(file);
    /* It is the sixteenth field after the name. */
    const char *field = strrchr(line, ')');
    for (int i = 0; i < 16; i++)
        field = strchr(field + 1, ' ');
    return strtol(field, NULL, 10);
}

static int call_in_real_time(struct blocked *caller)
{
    (void)caller;
    int error = pthread_setschedparam(pthread_self(), SCHED_FIFO,
                                      &(struct sched_param){.sched_priority = 1});
    return error ? -error : (int)delayq_size(queue);
}

TEST(the_holder_of_the_lock_inherits_a_real_time_callers_priority)
{
    REMAKE(.flags = DELAYQ_PRIO_INHERIT);
    if (own_priority() < 0)
        skip_because("this thread is a real-time one already");
    struct blocked caller = {0};
    delayq_lock(queue);
    start_blocked(&caller, call_in_real_time);
    AWAIT(caller.done || own_priority() < 0);
    delayq_unlock(queue);
    if (join_blocked(&caller) < 0)
        skip_because("real-time threads are not allowed");
    assert_true(own_priority() >= 0);
}
