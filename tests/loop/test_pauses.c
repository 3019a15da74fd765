/* A reply that arrives in time beats its timeout, wherever in a turn the thread is held up. */
#include "waits.h"

#include <delayq/timer.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define TIMEOUT DELAYQ_SEC(1)

static delayq_loop *loop;
static int replies;
static int requests;
static delayq_id timeout;
static int timeouts;
static bool has_woken;

/* Each runs once. */
static void (*before_wait)(void);
static void (*after_wait)(void);
static void (*before_poll)(void);

static void run_once(void (**action)(void))
{
    void (*run)(void) = *action;
    *action = NULL;
    if (run)
        run();
}

static long on_wait(const struct wait *wait)
{
    run_once(&before_wait);
    long result = wait->call(wait);
    has_woken = result >= 0;
    return result;
}

/* The loop locks the queue for its turn once it has finished looking at the descriptors. */
int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    if (has_woken) {
        has_woken = false;
        run_once(&after_wait);
    }
    return __real_pthread_mutex_trylock(mutex);
}

int __real_poll(struct pollfd *fds, nfds_t count, int milliseconds);
int __wrap_poll(struct pollfd *fds, nfds_t count, int milliseconds)
{
    run_once(&before_poll);
    return __real_poll(fds, count, milliseconds);
}

static void on_due(const struct delayq_item *item, void *arg)
{
    (void)arg;
    timeouts += item->id == timeout;
}

static void read_reply(int fd, uint32_t events, void *arg)
{
    (void)events, (void)arg;
    assert_ok(eventfd_read(fd, &(eventfd_t){0}));
    delayq_remove(queue, timeout, NULL);
}

static void read_request(int fd, uint32_t events, void *then)
{
    (void)events;
    assert_ok(eventfd_read(fd, &(eventfd_t){0}));
    run_once(then);
}

static void (*on_request)(void);

static void start(void)
{
    before_wait = after_wait = before_poll = on_request = NULL;
    timeouts = 0;
    loop = make_loop(on_due, NULL);
    replies = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    requests = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    assert_ok(delayq_loop_watch(loop, replies, POLLIN, read_reply, NULL));
    assert_ok(delayq_loop_watch(loop, requests, POLLIN, read_request, &on_request));
    assert_equal(delayq_loop_step(loop, 0), 0);
}

static void finish(void)
{
    delayq_loop_destroy(loop);
    close(replies);
    close(requests);
}

static void set_timeout(void)
{
    assert_ok(delayq_offer(queue, TIMEOUT, NULL, &timeout));
}

static void send_request(void)
{
    assert_ok(eventfd_write(requests, 1));
}

static void offer_one_now(void)
{
    assert_ok(delayq_offer(queue, 0, NULL, NULL));
}

/* The reply arrives in time, and then its timeout falls due. */
static void be_held_up(void)
{
    assert_ok(eventfd_write(replies, 1));
    advance(TIMEOUT);
}

static void expect_the_reply_and_no_timeout(void)
{
    AWAIT(delayq_loop_step(loop, DELAYQ_MS(100)) >= 0 && delayq_size(queue) == 0);
    assert_true(!before_wait && !after_wait && !before_poll && !on_request);
    assert_equal(timeouts, 0);
    finish();
}

TEST_BACKENDS(after_a_wait_that_another_descriptor_ended)
{
    start();
    set_timeout();
    before_wait = send_request;
    after_wait = be_held_up;
    expect_the_reply_and_no_timeout();
}

TEST_BACKENDS(after_a_wait_that_the_timer_ended)
{
    start();
    set_timeout();
    before_wait = offer_one_now;
    after_wait = be_held_up;
    expect_the_reply_and_no_timeout();
}

static void lose_the_item_and_be_held_up(void)
{
    assert_equal(delayq_poll(queue, &(struct delayq_item){0}, 1), 1);
    be_held_up();
}

/* The timer that the wait found is then set anew, for the timeout, and fires again. */
TEST_BACKENDS(after_a_wait_for_an_item_that_another_consumer_gets)
{
    start();
    set_timeout();
    before_wait = offer_one_now;
    after_wait = lose_the_item_and_be_held_up;
    expect_the_reply_and_no_timeout();
}

static void set_timeout_and_be_held_up(void)
{
    set_timeout();
    be_held_up();
}

TEST_BACKENDS(in_the_watch_that_has_just_set_the_timeout)
{
    start();
    on_request = set_timeout_and_be_held_up;
    send_request();
    assert_equal(step_for(loop, PATIENCE), 1);
    expect_the_reply_and_no_timeout();
}

static void be_held_up_until_the_timer_fires(void)
{
    be_held_up();
    AWAIT(is_readable(delayq_fd(queue), 0));
}

/* The timer is a candidate from the last turn, and fires just before it is asked about. */
TEST(on_io_uring_between_reading_the_ring_and_the_poll)
{
    variant = DELAYQ_BACKEND_URING;
    start();
    before_wait = offer_one_now;
    assert_equal(step_for(loop, PATIENCE), 1);
    set_timeout();
    before_poll = be_held_up_until_the_timer_fires;
    expect_the_reply_and_no_timeout();
}

static struct delayq_timer timer;

static void count_timeout(struct delayq_timer *fired, void *arg)
{
    (void)fired, (void)arg;
    timeouts++;
}

static void stop_the_timer(int fd, uint32_t events, void *arg)
{
    (void)events, (void)arg;
    assert_ok(eventfd_read(fd, &(eventfd_t){0}));
    assert_true(delayq_timer_close(&timer) >= 0);
}

TEST_BACKENDS(after_a_wait_on_a_queue_of_timers)
{
    start();
    delayq_loop_destroy(loop);
    delayq_destroy(queue);
    assert_ok(delayq_create_timers(&queue, &(struct delayq_options){.clock = DELAYQ_CLOCK_MANUAL}));
    loop = make_loop(NULL, NULL);
    assert_ok(delayq_loop_watch(loop, replies, POLLIN, stop_the_timer, NULL));
    assert_ok(delayq_loop_watch(loop, requests, POLLIN, read_request, &on_request));
    assert_ok(delayq_timer_init(&timer, queue, count_timeout, NULL));
    assert_true(delayq_timer_start(&timer, TIMEOUT, 0) >= 0);
    before_wait = send_request;
    after_wait = be_held_up;
    expect_the_reply_and_no_timeout();
}

/* What that care must not cost: a second turn. */

static void expect_one_turn_for_each_item(void (*prepare)(void))
{
    REMAKE();
    start();
    uint64_t rearms = stats().rearms;
    for (int i = 0; i < 20; i++) {
        prepare();
        assert_equal(step_for(loop, PATIENCE), 1);
    }
    /* The offer re-arms the timer, and so does each turn. On a ring, a slow thread may need two. */
    assert_in_range(stats().rearms - rearms, 2 * 20, 3 * 20 - 1);
    finish();
}

static void offer_one_soon(void)
{
    assert_ok(delayq_offer(queue, DELAYQ_MS(2), NULL, NULL));
}

TEST_BACKENDS(an_item_that_ends_a_wait_needs_one_turn)
{
    expect_one_turn_for_each_item(offer_one_soon);
}

static void offer_during_the_wait(void)
{
    before_wait = offer_one_now;
}

TEST_BACKENDS(an_item_that_is_offered_during_a_wait_needs_one_turn)
{
    expect_one_turn_for_each_item(offer_during_the_wait);
}

static void be_a_little_late(void)
{
    advance(10);
}

TEST_BACKENDS(with_slack_what_falls_due_just_after_a_wait_goes_with_the_next_batch)
{
    REMAKE_MANUAL(.slack = 100);
    start();
    offer_at(5, 1);
    before_wait = send_request;
    after_wait = be_a_little_late;
    assert_equal(step_for(loop, PATIENCE), 1);
    assert_false(is_readable(delayq_fd(queue), DELAYQ_MS(20)));
    advance(90);
    assert_equal(step_for(loop, PATIENCE), 1);
    finish();
}
