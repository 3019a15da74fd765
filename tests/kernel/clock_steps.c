/* Queues while the wall clock is really set. It runs only in the guest of `make check-kernel`. */
#include "../../lib/platform.h"

#include "../support/expect.h"

#include <delayq.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define HOUR DELAYQ_SEC(3600)
#define YEAR (HOUR * 24 * 365)
#define PATIENCE DELAYQ_SEC(20)

/* tests/kernel/boot puts this word on the kernel's command line. */
static bool is_in_the_guest(void)
{
    char line[4096] = "";
    FILE *file = fopen("/proc/cmdline", "re");
    if (!file)
        return false;
    bool found = fgets(line, sizeof(line), file) && strstr(line, " delayq-disposable-guest");
    fclose(file);
    return found;
}

static int64_t now_on(clockid_t clock)
{
    struct timespec now;
    EXPECT(clock_gettime(clock, &now) == 0);
    return DELAYQ_SEC(now.tv_sec) + now.tv_nsec;
}

static void step(int64_t change)
{
    int64_t time = now_on(CLOCK_REALTIME) + change;
    struct timespec to = {.tv_sec = time / DELAYQ_SEC(1), .tv_nsec = (long)(time % DELAYQ_SEC(1))};
    EXPECT(clock_settime(CLOCK_REALTIME, &to) == 0);
}

static delayq *queue_with_item(enum delayq_clock clock, uint32_t flags, int64_t delay)
{
    delayq *queue;
    EXPECT(delayq_create(&queue, &(struct delayq_options){.clock = clock, .flags = flags}) == 0);
    EXPECT(delayq_fd(queue) >= 0);
    EXPECT(delayq_offer(queue, delay, NULL, NULL) == 0);
    return queue;
}

static bool is_readable(delayq *queue, int64_t within)
{
    struct pollfd watch = {.fd = delayq_fd(queue), .events = POLLIN};
    return poll(&watch, 1, (int)(within / DELAYQ_MS(1))) == 1;
}

static void the_descriptor_follows_steps_both_ways(uint32_t flags)
{
    struct delayq_item item;
    delayq *queue = queue_with_item(DELAYQ_CLOCK_REALTIME, flags, HOUR);
    EXPECT(!is_readable(queue, DELAYQ_MS(50)));
    step(2 * HOUR);
    EXPECT(is_readable(queue, PATIENCE));
    step(-2 * HOUR);
    EXPECT(delayq_poll(queue, &item, 1) == 0);
    EXPECT(!is_readable(queue, DELAYQ_MS(50)));
    step(HOUR);
    EXPECT(is_readable(queue, PATIENCE));
    EXPECT(delayq_poll(queue, &item, 1) == 1);
    delayq_destroy(queue);
}

static void *take_in_good_time(void *queue)
{
    struct delayq_item item;
    int64_t end = now_on(CLOCK_MONOTONIC) + PATIENCE;
    EXPECT(delayq_take_many(queue, &item, 1, PATIENCE, NULL) == 1);
    EXPECT(now_on(CLOCK_MONOTONIC) < end);
    EXPECT(now_on(CLOCK_REALTIME) >= item.deadline);
    return NULL;
}

static void a_blocked_take_follows_steps_both_ways(void)
{
    pthread_t taker;
    delayq *queue = queue_with_item(DELAYQ_CLOCK_REALTIME, 0, DELAYQ_SEC(2));
    EXPECT(pthread_create(&taker, NULL, take_in_good_time, queue) == 0);
    usleep(100 * 1000);
    step(-HOUR);
    sleep(3);
    struct delayq_stats stats;
    delayq_get_stats(queue, &stats);
    EXPECT(stats.pending == 1 && stats.wakeups == 0);
    step(HOUR);
    EXPECT(pthread_join(taker, NULL) == 0);
    delayq_destroy(queue);
}

static void other_clocks_ignore_steps(enum delayq_clock clock)
{
    struct delayq_item item;
    delayq *queue = queue_with_item(clock, 0, HOUR);
    step(2 * HOUR);
    EXPECT(!is_readable(queue, DELAYQ_MS(50)));
    EXPECT(delayq_take_many(queue, &item, 1, DELAYQ_MS(50), NULL) == -ETIMEDOUT);
    EXPECT(delayq_offer(queue, DELAYQ_MS(100), NULL, NULL) == 0);
    step(-2 * HOUR);
    EXPECT(is_readable(queue, PATIENCE));
    EXPECT(delayq_poll(queue, &item, 1) == 1);
    delayq_destroy(queue);
}

static void check_steps(void)
{
    the_descriptor_follows_steps_both_ways(0);
    the_descriptor_follows_steps_both_ways(DELAYQ_LAZY_REARM);
    a_blocked_take_follows_steps_both_ways();
    other_clocks_ignore_steps(DELAYQ_CLOCK_MONOTONIC);
    other_clocks_ignore_steps(DELAYQ_CLOCK_BOOTTIME);
}

int main(void)
{
    if (!is_in_the_guest())
        errx(2, "this sets the clock, so it runs only in the guest of `make check-kernel`");
    check_steps();
    step(30 * YEAR);
    check_steps();
    step(-30 * YEAR);
    printf("%zu-bit: queues follow the wall clock both ways, before 2038 and after\n",
           8 * sizeof(void *));
    return 0;
}
