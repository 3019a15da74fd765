/* Long runs of steps in the patterns that the store has shortcuts for, which chance would not make.
 */
#include "run.h"

static bool spend(int items)
{
    run.budget = run.budget > items ? run.budget - items : 0;
    return run.budget > 0 && !run.failure;
}

/* Now and then, a step that breaks the pattern. `odds` is out of 256. */
static void disturb(int odds)
{
    void (*const steps[])(void) = {offer, reschedule, hasten, remove_one, look, dispatch};
    if (next_byte() < odds)
        steps[next_byte() % 6]();
}

/* Takes all that is due, and ends each new hold. Returns how many it took. */
static int drain(int odds)
{
    int total = 0;
    int old_holds = list.held_count;
    for (int count; (count = consume_up_to(1 + next_byte() % 64)) > 0 && spend(count);) {
        total += count;
        while (list.held_count > old_holds)
            end_hold(list.held[list.held_count - 1]);
        disturb(odds);
    }
    return total;
}

/* One step many times over: enough to grow the store, and to change many groups at once. */
static void flurry(int odds)
{
    void (*const steps[])(void) = {offer, offer, reschedule, hasten, remove_one, consume, done};
    int byte = next_byte();
    for (int i = 0; i < byte * 2 && spend(1); i++) {
        steps[byte % 7]();
        disturb(odds);
    }
}

/* One timeout from a clock that moves once a turn, so that a turn's deadlines are equal. */
static void fixed_timeout(int odds)
{
    int timeout = 1 + next_byte() % 12;
    int each_turn = 1 + next_byte() % 40;
    for (int turn = 0; turn < 4 * timeout && spend(each_turn); turn++) {
        let_pass(1);
        int expired = drain(odds);
        for (int i = turn < timeout ? each_turn : expired; i > 0; i--) {
            offer_after(timeout);
            disturb(odds);
        }
        if (turn % 4 == 0)
            check_everything();
    }
}

/* Requests that are answered in order: the oldest item leaves, or moves to the back. */
static void first_in_first_out(int odds)
{
    int length = 1 + next_byte();
    int ties = 1 + next_byte() % 20;
    bool postpones = next_byte() < 100;
    for (int i = 0; i < 4 * length && spend(1); i++) {
        int64_t delay = 300 + i / ties;
        if (i >= length && list.count > 0 && postpones) {
            move_to_after(list.pending[0], delay, false);
        } else {
            if (i >= length && list.count > 0)
                take_out(list.pending[0]);
            offer_after(delay);
        }
        disturb(odds);
    }
}

/* Thousands of items, of which a scattered few stay pending or held through a trim. */
static void surge(int odds)
{
    int size = 500 + 40 * next_byte();
    int spacing = 1 << (4 + next_byte() % 10);
    int ties = 1 << next_byte() % 10;
    if (!spend(size))
        return;
    for (int i = 0; i < size; i++) {
        bool survives = (next_byte() << 8 | next_byte()) % spacing == 0;
        offer_after(survives ? size + 1000 : i / ties);
    }
    check_everything();
    let_pass(size / 2);
    drain(odds);
    let_pass(size / 2);
    consume();
    drain(odds);
    delayq_trim(run.queue);
    check_everything();
    walk();
    for (int i = next_byte() * 8; i > 0 && spend(1); i--)
        offer_after(i / ties);
}

void workload(void)
{
    static const int odds[] = {0, 0, 2, 16};
    void (*const workloads[])(int) = {flurry, flurry, fixed_timeout, first_in_first_out, surge};
    int byte = next_byte();
    make_up_bytes(true);
    workloads[byte % (run.budget > 10000 ? 5 : 4)](odds[byte / 64]);
    make_up_bytes(false);
}
