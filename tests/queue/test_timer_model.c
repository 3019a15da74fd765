/* Random calls on timers, from inside their functions too, must agree with a plain list. */
#include "timers/timers.h"

#include <string.h>

#define TIMER_COUNT 40

static struct model {
    struct delayq_timer timer;
    bool open;
    bool running;
    bool started; /* By a start, or by a period once the run has ended. */
    bool repeats; /* It is running, and nothing has stopped or started it since. */
    int64_t deadline;
    int64_t period;
} models[TIMER_COUNT];

static uint64_t seed;
static int64_t now;
static bool closed;
static int depth;
static int calls_left;
static uint64_t runs_seen;

static bool one_in(uint32_t odds)
{
    return random_below(&seed, odds) == 0;
}

static bool will_run(const struct model *model)
{
    return model->started || (model->repeats && !closed);
}

static int64_t next_of(const struct model *model)
{
    if (!will_run(model))
        return DELAYQ_NEVER;
    int64_t next = model->deadline;
    while (!model->started && next <= now)
        next += model->period;
    return next;
}

static int bits_of(const struct model *model)
{
    if (!model->open)
        return -ESHUTDOWN;
    return (will_run(model) ? STARTED : 0) | (model->running ? RUNNING : 0);
}

static bool is_pending(const struct model *model)
{
    return model->started && !model->running;
}

static int64_t earliest(void)
{
    int64_t first = DELAYQ_NEVER;
    for (const struct model *each = models; each < models + TIMER_COUNT; each++)
        if (is_pending(each) && each->deadline < first)
            first = each->deadline;
    return first;
}

static void stop(struct model *model)
{
    model->started = model->repeats = false;
}

static void random_call(struct model *model);

static struct model *any_model(void)
{
    return &models[random_below(&seed, TIMER_COUNT)];
}

static void run(struct delayq_timer *timer, void *arg)
{
    struct model *model = arg;
    assert_ptr_equal(timer, &model->timer);
    assert_true(is_pending(model) && model->deadline <= now);
    assert_equal(model->deadline, earliest());
    runs_seen++;
    model->started = false;
    model->running = true;
    model->repeats = model->period > 0;
    depth++;
    while (calls_left > 0 && !one_in(3))
        random_call(one_in(2) ? model : any_model());
    depth--;
    bool again = will_run(model);
    model->deadline = next_of(model);
    model->started = again;
    model->running = model->repeats = false;
}

static void start(struct model *model)
{
    int64_t deadline = now - 5 + random_below(&seed, 60);
    int64_t period = one_in(4) ? random_below(&seed, one_in(2) ? 1 : 30) : model->period;
    if (model->started && model->deadline < DELAYQ_NEVER && one_in(2))
        deadline = model->deadline + random_below(&seed, 20);
    if (one_in(30))
        deadline = DELAYQ_NEVER;
    int result = one_in(2) ? delayq_timer_start(&model->timer, deadline - now, period)
                           : delayq_timer_start_at(&model->timer, deadline, period);
    assert_equal(result, closed ? -ESHUTDOWN : bits_of(model));
    if (result < 0)
        return;
    model->started = true;
    model->repeats = false;
    model->deadline = deadline;
    model->period = period;
}

static void close_or_open(struct model *model)
{
    if (model->open) {
        assert_equal(delayq_timer_close(&model->timer), bits_of(model));
        stop(model);
        model->open = false;
    } else if (!model->running) {
        memset(&model->timer, 0x55, sizeof(model->timer));
        assert_ok(delayq_timer_init(&model->timer, queue, run, model));
        model->open = true;
    }
}

static void check_item(const struct delayq_item *item, void *count)
{
    const struct model *model = item->data;
    assert_true(is_pending(model));
    assert_equal(item->deadline, model->deadline);
    ++*(size_t *)count;
}

static void check_cleared(const struct delayq_item *item, void *count)
{
    check_item(item, count);
    assert_equal(item->deadline, earliest());
    stop(item->data);
}

static size_t count_pending(void)
{
    size_t count = 0;
    for (int i = 0; i < TIMER_COUNT; i++)
        count += is_pending(&models[i]);
    return count;
}

static void look(void)
{
    size_t count = 0;
    delayq_foreach(queue, check_item, &count);
    assert_equal(count, count_pending());
    struct delayq_item head;
    assert_equal(delayq_peek(queue, &head), count > 0 ? 0 : -ENOENT);
    if (count > 0)
        assert_equal(head.deadline, earliest());
    struct delayq_stats found = stats();
    assert_equal(found.pending, count);
    assert_equal(found.held, depth);
    assert_equal(found.delivered, runs_seen);
}

static void clear(void)
{
    size_t expected = count_pending();
    size_t count = 0;
    assert_equal(delayq_clear(queue, one_in(2) ? check_cleared : NULL, &count), expected);
    for (int i = 0; i < TIMER_COUNT; i++)
        stop(&models[i]);
}

static void pass_time(void)
{
    int64_t elapsed = random_below(&seed, 8);
    advance(elapsed);
    now += elapsed;
}

/* Nothing that is due is left behind. */
static void serve_all(void)
{
    if (variant == BY_RUN_TIMERS) {
        int result = delayq_run_timers(queue, NULL);
        assert_equal(result, closed && earliest() == DELAYQ_NEVER ? 0 : -EDEADLK);
    } else {
        if (earliest() <= now)
            assert_true(is_readable(delayq_fd(queue), PATIENCE));
        serve();
    }
    assert_true(earliest() > now);
}

static void random_call(struct model *model)
{
    calls_left--;
    uint32_t kind = random_below(&seed, 100);
    if (kind < 50) {
        start(model);
    } else if (kind < 60) {
        int (*call)(struct delayq_timer *) = one_in(2) ? delayq_timer_stop : delayq_timer_stop_wait;
        assert_equal(call(&model->timer), bits_of(model));
        stop(model);
    } else if (kind < 70 && (!model->open || one_in(4))) {
        close_or_open(model);
    } else if (kind < 80) {
        int64_t next = 0;
        assert_equal(delayq_timer_get(&model->timer, &next), bits_of(model));
        assert_equal(next, next_of(model));
    } else if (kind < 90) {
        pass_time();
    } else if (kind < 92) {
        look();
    } else if (kind == 92 && one_in(10)) {
        clear();
    } else if (kind == 93 && calls_left < 100) {
        delayq_close(queue);
        closed = true;
    } else if (kind == 94 && depth < 3) {
        delayq_dispatch(queue, 1 + random_below(&seed, 3), NULL, NULL);
    } else if (depth == 0) {
        serve_all();
    }
}

TEST_SERVERS(random_calls_agree_with_a_list)
{
    bool by_loop = variant <= BY_EPOLL;
    for (int round = 0; round < (by_loop ? 3 : 30) * effort(); round++) {
        seed = (uint64_t)round * 4 + (uint64_t)variant;
        /* Only then does delayq_run_timers return once nothing is due. */
        TIMERS(.flags = variant == BY_RUN_TIMERS || one_in(3) ? DELAYQ_SINGLE_THREAD : 0);
        memset(models, 0, sizeof(models));
        now = 0;
        runs_seen = 0;
        closed = false;
        for (int i = 0; i < TIMER_COUNT; i++)
            close_or_open(&models[i]);
        for (calls_left = 4000; calls_left > 0;)
            random_call(any_model());
        look();
        assert_true(runs_seen > 100);
        for (int i = 0; i < TIMER_COUNT; i++)
            delayq_timer_close(&models[i].timer);
    }
}
