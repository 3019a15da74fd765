/* The helpers of timers.h. */
#include "timers.h"

#include <string.h>

struct delayq_timer timers[4];
void (*on_run)(struct delayq_timer *timer);
atomic_int runs;
static char letters[64];

void note_run(struct delayq_timer *timer, void *arg)
{
    assert_ptr_equal(arg, data_of((int)(timer - timers)));
    int nth = runs++;
    if (nth < COUNT_OF(letters) - 1)
        letters[nth] = (char)('A' + (timer - timers));
    if (on_run)
        on_run(timer);
}

const char *take_runs(void)
{
    static char taken[sizeof(letters)];
    memcpy(taken, letters, sizeof(letters));
    memset(letters, 0, sizeof(letters));
    runs = 0;
    return taken;
}

void remake_bare_queue(struct delayq_options options)
{
    for (int i = 0; i < COUNT_OF(timers); i++)
        delayq_timer_close(&timers[i]);
    delayq_destroy(queue);
    assert_ok(delayq_create_timers(&queue, &options));
    on_run = NULL;
    take_runs();
}

void remake_timers(struct delayq_options options)
{
    remake_bare_queue(options);
    for (int i = 0; i < COUNT_OF(timers); i++)
        assert_ok(delayq_timer_init(&timers[i], queue, note_run, data_of(i)));
}

int64_t next_run(struct delayq_timer *timer)
{
    int64_t deadline = 0;
    delayq_timer_get(timer, &deadline);
    return deadline;
}

static void *interrupt_once_flushed(void *token)
{
    delayq_flush(queue, delayq_now(queue), PATIENCE, NULL);
    delayq_interrupt(queue, token);
    return NULL;
}

static void serve_by_run_timers(void)
{
    struct delayq_token token = {0};
    pthread_t thread = start_thread(interrupt_once_flushed, &token);
    int result = delayq_run_timers(queue, &token);
    join_thread(thread);
    assert_true(result == 0 || result == -EDEADLK);
}

void serve(void)
{
    if (variant == BY_RUN_TIMERS) {
        serve_by_run_timers();
        return;
    }
    delayq_loop *loop =
        variant == BY_IO_URING || variant == BY_EPOLL ? make_loop(NULL, NULL) : NULL;
    int64_t give_up = monotonic() + PATIENCE;
    int result;
    do {
        assert_true(monotonic() < give_up);
        result = loop ? delayq_loop_step(loop, 0) : delayq_dispatch(queue, SIZE_MAX, NULL, NULL);
    } while (result >= 0 && queue && delayq_timeout_ms(queue) == 0);
    delayq_loop_destroy(loop);
    assert_true(result >= 0 || result == -ESHUTDOWN);
}

static void *run(void *arg)
{
    struct runner *runner = arg;
    runner->result = delayq_run_timers(runner->queue, &runner->token);
    return NULL;
}

void start_runner(struct runner *runner)
{
    runner->queue = runner->queue ? runner->queue : queue;
    runner->thread = start_thread(run, runner);
}

void join_runner(struct runner *runner)
{
    join_thread(runner->thread);
    assert_ok(runner->result);
}

void stop_runner(struct runner *runner)
{
    delayq_interrupt(runner->queue, &runner->token);
    join_runner(runner);
}
