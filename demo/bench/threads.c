/*
 * threads PEER random|oldest SIZE THREADS: the time to cancel a timeout and set another.
 * threads PEER lateness: how late evenly spaced timers fire.
 * threads.go and JdkPeer.java do the same in their languages.
 */
#include "threads.h"

#include "../../tests/support/random.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>

#define TIMEOUT DELAYQ_SEC(20)
#define SPAN DELAYQ_MS(150)
#define BATCH 256
#define SPACED 300

static const struct peer *peer;

static struct caller {
    _Alignas(128) _Atomic int64_t operations;
    void *set;
    int timers;
    bool oldest;
} callers[MOST_THREADS];

static void *churn(void *own)
{
    struct caller *caller = own;
    uint64_t seed = (uint64_t)(caller - callers) + 1;
    for (int timer = -1;; caller->operations += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            if (!caller->oldest)
                timer = (int)random_below(&seed, (uint32_t)caller->timers);
            else if (++timer == caller->timers)
                timer = 0;
            peer->stop(caller->set, timer);
            peer->start(caller->set, timer, TIMEOUT);
        }
    }
    return NULL;
}

static int64_t count_operations(void)
{
    int64_t total = 0;
    for (int i = 0; i < MOST_THREADS; i++)
        total += callers[i].operations;
    return total;
}

/* One span warms up, and the next is timed. The threads end with the program. */
static void time_churn(bool oldest, int size, int threads)
{
    MUST(threads <= MOST_THREADS && threads <= size);
    if (threads > count_cores())
        unavailable("a second core");
    for (struct caller *caller = callers; caller < callers + threads; caller++) {
        caller->oldest = oldest;
        caller->timers = size / threads;
        caller->set = peer->open(caller->timers);
    }
    for (int timer = 0; timer < size / threads; timer++)
        for (int i = 0; i < threads; i++)
            peer->start(callers[i].set, timer, TIMEOUT);
    for (int i = 0; i < threads; i++)
        start_thread(churn, &callers[i]);
    sleep_for(SPAN);
    int64_t begin = monotonic_now();
    int64_t before = count_operations();
    sleep_for(SPAN);
    printf("ns %.2f\n", (double)(monotonic_now() - begin) / (double)(count_operations() - before));
}

static int64_t deadlines[SPACED];
static int64_t lateness[SPACED];
static sem_t all_fired;

void on_fired(int timer)
{
    static atomic_int fired;
    MUST(timer < SPACED && deadlines[timer] != 0); /* A churned timeout never fires. */
    lateness[timer] = monotonic_now() - deadlines[timer];
    if (++fired == SPACED)
        sem_post(&all_fired);
}

static void time_lateness(void)
{
    MUST(sem_init(&all_fired, 0, 0) == 0);
    void *set = peer->open(SPACED);
    int64_t first = monotonic_now() + DELAYQ_MS(10);
    for (int timer = 0; timer < SPACED; timer++) {
        deadlines[timer] = first + timer * DELAYQ_US(500);
        peer->start(set, timer, deadlines[timer] - monotonic_now());
    }
    MUST(sem_wait(&all_fired) == 0);
    print_time("p50", percentile(lateness, SPACED, 50));
}

int main(int argc, char **argv)
{
    static const char *const orders[] = {"random", "oldest"};
    static const struct {
        const char *name;
        const struct peer *peer;
    } peers[] = {
        {"taker", &with_taker},
        {"epoll", &with_epoll},
        {"pool", &with_pool},
        {"libevent", &with_libevent},
    };
    MUST(argc == 5 || (argc == 3 && strcmp(argv[2], "lateness") == 0));
    peer = peers[FIND(argv[1], peers)].peer;
    if (argc == 3)
        time_lateness();
    else
        time_churn(FIND(argv[2], orders), number_in(argv[3]), number_in(argv[4]));
    return 0;
}
