/*
 * takers SCENARIO delayq|baseline: blocked takers and the lock, under load. Each scenario says what
 * its baseline is. The threads end with the program.
 */
#include "bench.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

#define BUSY_THREADS 8
#define BURST 1000
#define TICK DELAYQ_MS(1)
#define TICKS 500

static bool baseline;
static delayq *queue;
static sem_t semaphore;
static atomic_int taken;
static int64_t lateness[BURST];

static void start_threads(int count, void *(*run)(void *), void *arg)
{
    for (int i = 0; i < count; i++)
        start_thread(run, arg);
}

static void *keep_busy(void *unused)
{
    for (;;)
        monotonic_now();
    return unused;
}

static sem_t all_taken;
static int expected;

static void arrive(int64_t deadline)
{
    static atomic_int next;
    lateness[next++] = monotonic_now() - deadline;
    if (++taken == expected)
        sem_post(&all_taken);
}

/* Waits for `expected` arrivals. */
static void print_lateness(int percent)
{
    struct timespec limit = timespec_of(monotonic_now() + DELAYQ_SEC(30));
    MUST(sem_clockwait(&all_taken, CLOCK_MONOTONIC, &limit) == 0);
    print_time("late", percentile(lateness, expected, percent));
}

static void *take_once(void *unused)
{
    struct delayq_item item;
    MUST(delayq_take(queue, &item) == 0);
    arrive(item.deadline);
    return unused;
}

static void *take_for_ever(void *unused)
{
    for (;;)
        take_once(NULL);
    return unused;
}

static void *time_out_for_ever(void *unused)
{
    for (;;) {
        struct timespec limit = timespec_of(monotonic_now() + DELAYQ_SEC(1));
        if (baseline)
            sem_clockwait(&semaphore, CLOCK_MONOTONIC, &limit);
        else
            delayq_take_many(queue, &(struct delayq_item){0}, 1, DELAYQ_SEC(1), NULL);
    }
    return unused;
}

/* 5,000 takers time out every second. Baseline: a semaphore. */
static void idle(void)
{
    start_threads(5000, time_out_for_ever, NULL);
    int64_t begin = monotonic_now();
    int64_t cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    int64_t longest = 0;
    while (monotonic_now() - begin < DELAYQ_SEC(2)) {
        sleep_for(DELAYQ_MS(10));
        int64_t before = monotonic_now();
        MUST((baseline ? sem_post(&semaphore) : delayq_offer(queue, 0, NULL, NULL)) == 0);
        longest = greater(longest, monotonic_now() - before);
    }
    int64_t cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before;
    printf("cpu %.2f\n", 100.0 * (double)cpu / (double)(monotonic_now() - begin));
    print_time("offer", longest);
}

static _Atomic int64_t burst_deadline;

/* The thread stays, as a worker with a long job would. */
static void *start_one_job(void *unused)
{
    if (baseline) {
        MUST(sem_wait(&semaphore) == 0);
        arrive(burst_deadline);
    } else {
        take_once(NULL);
    }
    pause();
    return unused;
}

/* An item for each of 1,000 takers falls due at once, beside busy threads. Baseline: a semaphore.
 */
static void burst(void)
{
    expected = BURST;
    start_threads(BURST, start_one_job, NULL);
    sleep_for(DELAYQ_MS(100));
    burst_deadline = monotonic_now() + DELAYQ_MS(200);
    for (int i = 0; !baseline && i < BURST; i++)
        MUST(delayq_offer_at(queue, burst_deadline, NULL, NULL) == 0);
    start_threads(BUSY_THREADS, keep_busy, NULL);
    struct timespec due = timespec_of(burst_deadline);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    for (int i = 0; baseline && i < BURST; i++)
        sem_post(&semaphore);
    print_lateness(100);
}

static void stall(int signal)
{
    (void)signal;
    sleep(1);
}

/* The first of eight takers is held in a signal handler. Baseline: it is not. */
static void stalled(void)
{
    expected = 100;
    MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stall}, NULL) == 0);
    MUST(delayq_offer(queue, DELAYQ_MS(100), NULL, NULL) == 0);
    pthread_t leader = start_thread(take_for_ever, NULL);
    sleep_for(DELAYQ_MS(20));
    start_threads(7, take_for_ever, NULL);
    sleep_for(DELAYQ_MS(20));
    if (!baseline)
        pthread_kill(leader, SIGUSR1);
    for (int i = 1; i < expected; i++) {
        sleep_for(DELAYQ_MS(10));
        MUST(delayq_offer(queue, DELAYQ_MS(100), NULL, NULL) == 0);
    }
    print_lateness(100);
}

static void offer_and_remove(delayq *target)
{
    delayq_id id;
    MUST(delayq_offer(target, DELAYQ_SEC(3600), NULL, &id) == 0);
    MUST(delayq_remove(target, id, NULL) == 0);
}

static void *call_singly(void *target)
{
    for (;;)
        offer_and_remove(target);
    return NULL;
}

static void *call_in_batches(void *target)
{
    for (;;) {
        delayq_lock(target);
        for (int i = 0; i < 1024 / 2; i++)
            offer_and_remove(target);
        delayq_unlock(target);
    }
    return NULL;
}

static void *tick(void *unused)
{
    struct delayq_item item;
    MUST(delayq_offer(queue, TICK, NULL, NULL) == 0);
    while (delayq_take(queue, &item) == 0 && delayq_repeat(queue, &item, TICK, NULL) >= 0)
        taken++;
    return unused;
}

static void count_ticks(void)
{
    int64_t begin = monotonic_now();
    start_thread(tick, NULL);
    sleep_for(TICKS * TICK);
    printf("ticks %.2f\n", 100.0 * taken * TICK / (double)(monotonic_now() - begin));
}

/* A ticker, while a thread on another core runs batches. Baseline: they are on another queue. */
static void batches(void)
{
    pin_to_core(1);
    start_thread(call_in_batches, baseline ? new_queue(0) : queue);
    pin_to_core(0);
    count_ticks();
}

/* The same, while many threads make single calls. */
static void calls(void)
{
    start_threads(BUSY_THREADS, call_singly, baseline ? new_queue(0) : queue);
    count_ticks();
}

/* A real-time thread shares a core with a caller and busy threads. Baseline: no flag. */
static void priority(void)
{
    if (!baseline)
        queue = new_queue(DELAYQ_PRIO_INHERIT);
    pin_to_core(0);
    start_thread(call_singly, queue);
    start_threads(BUSY_THREADS, keep_busy, NULL);
    if (pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){1}) != 0)
        unavailable("SCHED_FIFO");
    int64_t longest = 0;
    for (int64_t end = monotonic_now() + TICKS * TICK; monotonic_now() < end;) {
        sleep_for(TICK);
        int64_t before = monotonic_now();
        MUST(delayq_offer(queue, DELAYQ_SEC(3600), NULL, NULL) == 0);
        longest = greater(longest, monotonic_now() - before);
    }
    print_time("offer", longest);
}

static void *take_without_slack(void *unused)
{
    MUST(prctl(PR_SET_TIMERSLACK, 1) == 0);
    for (int i = 1; i <= 10; i++) {
        MUST(delayq_offer(queue, i * DELAYQ_US(10), NULL, NULL) == 0);
        MUST(delayq_take(queue, &(struct delayq_item){0}) == 0);
    }
    return unused;
}

/* An ordinary taker follows one with no timer slack. Baseline: it is the first. */
static void slack(void)
{
    expected = 400;
    if (!baseline)
        pthread_join(start_thread(take_without_slack, NULL), NULL);
    for (int i = 1; i <= expected; i++)
        MUST(delayq_offer(queue, i * DELAYQ_US(500), NULL, NULL) == 0);
    start_thread(take_for_ever, NULL);
    print_lateness(50);
}

int main(int argc, char **argv)
{
    static const char *const subjects[] = {"delayq", "baseline"};
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"idle", idle},   {"burst", burst},       {"stalled", stalled}, {"batches", batches},
        {"calls", calls}, {"priority", priority}, {"slack", slack},
    };
    MUST(argc == 3);
    baseline = FIND(argv[2], subjects);
    queue = new_queue(0);
    MUST(sem_init(&semaphore, 0, 0) == 0 && sem_init(&all_taken, 0, 0) == 0);
    scenarios[FIND(argv[1], scenarios)].run();
    return 0;
}
