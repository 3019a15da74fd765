/* What the system can do to a queue: fork in mid-call, refuse prctl, and run past 2038. */
#include "support/check.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* The worker stops each time that it has given memory back, while the main thread forks. */
static _Thread_local bool is_worker;
static sem_t stopped, resumed;
static void *released; /* NULL once the worker has finished. */
static bool is_child;

static void before_release(const void *block)
{
    if (is_child && block == released)
        _exit(1);
}

static void after_release(void *block)
{
    if (!is_worker || !block)
        return;
    released = block;
    sem_post(&stopped);
    sem_wait(&resumed);
}

void __real_free(void *block);
void __wrap_free(void *block)
{
    before_release(block);
    __real_free(block);
    after_release(block);
}

int __real_munmap(void *block, size_t size);
int __wrap_munmap(void *block, size_t size)
{
    before_release(block);
    int result = __real_munmap(block, size);
    after_release(block);
    return result;
}

void *__real_realloc(void *old, size_t size);
void *__wrap_realloc(void *old, size_t size)
{
    void *block = __real_realloc(old, size);
    if (block != old)
        after_release(old);
    return block;
}

void *__real_mremap(void *old, size_t old_size, size_t size, int flags, void *to);
void *__wrap_mremap(void *old, size_t old_size, size_t size, int flags, void *to)
{
    void *block = __real_mremap(old, old_size, size, flags, to);
    if (block != old)
        after_release(old);
    return block;
}

static void *grow_and_shrink(void *arg)
{
    is_worker = true;
    for (int i = 0; i < 200000; i++)
        delayq_offer_at(queue, i, NULL, NULL);
    delayq_clear(queue, NULL, NULL);
    delayq_trim(queue);
    released = NULL;
    sem_post(&stopped);
    return arg;
}

static bool a_child_destroys_the_queue(void)
{
    pid_t child = fork();
    if (child == 0) {
        is_child = true;
        delayq_destroy(queue);
        /* Not _exit, whose status a sanitizer changes for the thread that was never joined. */
        raise(SIGKILL);
    }
    int status;
    assert_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

TEST_VARIANT(a_child_can_destroy_a_queue_in_mid_resize, thread_safe, 0)
TEST_VARIANT(a_child_can_destroy_a_queue_in_mid_resize, single_thread, DELAYQ_SINGLE_THREAD)
static void a_child_can_destroy_a_queue_in_mid_resize(void)
{
    REMAKE_MANUAL(.flags = (uint32_t)variant);
    assert_ok(sem_init(&stopped, 0, 0));
    assert_ok(sem_init(&resumed, 0, 0));
    pthread_t worker = start_thread(grow_and_shrink, NULL);
    int forks = 0;
    int failures = 0;
    while (sem_wait(&stopped) == 0 && released) {
        forks++;
        failures += !a_child_destroys_the_queue();
        sem_post(&resumed);
    }
    join_thread(worker);
    assert_true(forks > 0);
    assert_equal(failures, 0);
    assert_equal(stats().offered, 200000);
}

static int prctl_error;
static atomic_int prctl_calls;

long __real_syscall(long number, long a, long b, long c, long d, long e, long f);
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number != SYS_prctl || !prctl_error)
        return __real_syscall(number, a, b, c, d, e, f);
    prctl_calls++;
    errno = prctl_error;
    return -1;
}

TEST_VARIANT(a_taker_does_without_prctl, filtered, EPERM)
TEST_VARIANT(a_taker_does_without_prctl, on_an_old_kernel, EINVAL)
static void a_taker_does_without_prctl(void)
{
    REMAKE();
    prctl_error = variant;
    prctl_calls = 0;
    struct delayq_item item;
    for (int i = 0; i < 100; i++) {
        assert_ok(delayq_offer(queue, DELAYQ_US(10) * i, data_of(i), NULL));
        assert_ok(delayq_take(queue, &item));
        assert_true(monotonic() >= item.deadline);
        assert_equal(number_of(&item), i);
    }
    /* This one has to wait, for less than any guess at the timer slack. */
    for (int i = 0; i < 1000 && prctl_calls == 0; i++)
        assert_equal(delayq_take_many(queue, &item, 1, DELAYQ_US(i), NULL), -ETIMEDOUT);
    assert_true(prctl_calls > 0);

    uint64_t before = stats().wakeups;
    int64_t end = monotonic() + DELAYQ_MS(20);
    assert_equal(delayq_take_many(queue, &item, 1, DELAYQ_MS(20), NULL), -ETIMEDOUT);
    assert_true(monotonic() >= end);
    assert_in_range(stats().wakeups - before, 0, 2);
}

#define START_OF_2100 DELAYQ_SEC(4102444800)

static bool is_2100;

int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!is_2100 || clock != CLOCK_REALTIME)
        return __real_clock_gettime(clock, time);
    *time = (struct timespec){.tv_sec = (time_t)(START_OF_2100 / DELAYQ_SEC(1))};
    return 0;
}

TEST(the_wall_clock_can_be_read_after_2038)
{
    REMAKE(.clock = DELAYQ_CLOCK_REALTIME);
    is_2100 = true;
    offer_at(START_OF_2100, 1);
    offer_at(START_OF_2100 + 1, 2);
    int64_t now = delayq_now(queue);
    int polled[] = {poll_one(), poll_one()};
    is_2100 = false;
    assert_equal(now, START_OF_2100);
    assert_true(polled[0] == 1 && polled[1] == 0);
}

TEST(the_descriptor_can_be_armed_for_after_2038)
{
    REMAKE(.clock = DELAYQ_CLOCK_REALTIME);
    offer_at(START_OF_2100, 1);
    struct itimerspec left;
    assert_ok(timerfd_gettime(delayq_fd(queue), &left));
    int64_t expiry = delayq_now(queue) + DELAYQ_SEC(left.it_value.tv_sec);
    assert_in_range(expiry, START_OF_2100 - PATIENCE, START_OF_2100 + PATIENCE);
}

/* If this is set, a time past 32 bits gets it, as from a kernel without the time64 calls. */
static int too_far_error;

int __real_timerfd_settime(int fd, int flags, const struct itimerspec *to, struct itimerspec *old);
int __wrap_timerfd_settime(int fd, int flags, const struct itimerspec *to, struct itimerspec *old)
{
    if (!too_far_error || (int64_t)to->it_value.tv_sec <= INT32_MAX)
        return __real_timerfd_settime(fd, flags, to, old);
    errno = too_far_error;
    return -1;
}

int __real_pthread_cond_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
int __wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *until)
{
    if (too_far_error && (int64_t)until->tv_sec > INT32_MAX)
        return too_far_error;
    return __real_pthread_cond_timedwait(cond, mutex, until);
}

TEST_VARIANT(a_kernel_with_32_bit_times_can_wait_for_a_century, under_glibc, EOVERFLOW)
TEST_VARIANT(a_kernel_with_32_bit_times_can_wait_for_a_century, under_musl, ENOTSUP)
static void a_kernel_with_32_bit_times_can_wait_for_a_century(void)
{
    const int64_t century = DELAYQ_SEC(INT64_C(100) * 365 * 86400);
    REMAKE();
    too_far_error = variant;
    assert_ok(delayq_offer(queue, century, NULL, NULL));
    int fd = delayq_fd(queue);
    struct taker taker = {.timeout = century};
    start_taker(&taker);
    bool fired = fd < 0 || is_readable(fd, DELAYQ_MS(20));
    uint64_t wakeups = stats().wakeups;
    offer_at(0, 1);
    assert_equal(join_taker(&taker), 1);
    too_far_error = 0;
    assert_false(fired);
    assert_equal(wakeups, 0);
}
