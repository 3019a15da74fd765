/*
 * threads PEER restart SIZE THREADS: the time to restart a random timer.
 * threads PEER random|oldest SIZE THREADS: the time to stop a timer and start it.
 * threads PEER steady: the CPU for a restart, while other timers fall silent and fire.
 * threads PEER lateness: how late evenly spaced timers fire.
 * threads.go does the same in Go, and JdkPeer.java some of it in Java.
 */
#include "threads.h"

#include "../../tests/support/random.h"
#include "bench.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>

#define TIMEOUT DELAYQ_SEC(20)
#define SPAN DELAYQ_MS(150)
#define BATCH 256
#define SPACED 300

static const struct peer *peer;
static enum {
    RESTART,
    RANDOM,
    OLDEST,
} operation;

static struct caller {
    _Alignas(128) _Atomic int64_t operations;
    int first;
    int timers;
} callers[MOST_THREADS];

static void *churn(void *own)
{
    struct caller *caller = own;
    uint64_t seed = (uint64_t)(caller - callers) + 1;
    for (int timer = -1;; caller->operations += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            if (operation != OLDEST)
                timer = (int)random_below(&seed, (uint32_t)caller->timers);
            else if (++timer == caller->timers)
                timer = 0;
            if (operation == RESTART) {
                peer->restart(caller->first + timer, TIMEOUT);
            } else {
                peer->stop(caller->first + timer);
                peer->start(caller->first + timer, TIMEOUT);
            }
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
static void time_churn(int size, int threads)
{
    MUST(threads <= (peer->turn ? 1 : MOST_THREADS) && threads <= size);
    if (threads > count_cores())
        unavailable("a second core");
    peer->open(size, threads);
    for (int i = 0; i < threads; i++) {
        callers[i].first = i * (size / threads);
        callers[i].timers = size / threads;
    }
    for (int timer = 0; timer < size / threads; timer++)
        for (int i = 0; i < threads; i++)
            peer->start(callers[i].first + timer, TIMEOUT);
    for (int i = 0; i < threads; i++)
        start_thread(churn, &callers[i]);
    sleep_for(SPAN);
    int64_t begin = monotonic_now();
    int64_t before = count_operations();
    sleep_for(SPAN);
    printf("ns %.2f\n", (double)(monotonic_now() - begin) / (double)(count_operations() - before));
}

static atomic_int fired;
static int64_t deadlines[SPACED];
static int64_t lateness[SPACED];
static sem_t all_fired;
static bool may_fire;

void on_fired(int timer)
{
    MUST(may_fire);
    bool is_spaced = timer < SPACED && deadlines[timer] != 0;
    if (is_spaced)
        lateness[timer] = monotonic_now() - deadlines[timer];
    if (++fired == SPACED && is_spaced)
        sem_post(&all_fired);
}

#define STEADY_TIMERS 100000
#define STEADY_TIMEOUT DELAYQ_MS(200)
#define TURN DELAYQ_MS(1)
#define PER_TURN 1000
#define ROUNDS_OF_SILENCE 4
#define SILENCES 4

/*
 * A round takes half a timeout, and restarts each timer once, in no order that a cache could use.
 * For two timeouts it leaves out a tenth of them, which fire. Returns how many it restarted.
 */
static int play_silence(int silent, int64_t *next_turn)
{
    int restarts = 0;
    for (int i = 0; i < ROUNDS_OF_SILENCE * STEADY_TIMERS; i++) {
        if (i % PER_TURN == 0) {
            struct timespec when = timespec_of(*next_turn += TURN);
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when, NULL);
            if (peer->turn)
                peer->turn();
        }
        int timer = (int)((int64_t)i * 61803 % STEADY_TIMERS);
        if (timer % 10 != silent) {
            peer->restart(timer, STEADY_TIMEOUT);
            restarts++;
        }
    }
    return restarts;
}

/* The first silence warms up. */
static void time_steady_state(void)
{
    peer->open(STEADY_TIMERS, 1);
    int64_t next_turn = monotonic_now();
    play_silence(0, &next_turn);
    int64_t cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    int restarts = 0;
    for (int silent = 1; silent <= SILENCES; silent++)
        restarts += play_silence(silent, &next_turn);
    printf("ns %.2f\n", (double)(read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu) / restarts);
    MUST(fired >= SILENCES * STEADY_TIMERS / 10);
}

static void time_lateness(void)
{
    MUST(!peer->turn && sem_init(&all_fired, 0, 0) == 0);
    peer->open(SPACED, 1);
    int64_t first = monotonic_now() + DELAYQ_MS(10);
    for (int timer = 0; timer < SPACED; timer++) {
        deadlines[timer] = first + timer * DELAYQ_US(500);
        peer->start(timer, deadlines[timer] - monotonic_now());
    }
    MUST(sem_wait(&all_fired) == 0);
    print_time("p50", percentile(lateness, SPACED, 50));
}

int main(int argc, char **argv)
{
    static const char *const operations[] = {"restart", "random", "oldest"};
    static const struct {
        const char *name;
        void (*run)(void);
    } others[] = {{"steady", time_steady_state}, {"lateness", time_lateness}};
    static const struct {
        const char *name;
        const struct peer *peer;
    } peers[] = {
        {"runner", &timers_with_runner}, {"epoll", &timers_with_epoll},
        {"items", &items_with_taker},    {"pool", &items_with_pool},
        {"libevent", &with_libevent},    {"asio", &with_asio},
        {"libev", &with_libev},          {"wheel", &with_wheel},
    };
    MUST(argc == 5 || argc == 3);
    peer = peers[FIND(argv[1], peers)].peer;
    may_fire = argc == 3;
    if (may_fire) {
        others[FIND(argv[2], others)].run();
    } else {
        operation = FIND(argv[2], operations);
        time_churn(number_in(argv[3]), number_in(argv[4]));
    }
    return 0;
}
