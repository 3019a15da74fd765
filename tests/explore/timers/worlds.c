/* The rules of <delayq/timer.h>, applied in every order that the calls under way allow. */
#include "worlds.h"

#include <string.h>

#define MOST_WORLDS 50000
#define NOBODY (-1)

/* A time that depends on when a call read the clock. */
struct span {
    int64_t least;
    int64_t most;
};

/* These have no padding, as worlds are compared byte by byte. */
struct timer {
    struct span deadline;
    int64_t first_deadline; /* The earliest since it was last stopped or run. */
    int64_t period;
    int32_t runner;
    bool started;
    bool repeats; /* It is running, and has not been stopped or started since that began. */
    bool closed;
    bool orphaned; /* Its queue is destroyed. */
};

enum phase {
    IDLE,
    RETURNING, /* From a function, whose run has yet to end. */
    ASKING,
    WAITING_FOR_RUN,
    WOKEN,
    ANSWERED,
};

struct progress {
    struct span deadline;
    int16_t phase;
    bool before_close; /* It had begun when its queue was closed. */
    bool acts_twice;
    int32_t result;
};

static struct world {
    struct timer timers[TIMERS];
    struct progress calls[ACTORS];
    int32_t closed[QUEUES];
} worlds[MOST_WORLDS];
static int world_count;

static struct request requests[ACTORS];
static int64_t asked_at[ACTORS];
static bool meets_other_period[ACTORS];
static const int *queue_of;
static int64_t slack;

#define FOR_EACH_TIMER_OF(queue, each)                                                             \
    for (int(each) = 0; (each) < TIMERS; (each)++)                                                 \
        if (queue_of[each] == (queue))

void reset_worlds(const struct script *script, int64_t its_slack)
{
    queue_of = script->queue_of;
    slack = its_slack;
    memset(requests, 0, sizeof(requests));
    world_count = 1;
    worlds[0] = (struct world){0};
    for (int i = 0; i < TIMERS; i++)
        worlds[0].timers[i].runner = NOBODY;
}

static void add_world(const struct world *world)
{
    for (int i = 0; i < world_count; i++)
        if (memcmp(&worlds[i], world, sizeof(*world)) == 0)
            return;
    REQUIRE(world_count < MOST_WORLDS, "too many orders are possible");
    worlds[world_count++] = *world;
}

static bool is_starting(int thread)
{
    return START <= requests[thread].verb && requests[thread].verb <= MOVE;
}

static void answer(struct world *world, int thread, int result)
{
    world->calls[thread].phase = ANSWERED;
    world->calls[thread].result = result;
    add_world(world);
}

/* One timer */

static bool is_pending(const struct timer *timer)
{
    return timer->started && timer->runner == NOBODY;
}

static bool will_repeat(const struct world *world, int number)
{
    return world->timers[number].repeats && !world->closed[queue_of[number]];
}

static int bits_of(const struct world *world, int number)
{
    const struct timer *timer = &world->timers[number];
    return (timer->started || will_repeat(world, number) ? DELAYQ_TIMER_STARTED : 0) |
           (timer->runner != NOBODY ? DELAYQ_TIMER_RUNNING : 0);
}

static int64_t tick_after(const struct timer *timer, int64_t time)
{
    return time + timer->period - (time - timer->deadline.least) % timer->period;
}

static struct span next_run(const struct world *world, int number, int thread)
{
    const struct timer *timer = &world->timers[number];
    if (!will_repeat(world, number))
        return timer->started ? timer->deadline : (struct span){DELAYQ_NEVER, DELAYQ_NEVER};
    return (struct span){tick_after(timer, later(asked_at[thread], timer->deadline.least)),
                         tick_after(timer, kernel.monotonic)};
}

static void start(struct timer *timer, struct span deadline, int64_t period)
{
    timer->first_deadline =
        earlier(is_pending(timer) ? timer->first_deadline : DELAYQ_NEVER, deadline.least);
    timer->deadline = deadline;
    timer->period = period;
    timer->started = true;
    timer->repeats = false;
}

static void stop(struct timer *timer)
{
    *timer = (struct timer){
        .runner = timer->runner, .closed = timer->closed, .orphaned = timer->orphaned};
}

static bool waits_for(const struct world *world, int waiter, int thread)
{
    while (waiter != thread && world->calls[waiter].phase == WAITING_FOR_RUN)
        waiter = world->timers[requests[waiter].timer].runner;
    return waiter == thread;
}

static void stop_and_wait(struct world *world, int thread, int result)
{
    struct timer *timer = &world->timers[requests[thread].timer];
    stop(timer);
    if (timer->runner == NOBODY || timer->runner == thread) {
        answer(world, thread, result);
    } else if (waits_for(world, timer->runner, thread)) {
        answer(world, thread, -EDEADLK);
    } else {
        world->calls[thread] = (struct progress){.phase = WAITING_FOR_RUN, .result = result};
        add_world(world);
    }
}

static void end_run(struct world *world, int thread)
{
    int number = requests[thread].timer;
    struct timer *timer = &world->timers[number];
    if (will_repeat(world, number))
        start(timer, next_run(world, number, thread), timer->period);
    for (int other = 0; other < ACTORS; other++) {
        if (world->calls[other].phase == WAITING_FOR_RUN && requests[other].timer == number) {
            world->calls[other].phase = WOKEN;
            stop(timer);
        }
    }
    timer->runner = NOBODY;
    if (!timer->started)
        stop(timer);
    world->calls[thread].phase = ASKING;
    add_world(world);
}

static void call_start(struct world *world, int thread)
{
    struct request request = requests[thread];
    struct span deadline = {request.time, request.time};
    if (request.verb == START_IN)
        deadline = (struct span){asked_at[thread] + request.time, kernel.monotonic + request.time};
    struct timer *timer = &world->timers[request.timer];
    bool is_open = !timer->closed && !world->closed[queue_of[request.timer]];
    /* The close of a queue does not stop a postponement that is already under way. */
    bool postpones = is_pending(timer) && deadline.most >= timer->deadline.least &&
                     (is_open || world->calls[thread].before_close);
    /* Beside a start with another period, it may postpone first, and then begin afresh. */
    if (postpones && !world->calls[thread].acts_twice) {
        struct world halfway = *world;
        start(&halfway.timers[request.timer], deadline, timer->period);
        halfway.calls[thread].acts_twice = true;
        add_world(&halfway);
    }
    bool moves = request.verb == MOVE;
    bool succeeds = is_open && (!moves || is_pending(timer));
    int64_t period = request.period < 0 ? timer->period : request.period;
    if (!succeeds)
        answer(world, thread, moves && !timer->closed ? -ENOENT : -ESHUTDOWN);
    if (succeeds || (postpones && timer->period == period)) {
        int result = moves ? 0 : bits_of(world, request.timer);
        start(timer, deadline, period);
        answer(world, thread, result);
    }
}

static void call_on_timer(struct world *world, int thread)
{
    struct request request = requests[thread];
    struct timer *timer = &world->timers[request.timer];
    int result = timer->closed ? -ESHUTDOWN : bits_of(world, request.timer);
    switch (request.verb) {
    case STOP:
        stop(timer);
        break;
    case GET:
        world->calls[thread].deadline = next_run(world, request.timer, thread);
        break;
    default:
        timer->closed |= request.verb != STOP_WAIT;
        if (request.verb != STOP_WAIT)
            result = timer->orphaned ? 0 : bits_of(world, request.timer);
        stop_and_wait(world, thread, result);
        return;
    }
    answer(world, thread, result);
}

/* A whole queue */

/* The time by which the first pending timer is sure to be due. */
static int64_t head_of(const struct world *world, int queue)
{
    int64_t head = DELAYQ_NEVER;
    FOR_EACH_TIMER_OF(queue, each)
    if (is_pending(&world->timers[each]))
        head = earlier(head, world->timers[each].deadline.most);
    return head;
}

static bool may_be_head(const struct world *world, int number)
{
    const struct timer *timer = &world->timers[number];
    return is_pending(timer) && timer->deadline.least <= head_of(world, queue_of[number]);
}

static bool is_finished(const struct world *world, int queue)
{
    FOR_EACH_TIMER_OF(queue, each)
    if (world->timers[each].started && world->timers[each].deadline.most != DELAYQ_NEVER)
        return false;
    return world->closed[queue];
}

static bool is_flushed(const struct world *world, int queue, int64_t deadline)
{
    FOR_EACH_TIMER_OF(queue, each)
    if (world->timers[each].runner != NOBODY)
        return false;
    return head_of(world, queue) > earlier(deadline, DELAYQ_NEVER - 1);
}

static void begin_run(struct world world, int thread, int number)
{
    struct timer *timer = &world.timers[number];
    timer->runner = thread;
    timer->started = false;
    timer->repeats = timer->period > 0;
    answer(&world, thread, number);
}

static void serve(struct world *world, int thread, int queue)
{
    FOR_EACH_TIMER_OF(queue, each)
    if (may_be_head(world, each) && world->timers[each].deadline.least <= kernel.monotonic)
        begin_run(*world, thread, each);
    if (is_finished(world, queue))
        answer(world, thread, -ESHUTDOWN);
    if (requests[thread].verb == DISPATCH)
        answer(world, thread, NONE_DUE);
}

static void peek(struct world *world, int thread, int queue)
{
    bool any = false;
    FOR_EACH_TIMER_OF(queue, each)
    if (may_be_head(world, each)) {
        any = true;
        world->calls[thread].deadline = world->timers[each].deadline;
        answer(world, thread, each);
    }
    if (!any)
        answer(world, thread, -ENOENT);
}

static void clear(struct world *world, int thread, int queue)
{
    int count = 0;
    FOR_EACH_TIMER_OF(queue, each)
    {
        count += is_pending(&world->timers[each]);
        stop(&world->timers[each]);
    }
    answer(world, thread, count);
}

static void take_effect(struct world *world, int thread)
{
    int queue = queue_of[requests[thread].timer];
    switch (requests[thread].verb) {
    case START:
    case START_IN:
    case MOVE:
        call_start(world, thread);
        break;
    case RUN:
    case DISPATCH:
        serve(world, thread, queue);
        break;
    case PEEK:
        peek(world, thread, queue);
        break;
    case FLUSH_TO:
        if (is_flushed(world, queue, requests[thread].time))
            answer(world, thread, 0);
        break;
    case CLOSE_QUEUE:
        for (int other = 0; other < ACTORS && !world->closed[queue]; other++)
            world->calls[other].before_close |=
                world->calls[other].phase == ASKING && is_starting(other);
        world->closed[queue] = true;
        answer(world, thread, 0);
        break;
    case DESTROY_QUEUE:
        FOR_EACH_TIMER_OF(queue, each)
        world->timers[each] =
            (struct timer){.runner = world->timers[each].runner, .closed = true, .orphaned = true};
        world->closed[queue] = true;
        answer(world, thread, 0);
        break;
    case CLEAR_QUEUE:
    case CLEAR_IN_ORDER:
        clear(world, thread, queue);
        break;
    default:
        call_on_timer(world, thread);
    }
}

/* All the worlds */

/* Adds the worlds in which this thread's call is the next to go a step further. */
static void go_further(struct world world, int thread)
{
    struct progress *call = &world.calls[thread];
    if (call->phase == RETURNING) {
        end_run(&world, thread);
    } else if (call->phase == ASKING) {
        take_effect(&world, thread);
    } else if (call->phase == WOKEN) {
        stop_and_wait(&world, thread, call->result);
    } else {
        call->phase = WOKEN;
        add_world(&world);
    }
}

static bool can_go_further(int phase)
{
    return phase == WAITING_FOR_RUN ? tally.spurious_wakeups > 0
                                    : phase != IDLE && phase != ANSWERED;
}

/* What follows the answer to `last`, unless that is NOBODY, can be worked out later. */
static void add_every_order(int last)
{
    for (int i = 0; i < world_count; i++)
        for (int thread = 0;
             thread < ACTORS && (last == NOBODY || worlds[i].calls[last].phase != ANSWERED);
             thread++)
            if (can_go_further(worlds[i].calls[thread].phase))
                go_further(worlds[i], thread);
}

static void begin(int thread, struct request request, enum phase phase)
{
    requests[thread] = request;
    asked_at[thread] = kernel.monotonic;
    for (int i = 0; i < world_count; i++)
        worlds[i].calls[thread].phase = (int16_t)phase;
}

void note_request(int thread, struct request request)
{
    begin(thread, request, ASKING);
    meets_other_period[thread] = false;
    for (int other = 0; other < ACTORS && is_starting(thread); other++)
        if (is_starting(other) && requests[other].timer == request.timer &&
            requests[other].period != request.period)
            meets_other_period[thread] = meets_other_period[other] = true;
}

void note_return(int thread, struct request request, int timer)
{
    request.timer = timer;
    begin(thread, request, RETURNING);
}

static const char *why_impossible(enum verb verb, int result)
{
    if (verb == RUN || verb == DISPATCH)
        return result < 0 ? "a runner was stopped too soon"
                          : "a timer runs early, out of order, twice at once, or when not started";
    if (verb == STOP_WAIT || verb == CLOSE_TIMER || verb == FREE || verb == FLUSH_TO)
        return "a wait has ended too soon, or with a wrong result";
    return "no order of the calls gives this result";
}

void note_answer(int thread, int result, int64_t deadline)
{
    add_every_order(thread);
    int count = world_count;
    world_count = 0;
    for (int i = 0; i < count; i++) {
        struct progress call = worlds[i].calls[thread];
        worlds[i].calls[thread] = (struct progress){0};
        if (call.phase == ANSWERED && call.result == result && call.deadline.least <= deadline &&
            deadline <= call.deadline.most && (!call.acts_twice || meets_other_period[thread]))
            add_world(&worlds[i]);
    }
    REQUIRE(world_count > 0, why_impossible(requests[thread].verb, result));
    requests[thread].verb = NOTHING;
}

/* At rest */

/* When a thread that is free to run the queue's timers will next look. -1 if there is none. */
static int64_t next_look(const struct world *world, int queue)
{
    int64_t first = -1;
    for (int thread = 0; thread < ACTORS; thread++) {
        int64_t look = -1;
        if (thread_awaits_descriptor(thread))
            look = virtual_timer_end();
        else if (world->calls[thread].phase == ASKING && requests[thread].verb == RUN)
            look = thread_wakes_at(thread);
        if (look >= 0 && queue_of[requests[thread].timer] == queue)
            first = first < 0 ? look : earlier(first, look);
    }
    return first;
}

/* A postponement wakes nobody, so a flush need not learn of it before its own deadline. */
static bool flush_may_sleep(const struct world *world, int queue, int64_t deadline)
{
    bool is_to_come = on_grid(deadline, slack) > kernel.monotonic;
    FOR_EACH_TIMER_OF(queue, each)
    {
        const struct timer *timer = &world->timers[each];
        if (is_pending(timer) &&
            (is_to_come ? timer->first_deadline : timer->deadline.least) <= deadline)
            return true;
    }
    return !is_flushed(world, queue, deadline);
}

static bool may_sleep(const struct world *world, int thread)
{
    int phase = world->calls[thread].phase;
    struct request request = requests[thread];
    if (phase == ASKING && request.verb == FLUSH_TO)
        return flush_may_sleep(world, queue_of[request.timer], request.time);
    return phase == IDLE || phase == WAITING_FOR_RUN || (phase == ASKING && request.verb == RUN);
}

static bool is_at_rest(const struct world *world)
{
    for (int thread = 0; thread < ACTORS; thread++)
        if (!may_sleep(world, thread))
            return false;
    for (int queue = 0; queue < QUEUES; queue++)
        if (next_look(world, queue) >
            (is_finished(world, queue) ? 0 : on_grid(head_of(world, queue), slack)))
            return false;
    return true;
}

void check_worlds_at_rest(void)
{
    add_every_order(NOBODY);
    int count = world_count;
    world_count = 0;
    for (int i = 0; i < count; i++)
        if (is_at_rest(&worlds[i]))
            worlds[world_count++] = worlds[i];
    REQUIRE(world_count > 0, "a wake-up is lost, or will come late");
}
