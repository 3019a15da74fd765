/* Timers under every schedule, down to single atomic operations. explore/timers has the promises.
 */
#include "explore/search.h"
#include "explore/timers/script.h"

#define IDLE ONE_RESULT(0)
#define STARTED ONE_RESULT(DELAYQ_TIMER_STARTED)
#define RUNNING ONE_RESULT(DELAYQ_TIMER_RUNNING)
#define BOTH ONE_RESULT(DELAYQ_TIMER_STARTED | DELAYQ_TIMER_RUNNING)
#define REFUSED ONE_RESULT(-ESHUTDOWN)
#define CIRCLE ONE_RESULT(-EDEADLK)

enum {
    A,
    B,
    C
};

/* clang-format off */
#define AT(timer, ms) {START, timer, ms, 0}
#define EVERY(timer, ms, period) {START, timer, ms, period}
#define IN(timer, ms) {START_IN, timer, ms, 0}
#define ON(verb, timer) {verb, timer, 0, 0}
#define UNTIL(ms) {PAUSE, A, ms, 0}
#define FLUSH_BY(ms) {FLUSH_TO, A, ms, 0}
#define RUNNER {ON(RUN, A)}
/* clang-format on */

/*
 * The schedules between them must give thread 0's last call on a timer each of these results. Two
 * threads have so few schedules that they can be given one more disturbance.
 */
#define TIMER_RACE(title, settings, its_results, ...)                                              \
    TEST(title)                                                                                    \
    {                                                                                              \
        static const struct script script = {.name = #title, __VA_ARGS__};                         \
        int bound = USUAL_BOUND + (script.threads[2][0].verb == NOTHING);                          \
        assert_equal(explore_timers(&script, settings, bound) & (its_results), its_results);       \
    }

/* Postponements */

TIMER_RACE(a_postponement_races_a_run, DEFAULT | WITH_SLACK, IDLE | STARTED | RUNNING,
           .before = {AT(A, 4)}, .threads = {{UNTIL(4), AT(A, 7)}, RUNNER})

TIMER_RACE(a_postponement_races_a_dispatch, DEFAULT | LAZY, IDLE | STARTED | RUNNING,
           .before = {AT(A, 2)}, .threads = {{UNTIL(2), IN(A, 3)}, {ON(DISPATCH, A)}})

TIMER_RACE(a_postponement_races_a_tick, DEFAULT, STARTED | BOTH, .before = {EVERY(A, 2, 9)},
           .threads = {{UNTIL(2), EVERY(A, 12, 9)}, RUNNER})

TIMER_RACE(a_move_keeps_the_period_and_never_starts_a_timer, DEFAULT, IDLE | ONE_RESULT(-ENOENT),
           .before = {EVERY(A, 2, 9)}, .threads = {{UNTIL(2), {MOVE, A, 12, -1}}, RUNNER})

TIMER_RACE(a_postponement_races_the_move_of_stale_heads, DEFAULT, IDLE | STARTED | RUNNING,
           .before = {AT(A, 0), AT(B, 0), AT(C, 3), AT(A, 2), AT(B, 4)},
           .threads = {{AT(A, 5)}, RUNNER})

TIMER_RACE(timers_that_are_postponed_and_due_run_in_order, DEFAULT, IDLE | STARTED | RUNNING,
           .before = {AT(A, -5), AT(B, -3)}, .threads = {{AT(A, -4), AT(A, -2)}, RUNNER})

TIMER_RACE(two_postponements_race, DEFAULT, STARTED, .before = {AT(A, 2)},
           .threads = {{AT(A, 4), ON(GET, A)}, {AT(A, 6)}, {UNTIL(1), ON(RUN, A)}})

TIMER_RACE(a_postponement_races_an_earlier_start, DEFAULT, STARTED, .before = {AT(A, 4)},
           .threads = {{AT(A, 6), ON(GET, A)}, {AT(A, 2), ON(GET, A)}})

TIMER_RACE(a_postponement_races_a_stop_and_a_start, DEFAULT, IDLE | STARTED, .before = {AT(A, 4)},
           .threads = {{AT(A, 6), ON(GET, A)}, {ON(STOP, A), AT(A, 4), ON(STOP, A)}})

TIMER_RACE(a_postponement_races_a_close, DEFAULT, STARTED | REFUSED, .before = {AT(A, 4)},
           .threads = {{AT(A, 6)}, {ON(CLOSE_TIMER, A), ON(GET, A)}})

TIMER_RACE(a_postponement_races_a_start_with_another_period, DEFAULT, STARTED,
           .before = {EVERY(A, 2, 9)},
           .threads = {{EVERY(A, 4, 9)}, {EVERY(A, 2, 11)}, {UNTIL(1), ON(RUN, A)}})

TIMER_RACE(a_later_start_can_change_the_period, DEFAULT, STARTED, .before = {EVERY(A, 2, 9)},
           .threads = {{AT(A, 4)}, {UNTIL(1), ON(RUN, A)}})

TIMER_RACE(a_timer_that_is_postponed_for_ever_does_not_run, DEFAULT, IDLE | STARTED | RUNNING,
           .before = {AT(A, 2)}, .threads = {{AT(A, NEVER_MS)}, RUNNER})

TIMER_RACE(a_postponement_races_the_close_of_its_queue, DEFAULT, STARTED | REFUSED,
           .before = {AT(A, 2)},
           .threads = {{AT(A, 4)}, {ON(CLOSE_QUEUE, A), ON(GET, A), ON(RUN, A)}})

TIMER_RACE(a_postponement_races_a_clear, DEFAULT, IDLE | STARTED, .before = {AT(A, 2), AT(B, 3)},
           .threads = {{AT(B, 5), AT(A, 4)}, {ON(CLEAR_QUEUE, A), ON(GET, A), ON(GET, B)}})

TIMER_RACE(a_postponement_races_a_clear_in_order, DEFAULT, IDLE | STARTED,
           .before = {AT(A, 2), AT(B, 3)},
           .threads = {{AT(A, 4), ON(GET, A)}, {ON(CLEAR_IN_ORDER, A), ON(GET, A)}})

TIMER_RACE(a_postponement_races_a_peek, DEFAULT, STARTED, .before = {AT(A, 2), AT(B, 3)},
           .threads = {{AT(A, 4), AT(B, 5)}, {ON(PEEK, A)}})

TIMER_RACE(a_postponement_races_a_flush, DEFAULT, STARTED, .before = {AT(A, 2)},
           .threads = {{AT(A, 6)}, {FLUSH_BY(4)}, {UNTIL(1), ON(RUN, A)}})

/* Stopping and closing */

TIMER_RACE(a_close_races_a_run, DEFAULT, IDLE | STARTED | RUNNING, .before = {AT(A, 0)},
           .threads = {{ON(FREE, A)}, RUNNER})

TIMER_RACE(a_close_races_a_dispatched_tick, DEFAULT, STARTED | BOTH, .before = {EVERY(A, 0, 9)},
           .threads = {{ON(FREE, A)}, {ON(DISPATCH, A)}})

TIMER_RACE(a_close_races_the_move_of_its_stale_slot, DEFAULT, STARTED,
           .before = {AT(A, 0), AT(B, 1), AT(A, 3)}, .threads = {{ON(FREE, A)}, RUNNER})

TIMER_RACE(a_stop_races_a_tick, DEFAULT, STARTED | BOTH, .before = {EVERY(A, 0, 9)},
           .threads = {{ON(GET, A), ON(STOP, A)}, RUNNER})

TIMER_RACE(a_stop_wait_undoes_the_starts_that_come_meanwhile, DEFAULT,
           IDLE | STARTED | RUNNING | BOTH, .before = {AT(A, 0)},
           .first_runs = {[A] = {UNTIL(2), AT(A, 0)}},
           .threads = {{UNTIL(2), ON(STOP_WAIT, A)}, RUNNER, {UNTIL(2), AT(A, 0)}})

TIMER_RACE(a_close_refuses_the_starts_that_come_meanwhile, DEFAULT, IDLE | STARTED | RUNNING | BOTH,
           .before = {AT(A, 0)}, .first_runs = {[A] = {UNTIL(2), AT(A, 0)}},
           .threads = {{UNTIL(2), ON(CLOSE_TIMER, A)}, RUNNER, {UNTIL(2), AT(A, 0)}})

TIMER_RACE(a_second_close_waits_too, DEFAULT, IDLE | STARTED | RUNNING, .before = {AT(A, 0)},
           .first_runs = {[A] = {UNTIL(2)}},
           .threads = {{UNTIL(2), ON(CLOSE_TIMER, A)}, RUNNER, {UNTIL(2), ON(CLOSE_TIMER, A)}})

TIMER_RACE(a_close_waits_for_a_function_that_has_closed_its_timer, DEFAULT,
           IDLE | STARTED | RUNNING, .before = {AT(A, 0)},
           .first_runs = {[A] = {ON(CLOSE_TIMER, A)}}, .threads = {{ON(FREE, A)}, RUNNER})

TIMER_RACE(a_stop_wait_waits_for_a_function_that_has_closed_its_timer, DEFAULT,
           STARTED | RUNNING | REFUSED, .before = {AT(A, 0)},
           .first_runs = {[A] = {ON(CLOSE_TIMER, A)}}, .threads = {{ON(STOP_WAIT, A)}, RUNNER})

TIMER_RACE(a_function_frees_its_timer_beside_a_clear, DEFAULT, RUNNING | BOTH,
           .before = {EVERY(A, 0, 9)}, .first_runs = {[A] = {ON(FREE, A)}},
           .threads = {RUNNER, {ON(CLEAR_IN_ORDER, A), FLUSH_BY(NEVER_MS)}})

TIMER_RACE(a_closed_queue_runs_each_timer_once_more, DEFAULT, BOTH | REFUSED,
           .before = {EVERY(A, 0, 9)}, .first_runs = {[A] = {EVERY(A, 3, 9)}},
           .threads = {RUNNER, {ON(CLOSE_QUEUE, A), ON(GET, A)}})

TIMER_RACE(timers_outlive_their_queue, DEFAULT, IDLE | STARTED, .before = {AT(A, 2), ON(FREE, C)},
           .threads = {
               {AT(A, 4), ON(FREE, A)}, {ON(DESTROY_QUEUE, A)}, {ON(STOP_WAIT, B), ON(FREE, B)}})

TIMER_RACE(a_close_waits_for_a_function_that_destroys_the_queue, DEFAULT, IDLE | STARTED | RUNNING,
           .before = {AT(A, 0), ON(FREE, B), ON(FREE, C)},
           .first_runs = {[A] = {ON(DESTROY_QUEUE, A), ON(GET, A)}},
           .threads = {{ON(FREE, A)}, RUNNER})

/* Several runners */

TIMER_RACE(two_runners_never_share_a_timer, DEFAULT, RUNNING, .before = {AT(A, 0)},
           .first_runs = {[A] = {AT(A, 0), UNTIL(2)}}, .threads = {RUNNER, RUNNER})

TIMER_RACE(a_second_runner_takes_over_past_a_stale_head, DEFAULT, IDLE | STARTED | RUNNING,
           .before = {AT(A, 1), AT(B, 2)}, .first_runs = {[A] = {UNTIL(9)}},
           .threads = {{UNTIL(1), AT(B, 4)}, RUNNER, RUNNER})

TIMER_RACE(a_runner_and_a_dispatch_share_a_postponed_timer, DEFAULT, IDLE | STARTED | RUNNING,
           .before = {AT(A, 1)}, .threads = {{UNTIL(1), AT(A, 3)}, RUNNER, {ON(DISPATCH, A)}})

TIMER_RACE(a_flush_waits_for_a_run_and_the_start_that_it_makes, DEFAULT, RUNNING,
           .before = {AT(A, 0)}, .first_runs = {[A] = {AT(A, 2)}},
           .threads = {RUNNER, {FLUSH_BY(2)}})

/* Circles */

TIMER_RACE(of_two_functions_that_free_each_other_one_is_refused, DEFAULT,
           STARTED | RUNNING | CIRCLE, .before = {AT(A, 0), AT(B, 0)},
           .first_runs = {{ON(FREE, B)}, {ON(FREE, A)}}, .threads = {RUNNER, RUNNER})

TIMER_RACE(a_circle_of_two_is_found_across_queues, DEFAULT, STARTED | RUNNING | CIRCLE,
           .queue_of = {0, 1, 1}, .before = {AT(A, 0), AT(B, 0)},
           .first_runs = {{ON(STOP_WAIT, B)}, {ON(STOP_WAIT, A)}},
           .threads = {RUNNER, {ON(RUN, B)}})

/* A third disturbance would make a million schedules. */
TEST(a_circle_of_three_is_found_across_queues)
{
    static const struct script script = {
        .name = "three",
        .queue_of = {0, 1, 1},
        .before = {AT(A, 0), AT(B, 1), AT(C, 2)},
        .first_runs = {{UNTIL(3), ON(STOP_WAIT, B)},
                       {UNTIL(3), ON(CLOSE_TIMER, C)},
                       {UNTIL(3), ON(STOP_WAIT, A)}},
        .threads = {RUNNER, {UNTIL(1), ON(RUN, B)}, {UNTIL(2), ON(RUN, B)}}};
    assert_equal(explore_timers(&script, DEFAULT, 2), IDLE | RUNNING | CIRCLE | STARTED);
}

TIMER_RACE(a_wait_that_is_over_is_no_part_of_a_circle, DEFAULT, IDLE | RUNNING,
           .before = {AT(A, 0), AT(B, 1), AT(C, 2)},
           .first_runs = {{UNTIL(2), ON(STOP_WAIT, B)}, {UNTIL(3)}, {ON(STOP_WAIT, A)}},
           .threads = {RUNNER, {UNTIL(1), ON(RUN, A)}})

TEST(large_random_scripts_keep_every_promise)
{
    for (int seed = 0; seed < 400 * effort(); seed++)
        try_seed(seed, DEFAULT | LAZY | WITH_SLACK | WITH_SPIN, random_timer_scenario);
}
