/* Makes large scripts from seeds. */
#include "explore/search.h"
#include "script.h"

static uint64_t *dice;

static int below(int bound)
{
    return (int)random_below(dice, (uint32_t)bound);
}

/* Half are starts, with so few times and periods that they often postpone, and often tie. */
static struct order some_order(bool in_function)
{
    static const enum verb rare[] = {CLOSE_TIMER, CLOSE_QUEUE, CLEAR_QUEUE, CLEAR_IN_ORDER};
    static const enum verb common[] = {STOP, STOP_WAIT, GET, PEEK, PAUSE, PAUSE, FLUSH_TO};
    struct order order = {.verb = START, .timer = below(1 + below(TIMERS)), .ms = below(6)};
    int roll = below(16);
    if (roll == 0)
        order.verb = rare[below(COUNT_OF(rare))];
    else if (roll < 8)
        order.verb = common[below(COUNT_OF(common) - in_function)];
    else if (roll < 9)
        order = (struct order){MOVE, order.timer, order.ms, below(2) - 1};
    else if (roll < 11)
        order.verb = START_IN;
    else if (roll < 13)
        order.period = 6 + below(2);
    else if (below(8) == 0)
        order.ms = NEVER_MS;
    return order;
}

static void fill(struct order *orders, int count, bool in_function)
{
    for (int i = 0; i < count; i++)
        orders[i] = some_order(in_function);
}

struct script random_script(uint64_t *seed)
{
    dice = seed;
    struct script script = {0};
    for (int i = 0; i < TIMERS; i++) {
        script.before[i] = (struct order){START, i, below(4), below(3) ? 0 : 6};
        fill(script.first_runs[i], below(4), true);
    }
    fill(script.threads[0], MOST_ORDERS, false);
    fill(script.threads[1], MOST_ORDERS, false);
    script.threads[2][0].verb = below(2) ? RUN : DISPATCH;
    script.threads[3][0].verb = below(2) ? RUN : NOTHING;
    return script;
}
