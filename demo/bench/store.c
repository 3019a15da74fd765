/* store SCENARIO COUNT: what a queue of that many items costs in bytes, pauses and CPU. */
#include "bench.h"

#include "../../tests/support/random.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIB (1 << 20)
#define REPEATS 3
#define STEADY_ITEMS 1000

static delayq *queue;
static uint64_t seed = 1;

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

/* In a queue that holds items, each is held and has a next deadline. */
static void measure_bytes(int count, uint32_t flags)
{
    queue = new_queue(flags);
    double before = resident_bytes();
    for (int i = 0; i < count; i++)
        MUST(delayq_offer_at(queue, i, NULL, NULL) == 0);
    for (int i = 0; flags && i < count; i++) {
        struct delayq_item item;
        MUST(delayq_take(queue, &item) == 0 && delayq_reschedule_at(queue, item.id, 0) == 0);
    }
    printf("bytes %.2f\n", (resident_bytes() - before) / count);
}

static void bytes(int count)
{
    measure_bytes(count, 0);
}

static void bytes_held(int count)
{
    measure_bytes(count, DELAYQ_HOLD);
}

/* Takes `count` items, from a thread-safe queue that is refilled with a thousand at a time. */
static int64_t time_takes(int count, uint32_t flags)
{
    queue = new_queue(flags);
    int64_t spent = 0;
    for (int taken = 0; taken < count; taken += STEADY_ITEMS) {
        for (int i = 0; i < STEADY_ITEMS; i++)
            MUST(delayq_offer_at(queue, taken + i, NULL, NULL) == 0);
        int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < STEADY_ITEMS; i++) {
            struct delayq_item item;
            MUST(delayq_take(queue, &item) == 0);
            MUST(!flags || delayq_done(queue, item.id) == 0);
        }
        spent += read_clock(CLOCK_THREAD_CPUTIME_ID) - begin;
    }
    delayq_destroy(queue);
    return spent;
}

static void hold(int count)
{
    print_time("plain", time_takes(count, 0));
    print_time("held", time_takes(count, DELAYQ_HOLD));
}

/*
 * Prints the longest of `calls` calls. Interrupts and the hypervisor lengthen calls too, but not
 * the same one in every repeat, so "filtered" counts each call at its shortest.
 */
static void time_calls(int calls, void (*prepare)(int calls), void (*call)(int number, int calls))
{
    int32_t *shortest = allocate(calls, sizeof(*shortest));
    memset(shortest, 0x7f, (size_t)calls * sizeof(*shortest));
    int64_t raw[REPEATS] = {0};
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        delayq_destroy(queue);
        queue = new_queue(0);
        seed = 1;
        if (prepare)
            prepare(calls);
        int64_t before = monotonic_now();
        for (int i = 0; i < calls; i++) {
            call(i, calls);
            int64_t after = monotonic_now();
            raw[repeat] = greater(raw[repeat], after - before);
            if (after - before < shortest[i])
                shortest[i] = (int32_t)(after - before);
            before = after;
        }
    }
    int64_t filtered = 0;
    for (int i = 0; i < calls; i++)
        filtered = greater(filtered, shortest[i]);
    print_time("filtered", filtered);
    print_time("raw", percentile(raw, REPEATS, 100));
    free(shortest);
}

static void offer_one(int number, int calls)
{
    (void)number, (void)calls;
    MUST(delayq_offer_at(queue, some_past_time(), NULL, NULL) == 0);
}

static void growth(int count)
{
    time_calls(count, NULL, offer_one);
}

static struct delayq_item *array;

static void map_array(int count)
{
    size_t size = (size_t)count * sizeof(*array);
    if (array)
        munmap(array, size);
    array = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(array != MAP_FAILED);
}

static void append_one(int number, int calls)
{
    (void)calls;
    array[number].deadline = some_past_time();
}

/* The pauses that the machine alone gives to a program that fills fresh memory. */
static void fill_array(int count)
{
    time_calls(count, map_array, append_one);
}

static delayq_id *ids;

static void offer_shuffled(int calls)
{
    for (int i = 0; i < calls / 2; i++) {
        uint32_t place = random_below(&seed, (uint32_t)i + 1);
        ids[i] = ids[place];
        MUST(delayq_offer_at(queue, some_past_time(), NULL, &ids[place]) == 0);
    }
}

/* Reschedule all, remove nine in ten, then drain one at a time. */
static void change_one(int number, int calls)
{
    int count = calls / 2;
    if (number < count)
        MUST(delayq_reschedule_at(queue, ids[number], some_past_time()) == 0);
    else if (number < count + count / 10 * 9)
        MUST(delayq_remove(queue, ids[number - count], NULL) == 0);
    else
        MUST(delayq_poll(queue, &(struct delayq_item){0}, 1) == 1);
}

static void changes(int count)
{
    ids = allocate(count, sizeof(*ids));
    time_calls(2 * count, offer_shuffled, change_one);
}

static int64_t time_offers(int count, bool reserving)
{
    queue = new_queue(0);
    int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < count; i++) {
        MUST(!reserving || delayq_reserve(queue, (size_t)i + 1) == 0);
        offer_one(i, count);
    }
    int64_t spent = read_clock(CLOCK_THREAD_CPUTIME_ID) - begin;
    delayq_destroy(queue);
    return spent;
}

static void reserve(int count)
{
    print_time("plain", time_offers(count, false));
    print_time("reserving", time_offers(count, true));
}

/*
 * `count` items fall due within a second, but for `lasting` that are scattered through them. A
 * one-second item arrives each millisecond meanwhile, and for two seconds more. Returns the
 * resident bytes at the peak.
 */
static double live_through_burst(int count, int lasting)
{
    MUST(delayq_create(&queue, &(struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL}) == 0);
    for (int i = 0; i < count; i++) {
        bool lasts = lasting > 0 && (i + 1) % (count / lasting) == 0;
        int64_t delay = lasts ? DELAYQ_SEC(3600) : random_below(&seed, DELAYQ_SEC(1));
        MUST(delayq_offer(queue, delay, NULL, NULL) == 0);
    }
    double peak = resident_bytes();
    for (int i = 0; i < 3 * STEADY_ITEMS; i++) {
        struct delayq_item items[64];
        MUST(delayq_advance(queue, DELAYQ_SEC(1) / STEADY_ITEMS) == 0);
        while (delayq_poll(queue, items, COUNT_OF(items)) > 0)
            continue;
        MUST(delayq_offer(queue, DELAYQ_SEC(1), NULL, NULL) == 0);
    }
    MUST(delayq_size(queue) == (size_t)(STEADY_ITEMS + lasting));
    return peak;
}

/* Prints the resident MiB above `before`: at the peak, now, and after a trim. */
static void print_return(double before, double peak)
{
    double unasked = resident_bytes();
    delayq_trim(queue);
    printf("peak %.2f\nunasked %.2f\ntrimmed %.2f\n", (peak - before) / MIB,
           (unasked - before) / MIB, (resident_bytes() - before) / MIB);
}

static void delivered(int count)
{
    double before = resident_bytes();
    print_return(before, live_through_burst(count, 0));
}

static void scattered(int count)
{
    MUST(count >= STEADY_ITEMS);
    double before = resident_bytes();
    print_return(before, live_through_burst(count, STEADY_ITEMS));
}

/* In random order, all but one. */
static void removed(int count)
{
    ids = allocate(count, sizeof(*ids));
    memset(ids, 1, (size_t)count * sizeof(*ids));
    double before = resident_bytes();
    queue = new_queue(0);
    offer_shuffled(2 * count);
    double peak = resident_bytes();
    for (int i = 1; i < count; i++)
        MUST(delayq_remove(queue, ids[i], NULL) == 0);
    print_return(before, peak);
}

static void repeat_if_marked(const struct delayq_item *item, void *arg)
{
    (void)arg;
    MUST(!item->data || delayq_repeat(queue, item, DELAYQ_SEC(1), NULL) >= 0);
}

/* One item in a hundred lives on, for three periods. */
static void repeating(int count)
{
    double before = resident_bytes();
    MUST(delayq_create(&queue, &(struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL}) == 0);
    for (int i = 0; i < count; i++)
        MUST(delayq_offer(queue, random_below(&seed, DELAYQ_SEC(1)), i % 100 ? NULL : queue,
                          NULL) == 0);
    double peak = resident_bytes();
    for (int i = 0; i < 4000; i++) {
        MUST(delayq_advance(queue, DELAYQ_MS(1)) == 0);
        MUST(delayq_dispatch(queue, SIZE_MAX, repeat_if_marked, NULL) >= 0);
    }
    print_return(before, peak);
}

/* A process with no privilege may lock only a few MiB, and its offers would then fail. */
static void lock_memory(void)
{
    size_t size = (size_t)512 * MIB;
    void *trial = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mlockall(MCL_CURRENT | MCL_FUTURE) < 0)
        unavailable("mlockall");
    MUST(munmap(trial, size) == 0);
}

static void locked(int count)
{
    lock_memory();
    repeating(count);
}

static void locked_growth(int count)
{
    lock_memory();
    growth(count);
}

/* The share of an address space of `mebibytes` that the queue has when an offer first fails. */
static void limited(int mebibytes)
{
    rlim_t limit = (rlim_t)mebibytes * MIB;
    struct delayq_stats stats;
    queue = new_queue(0);
    MUST(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    while (delayq_offer_at(queue, 0, NULL, NULL) == 0)
        continue;
    delayq_get_stats(queue, &stats);
    delayq_destroy(queue);
    printf("percent %.1f\n", 100 * (double)stats.bytes / (double)limit);
}

/* The nanoseconds for an item in a wave, which comes in order and is then delivered. */
static double time_waves(int count, int waves)
{
    struct delayq_item items[64];
    int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
    for (int wave = 0; wave < waves; wave++) {
        for (int i = 0; i < count; i++)
            MUST(delayq_offer_at(queue, i, NULL, NULL) == 0);
        while (delayq_poll(queue, items, COUNT_OF(items)) > 0)
            continue;
    }
    return (double)(read_clock(CLOCK_THREAD_CPUTIME_ID) - begin) / count / waves;
}

/* Reserved room never goes back, so it shows what giving memory back costs. */
static void waves(int count)
{
    for (int reserving = 0; reserving <= 1; reserving++) {
        const char *name = reserving ? "reserved" : "plain";
        queue = new_queue(0);
        MUST(!reserving || delayq_reserve(queue, (size_t)count) == 0);
        printf("%s-first %.2f\n", name, time_waves(count, 1));
        printf("%s-second %.2f\n", name, time_waves(count, 1));
        printf("%s-later %.2f\n", name, time_waves(count, 8));
        delayq_destroy(queue);
    }
}

/* With no trim first. */
static void walk(int count)
{
    live_through_burst(count, 0);
    int64_t begin = read_clock(CLOCK_THREAD_CPUTIME_ID);
    delayq_foreach(queue, ignore_item, NULL);
    int64_t walked = read_clock(CLOCK_THREAD_CPUTIME_ID);
    MUST(delayq_clear(queue, ignore_item, NULL) == STEADY_ITEMS);
    print_time("clear", read_clock(CLOCK_THREAD_CPUTIME_ID) - walked);
    print_time("foreach", walked - begin);
}

/* `count` items, of which ten that are scattered through them are held. */
static void look(int count)
{
    queue = new_queue(DELAYQ_HOLD);
    for (int i = 0; i < count; i++)
        MUST(delayq_offer_at(queue, i % (count / 10) ? DELAYQ_NEVER - i : 0, NULL, NULL) == 0);
    struct delayq_item held[10];
    MUST(delayq_poll(queue, held, COUNT_OF(held)) == COUNT_OF(held));
    struct delayq_stats stats;
    int64_t begin = monotonic_now();
    delayq_get_stats(queue, &stats);
    int64_t read = monotonic_now();
    delayq_foreach_held(queue, ignore_item, NULL);
    print_time("foreach_held", monotonic_now() - read);
    print_time("get_stats", read - begin);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int count);
    } scenarios[] = {
        {"bytes", bytes},
        {"bytes-held", bytes_held},
        {"hold", hold},
        {"growth", growth},
        {"array", fill_array},
        {"changes", changes},
        {"reserve", reserve},
        {"delivered", delivered},
        {"scattered", scattered},
        {"removed", removed},
        {"repeating", repeating},
        {"locked", locked},
        {"locked-growth", locked_growth},
        {"limited", limited},
        {"waves", waves},
        {"walk", walk},
        {"look", look},
    };
    MUST(argc == 3);
    int chosen = FIND(argv[1], scenarios);
    if (scenarios[chosen].run != limited) /* A thread's stack would take a tenth of the limit. */
        start_idle_thread();
    scenarios[chosen].run(number_in(argv[2]));
    return 0;
}
