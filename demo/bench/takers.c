/*
 * takers SCENARIO delayq|control: blocked takers and the lock, under load. Each scenario says what
 * its control is. The threads end with the program.
 */
#include "../../tests/support/random.h"
#include "bench.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

#define BUSY_THREADS 8
#define BURST 1000
#define BACKLOG 3000000
#define TICK DELAYQ_MS(1)
#define TICKS 500

static bool control;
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
        if (control)
            sem_clockwait(&semaphore, CLOCK_MONOTONIC, &limit);
        else
            delayq_take_many(queue, &(struct delayq_item){0}, 1, DELAYQ_SEC(1), NULL);
    }
    return unused;
}

/* 5,000 takers time out every second. Control: a semaphore. */
static void idle(void)
{
    start_threads(5000, time_out_for_ever, NULL);
    int64_t begin = monotonic_now();
    int64_t cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    int64_t longest = 0;
    while (monotonic_now() - begin < DELAYQ_SEC(2)) {
        sleep_for(DELAYQ_MS(10));
        int64_t before = monotonic_now();
        MUST((control ? sem_post(&semaphore) : delayq_offer(queue, 0, NULL, NULL)) == 0);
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
    if (control) {
        MUST(sem_wait(&semaphore) == 0);
        arrive(burst_deadline);
    } else {
        take_once(NULL);
    }
    pause();
    return unused;
}

/* An item for each of 1,000 takers falls due at once, beside busy threads. Control: a semaphore.
 */
static void burst(void)
{
    expected = BURST;
    start_threads(BURST, start_one_job, NULL);
    sleep_for(DELAYQ_MS(100));
    burst_deadline = monotonic_now() + DELAYQ_MS(200);
    for (int i = 0; !control && i < BURST; i++)
        MUST(delayq_offer_at(queue, burst_deadline, NULL, NULL) == 0);
    start_threads(BUSY_THREADS, keep_busy, NULL);
    struct timespec due = timespec_of(burst_deadline);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    for (int i = 0; control && i < BURST; i++)
        sem_post(&semaphore);
    print_lateness(100);
}

static void stall(int signal)
{
    (void)signal;
    sleep(1);
}

/* The first of eight takers is held in a signal handler. Control: it is not. */
static void stalled(void)
{
    expected = 100;
    MUST(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stall}, NULL) == 0);
    MUST(delayq_offer(queue, DELAYQ_MS(100), NULL, NULL) == 0);
    pthread_t leader = start_thread(take_for_ever, NULL);
    sleep_for(DELAYQ_MS(20));
    start_threads(7, take_for_ever, NULL);
    sleep_for(DELAYQ_MS(20));
    if (!control)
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

static int64_t period;

static void *tick(void *unused)
{
    struct delayq_item item;
    MUST(delayq_offer(queue, period, NULL, NULL) == 0);
    while (taken < BURST) {
        MUST(delayq_take(queue, &item) == 0);
        arrive(item.deadline);
        MUST(delayq_repeat(queue, &item, period, NULL) >= 0);
    }
    return unused;
}

static void count_ticks(int count, int64_t every)
{
    period = every;
    int64_t begin = monotonic_now();
    start_thread(tick, NULL);
    sleep_for(count * period + period / 2);
    int delivered = taken;
    int64_t fell_due = (monotonic_now() - begin) / period;
    printf("ticks %.2f\n", 100.0 * delivered / (double)fell_due);
    print_time("late", delivered ? percentile(lateness, delivered, 50) : count * period);
}

/* A ticker, while a thread on another core runs batches. Control: they are on another queue. */
static void batches(void)
{
    pin_to_core(1);
    start_thread(call_in_batches, control ? new_queue(0) : queue);
    pin_to_core(0);
    count_ticks(TICKS, TICK);
}

/* The same, while many threads make single calls. */
static void calls(void)
{
    start_threads(BUSY_THREADS, call_singly, control ? new_queue(0) : queue);
    count_ticks(TICKS, TICK);
}

static _Atomic int64_t resets;

static void *reset_for_ever(void *target)
{
    delayq_id id;
    MUST(delayq_offer(target, DELAYQ_SEC(3600), NULL, &id) == 0);
    for (;; resets += 1000)
        for (int i = 0; i < 1000; i++)
            MUST(delayq_reschedule(target, id, DELAYQ_SEC(3600)) == 0);
    return NULL;
}

/* A slower ticker, while four threads for each core reset a timeout. Control: the same. */
static void storm(void)
{
    start_threads(4 * count_cores(), reset_for_ever, control ? new_queue(0) : queue);
    int64_t begin = monotonic_now();
    int64_t before = resets;
    count_ticks(100, DELAYQ_MS(10));
    printf("calls %.0f\n", 1e9 * (double)(resets - before) / (double)(monotonic_now() - begin));
}

static void *discard_for_ever(void *unused)
{
    for (;;)
        MUST(delayq_take(queue, &(struct delayq_item){0}) == 0);
    return unused;
}

/*
 * A loop's thread makes a call every 2 us. One in 50 offers an item to four takers on its core, and
 * the rest reschedule. Control: they reschedule on another queue.
 */
static void caller(void)
{
    static int64_t spans[250000];
    delayq *target = control ? new_queue(0) : queue;
    delayq_id id;
    MUST(delayq_offer(target, DELAYQ_SEC(3600), NULL, &id) == 0);
    pin_to_core(0);
    start_threads(4, discard_for_ever, NULL);
    sleep_for(DELAYQ_MS(20));
    for (int i = 0; i < COUNT_OF(spans); i++) {
        int64_t before = monotonic_now();
        MUST((i % 50 ? delayq_reschedule(target, id, DELAYQ_SEC(3600))
                     : delayq_offer(queue, TICK, NULL, NULL)) == 0);
        spans[i] = monotonic_now() - before;
        while (monotonic_now() - before < DELAYQ_US(2))
            continue;
    }
    print_time("call", percentile(spans, COUNT_OF(spans), 99.9));
}

static void *take_backlog(void *unused)
{
    struct delayq_item items[64];
    while (taken < BACKLOG) {
        int count = delayq_take_many(queue, items, COUNT_OF(items), DELAYQ_NEVER, NULL);
        MUST(count > 0);
        taken += count;
    }
    return unused;
}

/* A taker drains a backlog, and another core offers each millisecond. Control: to another queue. */
static void drain(void)
{
    delayq *target = control ? new_queue(0) : queue;
    uint64_t seed = 1;
    for (int i = 0; i < BACKLOG; i++)
        MUST(delayq_offer_at(queue, random_below(&seed, 1000000000), NULL, NULL) == 0);
    pin_to_core(1);
    start_thread(take_backlog, NULL);
    pin_to_core(0);
    int64_t longest = 0;
    while (taken < BACKLOG) {
        sleep_for(TICK);
        int64_t before = monotonic_now();
        MUST(delayq_offer(target, DELAYQ_SEC(3600), NULL, NULL) == 0);
        longest = greater(longest, monotonic_now() - before);
    }
    print_time("offer", longest);
}

static struct sleeper {
    struct delayq_token token;
    sem_t semaphore;
} sleepers[10000];

static void *wait_for_interrupt(void *own)
{
    struct sleeper *sleeper = own;
    struct delayq_item item;
    sem_post(&semaphore);
    if (control)
        MUST(sem_wait(&sleeper->semaphore) == 0);
    else
        MUST(delayq_take_many(queue, &item, 1, DELAYQ_NEVER, &sleeper->token) == -EINTR);
    sem_post(&semaphore);
    pause();
    return NULL;
}

/* Takers with a token each are interrupted one by one. Control: each waits on a semaphore. */
static void interrupt(void)
{
    for (int i = 0; i < COUNT_OF(sleepers); i++) {
        MUST(sem_init(&sleepers[i].semaphore, 0, 0) == 0);
        start_thread(wait_for_interrupt, &sleepers[i]);
        MUST(sem_wait(&semaphore) == 0);
    }
    sleep_for(DELAYQ_MS(100));
    int64_t before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < COUNT_OF(sleepers); i++) {
        if (control)
            sem_post(&sleepers[i].semaphore);
        else
            delayq_interrupt(queue, &sleepers[i].token);
    }
    for (int i = 0; i < COUNT_OF(sleepers); i++)
        MUST(sem_wait(&semaphore) == 0);
    print_time("cpu", read_clock(CLOCK_PROCESS_CPUTIME_ID) - before);
}

static void *wait_for_room(void *unused)
{
    MUST((control ? sem_wait(&semaphore) : delayq_put(queue, 0, NULL, NULL, DELAYQ_NEVER, NULL)) ==
         0);
    return unused;
}

/* Makes room in the full queue, and returns whether its own put got that room. */
static bool take_and_put(void)
{
    if (control)
        return sem_post(&semaphore) == 0 && sem_trywait(&semaphore) == 0;
    MUST(delayq_take(queue, &(struct delayq_item){0}) == 0);
    return delayq_put(queue, 0, NULL, NULL, 0, NULL) == 0;
}

/* A put waits on a full queue, while another thread takes and puts. Control: a semaphore. */
static void overtake(void)
{
    MUST(delayq_create(&queue, &(struct delayq_options){.capacity = 1}) == 0);
    MUST(delayq_offer(queue, 0, NULL, NULL) == 0);
    int64_t most = 0;
    for (int trial = 0; trial < 20; trial++) {
        pthread_t waiter = start_thread(wait_for_room, NULL);
        sleep_for(DELAYQ_MS(10));
        int64_t overtakers = 0;
        while (take_and_put())
            overtakers++;
        pthread_join(waiter, NULL);
        most = greater(most, overtakers);
    }
    printf("puts %.0f\n", (double)most);
}

/* A real-time thread shares a core with a caller and busy threads. Control: no flag. */
static void priority(void)
{
    if (!control)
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

/* An ordinary taker follows one with no timer slack. Control: it is the first. */
static void slack(void)
{
    expected = 400;
    if (!control)
        pthread_join(start_thread(take_without_slack, NULL), NULL);
    for (int i = 1; i <= expected; i++)
        MUST(delayq_offer(queue, i * DELAYQ_US(500), NULL, NULL) == 0);
    start_thread(take_for_ever, NULL);
    print_lateness(50);
}

/* A taker's timer slack becomes 1 ms after its first wait. Control: it keeps the default. */
static void wide_slack(void)
{
    expected = 150;
    for (int i = 1; i <= expected; i++)
        MUST(delayq_offer(queue, i * DELAYQ_MS(3), NULL, NULL) == 0);
    take_once(NULL);
    MUST(control || prctl(PR_SET_TIMERSLACK, DELAYQ_MS(1)) == 0);
    while (taken < expected)
        take_once(NULL);
    print_lateness(50);
}

int main(int argc, char **argv)
{
    static const char *const subjects[] = {"delayq", "control"};
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"idle", idle},         {"burst", burst},           {"stalled", stalled},
        {"batches", batches},   {"calls", calls},           {"priority", priority},
        {"slack", slack},       {"wide-slack", wide_slack}, {"storm", storm},
        {"caller", caller},     {"drain", drain},           {"interrupt", interrupt},
        {"overtake", overtake},
    };
    MUST(argc == 3);
    control = FIND(argv[2], subjects);
    queue = new_queue(0);
    MUST(sem_init(&semaphore, 0, 0) == 0 && sem_init(&all_taken, 0, 0) == 0);
    scenarios[FIND(argv[1], scenarios)].run();
    return 0;
}
