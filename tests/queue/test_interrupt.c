/* delayq_interrupt, with many threads in every kind of wait. */
#include "support/blocked.h"

enum kind {
    TAKE,
    PUT,
    FLUSH,
    CANCEL,
    KINDS,
};

/* The item's number is the kind of wait. */
static int wait_with_a_token(struct blocked *caller)
{
    struct delayq_item *item = &caller->item;
    if (number_of(item) == TAKE)
        return delayq_take_many(queue, item, 1, caller->timeout, caller->token);
    if (number_of(item) == PUT)
        return delayq_put(queue, 0, NULL, NULL, caller->timeout, caller->token);
    if (number_of(item) == FLUSH)
        return delayq_flush(queue, 0, caller->timeout, caller->token);
    return delayq_cancel(queue, item->id, NULL, caller->timeout, caller->token);
}

TEST(it_ends_every_current_and_later_wait_with_its_token_and_no_other)
{
    static const int results[][KINDS] = {
        {-EINTR, -EINTR, -EINTR, -EINPROGRESS},
        {-ESHUTDOWN, -ESHUTDOWN, 0, -ENOENT},
    };
    REMAKE_MANUAL(.flags = DELAYQ_HOLD, .capacity = 1);
    delayq_id id = offer_at(0, 1);
    assert_delivers(1);
    struct delayq_token tokens[2] = {{0}};
    struct blocked callers[8 * KINDS] = {{0}};
    for (int i = 0; i < COUNT_OF(callers); i++) {
        if (i == 6 * KINDS)
            delayq_interrupt(queue, &tokens[0]);
        callers[i].token = &tokens[i / KINDS % 2];
        callers[i].item = (struct delayq_item){data_of(i % KINDS), id, 0};
        start_blocked(&callers[i], wait_with_a_token);
    }
    for (int token = 0; token < 2; token++) {
        for (int i = 0; i < COUNT_OF(callers); i++)
            if (callers[i].token == &tokens[token])
                assert_equal(join_blocked(&callers[i]), results[token][i % KINDS]);
        if (token == 0) {
            /* One that has yet to begin its wait gets the same result. */
            delayq_close(queue);
            assert_ok(delayq_finish(queue, id));
        }
    }
}

TEST(a_token_that_is_reset_can_be_used_again)
{
    struct delayq_token token = {0};
    for (int round = 0; round < 2; round++) {
        struct taker taker = {.token = &token};
        start_taker(&taker);
        assert_false(taker.done);
        delayq_interrupt(queue, &token);
        assert_equal(join_taker(&taker), -EINTR);
        token = (struct delayq_token){0};
    }
}
