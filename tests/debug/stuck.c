/*
 * stuck SCENE: puts a queue in some state, and calls staged() for gdb to stop at. It prints what
 * the public calls say of the queue, for comparison with what gdb reads.
 */
#include "support/expect.h"
#include "support/random.h"

#include <delayq/timer.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The library has types of these names too. */
struct slot {
    char mine;
} own_slot;
struct waiter {
    char mine;
} own_waiter;

delayq *queue, *other, *none;
volatile int phase;
static delayq_id awaited;
static pid_t task;
static sem_t started;
static char jobs[100];
static struct delayq_timer all_timers[100];

__attribute__((noinline)) void staged(void)
{
    fflush(stdout);
}

static void create(uint32_t flags, uint32_t clock, uint64_t capacity)
{
    struct delayq_options options = {.flags = flags, .clock = clock, .capacity = capacity};
    EXPECT(delayq_create(&queue, &options) == 0);
}

static delayq_id offer_at(int64_t deadline, void *data)
{
    delayq_id id;
    EXPECT(delayq_offer_at(queue, deadline, data, &id) == 0);
    return id;
}

static struct delayq_item take(void)
{
    struct delayq_item item;
    EXPECT(delayq_take(queue, &item) == 0);
    return item;
}

static void print_item(const char *state, struct delayq_item item)
{
    printf("expect %s %" PRIu64 " %p\n", state, item.id, item.data);
}

static void print_stats(void)
{
    struct delayq_stats stats;
    delayq_get_stats(queue, &stats);
    printf("stats offered=%" PRIu64 " delivered=%" PRIu64 " removed=%" PRIu64 " pending=%" PRIu64
           " held=%" PRIu64 " peak=%" PRIu64 " full=%" PRIu64 " waiting=%" PRIu64
           " wakeups=%" PRIu64 " rearms=%" PRIu64 "\n",
           stats.offered, stats.delivered, stats.removed, stats.pending, stats.held, stats.peak,
           stats.full, stats.waiting, stats.wakeups, stats.rearms);
}

/* One in each state. Their slots are not in the order in which they are to be listed. */
static void items(void)
{
    create(DELAYQ_HOLD, DELAYQ_CLOCK_MANUAL, 8);
    EXPECT(delayq_fd(queue) >= 0);
    delayq_id tied = offer_at(0, jobs);
    offer_at(DELAYQ_NEVER, jobs + 1);
    offer_at(DELAYQ_SEC(70), jobs + 2);
    for (int i = 3; i < 7; i++)
        offer_at(DELAYQ_SEC(7 - i), jobs + i);
    delayq_id removed = offer_at(0, jobs);
    EXPECT(delayq_offer(queue, 0, NULL, NULL) == -ENOSPC);
    EXPECT(delayq_remove(queue, removed, NULL) == 0);
    EXPECT(delayq_reschedule_at(queue, tied, DELAYQ_SEC(70)) == 0);
    struct delayq_item held[3];
    for (int i = 0; i < 3; i++) {
        delayq_advance(queue, DELAYQ_SEC(2));
        held[i] = take();
    }
    EXPECT(delayq_reschedule_at(queue, held[1].id, DELAYQ_SEC(15)) == 0);
    EXPECT(delayq_cancel(queue, held[2].id, NULL, 0, NULL) == -EINPROGRESS);
    delayq_advance(queue, DELAYQ_SEC(4));
    print_stats();
    staged();
    print_item("held", held[0]);
    print_item("held-again", held[1]);
    print_item("held-cancelled", held[2]);
    for (struct delayq_item item; delayq_peek(queue, &item) == 0;) {
        print_item("pending", item);
        delayq_remove(queue, item.id, NULL);
    }
}

static void many(void)
{
    uint64_t seed = 1;
    create(DELAYQ_HOLD, DELAYQ_CLOCK_MANUAL, 0);
    for (int i = 0; i < 2000000; i++)
        offer_at(random_below(&seed, 100000), jobs + i % 100);
    print_item("held", take());
    staged();
    delayq_advance(queue, 100000);
    for (int i = 1; i < 500; i++)
        print_item("pending", take());
}

static void stay(const struct delayq_item *item, void *arg)
{
    (void)arg;
    awaited = item->id;
    for (sem_post(&started);;)
        pause();
}

static void *play(void *role)
{
    struct delayq_item item;
    task = gettid();
    if (strcmp(role, "callback") == 0)
        delayq_dispatch(queue, 1, stay, NULL);
    if (strcmp(role, "runner") == 0)
        delayq_run_timers(queue, NULL);
    if (strcmp(role, "holder") == 0) {
        delayq_lock(queue);
        delayq_lock(other);
        stay(&(struct delayq_item){0}, NULL);
    }
    sem_post(&started);
    if (strcmp(role, "take") == 0)
        delayq_take(queue, &item);
    else if (strcmp(role, "put") == 0)
        delayq_put(queue, 0, NULL, NULL, DELAYQ_NEVER, NULL);
    else if (strcmp(role, "cancel") == 0)
        delayq_cancel(queue, awaited, NULL, DELAYQ_NEVER, NULL);
    else if (strcmp(role, "flush") == 0)
        delayq_flush(queue, DELAYQ_NEVER, DELAYQ_NEVER, NULL);
    else if (strcmp(role, "close") == 0)
        delayq_timer_close(&all_timers[0]);
    else
        delayq_size(strcmp(role, "lock") == 0 ? queue : other);
    return NULL;
}

static bool is_asleep(void)
{
    char path[64];
    char line[128] = "";
    snprintf(path, sizeof(path), "/proc/self/task/%d/stat", task);
    FILE *file = fopen(path, "r");
    EXPECT(file && fgets(line, sizeof(line), file) && fclose(file) == 0);
    return strstr(line, ") S ");
}

/* Returns once the thread is blocked. */
static void start(const char *role)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, play, (void *)role) == 0);
    sem_wait(&started);
    while (!is_asleep())
        usleep(1000);
    printf("role %s %d\n", role, task);
}

static void threads(void)
{
    static const char *const roles[] = {"callback", "take",  "take",   "take", "put",
                                        "cancel",   "flush", "holder", "lock", "other-lock"};
    create(DELAYQ_HOLD, DELAYQ_CLOCK_MONOTONIC, 2);
    EXPECT(delayq_create(&other, NULL) == 0 && sem_init(&started, 0, 0) == 0);
    int64_t now = delayq_now(queue);
    offer_at(now, jobs);
    offer_at(now + DELAYQ_SEC(3600), jobs + 1);
    for (size_t i = 0; i < sizeof(roles) / sizeof(*roles); i++)
        start(roles[i]);
    sleep(1);
    staged();
}

void on_stuck(struct delayq_timer *timer, void *arg)
{
    (void)timer;
    stay(&(struct delayq_item){0}, arg);
}

void on_idle(struct delayq_timer *timer, void *arg)
{
    (void)timer, (void)arg;
}

/* Two run, and one of those is being closed. The rest were postponed into the opposite order. */
static void timers(void)
{
    struct delayq_options options = {.clock = DELAYQ_CLOCK_MANUAL};
    EXPECT(delayq_create_timers(&queue, &options) == 0 && sem_init(&started, 0, 0) == 0);
    for (int i = 0; i < 100; i++)
        EXPECT(delayq_timer_init(&all_timers[i], queue, i < 2 ? on_stuck : on_idle, jobs + i) == 0);
    for (int i = 0; i < 2; i++) {
        EXPECT(delayq_timer_start(&all_timers[i], 0, DELAYQ_SEC(5)) == 0);
        start("runner");
        delayq_advance(queue, DELAYQ_SEC(1));
    }
    start("close");
    for (int i = 2; i < 90; i++)
        EXPECT(delayq_timer_start(&all_timers[i], DELAYQ_SEC(i), 0) == 0);
    print_stats();
    for (int i = 2; i < 90; i++)
        EXPECT(delayq_timer_start(&all_timers[i], DELAYQ_SEC(200 - i), 0) == DELAYQ_TIMER_STARTED);
    printf("timer %p %p\n", (void *)&all_timers[89], (void *)(jobs + 89));
    staged();
}

/* Calls for gdb to step through. The last offers make it move its slots. */
static void calls(void)
{
    create(DELAYQ_HOLD, DELAYQ_CLOCK_MANUAL, 0);
    phase = 1;
    staged();
    offer_at(0, jobs);
    delayq_done(queue, take().id);
    phase = 2;
    for (int i = 0; i < 1000000; i++)
        offer_at(i, jobs);
}

static void destroyed(void)
{
    create(0, DELAYQ_CLOCK_MONOTONIC, 0);
    EXPECT(delayq_create(&other, NULL) == 0);
    offer_at(0, jobs);
    delayq_destroy(queue);
    staged();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*stage)(void);
    } scenes[] = {
        {"items", items}, {"many", many},           {"threads", threads},
        {"calls", calls}, {"destroyed", destroyed}, {"timers", timers},
    };
    for (size_t i = 0; argc == 2 && i < sizeof(scenes) / sizeof(*scenes); i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].stage();
    return !queue;
}
