/* An id means nothing to any queue but its own. */
#include "queue/queue.h"

#include "support/check.h"

#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The worst case: a clock that stands still. */
static struct timespec wall_clock;

int __wrap_timespec_get(struct timespec *time, int base)
{
    *time = wall_clock;
    return base;
}

static void assert_foreign(delayq_id id)
{
    struct delayq_item item;
    assert_equal(delayq_get(queue, id, &item), -ENOENT);
    assert_equal(delayq_reschedule(queue, id, 0), -ENOENT);
    assert_equal(delayq_remove(queue, id, NULL), -ENOENT);
}

TEST(the_id_of_another_queue_names_nothing)
{
    delayq *other;
    assert_ok(delayq_create(&other, NULL));
    for (int i = 0; i < 1000; i++) {
        delayq_id id;
        assert_ok(delayq_offer(other, 0, NULL, &id));
        offer_at(0, 1);
        assert_foreign(id);
    }
    delayq_destroy(other);
}

TEST(nor_does_that_of_an_earlier_queue)
{
    delayq_id ids[200];
    for (int i = 0; i < COUNT_OF(ids); i++) {
        REMAKE_MANUAL();
        ids[i] = offer_at(0, 1);
        for (int earlier = 0; earlier < i; earlier++)
            assert_foreign(ids[earlier]);
        assert_equal(stats().offered, 1);
    }
}

/* Only the low bits of a seed reach an id. */
TEST(seeds_for_one_address_differ_in_about_half_of_their_low_bits)
{
    int differing = 0;
    for (int i = 0; i < 1000; i++) {
        uint64_t first = dq_id_seed(queue);
        differing += __builtin_popcount((uint32_t)(first ^ dq_id_seed(queue)));
    }
    assert_in_range(differing, 15000, 17000);
}

/* Stands for the same thread, in a run of the program that has made as many queues. */
static clockid_t same_thread;

int __real_pthread_getcpuclockid(pthread_t thread, clockid_t *clock);
int __wrap_pthread_getcpuclockid(pthread_t thread, clockid_t *clock)
{
    *clock = same_thread;
    return same_thread ? 0 : __real_pthread_getcpuclockid(thread, clock);
}

static uint32_t seed_in_a_child(void *address)
{
    int ends[2];
    uint32_t seed = 0;
    assert_ok(pipe(ends));
    pid_t child = fork();
    if (child == 0) {
        seed = (uint32_t)dq_id_seed(address);
        if (write(ends[1], &seed, sizeof(seed)) > 0)
            pause();
        _exit(1);
    }
    close(ends[1]);
    assert_equal(read(ends[0], &seed, sizeof(seed)), sizeof(seed));
    close(ends[0]);
    assert_ok(kill(child, SIGKILL));
    assert_equal(waitpid(child, NULL, 0), child);
    return seed;
}

TEST(a_parent_and_its_children_get_different_seeds)
{
    uint32_t first = seed_in_a_child(queue);
    assert_int_not_equal(seed_in_a_child(queue), first);
    assert_int_not_equal((uint32_t)dq_id_seed(queue), first);
}

TEST(runs_that_differ_only_in_time_or_address_get_different_seeds)
{
    same_thread = 1;
    uint32_t first = seed_in_a_child(queue);
    uint32_t again = seed_in_a_child(queue);
    uint32_t elsewhere = seed_in_a_child((void *)((uintptr_t)queue ^ ~(UINTPTR_MAX >> 1)));
    wall_clock = (struct timespec){.tv_nsec = 1};
    uint32_t a_moment_later = seed_in_a_child(queue);
    wall_clock = (struct timespec){.tv_sec = 1};
    uint32_t a_second_later = seed_in_a_child(queue);
    same_thread = 0;
    assert_equal(again, first);
    assert_int_not_equal(elsewhere, first);
    assert_int_not_equal(a_moment_later, first);
    assert_int_not_equal(a_second_later, first);
}
