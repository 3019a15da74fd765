/* Runs a director and a crew of threads, and notes who takes each item and how late. */
#include "crew.h"

static void (*director)(void);
static void (*crew)(int thread);

struct delivery deliveries[CROWD];
int delivered;

static void run_thread(int thread)
{
    if (thread > 0) {
        crew(thread);
        return;
    }
    director();
    delayq_close(queue);
    delayq_clear(queue, NULL, NULL);
}

void perform_with(void (*direct)(void), void (*work)(int), int crew_size,
                  struct delayq_options options, struct schedule schedule)
{
    virtual_reset();
    remake_queue(options);
    director = direct;
    crew = work;
    delivered = 0;
    schedule.queue = queue;
    schedule.thread_count = 1 + crew_size;
    schedule.run_thread = run_thread;
    schedule.timer_slack = TIMER_SLACK;
    schedule.most_points = 10000000;
    const char *failure = schedule_run(&schedule);
    if (failure)
        fail_msg("%s", failure);
}

void offer_after(int64_t delay, int number)
{
    REQUIRE(delayq_offer(queue, delay, data_of(number), NULL) == 0, "an offer failed");
}

int take_within(int thread, int64_t timeout)
{
    struct delayq_item item;
    int result = delayq_take_many(queue, &item, 1, timeout, NULL);
    if (result == 1) {
        deliveries[number_of(&item)] = (struct delivery){thread, delayq_now(queue) - item.deadline};
        delivered++;
    }
    return result;
}

void take_once(int thread)
{
    take_within(thread, DELAYQ_NEVER);
}

void take_until_closed(int thread)
{
    while (take_within(thread, DELAYQ_NEVER) == 1)
        continue;
}

int64_t worst_lateness(void)
{
    int64_t worst = 0;
    for (int i = 0; i < delivered; i++)
        worst = later(worst, deliveries[i].late);
    return worst;
}
