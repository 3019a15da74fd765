/* Crowds of takers, frozen ones and their timer slack, counted in virtual time. */
#include "explore/coroutine.h"
#include "explore/crew.h"

#include <signal.h>
#include <sys/mman.h>

/* A waiter lives on its thread's stack, so faults on protected stacks count the waiters visited. */
static volatile sig_atomic_t stacks_touched;

static void protect_stack(int thread, int protection)
{
    mprotect(coroutine_stack(thread), STACK_SIZE, protection);
}

static void count_fault(int number, siginfo_t *fault, void *context)
{
    (void)context;
    int thread = coroutine_of(fault->si_addr);
    if (thread < 0)
        signal(number, SIG_DFL);
    else
        protect_stack(thread, PROT_READ | PROT_WRITE);
    stacks_touched++;
}

static void take_with_timeouts(int thread)
{
    while (take_within(thread, thread == CROWD / 2 ? DELAYQ_MS(4) : DELAYQ_SEC(1)) != -ESHUTDOWN)
        continue;
}

static void protect_all(int protection)
{
    for (int thread = 1; thread <= CROWD; thread++)
        protect_stack(thread, protection);
}

/* Returns how many of the crew's stacks were touched after the director protected them. */
static int count_visits(void (*direct)(void), void (*work)(int thread), uint32_t flags)
{
    static char signal_stack[4 * STACK_SIZE];
    stack_t usual_stack;
    struct sigaction counting = {.sa_sigaction = count_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    struct sigaction usual;
    assert_ok(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)},
                          &usual_stack));
    assert_ok(sigaction(SIGSEGV, &counting, &usual));
    stacks_touched = 0;
    perform(direct, work, CROWD, flags, (struct schedule){0});
    assert_ok(sigaction(SIGSEGV, &usual, NULL));
    assert_ok(sigaltstack(&usual_stack, NULL));
    return stacks_touched;
}

static void watch_a_timeout_and_two_items(void)
{
    thread_sleep(DELAYQ_MS(1));
    protect_all(PROT_NONE);
    thread_sleep(DELAYQ_MS(4));
    offer_after(DELAYQ_MS(1), 0);
    offer_after(DELAYQ_MS(2), 1);
    thread_sleep(DELAYQ_MS(5));
    protect_all(PROT_READ | PROT_WRITE);
}

TEST(a_wake_up_visits_few_of_the_waiters)
{
    assert_in_range(count_visits(watch_a_timeout_and_two_items, take_with_timeouts, 0), 1,
                    CROWD / 6);
    assert_equal(delivered, 2);
}

static struct delayq_token tokens[CROWD + 1];
static int results[CROWD + 1];
static delayq_id held_ids[CROWD + 1];

static void take_with_own_token(int thread)
{
    results[thread] =
        delayq_take_many(queue, &(struct delayq_item){0}, 1, DELAYQ_NEVER, &tokens[thread]);
}

static void hold_one_and_cancel_it(int thread)
{
    struct delayq_item item;
    offer_after(0, 0);
    delayq_take(queue, &item);
    held_ids[thread] = item.id;
    results[thread] = delayq_cancel(queue, item.id, NULL, DELAYQ_SEC(1), NULL);
}

static void end_the_wait_of_one(void)
{
    thread_sleep(DELAYQ_MS(1));
    protect_all(PROT_NONE);
    if (variant == 1)
        delayq_interrupt(queue, &tokens[CROWD / 2]);
    else
        delayq_done(queue, held_ids[CROWD / 2]);
    thread_sleep(DELAYQ_MS(1));
    protect_all(PROT_READ | PROT_WRITE);
}

TEST_TWICE(ending_one_wait_visits_few_of_the_others, by_its_token, by_done)
{
    int visits =
        count_visits(end_the_wait_of_one,
                     variant == 1 ? take_with_own_token : hold_one_and_cancel_it, DELAYQ_HOLD);
    assert_in_range(visits, 1, CROWD / 6);
    for (int thread = 1; thread <= CROWD; thread++)
        assert_equal(results[thread] == (variant == 1 ? -EINTR : 0), thread == CROWD / 2);
}

static void offer_a_burst(void)
{
    thread_sleep(DELAYQ_MS(1));
    for (int i = 0; i < CROWD; i++)
        offer_after(DELAYQ_MS(100), i);
    thread_sleep(DELAYQ_SEC(10));
}

TEST_TWICE(a_burst_starts_its_takers_in_a_few_generations, on_an_idle_machine, on_a_busy_machine)
{
    int64_t latency = variant == 1 ? DELAYQ_US(50) : DELAYQ_MS(5);
    perform(offer_a_burst, take_once, CROWD, 0, (struct schedule){.wake_latency = latency});
    assert_equal(delivered, CROWD);
    /* Each taker wakes two more, and 256 is 2 to the 8. */
    assert_in_range(worst_lateness(), latency, 8 * latency);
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

TEST(a_stream_flows_past_one_frozen_taker)
{
    freeze.delay = DELAYQ_MS(3);
    for (freeze.moment = 0; freeze.moment < MOMENTS; freeze.moment++) {
        int relied_on = 0;
        for (freeze.victim = 1; freeze.victim <= TAKERS; freeze.victim++)
            relied_on += check_takeover(offer_steadily, PERIODS, PERIOD);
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

static void offer_two_a_moment_apart_and_freeze(void)
{
    for (int i = 0; i < 2; i++) {
        thread_sleep(DELAYQ_US(100));
        offer_after((i + 1) * PERIOD, i);
    }
    thread_sleep(DELAYQ_US(100));
    freeze_if(true);
    thread_sleep(DELAYQ_SEC(2));
}

TEST(a_leader_that_has_only_just_gone_back_to_sleep_gets_a_deputy)
{
    int64_t worst = 0;
    for (freeze.victim = 1; freeze.victim <= TAKERS; freeze.victim++) {
        perform(offer_two_a_moment_apart_and_freeze, take_until_closed, TAKERS, 0,
                (struct schedule){0});
        worst = later(worst, deliveries[0].late);
    }
    assert_equal(worst, PERIOD + DELAYQ_US(100));
}

TEST(items_that_are_due_together_wait_a_millisecond_for_a_frozen_leader)
{
    freeze = (struct freeze){.moment = ASLEEP_AGAIN};
    int64_t worst = 0;
    for (freeze.victim = 1; freeze.victim <= TAKERS; freeze.victim++) {
        perform(offer_all_and_then_freeze, take_until_closed, TAKERS, 0, (struct schedule){0});
        assert_equal(delivered, PERIODS / 2);
        worst = later(worst, worst_lateness());
    }
    assert_equal(worst, DELAYQ_MS(1));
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
    assert_equal(tally.wakeups, 6);
}

static int64_t wide_slack(void)
{
    return variant == 1 ? PERIOD / 10 : DELAYQ_SEC(3);
}

static void take_with_wide_slack(int thread)
{
    thread_set_timer_slack(wide_slack());
    take_until_closed(thread);
}

TEST_TWICE(a_wide_timer_slack_makes_no_item_late, shorter_than_the_sleep, longer_than_the_sleep)
{
    perform(offer_six, take_with_wide_slack, 2, 0, (struct schedule){0});
    assert_equal(delivered, 6);
    assert_equal(worst_lateness(), 0);
    /* One for each item, and two at the close. */
    assert_equal(tally.wakeups, 6 + 2);
}

static void offer_six_after_68_years(void)
{
    virtual_move(DELAYQ_SEC(INT32_MAX));
    offer_six();
}

TEST(takers_sleep_when_the_monotonic_clock_is_past_32_bits_of_seconds)
{
    perform(offer_six_after_68_years, take_until_closed, 2, 0, (struct schedule){0});
    assert_equal(delivered, 6);
    assert_equal(worst_lateness(), 0);
    assert_equal(tally.wakeups, 6 + 2);
}

static void step_the_clock_after_a_long_wait(void)
{
    offer_after(DELAYQ_SEC(1000), 0);
    thread_sleep(DELAYQ_MS(100500));
    virtual_step(DELAYQ_MS(899500));
    thread_sleep(DELAYQ_SEC(5));
}

TEST_TWICE(a_taker_sleeps_until_its_clock_jumps_to_the_deadline, on_boottime, on_realtime)
{
    struct delayq_options options = {.clock = variant == 1 ? DELAYQ_CLOCK_BOOTTIME
                                                           : DELAYQ_CLOCK_REALTIME};
    perform_with(step_the_clock_after_a_long_wait, take_once, 1, options, (struct schedule){0});
    assert_equal(delivered, 1);
    assert_equal(worst_lateness(), 0);
    assert_equal(tally.wakeups, 1);
}

#define JUMPS 6

static struct jumps {
    bool ever_earlier; /* The order of the offers. */
    bool head_is_removed;
} jumps;

static void jump_to_each_deadline(void)
{
    const int64_t gap = DELAYQ_SEC(100);
    int64_t start = delayq_now(queue);
    delayq_id head = 0;
    thread_sleep(DELAYQ_MS(1));
    if (jumps.head_is_removed)
        delayq_offer(queue, gap / 2, NULL, &head);
    for (int i = 0; i < JUMPS; i++) {
        int nth = jumps.ever_earlier ? JUMPS - 1 - i : i;
        thread_sleep(DELAYQ_MS(1));
        delayq_offer_at(queue, start + (nth + 1) * gap, data_of(nth), NULL);
    }
    delayq_remove(queue, head, NULL);
    for (int i = 0; i < JUMPS; i++) {
        thread_sleep(DELAYQ_MS(10));
        virtual_step(start + (i + 1) * gap - delayq_now(queue));
    }
    thread_sleep(DELAYQ_MS(10));
}

/* The scheduler fails a run in which two takers have a timerfd at once. */
TEST_TWICE(one_timerfd_shows_a_crowd_every_jump, as_takers_leave, as_takers_come_back)
{
    for (int way = 0; way < 8; way++) {
        jumps = (struct jumps){way & 1, way & 2};
        uint32_t clock = way & 4 ? DELAYQ_CLOCK_BOOTTIME : DELAYQ_CLOCK_REALTIME;
        perform_with(jump_to_each_deadline, variant == 1 ? take_once : take_until_closed, TAKERS,
                     (struct delayq_options){.clock = clock}, (struct schedule){0});
        assert_equal(delivered, JUMPS);
        assert_equal(worst_lateness(), 0);
    }
}

static void offer_two_and_freeze(void)
{
    thread_sleep(DELAYQ_MS(1));
    for (int i = 0; i < 2; i++)
        offer_after((i + 1) * PERIOD, i);
    thread_sleep(DELAYQ_MS(1));
    freeze_if(true);
    thread_sleep(DELAYQ_SEC(2));
}

TEST(a_deputy_with_no_timerfd_steps_in_for_the_frozen_taker_that_has_it)
{
    int64_t worst = 0;
    for (freeze.victim = 1; freeze.victim <= TAKERS; freeze.victim++) {
        perform_with(offer_two_and_freeze, take_until_closed, TAKERS,
                     (struct delayq_options){.clock = DELAYQ_CLOCK_REALTIME}, (struct schedule){0});
        assert_equal(delivered, 2);
        worst = later(worst, worst_lateness());
    }
    assert_equal(worst, PERIOD);
}

TEST(a_taker_that_can_get_no_descriptor_notices_a_jump_within_a_second)
{
    perform_with(step_the_clock_after_a_long_wait, take_once, 1,
                 (struct delayq_options){.clock = DELAYQ_CLOCK_REALTIME},
                 (struct schedule){.no_timerfds = true});
    assert_equal(delivered, 1);
    assert_in_range(worst_lateness(), 0, DELAYQ_SEC(1));
    assert_in_range(tally.wakeups, 100, 102);
}

static void offer_within_the_timer_slack(void)
{
    offer_after(TIMER_SLACK / 2, 0);
    thread_sleep(PERIOD);
}

TEST(a_sleep_shorter_than_the_timer_slack_ends_late_rather_than_spin)
{
    perform(offer_within_the_timer_slack, take_once, 1, 0, (struct schedule){0});
    assert_equal(worst_lateness(), TIMER_SLACK);
    assert_equal(tally.wakeups, 1);
}

static void offer_ever_earlier_and_count_alarms(void)
{
    for (int i = 0; i < TAKERS; i++) {
        thread_sleep(DELAYQ_MS(2));
        offer_after((100 - i) * PERIOD, i);
    }
    thread_sleep(DELAYQ_MS(2));
    int alarms = 0;
    for (int thread = 1; thread <= TAKERS; thread++)
        alarms += thread_wakes_at(thread) != DELAYQ_NEVER;
    REQUIRE(alarms == 2, "only the leader and the deputy should have an alarm");
}

TEST(two_takers_have_an_alarm_however_often_the_head_moves_earlier)
{
    perform(offer_ever_earlier_and_count_alarms, take_once, TAKERS, 0, (struct schedule){0});
}
