/* One run of the model: it makes a queue, and then lets each byte pick a step. */
#include "model.h"

#include "audit.h"
#include "run.h"
#include "support/virtual.h"

struct run run;

static void lock_or_unlock(void)
{
    bool locks = run.depth == 0 || next_byte() < 32;
    (locks ? delayq_lock : delayq_unlock)(run.queue);
    run.depth += locks ? 1 : -1;
}

static void something_rare(void)
{
    int byte = next_byte();
    if (byte < 100) {
        delayq_trim(run.queue);
    } else if (byte < 190) {
        size_t room = (size_t)next_byte() * 8;
        bool fits = run.options.capacity == 0 || room <= run.options.capacity;
        EXPECT(delayq_reserve(run.queue, room) == (fits ? 0 : -ENOSPC));
    } else if (byte < 232) {
        clear();
    } else {
        delayq_close(run.queue);
        run.closed = true;
    }
}

static void start(void)
{
    static const int64_t slacks[] = {0, 0, 0, 0, 1, 7, 64, INT64_MAX};
    int byte = next_byte();
    run = (struct run){.budget = byte == LARGE_WORKLOADS   ? 30000
                                 : byte == SMALL_WORKLOADS ? 2000
                                                           : 0};
    byte = next_byte();
    run.options.flags = (uint32_t)byte % 16;
    run.options.clock = (uint32_t)byte / 16 % 4;
    run.options.capacity = byte < 160 ? 0 : 1 + (uint64_t)next_byte() % (run.budget ? 256 : 16);
    run.options.slack = slacks[next_byte() % 8];
    list_reset();
    virtual_reset();
    EXPECT(delayq_create(&run.queue, &run.options) == 0);
    if (run.budget > 0) /* From now on, even the lowest slots go back when they are free. */
        delayq_trim(run.queue);
    make_ids_wrap_after(run.queue, (uint64_t)next_byte());
    delayq_get_stats(run.queue, &run.stats);
    if (next_byte() % 4 != 0)
        read_descriptor();
}

const char *run_against_model(const uint8_t *bytes, size_t size)
{
    void (*const steps[])(void) = {
        /* clang-format off */
        offer, offer, offer, offer, offer, offer, reschedule, reschedule,
        reschedule, hasten, hasten, repeat, remove_one, remove_one, cancel, done,
        done, flush, consume, consume, consume, dispatch, dispatch, pass_time,
        pass_time, pass_time, read_descriptor, look, walk, check_statistics, workload,
        something_rare,
        /* clang-format on */
    };
    choices_reset(bytes, size);
    start();
    while (has_bytes_left() && !run.failure) {
        int byte = next_byte();
        (byte >= (run.depth > 0 ? 192 : 250) ? lock_or_unlock : steps[byte % 32])();
        check_everything();
    }
    check_statistics();
    for (; run.depth > 0; run.depth--)
        delayq_unlock(run.queue);
    delayq_destroy(run.queue);
    return run.failure;
}
