/* The main function of every cmocka program, and the helpers of check.h. */
#include "check.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MOST_TESTS 128

struct test {
    void (*run)(void);
    int variant;
};

static struct test tests[MOST_TESTS];
static struct CMUnitTest units[MOST_TESTS];
static size_t test_count;

int variant;
delayq *queue;

static void run_with_queue(void **state)
{
    const struct test *test = *state;
    /* After a failure, threads may still be using the last queue, so it is not destroyed here. */
    queue = NULL;
    REMAKE_MANUAL();
    variant = test->variant;
    test->run();
    delayq_destroy(queue);
}

void add_test(const char *name, void (*test)(void), int its_variant)
{
    if (test_count == MOST_TESTS)
        abort();
    tests[test_count] = (struct test){test, its_variant};
    units[test_count] = (struct CMUnitTest){
        .name = name, .test_func = run_with_queue, .initial_state = &tests[test_count]};
    test_count++;
}

void skip_because(const char *reason)
{
    print_message("Skipped: %s\n", reason);
    delayq_destroy(queue);
    skip();
}

/* An argument picks tests by name, with * and ? as wildcards. */
int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGPIPE, SIG_IGN);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return _cmocka_run_group_tests(argv[0], units, test_count, NULL, NULL) != 0;
}

void remake_queue(struct delayq_options options)
{
    delayq_destroy(queue);
    assert_ok(delayq_create(&queue, &options));
}

void *data_of(int number)
{
    return (void *)(intptr_t)number;
}

int number_of(const struct delayq_item *item)
{
    return (int)(intptr_t)item->data;
}

void ignore_item(const struct delayq_item *item, void *arg)
{
    (void)item;
    (void)arg;
}

delayq_id offer_at(int64_t deadline, int number)
{
    delayq_id id = 0;
    assert_ok(delayq_offer_at(queue, deadline, data_of(number), &id));
    return id;
}

int state_of(delayq_id id)
{
    return delayq_get(queue, id, &(struct delayq_item){0});
}

int64_t deadline_of(delayq_id id)
{
    struct delayq_item item;
    assert_ok(delayq_get(queue, id, &item));
    return item.deadline;
}

void advance(int64_t elapsed)
{
    assert_ok(delayq_advance(queue, elapsed));
}

int poll_one(void)
{
    struct delayq_item item;
    int count = delayq_poll(queue, &item, 1);
    return count == 1 ? number_of(&item) : count;
}

struct delayq_stats stats(void)
{
    struct delayq_stats found;
    delayq_get_stats(queue, &found);
    return found;
}

int64_t monotonic(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return DELAYQ_SEC(now.tv_sec) + now.tv_nsec;
}

void sleep_for(int64_t span)
{
    struct timespec left = {(time_t)(span / DELAYQ_SEC(1)), (long)(span % DELAYQ_SEC(1))};
    while (nanosleep(&left, &left) < 0)
        continue;
}

bool is_readable(int fd, int64_t within)
{
    struct pollfd watch = {.fd = fd, .events = POLLIN};
    int count;
    do
        count = poll(&watch, 1, (int)(within / DELAYQ_MS(1)));
    while (count < 0 && errno == EINTR);
    return count == 1;
}

void await_waiters(int count)
{
    AWAIT(stats().waiting == (uint64_t)count);
}

pthread_t start_thread(void *(*run)(void *), void *arg)
{
    pthread_t thread;
    assert_ok(pthread_create(&thread, NULL, run, arg));
    return thread;
}

void *join_thread(pthread_t thread)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += PATIENCE / DELAYQ_SEC(1);
    void *result = NULL;
    assert_ok(pthread_timedjoin_np(thread, &result, &end));
    return result;
}

static void *take_one(void *arg)
{
    struct taker *taker = arg;
    int64_t timeout = taker->timeout ? taker->timeout : DELAYQ_NEVER;
    taker->result = delayq_take_many(queue, &taker->item, 1, timeout, taker->token);
    taker->when = delayq_now(queue);
    taker->done = true;
    return NULL;
}

void start_taker(struct taker *taker)
{
    uint64_t before = stats().waiting;
    taker->thread = start_thread(take_one, taker);
    AWAIT(stats().waiting != before || taker->done);
}

int join_taker(struct taker *taker)
{
    join_thread(taker->thread);
    return taker->result == 1 ? number_of(&taker->item) : taker->result;
}

int effort(void)
{
    const char *text = getenv("DELAYQ_EFFORT");
    return text ? (int)strtol(text, NULL, 10) : 1;
}

__attribute__((weak)) void __asan_handle_no_return(void);

__attribute__((weak)) void __gcov_dump(void);

void save_coverage(void)
{
    if (__gcov_dump)
        __gcov_dump();
}

void forget_stack_frames(void)
{
    if (__asan_handle_no_return)
        __asan_handle_no_return();
}
