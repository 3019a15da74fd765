/* loop SCENARIO epoll|io_uring: delayq_loop under load. */
#include "bench.h"

#include "../../tests/support/random.h"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#define BUSY_SOCKETS 5000
#define STREAM 10000
#define STREAM_GAP DELAYQ_US(50)
#define WATCHES 19000
#define CHANGES 4000

static delayq *queue;
static delayq_loop *loop;

static void on_due(const struct delayq_item *item, void *unused)
{
    (void)unused;
    if (item->data)
        *(int64_t *)item->data = monotonic_now() - item->deadline;
}

static void step(void)
{
    MUST(delayq_loop_step(loop, 0) >= 0);
}

static void watch(int fd, uint32_t events, delayq_ready_fn *on_ready)
{
    MUST(delayq_loop_watch(loop, fd, events, on_ready, NULL) == 0);
}

/* Both ends of a pair are watched, so each keeps the other busy. */
static void echo(int fd, uint32_t events, void *unused)
{
    (void)events, (void)unused;
    char byte;
    if (recv(fd, &byte, 1, MSG_DONTWAIT) == 1)
        MUST(send(fd, &byte, 1, 0) == 1);
}

/* 20,000 items a second beside busy sockets. Those left after 2 s count as delivered then. */
static void busy(void)
{
    static int64_t lateness[STREAM];
    for (int i = 0; i < BUSY_SOCKETS / 2; i++) {
        int pair[2];
        MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
        for (int end = 0; end < 2; end++) {
            MUST(send(pair[end], "x", 1, 0) == 1);
            watch(pair[end], POLLIN, echo);
        }
    }
    step();
    int64_t begin = monotonic_now();
    for (int i = 0; i < STREAM; i++)
        MUST(delayq_offer_at(queue, begin + i * STREAM_GAP, &lateness[i], NULL) == 0);
    int turns = 0;
    do {
        step();
        turns++;
    } while (delayq_size(queue) > 0 && monotonic_now() - begin < DELAYQ_SEC(2));
    print_time("turn", (monotonic_now() - begin) / turns);
    delayq_clear(queue, on_due, NULL);
    print_time("late", percentile(lateness, STREAM, 50));
}

static void offer_due_items(int fd, uint32_t events, void *unused)
{
    (void)fd, (void)events, (void)unused;
    for (int i = 0; i < 128; i++)
        MUST(delayq_offer(queue, 0, NULL, NULL) == 0);
}

/* A watch offers due items on every turn. */
static void feed(void)
{
    watch(eventfd(1, 0), POLLIN, offer_due_items);
    for (int64_t end = monotonic_now() + DELAYQ_MS(250); monotonic_now() < end;)
        step();
    printf("pending %zu\n", delayq_size(queue));
}

static int64_t last_served;
static int64_t longest_wait;

static void note_wait(int fd, uint32_t events, void *unused)
{
    (void)fd, (void)events, (void)unused;
    int64_t now = monotonic_now();
    longest_wait = greater(longest_wait, now - last_served);
    last_served = now;
}

/* A million items are due at once, and a descriptor is always ready. */
static void mass(void)
{
    uint64_t seed = 1;
    for (int i = 0; i < 1000000; i++)
        MUST(delayq_offer_at(queue, random_below(&seed, 1000000000), NULL, NULL) == 0);
    watch(eventfd(1, 0), POLLIN, note_wait);
    last_served = monotonic_now();
    while (delayq_size(queue) > 0)
        step();
    step();
    print_time("wait", longest_wait);
}

/* The mean CPU to give a random watch these `events`, or none, and for a turn to tell the kernel.
 */
static int64_t time_changes(const int *fds, uint32_t events)
{
    uint64_t seed = events;
    int64_t spent = 0;
    for (int i = 0; i < CHANGES; i++) {
        int fd = fds[random_below(&seed, WATCHES)];
        int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
        if (events)
            watch(fd, events, note_wait);
        else
            MUST(delayq_loop_unwatch(loop, fd) == 0);
        step();
        spent += read_clock(CLOCK_THREAD_CPUTIME_ID) - begin;
        watch(fd, POLLIN, note_wait);
        step();
    }
    return spent / CHANGES;
}

/* Many watches that are never ready. */
static void watches(void)
{
    static int fds[WATCHES];
    for (int i = 0; i < WATCHES; i++) {
        fds[i] = timerfd_create(CLOCK_MONOTONIC, 0);
        watch(fds[i], POLLIN, note_wait);
    }
    step();
    print_time("unwatch", time_changes(fds, 0));
    print_time("change", time_changes(fds, POLLOUT));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
        int descriptors;
    } scenarios[] = {
        {"busy", busy, BUSY_SOCKETS},
        {"feed", feed, 1},
        {"mass", mass, 1},
        {"watches", watches, WATCHES},
    };
    static const char *const backends[] = {"epoll", "io_uring"};
    MUST(argc == 3);
    int scenario = FIND(argv[1], scenarios);
    allow_descriptors(scenarios[scenario].descriptors);
    queue = new_queue(0);
    loop = new_loop(queue, FIND(argv[2], backends) ? DELAYQ_BACKEND_URING : DELAYQ_BACKEND_EPOLL,
                    on_due);
    scenarios[scenario].run();
    return 0;
}
