/* Takers and watchers, under every schedule of small scenarios, and many of large ones. */
#include "explore/search.h"

#if SCHEDULER

/* The largest scenarios run only in the settings that differ for them. */
#define FOR_TAKERS (DEFAULT | WITH_SLACK | WITH_SPIN | REALTIME)
#define FOR_WATCHERS (DEFAULT | LAZY | WITH_SLACK | REALTIME)

SCENARIO(two_takers_each_return_at_their_own_deadline, FOR_TAKERS,
         .threads = {{WAIT}, {WAIT}, {{OFFER, 0, 5}, {OFFER, 1, 9}}})

SCENARIO(three_takers_share_items_that_are_due_together, FOR_TAKERS,
         .before = {{OFFER, 0, 3}, {OFFER, 1, 3}, {OFFER, 2, 7}},
         .threads = {{WAIT}, {WAIT}, {WAIT}})

SCENARIO(a_consumer_wakes_for_each_item_whichever_was_offered_first, RUNNING_CLOCKS,
         .before = {{OFFER, 0, 1000}},
         .threads = {{WAIT, WAIT, WAIT}, {{OFFER, 1, 5000}, {OFFER, 2, 10}}})

SCENARIO(two_producers_offer_to_two_takers, DEFAULT,
         .threads = {{WAIT}, {WAIT}, {{OFFER, 0, 0}}, {{OFFER, 1, 3}}})

SCENARIO(a_new_item_between_the_leaders_and_the_deputys_is_not_slept_through, FOR_TAKERS,
         .before = {{OFFER, 0, 3}, {OFFER, 1, 12}},
         .threads = {{WAIT}, {WAIT}, {NAP(1), {OFFER, 2, 5}}})

SCENARIO(a_leader_that_times_out_hands_over, FOR_TAKERS, .before = {{OFFER, 0, 6}},
         .threads = {{{TAKE, 1, 2}}, {WAIT}, {NAP(2), {OFFER, 1, 0}}})

SCENARIO(an_interrupted_leader_hands_over, FOR_TAKERS,
         .threads = {{{TAKE_TOKEN, 1, NEVER_MS}}, {WAIT}, {{OFFER, 0, 2}, DO(INTERRUPT)}})

SCENARIO(a_cancelled_leader_hands_over, FOR_TAKERS,
         .threads = {{WAIT}, {WAIT}, {{OFFER, 0, 3}, NAP(2), {CANCEL_THREAD, 0, 0}}})

SCENARIO(the_head_moves_both_ways_under_a_taker_and_a_watcher, FOR_WATCHERS,
         .before = {{OFFER, 0, 2}},
         .threads = {{WAIT}, {DO(POLL_LEVEL)}, {{RESCHEDULE, 0, 9}, NAP(3), {RESCHEDULE, 0, 1}}})

SCENARIO(a_timer_that_is_armed_ahead_of_the_head_loses_nothing, DEFAULT | LAZY | BOOTTIME,
         .before = {{OFFER, 0, NEVER_MS}, {CREEP, 0, 8}},
         .threads = {{DO(POLL_EDGE)}, {NAP(2), {OFFER, 1, 4}, NAP(2), {OFFER, 2, -1}}})

SCENARIO(a_timer_that_has_turned_lazy_loses_nothing_beside_a_taker, DEFAULT | REALTIME,
         .before = {{OFFER, 0, NEVER_MS}, {CREEP, 0, 4}, {RESCHEDULE, 0, 6}},
         .threads = {{DO(DISPATCH_EDGE)}, {WAIT}, {NAP(3), {OFFER, 1, 5}, {REMOVE, 0, 0}}})

SCENARIO(a_removal_races_a_delivery, DEFAULT | WITH_SLACK | BOOTTIME,
         .before = {{OFFER, 0, 4}, {OFFER, 1, 6}},
         .threads = {{WAIT}, {DO(LOOP)}, {NAP(4), {REMOVE, 0, 0}}})

SCENARIO(close_reaches_takers_on_their_way_to_sleep, DEFAULT, .before = {{OFFER, 0, NEVER_MS}},
         .threads = {{WAIT}, {WAIT}, {WAIT}, {DO(CLOSE)}})

SCENARIO(whoever_gets_the_last_item_of_a_closed_queue_the_rest_hear, RUNNING_CLOCKS,
         .before = {{OFFER, 0, 5}, DO(CLOSE)},
         .threads = {{WAIT}, {NAP(5), {LOOP, 1, 5}}, {NAP(5), {REMOVE, 0, 0}}})

SCENARIO(a_batch_with_a_clear_settles_at_its_end, FOR_WATCHERS, .before = {{OFFER, 0, 2}},
         .threads = {{WAIT},
                     {DO(POLL_LEVEL)},
                     {DO(LOCK), DO(CLEAR), {OFFER, 1, 5}, {OFFER, 2, 1}, DO(UNLOCK)}})

SCENARIO(an_edge_triggered_watcher_shares_with_a_taker, FOR_WATCHERS,
         .threads = {{WAIT}, {DO(POLL_EDGE)}, {{OFFER, 0, 0}, {OFFER, 1, 0}, {OFFER, 2, 2}}})

SCENARIO(a_watcher_that_reads_shares_with_a_batch_taker, FOR_WATCHERS,
         .before = {{OFFER, 0, 4}, {OFFER, 1, 4}},
         .threads = {{{TAKE, 3, 4}}, {{POLL_AFTER_READ, 2, 0}}, {NAP(4), {OFFER, 2, -1}}})

SCENARIO(the_manual_clock_wakes_takers_and_the_descriptor, MANUAL,
         .before = {{OFFER, 0, 2}, {OFFER, 1, 4}, {OFFER, 2, 4}},
         .threads = {{WAIT}, {WAIT}, {DO(POLL_EDGE)}, {{MOVE_CLOCK, 0, 2}, {MOVE_CLOCK, 0, 2}}})

SCENARIO(slack_holds_back_a_lazy_descriptor_on_the_manual_clock, LAZY_MANUAL,
         .before = {{OFFER, 0, 1}, {OFFER, 1, 3}},
         .threads = {{WAIT}, {DO(POLL_EDGE)}, {{MOVE_CLOCK, 0, 1}, {MOVE_CLOCK, 0, 3}}})

SCENARIO(setting_the_wall_clock_back_does_not_stretch_a_timeout, REALTIME,
         .before = {{OFFER, 0, 50}},
         .threads = {{{TAKE, 1, 100}}, {NAP(10), {MOVE_CLOCK, 0, -3600000}}})

SCENARIO(the_wall_clock_goes_back_after_the_timer_has_fired, REALTIME, .before = {{OFFER, 0, 2}},
         .threads = {{DO(POLL_AFTER_READ)}, {NAP(2), {MOVE_CLOCK, 0, -5}, {OFFER, 1, 1}}})

SCENARIO(a_suspend_past_the_deadline_is_noticed_at_once, BOOTTIME | REALTIME,
         .before = {{OFFER, 0, 3600000}}, .threads = {{WAIT}, {NAP(10), {MOVE_CLOCK, 0, 7200000}}})

SCENARIO(one_dispatch_for_each_edge_leaves_nothing_behind, RUNNING_CLOCKS,
         .before = {{OFFER, 0, 2}, {OFFER, 1, 2}, {OFFER, 2, 2}},
         .threads = {{{DISPATCH_EDGE, 2, 1}}, {NAP(3), {OFFER, 3, -5}, {OFFER, 4, 3}}})

SCENARIO(a_taker_gets_what_falls_due_during_a_dispatch, RUNNING_CLOCKS,
         .before = {{OFFER, 0, 2}, {OFFER, 1, 5}},
         .threads = {{{DISPATCH_LEVEL, 2, 5}}, {NAP(3), WAIT}, {NAP(4), {RESCHEDULE, 1, 0}}})

SCENARIO(a_watcher_is_woken_while_another_is_in_its_callback, DEFAULT | LAZY,
         .before = {{OFFER, 0, 2}, {OFFER, 1, 4}},
         .threads = {{{DISPATCH_LEVEL, 1, 6}}, {NAP(3), DO(POLL_EDGE)}})

SCENARIO(a_loop_that_is_alone_re_arms_for_what_is_offered_during_its_turn, RUNNING_CLOCKS,
         .before = {{OFFER, 0, 20}},
         .threads = {{{LOOP, 2, 2}}, {NAP(1), {OFFER, 1, 5}, NAP(1), {OFFER, 2, 1}}})

SCENARIO(a_descriptor_that_is_asked_for_during_a_turn_is_armed, DEFAULT | LAZY,
         .threads = {{{LOOP, 1, 5}}, {{OFFER, 0, 2}, DO(DISPATCH_EDGE)}})

SCENARIO(a_loop_that_is_made_during_the_turn_of_another_is_woken, DEFAULT,
         .threads = {{{LOOP, 1, 5}}, {NAP(1), DO(LOOP)}, {{OFFER, 0, 2}}})

TEST(a_call_that_only_looks_waits_for_a_batch)
{
    static struct scenario scenario = {
        "look", .before = {{OFFER, 0, 2}},
        .threads = {{NAP(1), {LOOK, 0, 0}},
                    {NAP(1), DO(TRIM)},
                    {DO(LOCK), {OFFER, 1, 1}, NAP(2), {REMOVE, 0, 0}, DO(UNLOCK)}}};
    for (int how = 0; how < LOOKS; how++) {
        scenario.threads[0][1].subject = how;
        explore(&scenario, MANUAL, USUAL_BOUND);
    }
}

SCENARIO(a_hastened_item_is_not_slept_through, RUNNING_CLOCKS, .before = {{OFFER, 0, 9}},
         .threads = {{WAIT}, {{HASTEN, 0, 3}}, {{HASTEN, 0, 5}}})

SCENARIO(a_taker_steps_in_for_one_that_freezes_at_any_point, DEFAULT | WITH_SPIN,
         .threads = {{WAIT}, {WAIT}, {{OFFER, 0, 2}, {FREEZE, 0, 50}, NAP(10), {OFFER, 1, 90}}})

SCENARIO(a_waiter_that_wakes_by_itself_outlasts_its_signal, DEFAULT | WITH_SPIN,
         .before = {{OFFER, 0, 3}},
         .threads = {{{TAKE, 1, 2}}, {NAP(2), {OFFER, 1, 0}}, {NAP(2), {CANCEL_THREAD, 0, 0}}})

SCENARIO(a_frozen_taker_does_not_keep_the_close_from_the_rest, DEFAULT,
         .threads = {{WAIT}, {WAIT}, {{FREEZE, 0, 50}, DO(CLOSE)}})

SCENARIO(a_second_item_brings_a_deputy_to_a_leader_that_freezes_at_any_point, DEFAULT,
         .threads = {{WAIT}, {WAIT}, {WAIT}, {{OFFER, 0, 2}, {FREEZE, 2, 50}, {OFFER, 1, 9}}})

SCENARIO(a_deputy_that_times_out_hands_over, DEFAULT, .before = {{OFFER, 0, 6}, {OFFER, 1, 9}},
         .threads = {{WAIT}, {NAP(1), {TAKE, 1, 2}}, {NAP(2), WAIT}, {NAP(4), {FREEZE, 0, 50}}})

SCENARIO(a_deputy_that_is_cancelled_hands_over, DEFAULT, .before = {{OFFER, 0, 6}, {OFFER, 1, 9}},
         .threads = {{WAIT},
                     {NAP(1), WAIT},
                     {NAP(2), WAIT},
                     {NAP(3), {CANCEL_THREAD, 1, 0}, {FREEZE, 0, 50}}})

SCENARIO(a_wall_clock_that_is_set_forward_wakes_the_leader_and_the_deputy, REALTIME,
         .before = {{OFFER, 0, 2000}, {OFFER, 1, 3000}},
         .threads = {{WAIT}, {{TAKE, 1, 4000}}, {NAP(10), {MOVE_CLOCK, 0, 2500}}})

SCENARIO(nobody_passes_twice_a_thread_that_sleeps_on_the_lock, DEFAULT, .contends = true,
         .before = {{OFFER, 0, 1}},
         .threads = {{DO(LOCK), NAP(2), DO(UNLOCK), {OFFER, 1, 0}, {OFFER, 2, 0}, {REMOVE, 1, 0}},
                     {WAIT, WAIT},
                     {NAP(1), {OFFER, 3, 5}, {REMOVE, 3, 0}}})

SCENARIO(a_thread_that_freezes_with_the_claim_or_at_a_gate_loses_nothing, DEFAULT, .contends = true,
         .threads = {{DO(LOCK), NAP(2), {FREEZE, 1, 70}, DO(UNLOCK), {OFFER, 0, 0}},
                     {NAP(1), {OFFER, 1, 0}},
                     {NAP(1), WAIT, WAIT}})

SCENARIO(a_batch_that_outlasts_the_waits_at_the_gates_loses_nothing, DEFAULT, .contends = true,
         .threads = {{DO(LOCK), NAP(30), DO(UNLOCK), {OFFER, 0, 0}},
                     {NAP(1), {OFFER, 1, 0}},
                     {NAP(2), WAIT, WAIT}})

TEST(steady_items_cost_one_wake_up_each)
{
    static const struct scenario scenario = {
        "steady",
        .before = {{OFFER, 0, 3}, {OFFER, 1, 6}, {OFFER, 2, 9}, {OFFER, 3, 12}, {OFFER, 4, 15}},
        .threads = {{WAIT, WAIT, WAIT, WAIT, WAIT, WAIT},
                    {WAIT, WAIT, WAIT, WAIT, WAIT, WAIT},
                    {WAIT, WAIT, WAIT, WAIT, WAIT, WAIT}}};
    assert_in_range(explore(&scenario, DEFAULT, 0).most.wakeups, 5, 5 + 2);
}

TEST(items_that_are_due_together_wake_one_batch_taker_and_its_deputy)
{
    static const struct scenario scenario = {
        "together", .before = {{OFFER, 0, 3}, {OFFER, 1, 3}},
        .threads = {{{TAKE, 3, NEVER_MS}}, {{TAKE, 3, NEVER_MS}}, {{TAKE, 3, NEVER_MS}}}};
    assert_equal(explore(&scenario, DEFAULT, 0).most.wakeups, 2);
}

TEST(a_leader_is_signalled_once_however_often_the_head_moves_before_it_runs)
{
    static const struct scenario scenario = {
        "once", .threads = {{WAIT}, {NAP(1), {OFFER, 0, 9}, {OFFER, 1, 8}, {OFFER, 2, 7}}}};
    assert_equal(explore(&scenario, DEFAULT, 0).most.signals, 1);
}

TEST(slack_gathers_the_deputys_items_too)
{
    static const struct scenario scenario = {
        "gathered", .before = {{OFFER, 0, 1}, {OFFER, 1, 5}, {OFFER, 2, 6}},
        .threads = {{{TAKE, 3, NEVER_MS}}, {{TAKE, 3, NEVER_MS}}, {{TAKE, 3, NEVER_MS}}}};
    /* At 4 and 8 ms. */
    assert_equal(explore(&scenario, WITH_SLACK, 0).most.wakeups, 2);
}

TEST(a_taker_that_is_within_the_spin_does_not_sleep)
{
    static const struct scenario scenario = {"spun", .before = {{OFFER, 0, 1}},
                                             .threads = {{WAIT}}};
    assert_equal(explore(&scenario, WITH_SPIN, 0).most.wakeups, 0);
}

TEST(a_thread_with_no_timer_slack_never_wakes_early)
{
    static const struct scenario scenario = {
        "no-slack", .before = {{OFFER, 0, 3}, {OFFER, 1, 6}, {OFFER, 2, 9}},
        .threads = {{WAIT, WAIT, WAIT}}};
    assert_equal(explore(&scenario, LAZY, 0).most.wakeups, 3);
}

TEST(large_random_scenarios_keep_every_promise)
{
    for (int seed = 0; seed < 4000 * effort(); seed++)
        try_seed(seed, EVERY_SETTING, random_scenario);
}

#else

TEST(every_interleaving_keeps_every_promise)
{
    skip_because("the scheduler needs glibc, and has no real threads for ThreadSanitizer to see");
}

#endif
