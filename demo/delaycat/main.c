/*
 * delaycat: prints each line when it is due. This file joins input to output, by each backend.
 *
 * A read waits until the lines that were due at the one before it are printed, so due lines cannot
 * pile up. Waiting until none is due would never let a read in during a dense schedule.
 * A log is in order already, so its next read waits until all of the last one is printed.
 */
#include "input.h"
#include "options.h"
#include "output.h"
#include "report.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BATCH 64

static struct options options;
static struct input input;
static struct replay replay;
static struct output output = {.mutex = PTHREAD_MUTEX_INITIALIZER,
                               .flushed = PTHREAD_COND_INITIALIZER};
static delayq *queue;
static delayq_loop *loop;
static atomic_size_t turns;
static bool paused; /* The input has more, but the loop is not watching it. */

static void check(int result, const char *what)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s: %s", what, strerror(-result));
}

/* Needs the output's mutex. */
static void report_if_asked(void)
{
    if (!options.stats)
        return;
    struct delayq_stats stats;
    delayq_get_stats(queue, &stats);
    report(backend_names[loop ? (int)delayq_loop_backend(loop) : BACKEND_TAKE],
           loop ? turns : stats.wakeups, stats.rearms, output.lateness);
}

static void *await_interrupt(void *signals)
{
    int number;
    sigwait(signals, &number);
    /* The mutex freezes the count, but a full pipe can keep a writer holding it for ever. */
    struct timespec patience;
    clock_gettime(CLOCK_REALTIME, &patience);
    patience.tv_sec++;
    if (pthread_mutex_timedlock(&output.mutex, &patience) == 0)
        report_if_asked();
    size_t printed = output.printed;
    size_t pending = input.accepted - printed;
    warnx("interrupted with %zu line%s pending", pending, pending == 1 ? "" : "s");
    /* Die of the signal, so that a calling script stops too. */
    signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, signals, NULL);
    raise(number);
    return NULL;
}

/* A signal that was ignored or blocked at the start stays so, as after `delaycat &` in a script. */
static void add_if_fatal(sigset_t *signals, int number)
{
    struct sigaction action;
    sigset_t blocked;
    sigaction(number, NULL, &action);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (action.sa_handler != SIG_IGN && !sigismember(&blocked, number))
        sigaddset(signals, number);
}

static void catch_interrupts(void)
{
    static sigset_t signals;
    sigemptyset(&signals);
    add_if_fatal(&signals, SIGINT);
    add_if_fatal(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    pthread_t thread;
    check(-pthread_create(&thread, NULL, await_interrupt, &signals), "cannot start a thread");
    pthread_detach(thread);
}

static void *work(void *unused)
{
    struct delayq_item items[BATCH];
    int count;
    while ((count = delayq_take_many(queue, items, BATCH, DELAYQ_NEVER, NULL)) > 0) {
        output_add(&output, items, (size_t)count);
        output_flush(&output);
    }
    return unused;
}

static void run_workers(void)
{
    pthread_t threads[MOST_WORKERS];
    int count = options.workers;
    for (int i = 0; i < count; i++)
        check(-pthread_create(&threads[i], NULL, work, NULL), "cannot start a worker");
    do {
        /* The input may have been left non-blocking by whoever shares it. */
        poll(&(struct pollfd){.fd = input.fd, .events = POLLIN}, 1, -1);
        output_await(&output, input.read_after);
    } while (input_read(&input));
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void on_input(int fd, uint32_t events, void *arg)
{
    (void)events;
    paused = output_is_behind(&output, input.read_after);
    if (paused || !input_read(arg))
        check(delayq_loop_unwatch(loop, fd), input.name);
}

static void on_due(const struct delayq_item *item, void *arg)
{
    output_add(arg, item, 1);
}

static void watch_input(void)
{
    check(delayq_loop_watch(loop, input.fd, POLLIN, on_input, &input), input.name);
    paused = false;
}

static void run_loop(void)
{
    watch_input();
    int result;
    while ((result = delayq_loop_step(loop, DELAYQ_NEVER)) != -ESHUTDOWN) {
        check(result, "event loop");
        turns++;
        output_flush(&output);
        if (paused && !output_is_behind(&output, input.read_after))
            watch_input();
    }
}

/* Or the next descriptor would take a closed stream's number. Using these still gives EBADF. */
static void reserve_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH) < 0)
            err(EXIT_FAILURE, "descriptor %d is closed", fd);
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    options = parse_options(argc, argv);
    input_open(&input, options.path);
    check(delayq_create(&queue, NULL), "cannot make the queue");
    input.queue = output.queue = queue;
    input.speed = options.speed;
    input.origin_fixed = options.from_start && !input.regular;
    replay.format = options.format;
    input.replay = options.replay ? &replay : NULL;
    if (options.stats)
        output.lateness = or_exit(calloc(1, sizeof(*output.lateness)));
    if (options.backend != BACKEND_TAKE) {
        enum delayq_backend backend = (enum delayq_backend)options.backend;
        int error = delayq_loop_create(&loop, queue, backend, on_due, &output);
        if (error < 0)
            errx(EXIT_FAILURE, "backend %s is not available: %s", backend_names[options.backend],
                 strerror(-error));
    }
    catch_interrupts();

    input.origin = delayq_now(queue);
    if (loop)
        run_loop();
    else
        run_workers();

    /* Never unlocked, which keeps a late interrupt away from what is freed below. */
    pthread_mutex_lock(&output.mutex);
    report_if_asked();
    delayq_loop_destroy(loop);
    delayq_destroy(queue);
    input_close(&input);
    output_close(&output);
    return input.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
