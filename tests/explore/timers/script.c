/* Makes a script's calls, and tells the worlds of each call and each result. */
#include "queue/circles.h"

#include "explore/search.h"
#include "worlds.h"

#include <delayq/private.h>
#include <stdio.h>
#include <string.h>

#define SPOILT 0xDD
#define CLOSER (ACTORS - 1)

/* These exist only under AddressSanitizer, which then sees plain reads of a freed timer too. */
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *, size_t);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *, size_t);

static const struct script *script;
static uint32_t results;
static int (*search_chooses)(int count, int free);

static struct delayq_timer timers[TIMERS];
static struct stage {
    delayq *queues[QUEUES];
    const struct postponing *postponing; /* Of queue 0. */
    int64_t start;
    bool freed[TIMERS];
    int runs[TIMERS];
    struct request serving[ACTORS];
    uint32_t result;
    bool closing;
    bool verbose;
} stage;

static bool is_inside(const volatile void *address, const void *object, size_t size)
{
    return (uintptr_t)address - (uintptr_t)object < size;
}

/* The library's other atomics belong to the lock and the sleepers, which have searches of their
 * own. */
void before_atomic(const volatile void *object)
{
    bool in_timer = is_inside(object, timers, sizeof(timers));
    if (in_timer || is_inside(object, stage.postponing, sizeof(*stage.postponing)))
        thread_offer_preemption();
    if (in_timer)
        REQUIRE(!stage.freed[((uintptr_t)object - (uintptr_t)timers) / sizeof(*timers)],
                "a timer is used after its close");
}

static void spoil(int number)
{
    stage.freed[number] = true;
    memset(&timers[number], SPOILT, sizeof(*timers));
    if (__asan_poison_memory_region)
        __asan_poison_memory_region(&timers[number], sizeof(*timers));
}

static void unpoison_timers(void)
{
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(timers, sizeof(timers));
}

static int64_t time_of(int ms)
{
    return ms == NEVER_MS ? DELAYQ_NEVER : stage.start + DELAYQ_MS(ms);
}

static void answer(int thread, int result, int64_t deadline)
{
    if (stage.verbose)
        printf("                 thread %d gets %d\n", thread, result);
    note_answer(thread, result, deadline);
}

static void check_order(const struct delayq_item *item, void *arg)
{
    int64_t *last = arg;
    REQUIRE(item->deadline >= *last, "a clear passes timers out of order");
    *last = item->deadline;
}

static void dispatch(int thread, struct request request)
{
    REQUIRE(delayq_fd(stage.queues[0]) >= 0, "no descriptor");
    for (int count = 0; count >= 0;) {
        thread_await_descriptor(true);
        note_request(thread, request);
        count = delayq_dispatch(stage.queues[0], TIMERS, NULL, NULL);
        answer(thread, count < 0 ? count : NONE_DUE, 0);
    }
}

static int call(struct request request, int64_t *deadline)
{
    struct delayq_timer *timer = &timers[request.timer];
    delayq *its_queue = stage.queues[script->queue_of[request.timer]];
    struct delayq_item head;
    switch (request.verb) {
    case START:
        return delayq_timer_start_at(timer, request.time, request.period);
    case START_IN:
        return delayq_timer_start(timer, request.time, 0);
    case MOVE:
        return delayq_timer_move_(timer, request.time, request.period);
    case STOP:
        return delayq_timer_stop(timer);
    case STOP_WAIT:
        return delayq_timer_stop_wait(timer);
    case GET:
        return delayq_timer_get(timer, deadline);
    case PEEK:
        if (delayq_peek(its_queue, &head) < 0)
            return -ENOENT;
        *deadline = head.deadline;
        return (int)((struct delayq_timer *)head.data - timers);
    case FLUSH_TO:
        return delayq_flush(its_queue, request.time, DELAYQ_NEVER, NULL);
    case CLOSE_QUEUE:
        delayq_close(its_queue);
        return 0;
    case DESTROY_QUEUE:
        stage.queues[script->queue_of[request.timer]] = NULL;
        delayq_destroy(its_queue);
        return 0;
    case CLEAR_QUEUE:
    case CLEAR_IN_ORDER:
        return (int)delayq_clear(its_queue, request.verb == CLEAR_QUEUE ? NULL : check_order,
                                 &(int64_t){0});
    case RUN:
        REQUIRE(delayq_run_timers(its_queue, NULL) == 0, "a runner failed");
        return -ESHUTDOWN;
    default:
        return delayq_timer_close(timer);
    }
}

static void obey(int thread, struct order order)
{
    struct request request = {order.verb, order.timer,
                              order.verb == START_IN ? DELAYQ_MS(order.ms) : time_of(order.ms),
                              DELAYQ_MS(order.period)};
    if (stage.verbose)
        printf("                 thread %d begins {%d, %d, %d, %d}\n", thread, order.verb,
               order.timer, order.ms, order.period);
    if (order.verb == RUN || order.verb == DISPATCH)
        stage.serving[thread] = request;
    if (order.verb == PAUSE) {
        thread_sleep(later(request.time - kernel.monotonic, 0));
    } else if (order.verb == DISPATCH) {
        dispatch(thread, request);
    } else {
        int64_t deadline = 0;
        note_request(thread, request);
        int result = call(request, &deadline);
        answer(thread, result, deadline);
        if (thread == 0 && order.verb <= GET)
            stage.result = ONE_RESULT(result);
        if (order.verb == FREE)
            spoil(order.timer);
    }
}

static void obey_all(int thread, const struct order *orders, int first)
{
    for (int i = first; i < MOST_ORDERS && orders[i].verb != NOTHING; i++)
        obey(thread, orders[i]);
}

static void on_timer(struct delayq_timer *timer, void *arg)
{
    int thread = thread_current();
    int number = (int)(timer - timers);
    REQUIRE(arg == timer && queue_holder() != thread, "a function is called wrongly");
    answer(thread, number, 0);
    if (stage.runs[number]++ == 0)
        obey_all(thread, script->first_runs[number], 0);
    thread_offer_preemption(); /* So that a wait can be seen to end before the function does. */
    note_return(thread, stage.serving[thread], number);
}

static void run_thread(int thread)
{
    if (thread != CLOSER) {
        obey_all(thread, script->threads[thread], script->threads[thread][0].verb == PAUSE);
        return;
    }
    stage.closing = true;
    for (int number = 0; number < TIMERS; number++)
        if (number == 0 || script->queue_of[number] != script->queue_of[number - 1])
            obey(thread, (struct order){.verb = CLOSE_QUEUE, .timer = number});
}

static int choose_until_closing(int count, int free)
{
    return stage.closing ? 0 : search_chooses(count, free);
}

static bool set_stage(const struct delayq_options *options)
{
    unpoison_timers();
    dq_reset_circles(); /* A run that failed may have left some. */
    reset_worlds(script, options->slack);
    for (int i = 0; i < TIMERS; i++) {
        delayq **its_queue = &stage.queues[script->queue_of[i]];
        if ((!*its_queue && delayq_create_timers(its_queue, options) < 0) ||
            delayq_timer_init(&timers[i], *its_queue, on_timer, &timers[i]) < 0)
            return false;
    }
    stage.postponing = &stage.queues[0]->postponing;
    obey_all(CLOSER, script->before, 0);
    return true;
}

static const char *clear_stage(void)
{
    struct delayq_timer spoilt;
    memset(&spoilt, SPOILT, sizeof(spoilt));
    unpoison_timers();
    for (int i = 0; i < TIMERS; i++) {
        if (!stage.freed[i])
            delayq_timer_close(&timers[i]);
        else if (memcmp(&timers[i], &spoilt, sizeof(spoilt)) != 0)
            return "a timer was written after its close";
    }
    for (int i = 0; i < QUEUES; i++) {
        if (stage.queues[i] && stage.queues[i]->references != 1)
            return "a queue would be freed too soon, or never";
        delayq_destroy(stage.queues[i]);
    }
    return NULL;
}

static const char *play_script(const struct setting *setting, struct schedule schedule)
{
    virtual_reset();
    stage = (struct stage){.start = kernel.monotonic, .verbose = schedule.verbose};
    if (!set_stage(&setting->options))
        return "no queue";
    int64_t start_after[ACTORS] = {[CLOSER] = DELAYQ_MS(CLOSING_MS)};
    for (int i = 0; i < CLOSER; i++) {
        /* Running it only to put it to sleep, or to end it, would multiply the schedules. */
        struct order first = script->threads[i][0];
        start_after[i] = DELAYQ_MS(first.verb == PAUSE ? first.ms
                                   : first.verb        ? 0
                                                       : 2 * CLOSING_MS);
    }
    search_chooses = schedule.choose;
    schedule.choose = choose_until_closing;
    schedule.queue = stage.queues[0];
    schedule.thread_count = ACTORS;
    schedule.start_after = start_after;
    schedule.stalls_end = time_of(CLOSING_MS);
    schedule.run_thread = run_thread;
    schedule.on_all_asleep = check_worlds_at_rest;
    schedule.timer_slack = setting->timer_slack;
    schedule.most_points = 5000;
    const char *failure = schedule_run(&schedule);
    results |= stage.result;
    return failure ? failure : clear_stage();
}

uint32_t explore_timers(const struct script *chosen, int settings, int bound)
{
    script = chosen;
    results = 0;
    explore(&(struct scenario){script->name, .own_play = play_script}, settings, bound);
    return results;
}

struct scenario random_timer_scenario(uint64_t *seed, const struct setting *setting)
{
    (void)setting;
    static struct script made;
    made = random_script(seed);
    script = &made;
    return (struct scenario){.own_play = play_script};
}
