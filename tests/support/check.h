/* What every cmocka program shares: a queue for each test, and short ways to ask about it. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "random.h"

#include <cmocka.h>
#include <delayq.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof(*(array))))
/* How long a test waits for what should happen at once. Mutants are given less. */
#ifndef PATIENCE_SECONDS
#define PATIENCE_SECONDS 20
#endif
#define PATIENCE DELAYQ_SEC(PATIENCE_SECONDS)

#define assert_equal(a, b) assert_int_equal((int64_t)(a), (int64_t)(b))
#define assert_ok(result) assert_equal(result, 0)

#define ADD_TEST(name, label, its_variant)                                                         \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##label(void)                                     \
    {                                                                                              \
        add_test(#label, name, its_variant);                                                       \
    }
/* Defines a test, and adds it to the program's list. */
#define TEST(name) ADD_TEST(name, name, 0) static void name(void)
/* Adds a run of a test, as NAME_SUFFIX, in which `variant` is `number`. */
#define TEST_VARIANT(name, suffix, number) ADD_TEST(name, name##_##suffix, number)
/* Defines a test that runs as variants 1 and 2. */
#define TEST_TWICE(name, first, second)                                                            \
    TEST_VARIANT(name, first, 1) TEST_VARIANT(name, second, 2) static void name(void)

void add_test(const char *name, void (*test)(void), int its_variant);
extern int variant;
/* Ends the test, which is reported as skipped. */
void skip_because(const char *reason);

/* Each test starts with a new queue on the manual clock. */
extern delayq *queue;
void remake_queue(struct delayq_options options);
#define REMAKE(...) remake_queue((struct delayq_options){.reserved = {0}, __VA_ARGS__})
#define REMAKE_MANUAL(...) REMAKE(.clock = DELAYQ_CLOCK_MANUAL, __VA_ARGS__)

/* Items carry small numbers as their data. */
void *data_of(int number);
int number_of(const struct delayq_item *item);
void ignore_item(const struct delayq_item *item, void *arg);
delayq_id offer_at(int64_t deadline, int number);
/* What delayq_get returns. */
int state_of(delayq_id id);
/* That of a pending item. */
int64_t deadline_of(delayq_id id);
void advance(int64_t elapsed);
/* The number of the next due item, 0 if there is none, or an error. */
int poll_one(void);
struct delayq_stats stats(void);

/* Polls until nothing is due, and expects exactly these numbers. */
#define assert_delivers(...)                                                                       \
    do {                                                                                           \
        const int expected[] = {__VA_ARGS__};                                                      \
        for (int nth = 0; nth < COUNT_OF(expected); nth++)                                         \
            assert_equal(poll_one(), expected[nth]);                                               \
        assert_true(poll_one() <= 0);                                                              \
    } while (0)

int64_t monotonic(void);
void sleep_for(int64_t span);
bool is_readable(int fd, int64_t within);
/* Waits for another thread to make a condition true. */
#define AWAIT(condition)                                                                           \
    for (int64_t give_up = monotonic() + PATIENCE; !(condition); sleep_for(DELAYQ_US(100)))        \
    assert_true(monotonic() < give_up)
void await_waiters(int count);
pthread_t start_thread(void *(*run)(void *), void *arg);
void *join_thread(pthread_t thread);
/* Call it just before a cancellation, as AddressSanitizer does not see which frames that unwinds.
 */
void forget_stack_frames(void);
/* For a child of fork that will end without exit, and so without writing its coverage. */
void save_coverage(void);
/* A taker on its own thread. Once joined it has `result` and `item`, got at the time `when`. */
struct taker {
    int64_t timeout; /* 0 stands for DELAYQ_NEVER. */
    struct delayq_token *token;
    pthread_t thread;
    struct delayq_item item;
    int64_t when;
    int result;
    atomic_bool done;
};
/* Returns once it is blocked or done. */
void start_taker(struct taker *taker);
/* The item's number, or the error. */
int join_taker(struct taker *taker);

/* How many times over to run the seeded tests: $DELAYQ_EFFORT, or 1. */
int effort(void);

#endif
