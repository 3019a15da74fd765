/* Held items and blocked puts, under every schedule. explore/ledger.c holds the promises. */
#include "explore/search.h"

/* clang-format off */
#define AWAIT_ROOM(item) {PUT, item, NEVER_MS}
/* clang-format on */

RACE(a_cancel_races_a_delivery_and_its_done, 1, RESULT_BIT(0) | RESULT_BIT(-ENOENT),
     .flags = DELAYQ_HOLD, .before = {{OFFER, 0, 0}}, .threads = {{WAIT}, {AWAIT_DONE(0)}})

RACE(one_of_two_cancels_gets_the_item, 1, RESULT_BIT(0) | RESULT_BIT(-ENOENT), .flags = DELAYQ_HOLD,
     .before = {{OFFER, 0, 0}},
     .threads = {{WAIT, NAP(2)}, {NAP(1), AWAIT_DONE(0)}, {NAP(1), AWAIT_DONE(0)}})

RACE(a_cancel_times_out_as_done_arrives, 1,
     RESULT_BIT(0) | RESULT_BIT(-ENOENT) | RESULT_BIT(-EINPROGRESS), .flags = DELAYQ_HOLD,
     .before = {{OFFER, 0, 0}}, .threads = {{WAIT, NAP(3)}, {NAP(1), {CANCEL, 0, 2}}})

RACE(a_cancel_that_gives_up_leaves_the_item_to_another, 2, RESULT_BIT(0) | RESULT_BIT(-ENOENT),
     .flags = DELAYQ_HOLD, .before = {{OFFER, 0, 0}},
     .threads = {{WAIT, NAP(3)}, {NAP(1), {CANCEL, 0, 2}}, {NAP(2), AWAIT_DONE(0)}})

RACE(a_cancel_is_interrupted_as_done_arrives, 1,
     RESULT_BIT(0) | RESULT_BIT(-ENOENT) | RESULT_BIT(-EINPROGRESS), .flags = DELAYQ_HOLD,
     .before = {{OFFER, 0, 0}},
     .threads = {{WAIT, NAP(2)}, {NAP(1), {CANCEL_TOKEN, 0, NEVER_MS}}, {NAP(2), DO(INTERRUPT)}})

RACE(a_cancel_is_not_a_cancellation_point, 1, RESULT_BIT(0) | RESULT_BIT(-ENOENT),
     .flags = DELAYQ_HOLD, .before = {{OFFER, 0, 0}},
     .threads = {{WAIT, NAP(3)}, {{CANCEL_THREAD, 1, 0}, NAP(1), AWAIT_DONE(0)}})

SCENARIO(each_cancel_waits_for_its_own_item, DEFAULT, .flags = DELAYQ_HOLD,
         .before = {{OFFER, 0, 0}, {OFFER, 1, 1}},
         .threads = {{WAIT, NAP(5)},
                     {NAP(1), WAIT, NAP(3)},
                     {NAP(2), AWAIT_DONE(0)},
                     {NAP(3), AWAIT_DONE(1)}})

SCENARIO(a_repeating_item_stops_for_a_cancel, DEFAULT | WITH_SPIN, .flags = DELAYQ_HOLD,
         .before = {{OFFER, 0, 0}},
         .threads = {{WAIT, {REPEAT, 0, 2}, WAIT, {REPEAT, 0, 2}}, {NAP(2), AWAIT_DONE(0)}})

SCENARIO(an_item_that_is_due_again_waits_for_its_done, DEFAULT | WITH_SLACK, .flags = DELAYQ_HOLD,
         .before = {{OFFER, 0, 0}},
         .threads = {{WAIT, NAP(3)}, {NAP(1), WAIT}, {NAP(1), {HASTEN, 0, 0}, {REMOVE, 0, 0}}})

SCENARIO(done_arms_the_descriptor_for_the_next_deadline, RUNNING_CLOCKS, .flags = DELAYQ_HOLD,
         .before = {{OFFER, 0, 0}},
         .threads = {{WAIT, {RESCHEDULE, 0, 4}, NAP(2)}, {NAP(1), DO(DISPATCH_EDGE)}})

SCENARIO(a_closed_queue_waits_for_a_held_item_that_will_return, DEFAULT, .flags = DELAYQ_HOLD,
         .before = {{OFFER, 0, 0}},
         .threads = {{WAIT, {REPEAT, 0, 4}, NAP(2)}, {NAP(1), WAIT, WAIT}, {DO(CLOSE)}})

SCENARIO(a_cancel_of_the_last_held_item_finishes_a_closed_queue, DEFAULT, .flags = DELAYQ_HOLD,
         .before = {{OFFER, 0, 0}},
         .threads = {{WAIT, {REPEAT, 0, 9}, NAP(5)},
                     {NAP(1), WAIT},
                     {NAP(1), DO(LOOP)},
                     {NAP(2), DO(CLOSE), AWAIT_DONE(0)}})

SCENARIO(clear_and_trim_leave_a_held_item_to_its_done, DEFAULT, .flags = DELAYQ_HOLD,
         .before = {{OFFER, 0, 0}, {OFFER, 1, 9}},
         .threads = {{WAIT, {REPEAT, 0, 1}, NAP(1)},
                     {DO(CLEAR), DO(TRIM), {OFFER, 2, 5}},
                     {NAP(1), AWAIT_DONE(0)}})

SCENARIO(each_way_out_of_a_full_queue_wakes_a_put, DEFAULT, .capacity = 1,
         .before = {{OFFER, 0, 0}},
         .threads = {{AWAIT_ROOM(1), AWAIT_ROOM(2), AWAIT_ROOM(3)},
                     {WAIT, NAP(1), {REMOVE, 1, 0}, NAP(1), DO(CLEAR)}})

SCENARIO(a_dispatch_makes_room_before_its_callback, DEFAULT, .capacity = 1,
         .before = {{OFFER, 0, 1}}, .threads = {{AWAIT_ROOM(1)}, {{DISPATCH_LEVEL, 2, 3}}})

SCENARIO(a_held_item_keeps_its_room_until_done, DEFAULT, .flags = DELAYQ_HOLD, .capacity = 1,
         .before = {{OFFER, 0, 0}},
         .threads = {{WAIT, NAP(2)}, {AWAIT_ROOM(1)}, {NAP(1), AWAIT_DONE(0)}})

SCENARIO(room_for_two_wakes_two_puts, DEFAULT, .capacity = 2,
         .before = {{OFFER, 0, 9}, {OFFER, 1, 9}},
         .threads = {{AWAIT_ROOM(2)}, {AWAIT_ROOM(3)}, {DO(CLEAR)}})

RACE(an_offer_may_take_the_room_that_a_put_was_woken_for, 1, RESULT_BIT(0) | RESULT_BIT(-ENOSPC),
     .capacity = 1, .before = {{OFFER, 0, 9}},
     .threads = {{AWAIT_ROOM(1)}, {{REMOVE, 0, 0}, {OFFER, 2, 9}, NAP(1), {REMOVE, 2, 0}}})

SCENARIO(a_thread_that_takes_and_then_puts_goes_behind_the_puts_that_wait, DEFAULT, .capacity = 1,
         .before = {{OFFER, 0, 0}},
         .threads = {{AWAIT_ROOM(1)}, {AWAIT_ROOM(2)}, {WAIT, AWAIT_ROOM(3)}, {NAP(5), WAIT, WAIT}})

SCENARIO(puts_keep_their_order_when_an_offer_takes_some_of_their_room, DEFAULT, .capacity = 2,
         .before = {{OFFER, 0, 9}, {OFFER, 1, 9}},
         .threads = {{AWAIT_ROOM(2)}, {AWAIT_ROOM(3)}, {NAP(1), DO(CLEAR), {OFFER, 4, 9}}})

SCENARIO(a_cancelled_put_passes_its_room_on, DEFAULT, .capacity = 1, .before = {{OFFER, 0, 9}},
         .threads = {{AWAIT_ROOM(1)}, {AWAIT_ROOM(2)}, {{REMOVE, 0, 0}, {CANCEL_THREAD, 0, 0}}})

RACE(an_interrupted_put_passes_its_room_on, 0, RESULT_BIT(0) | RESULT_BIT(-EINTR), .capacity = 1,
     .before = {{OFFER, 0, 9}},
     .threads = {{{PUT_TOKEN, 1, NEVER_MS}}, {AWAIT_ROOM(2)}, {{REMOVE, 0, 0}, DO(INTERRUPT)}})

RACE(a_put_times_out_as_room_is_made, 0, RESULT_BIT(0) | RESULT_BIT(-ETIMEDOUT), .capacity = 1,
     .before = {{OFFER, 0, 9}},
     .threads = {{{PUT, 1, 2}}, {AWAIT_ROOM(2)}, {NAP(2), {REMOVE, 0, 0}}})

RACE(close_ends_every_put, 0, RESULT_BIT(-ESHUTDOWN), .capacity = 1, .before = {{OFFER, 0, 9}},
     .threads = {{AWAIT_ROOM(1)}, {AWAIT_ROOM(2)}, {DO(CLOSE)}})

TEST(room_for_one_item_wakes_one_put)
{
    static const struct scenario scenario = {
        "one", .capacity = 1, .before = {{OFFER, 0, NEVER_MS}},
        .threads = {{AWAIT_ROOM(1)},
                    {AWAIT_ROOM(2)},
                    {AWAIT_ROOM(3)},
                    {NAP(3000), {REMOVE, 0, 0}, {OFFER, 4, 0}, {REMOVE, 4, 0}}}};
    assert_equal(explore(&scenario, DEFAULT, 0).most.wakeups, 1);
}

TEST(done_wakes_only_the_cancels_of_its_item)
{
    static const struct scenario scenario = {"own", .flags = DELAYQ_HOLD,
                                             .before = {{OFFER, 0, 0}, {OFFER, 1, 1}},
                                             .threads = {{WAIT, NAP(4)},
                                                         {NAP(1), WAIT, NAP(9)},
                                                         {NAP(2), AWAIT_DONE(0)},
                                                         {NAP(2), AWAIT_DONE(1)}}};
    assert_equal(explore(&scenario, DEFAULT, 0).most.wakeups, 2);
}
