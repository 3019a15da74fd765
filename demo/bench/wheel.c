/* The timing wheel. It is compiled apart, so that it is called as the other peers are. */
#include "wheel.h"

#include <stddef.h>

#define TICK 1000000

void wheel_stop(struct wheel_timer *timer)
{
    if (!timer->link)
        return;
    *timer->link = timer->next;
    if (timer->next)
        timer->next->link = timer->link;
    timer->link = NULL;
}

void wheel_start(struct wheel *wheel, struct wheel_timer *timer, int64_t deadline)
{
    wheel_stop(timer);
    int64_t tick = (deadline + TICK - 1) / TICK;
    timer->tick = tick > wheel->tick ? tick : wheel->tick;
    timer->link = &wheel->slots[timer->tick % WHEEL_SLOTS];
    timer->next = *timer->link;
    if (timer->next)
        timer->next->link = &timer->next;
    *timer->link = timer;
}

void wheel_advance(struct wheel *wheel, int64_t now, void (*on_due)(struct wheel_timer *timer))
{
    for (; wheel->tick <= now / TICK; wheel->tick++) {
        struct wheel_timer **link = &wheel->slots[wheel->tick % WHEEL_SLOTS];
        while (*link) {
            struct wheel_timer *timer = *link;
            if (timer->tick > wheel->tick) {
                link = &timer->next;
                continue;
            }
            wheel_stop(timer);
            on_due(timer);
        }
    }
}
