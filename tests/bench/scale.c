/* scale memory|longest|idle COUNT: what a queue of that many items costs in bytes, pauses and CPU.
 */
#include "bench.h"

#include "support/random.h"

#include <delayq/loop.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define REPEATS 3
#define IDLE_THREADS 6

static delayq *queue;
static uint64_t seed;

static int64_t some_past_time(void)
{
    return -(int64_t)random_below(&seed, UINT32_MAX);
}

static double resident_bytes(void)
{
    char line[128];
    char *resident;
    FILE *usage = fopen("/proc/self/statm", "r");
    MUST(usage && fgets(line, sizeof(line), usage) && strtol(line, &resident, 10) > 0);
    fclose(usage);
    return strtod(resident, NULL) * getpagesize();
}

static void measure_memory(int count)
{
    double before = resident_bytes();
    struct delayq_stats stats;
    MUST(delayq_offer(queue, 0, NULL, NULL) == 0 && delayq_clear(queue, NULL, NULL) == 1);
    delayq_get_stats(queue, &stats);
    for (int i = 0; i < count; i++)
        MUST(delayq_offer_at(queue, some_past_time(), NULL, NULL) == 0);
    printf("item %.2f\nidle %.0f\n", (resident_bytes() - before) / count, (double)stats.bytes);
}

/* Call `step` of: reschedule all, remove nine in ten, then drain one at a time. */
static void make_call(int step, const delayq_id *ids, int count)
{
    struct delayq_item item;
    if (step < count)
        MUST(delayq_reschedule_at(queue, ids[step], some_past_time()) == 0);
    else if (step < count + count / 10 * 9)
        MUST(delayq_remove(queue, ids[step - count], NULL) == 0);
    else
        MUST(delayq_poll(queue, &item, 1) == 1);
}

/* Interrupts are billed to the thread too. They do not strike the same call in every repeat. */
static void measure_longest(int count)
{
    delayq_id *ids = allocate(count, sizeof(*ids));
    int64_t *least = allocate(2 * count, sizeof(*least));
    int64_t raw = 0;
    int64_t longest = 0;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        seed = 1;
        delayq_trim(queue);
        for (int i = 0; i < count; i++) {
            uint32_t place = random_below(&seed, (uint32_t)i + 1);
            ids[i] = ids[place];
            MUST(delayq_offer_at(queue, some_past_time(), NULL, &ids[place]) == 0);
        }
        for (int step = 0; step < 2 * count; step++) {
            int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
            make_call(step, ids, count);
            int64_t spent = read_clock(CLOCK_THREAD_CPUTIME_ID) - begin;
            raw = spent > raw ? spent : raw;
            least[step] = repeat == 0 || spent < least[step] ? spent : least[step];
        }
    }
    for (int step = 0; step < 2 * count; step++)
        longest = least[step] > longest ? least[step] : longest;
    printf("raw %.1f\nrepeated %.1f\n", (double)raw / 1e3, (double)longest / 1e3);
    free(ids);
    free(least);
}

/* A loop on each backend, and four takers. */
static void *wait_idly(void *number)
{
    delayq_loop *loop;
    struct delayq_item item;
    if (delayq_loop_create(&loop, queue, (enum delayq_backend)(intptr_t)number, ignore_item,
                           NULL) == 0)
        delayq_loop_run(loop);
    else
        delayq_take(queue, &item);
    return NULL;
}

static int64_t cpu_of(const pthread_t *threads)
{
    int64_t total = 0;
    for (int i = 0; i < IDLE_THREADS; i++) {
        clockid_t clock;
        MUST(pthread_getcpuclockid(threads[i], &clock) == 0);
        total += read_clock(clock);
    }
    return total;
}

static void measure_idle(int count)
{
    for (int i = 0; i < count; i++)
        MUST(delayq_offer(queue, DELAYQ_SEC(3600) + i, NULL, NULL) == 0);
    pthread_t threads[IDLE_THREADS];
    for (intptr_t i = 0; i < IDLE_THREADS; i++)
        MUST(pthread_create(&threads[i], NULL, wait_idly, (void *)(i + 1)) == 0);
    sleep(1);
    int64_t before = cpu_of(threads);
    sleep(3);
    struct delayq_stats stats;
    delayq_get_stats(queue, &stats);
    printf("cpu %.0f\nwakeups %.0f\n", (double)(cpu_of(threads) - before), (double)stats.wakeups);
}

int main(int argc, char **argv)
{
    MUST(argc == 3 && delayq_create(&queue, NULL) == 0 && delayq_fd(queue) >= 0);
    if (strcmp(argv[1], "memory") == 0)
        measure_memory(number_in(argv[2]));
    else if (strcmp(argv[1], "longest") == 0)
        measure_longest(number_in(argv[2]));
    else
        measure_idle(number_in(argv[2]));
    return 0;
}
