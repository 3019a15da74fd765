/* Many takers, stalled ones and a busy lock, each under one schedule and counted in virtual time.
 */
#include "explore/coroutine.h"
#include "explore/scheduler.h"
#include "support/check.h"

#include <signal.h>
#include <sys/mman.h>

#define CROWD 256

/* Thread 0 directs, and the others are its crew. */
static void (*director)(void);
static void (*crew)(int thread);

static struct delivery {
    int thread;
    int64_t late;
} deliveries[CROWD];
static int delivered;

static void run_thread(int thread)
{
    if (thread > 0) {
        crew(thread);
        return;
    }
    director();
    delayq_close(queue);
    delayq_clear(queue, NULL, NULL);
}

static void perform(void (*direct)(void), void (*work)(int), int crew_size, uint32_t flags,
                    struct schedule schedule)
{
    virtual_reset();
    REMAKE(.flags = flags);
    director = direct;
    crew = work;
    delivered = 0;
    schedule.thread_count = 1 + crew_size;
    schedule.run_thread = run_thread;
    schedule.timer_slack = TIMER_SLACK;
    schedule.most_points = 10000000;
    const char *failure = schedule_run(&schedule);
    if (failure)
        fail_msg("%s", failure);
}

static void offer_after(int64_t delay, int number)
{
    REQUIRE(delayq_offer(queue, delay, data_of(number), NULL) == 0, "an offer failed");
}

static int take_within(int thread, int64_t timeout)
{
    struct delayq_item item;
    int result = delayq_take_many(queue, &item, 1, timeout, NULL);
    if (result == 1) {
        deliveries[number_of(&item)] = (struct delivery){thread, kernel.monotonic - item.deadline};
        delivered++;
    }
    return result;
}

static void take_once(int thread)
{
    take_within(thread, DELAYQ_NEVER);
}

static void take_until_closed(int thread)
{
    while (take_within(thread, DELAYQ_NEVER) == 1)
        continue;
}

static int64_t worst_lateness(void)
{
    int64_t worst = 0;
    for (int i = 0; i < delivered; i++)
        worst = deliveries[i].late > worst ? deliveries[i].late : worst;
    return worst;
}

/* A waiter lives on its thread's stack, so faults on protected stacks count the waiters visited. */
static volatile sig_atomic_t stacks_touched;

static void protect_stack(int thread, int protection)
{
    mprotect(coroutine_stack(thread), STACK_SIZE, protection);
}

static void count_fault(int number, siginfo_t *fault, void *context)
{
    (void)context;
    if (!is_on_a_coroutines_stack(fault->si_addr))
        signal(number, SIG_DFL);
    else
        protect_stack((int)(((char *)fault->si_addr - coroutine_stack(0)) / STACK_SIZE),
                      PROT_READ | PROT_WRITE);
    stacks_touched++;
}

static void take_with_timeouts(int thread)
{
    while (take_within(thread, thread == CROWD / 2 ? DELAYQ_MS(4) : DELAYQ_SEC(1)) != -ESHUTDOWN)
        continue;
}

static void watch_a_timeout_and_two_items(void)
{
    thread_sleep(DELAYQ_MS(1));
    for (int thread = 1; thread <= CROWD; thread++)
        protect_stack(thread, PROT_NONE);
    thread_sleep(DELAYQ_MS(4));
    offer_after(DELAYQ_MS(1), 0);
    offer_after(DELAYQ_MS(2), 1);
    thread_sleep(DELAYQ_MS(5));
    for (int thread = 1; thread <= CROWD; thread++)
        protect_stack(thread, PROT_READ | PROT_WRITE);
}

TEST(a_wake_up_visits_a_few_waiters_however_many_there_are)
{
    static char signal_stack[4 * STACK_SIZE];
    stack_t usual_stack;
    struct sigaction counting = {.sa_sigaction = count_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    struct sigaction usual;
    assert_ok(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)},
                          &usual_stack));
    assert_ok(sigaction(SIGSEGV, &counting, &usual));
    perform(watch_a_timeout_and_two_items, take_with_timeouts, CROWD, 0, (struct schedule){0});
    assert_ok(sigaction(SIGSEGV, &usual, NULL));
    assert_ok(sigaltstack(&usual_stack, NULL));
    assert_equal(delivered, 2);
    assert_in_range(stacks_touched, 1, 12);
}

static void offer_a_burst(void)
{
    thread_sleep(DELAYQ_MS(1));
    for (int i = 0; i < CROWD; i++)
        offer_after(DELAYQ_MS(100), i);
    thread_sleep(DELAYQ_SEC(10));
}

/* The second latency is so long that every roused taker seems to have stalled. */
TEST_TWICE(a_burst_starts_its_takers_in_a_few_generations, on_an_idle_machine, on_a_busy_machine)
{
    int64_t latency = variant == 1 ? DELAYQ_US(50) : DELAYQ_MS(5);
    perform(offer_a_burst, take_once, CROWD, 0, (struct schedule){.wake_latency = latency});
    assert_equal(delivered, CROWD);
    assert_in_range(worst_lateness(), latency, 4 * latency);
    assert_in_range(tally.wakeups, CROWD, CROWD + 4);
}

#define PERIOD DELAYQ_MS(10)
#define PERIODS 100
#define TAKERS 8

static struct freeze {
    int victim;
    int64_t delay; /* Of each item. */
    enum {
        BEFORE_AN_OFFER,
        ONCE_SIGNALLED,
        ASLEEP_AGAIN,
        MOMENTS
    } moment;
} freeze;

static void freeze_if(bool is_the_moment)
{
    if (is_the_moment)
        thread_freeze(freeze.victim, PERIODS * PERIOD);
}

static void offer_steadily(void)
{
    for (int i = 0; i < PERIODS; i++) {
        thread_sleep(PERIOD - DELAYQ_MS(1));
        freeze_if(i == 3 && freeze.moment == BEFORE_AN_OFFER);
        offer_after(freeze.delay, i);
        freeze_if(i == 3 && freeze.moment == ONCE_SIGNALLED);
        thread_sleep(DELAYQ_MS(1));
        freeze_if(i == 3 && freeze.moment == ASLEEP_AGAIN);
    }
    thread_sleep(DELAYQ_SEC(2));
}

/* Returns whether the queue was relying on the victim, so that an item was late. */
static bool check_takeover(void (*direct)(void), int items, int64_t within)
{
    perform(direct, take_until_closed, TAKERS, 0, (struct schedule){0});
    assert_equal(delivered, items);
    assert_in_range(worst_lateness(), 0, within);
    int late = 0;
    for (int i = 0; i < items; i++) {
        late += deliveries[i].late > 0;
        assert_true(deliveries[i].late == 0 || deliveries[i].thread != freeze.victim);
    }
    assert_in_range(late, 0, 2);
    return late > 0;
}

TEST(another_taker_steps_in_for_a_frozen_one_by_the_next_offer)
{
    freeze.delay = DELAYQ_MS(3);
    for (freeze.moment = 0; freeze.moment < MOMENTS; freeze.moment++) {
        int relied_on = 0;
        for (freeze.victim = 1; freeze.victim <= TAKERS; freeze.victim++)
            relied_on += check_takeover(offer_steadily, PERIODS, PERIOD - freeze.delay);
        assert_true(relied_on > 0);
    }
}

static void offer_all_and_then_freeze(void)
{
    thread_sleep(DELAYQ_MS(1));
    for (int i = 0; i < PERIODS / 2; i++)
        offer_after(PERIOD + i * freeze.delay, i);
    freeze_if(freeze.moment == ONCE_SIGNALLED);
    thread_sleep(DELAYQ_MS(1));
    freeze_if(freeze.moment == ASLEEP_AGAIN);
    thread_sleep(DELAYQ_SEC(2));
}

TEST(with_no_offer_the_deputy_steps_in_by_the_next_deadline)
{
    freeze.delay = PERIOD;
    int relied_on = 0;
    for (freeze.moment = ONCE_SIGNALLED; freeze.moment < MOMENTS; freeze.moment++)
        for (freeze.victim = 1; freeze.victim <= TAKERS; freeze.victim++)
            relied_on += check_takeover(offer_all_and_then_freeze, PERIODS / 2, PERIOD);
    assert_true(relied_on > 0);
}

TEST(items_that_are_due_together_wait_a_millisecond_for_a_frozen_leader)
{
    freeze = (struct freeze){.moment = ASLEEP_AGAIN};
    int64_t worst = 0;
    for (freeze.victim = 1; freeze.victim <= TAKERS; freeze.victim++) {
        perform(offer_all_and_then_freeze, take_until_closed, TAKERS, 0, (struct schedule){0});
        assert_equal(delivered, PERIODS / 2);
        worst = worst_lateness() > worst ? worst_lateness() : worst;
    }
    assert_equal(worst, DELAYQ_MS(1));
}

#define TICKS 100

static void tick(void)
{
    struct delayq_item item;
    int64_t end = kernel.monotonic + TICKS * DELAYQ_MS(1);
    offer_after(DELAYQ_MS(1), 0);
    while (delayq_take(queue, &item) == 0 && kernel.monotonic < end) {
        delivered++;
        delayq_repeat(queue, &item, DELAYQ_MS(1), NULL);
    }
}

/* It gives up after a second, so that a starved ticker fails its count. */
static void hog_the_lock(int thread)
{
    thread_sleep(DELAYQ_US(100) + thread);
    int64_t end = kernel.monotonic + DELAYQ_SEC(1);
    for (int result = 0; result == 0 && kernel.monotonic < end;)
        result = delayq_offer(queue, DELAYQ_NEVER, NULL, NULL);
}

TEST_TWICE(producers_do_not_starve_a_ticker, one_with_long_batches, many_with_single_calls)
{
    struct schedule schedule = {.wake_latency = DELAYQ_US(50),
                                .call_time = variant == 1 ? DELAYQ_US(100) : DELAYQ_US(5),
                                .yield_time = DELAYQ_US(5),
                                .trylock = TRYLOCK_FAILS_IF_HELD};
    perform(tick, hog_the_lock, variant == 1 ? 1 : 4, 0, schedule);
    print_message("%d of %d ticks\n", delivered, TICKS);
    assert_in_range(delivered, TICKS / 2 + 1, TICKS);
}

static void sleep_on_the_lock(int thread)
{
    (void)thread;
    thread_sleep(DELAYQ_US(1));
    delayq_size(queue);
}

static int64_t time_taken;

static void call_past_a_frozen_sleeper(void)
{
    delayq_size(queue);
    thread_freeze(1, DELAYQ_SEC(1));
    int64_t start = kernel.monotonic;
    for (int i = 0; i < 1000; i++)
        delayq_size(queue);
    time_taken = kernel.monotonic - start;
}

TEST(giving_way_to_a_frozen_thread_at_most_halves_the_rate_of_calls)
{
    struct schedule schedule = {.wake_latency = DELAYQ_US(50),
                                .call_time = DELAYQ_US(5),
                                .yield_time = DELAYQ_US(5),
                                .trylock = TRYLOCK_FAILS_IF_HELD};
    perform(call_past_a_frozen_sleeper, sleep_on_the_lock, 1, 0, schedule);
    assert_true(tally.yields > 0);
    assert_in_range(time_taken, 1000 * schedule.call_time, 2100 * schedule.call_time);
}

static void offer_six(void)
{
    for (int i = 0; i < 6; i++)
        offer_after((i + 1) * PERIOD, i);
    thread_sleep(DELAYQ_SEC(1));
}

static void take_every_other_item(int thread)
{
    thread_set_timer_slack(thread == 1 ? 0 : TIMER_SLACK);
    for (int i = 0; i < 3; i++) {
        thread_sleep(i == 0 && thread == 1 ? 0 : PERIOD + DELAYQ_MS(1));
        take_once(thread);
    }
}

TEST(timer_slack_belongs_to_the_thread)
{
    perform(offer_six, take_every_other_item, 2, 0, (struct schedule){0});
    for (int i = 0; i < 6; i++)
        assert_equal(deliveries[i].thread, 1 + i % 2);
    assert_equal(worst_lateness(), 0);
    /* The thread that has none finds that out by waking early, once. */
    assert_in_range(tally.wakeups, 6, 6 + 1);
}

static int mutexes_made[2]; /* By whether they inherit priority. */

int __real_pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes);

int __wrap_pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes)
{
    int protocol = PTHREAD_PRIO_NONE;
    if (attributes)
        pthread_mutexattr_getprotocol(attributes, &protocol);
    mutexes_made[protocol == PTHREAD_PRIO_INHERIT]++;
    return __real_pthread_mutex_init(mutex, attributes);
}

static void hold_the_lock_and_ask_again(void)
{
    delayq_lock(queue);
    thread_sleep(DELAYQ_MS(1));
    delayq_unlock(queue);
    delayq_size(queue);
    thread_sleep(DELAYQ_MS(1));
}

TEST_TWICE(only_a_lock_that_inherits_priority_skips_the_back_off, with_the_flag, without)
{
    bool inherits = variant == 1;
    mutexes_made[0] = mutexes_made[1] = 0;
    perform(hold_the_lock_and_ask_again, take_once, 1, inherits ? DELAYQ_PRIO_INHERIT : 0,
            (struct schedule){.trylock = TRYLOCK_FAILS_IF_HELD});
    /* The queue's, and the taker's own. */
    assert_equal(mutexes_made[inherits], 2);
    assert_equal(mutexes_made[!inherits], 0);
    assert_equal(tally.failed_trylocks <= 1, inherits);
    assert_equal(tally.yields == 0, inherits);
}
