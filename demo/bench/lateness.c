/* lateness CONSUMER COUNT GAP_US: how late evenly spaced items arrive, and what waiting costs. */
#include "bench.h"

#include <sys/resource.h>
#include <sys/timerfd.h>

#define SETTLING DELAYQ_MS(10)

static delayq *queue;
static int count;
static int64_t gap;
static int64_t first;
static int64_t *lateness;

static void arrive(const struct delayq_item *item, void *unused)
{
    (void)unused;
    *(int64_t *)item->data = monotonic_now() - item->deadline;
}

static int epoll_on(int fd)
{
    int epoll = epoll_create1(0);
    add_to_epoll(epoll, fd, NULL);
    return epoll;
}

static void on_bare_timerfd(int unused)
{
    (void)unused;
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    int epoll = epoll_on(fd);
    for (int i = 0; i < count; i++) {
        int64_t deadline = first + i * gap;
        struct itimerspec at = {.it_value = timespec_of(deadline)};
        MUST(timerfd_settime(fd, TFD_TIMER_ABSTIME, &at, NULL) == 0);
        MUST(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
        arrive(&(struct delayq_item){.data = &lateness[i], .deadline = deadline}, NULL);
    }
}

static void on_own_epoll(int unused)
{
    (void)unused;
    int epoll = epoll_on(delayq_fd(queue));
    for (int taken = 0; taken >= 0;) {
        MUST(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
        taken = delayq_dispatch(queue, 1024, arrive, NULL);
    }
}

static void on_loop(int backend)
{
    delayq_loop *loop = new_loop(queue, (enum delayq_backend)backend, arrive);
    MUST(delayq_loop_run(loop) == 0);
    delayq_loop_destroy(loop);
}

static void *take_all(void *unused)
{
    struct delayq_item item;
    while (delayq_take(queue, &item) == 0)
        arrive(&item, NULL);
    return unused;
}

static void on_takers(int takers)
{
    pthread_t threads[4];
    for (int i = 0; i < takers; i++)
        threads[i] = start_thread(take_all, NULL);
    for (int i = 0; i < takers; i++)
        pthread_join(threads[i], NULL);
}

static const struct {
    const char *name;
    void (*run)(int argument);
    int argument;
    int64_t spin;
} consumers[] = {
    {"timerfd", on_bare_timerfd, 0, 0},
    {"take-1", on_takers, 1, 0},
    {"take-4", on_takers, 4, 0},
    {"take-4-spin", on_takers, 4, DELAYQ_US(250)},
    {"own-epoll", on_own_epoll, 0, 0},
    {"loop-epoll", on_loop, DELAYQ_BACKEND_EPOLL, 0},
    {"loop-io_uring", on_loop, DELAYQ_BACKEND_URING, 0},
};

static long switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

int main(int argc, char **argv)
{
    MUST(argc == 4);
    int chosen = FIND(argv[1], consumers);
    count = number_in(argv[2]);
    gap = DELAYQ_US(number_in(argv[3]));
    lateness = allocate(count, sizeof(*lateness));
    MUST(delayq_create(&queue, &(struct delayq_options){.spin = consumers[chosen].spin}) == 0);
    first = delayq_now(queue) + SETTLING;
    for (int i = 0; i < count; i++)
        MUST(delayq_offer_at(queue, first + i * gap, &lateness[i], NULL) == 0);
    /* So that the consumers end with the last item. */
    delayq_close(queue);

    long switches_before = switches();
    int64_t cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    consumers[chosen].run(consumers[chosen].argument);
    printf("cpu %.2f\n", (double)(read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before) / 1e3 / count);
    printf("switches %.3f\n", (double)(switches() - switches_before) / count);
    MUST(percentile(lateness, count, 0) >= 0);
    print_time("p50", percentile(lateness, count, 50));
    print_time("p99", percentile(lateness, count, 99));
    return 0;
}
