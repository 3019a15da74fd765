/* Finishes, retries and flushes, under every schedule. explore/ledger.c holds the promises. */
#include "explore/search.h"

/* clang-format off */
#define ONE_JOB .flags = DELAYQ_HOLD, .before = {{OFFER, 0, 0}}
#define RETRY_IN(ms) {RETRY, 0, ms}
#define FLUSH_ALL {FLUSH, NEVER_MS, NEVER_MS}
/* clang-format on */

RACE(a_finish_keeps_its_item_from_a_waiting_cancel, 1, RESULT_BIT(0) | RESULT_BIT(-ENOENT), ONE_JOB,
     .threads = {{WAIT, DO(FINISH)}, {AWAIT_DONE(0)}, {AWAIT_DONE(0)}})

RACE(a_finish_races_a_cancel_that_does_not_wait, 1,
     RESULT_BIT(0) | RESULT_BIT(-ENOENT) | RESULT_BIT(-EINPROGRESS), ONE_JOB,
     .threads = {{WAIT, DO(FINISH)}, {{CANCEL, 0, 0}}})

SCENARIO(a_finish_overrides_what_was_asked_meanwhile, DEFAULT, ONE_JOB,
         .threads = {{WAIT, NAP(1), DO(FINISH), {LOOK, 4, 0}},
                     {NAP(1), {HASTEN, 0, 1}, {RESCHEDULE, 0, 2}, DO(CLOSE)},
                     {NAP(1), WAIT}})

RACE(a_retry_leaves_its_item_to_a_waiting_cancel, 0, RESULT_BIT(0), ONE_JOB,
     .threads = {{WAIT, NAP(1), RETRY_IN(2)}, {NAP(1), AWAIT_DONE(0)}, {NAP(1), AWAIT_DONE(0)}})

RACE(a_retry_races_a_cancel_that_does_not_wait, 0, RESULT_BIT(0) | RESULT_BIT(-ECANCELED), ONE_JOB,
     .threads = {{WAIT, RETRY_IN(2), DO(FINISH)}, {{CANCEL, 0, 0}, {LOOK, 4, 0}}})

RACE(a_cancel_times_out_as_a_retry_arrives, 0, RESULT_BIT(0) | RESULT_BIT(-ECANCELED), ONE_JOB,
     .threads = {{WAIT, NAP(3), RETRY_IN(2), DO(FINISH)}, {NAP(1), {CANCEL, 0, 2}}})

RACE(a_cancel_is_interrupted_as_a_retry_arrives, 0, RESULT_BIT(0) | RESULT_BIT(-ECANCELED), ONE_JOB,
     .threads = {{WAIT, NAP(2), RETRY_IN(2), DO(FINISH)},
                 {NAP(1), {CANCEL_TOKEN, 0, NEVER_MS}},
                 {NAP(2), DO(INTERRUPT)}})

SCENARIO(a_retry_yields_to_a_reschedule, DEFAULT, ONE_JOB,
         .threads = {{WAIT, RETRY_IN(2), WAIT}, {{RESCHEDULE, 0, 5}}, {{HASTEN, 0, 3}}})

SCENARIO(a_retry_is_due_at_the_earliest_of_its_time_and_a_hasten, DEFAULT | LAZY, ONE_JOB,
         .threads = {{WAIT, NAP(1), RETRY_IN(3)},
                     {NAP(1), {HASTEN, 0, 5}, {HASTEN, 0, 1}},
                     {NAP(1), DO(DISPATCH_EDGE)}})

RACE(a_retry_tells_a_close_from_a_clear, 0,
     RESULT_BIT(0) | RESULT_BIT(-ESHUTDOWN) | RESULT_BIT(-ECANCELED), ONE_JOB,
     .threads = {{WAIT, RETRY_IN(2), DO(FINISH)}, {DO(CLOSE)}, {DO(CLEAR)}})

RACE(a_retry_tells_a_cancel_from_a_close, 0,
     RESULT_BIT(0) | RESULT_BIT(-ESHUTDOWN) | RESULT_BIT(-ECANCELED), ONE_JOB,
     .threads = {{WAIT, RETRY_IN(2), DO(FINISH)}, {DO(CLOSE), DO(CLEAR)}, {{CANCEL, 0, 0}}})

SCENARIO(a_finish_makes_room_for_a_put, DEFAULT, ONE_JOB, .capacity = 1,
         .threads = {{WAIT, RETRY_IN(1), WAIT, DO(FINISH)}, {{PUT, 1, NEVER_MS}}})

SCENARIO(a_flush_waits_for_retries_only_up_to_its_deadline, DEFAULT, ONE_JOB,
         .threads = {{WAIT, RETRY_IN(3), WAIT, DO(FINISH)}, {FLUSH_ALL}, {{FLUSH, 1, NEVER_MS}}})

SCENARIO(a_flush_is_not_lost_to_the_next_offer, DEFAULT, ONE_JOB,
         .threads = {{WAIT, DO(FINISH), {OFFER, 1, 0}, NAP(5), WAIT}, {FLUSH_ALL}})

SCENARIO(each_way_out_of_the_queue_ends_a_flush, DEFAULT, ONE_JOB,
         .threads = {{{RESCHEDULE, 0, NEVER_MS}, NAP(1), {HASTEN, 0, 0}, NAP(2), {REMOVE, 0, 0}},
                     {NAP(4), {OFFER, 1, 0}, NAP(2), DO(CLEAR)},
                     {FLUSH_ALL, NAP(2), FLUSH_ALL, NAP(2), FLUSH_ALL}})

SCENARIO(a_flush_waits_for_a_job_that_is_cancelled_or_cleared, DEFAULT, ONE_JOB,
         .threads = {{WAIT, NAP(2), RETRY_IN(1), DO(FINISH)},
                     {NAP(1), DO(CLOSE), DO(CLEAR)},
                     {NAP(1), AWAIT_DONE(0)},
                     {NAP(1), FLUSH_ALL}})

SCENARIO(a_flush_does_not_see_inside_a_batch, DEFAULT, ONE_JOB,
         .threads = {{DO(LOCK), {REMOVE, 0, 0}, {OFFER, 1, 0}, DO(UNLOCK), NAP(2), WAIT},
                     {FLUSH_ALL}})

SCENARIO(a_flush_follows_an_advance, MANUAL, .flags = DELAYQ_HOLD,
         .before = {{OFFER, 0, 2}, {OFFER, 1, 9}},
         .threads = {{DO(DISPATCH_LEVEL)}, {{MOVE_CLOCK, 0, 2}, {FLUSH, 0, NEVER_MS}}})

RACE(a_flush_times_out_as_the_last_job_ends, 1, RESULT_BIT(0) | RESULT_BIT(-ETIMEDOUT), ONE_JOB,
     .threads = {{WAIT, NAP(2), DO(FINISH)}, {{FLUSH, NEVER_MS, 2}}})

RACE(a_flush_is_interrupted_as_the_last_job_ends, 1, RESULT_BIT(0) | RESULT_BIT(-EINTR), ONE_JOB,
     .threads = {
         {WAIT, NAP(2), DO(FINISH)}, {{FLUSH_TOKEN, NEVER_MS, NEVER_MS}}, {NAP(2), DO(INTERRUPT)}})

SCENARIO(a_cancelled_flush_leaves_another_waiting, DEFAULT, ONE_JOB,
         .threads = {{NAP(1), {CANCEL_THREAD, 1, 0}, WAIT, DO(FINISH)}, {FLUSH_ALL}, {FLUSH_ALL}})
