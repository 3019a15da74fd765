/*
 * jobs THREADS: the mean time of each way to end a job. One thread is the worker, and the rest are
 * producers that never pause. The ways take turns. The threads end with the program.
 */
#include "bench.h"

#define SPAN DELAYQ_SEC(2)

static delayq *queue;

static void *produce(void *unused)
{
    for (delayq_id id;;) {
        MUST(delayq_offer(queue, DELAYQ_SEC(3600), NULL, &id) == 0);
        MUST(delayq_remove(queue, id, NULL) == 0);
    }
    return unused;
}

static void done(delayq_id id)
{
    MUST(delayq_done(queue, id) == 0);
}

static void finish(delayq_id id)
{
    MUST(delayq_finish(queue, id) == 0);
}

static void retry(delayq_id id)
{
    MUST(delayq_retry(queue, id, 0) == 0);
}

static void hasten_and_done(delayq_id id)
{
    MUST(delayq_hasten(queue, id, 0) == 0 && delayq_done(queue, id) == 1);
}

int main(int argc, char **argv)
{
    static struct {
        const char *name;
        void (*end)(delayq_id id);
        int64_t total;
    } ways[] = {{"done", done, 0},
                {"finish", finish, 0},
                {"retry", retry, 0},
                {"hasten", hasten_and_done, 0}};
    MUST(argc == 2);
    int producers = number_in(argv[1]) - 1;
    queue = new_queue(DELAYQ_HOLD);
    for (int i = 0; i < 100000; i++)
        MUST(delayq_offer(queue, 0, NULL, NULL) == 0);
    start_idle_thread();
    for (int i = 0; i < producers; i++)
        start_thread(produce, NULL);
    int rounds = 0;
    for (int64_t end = monotonic_now() + SPAN; rounds < 40000 && monotonic_now() < end; rounds++) {
        for (int way = 0; way < COUNT_OF(ways); way++) {
            struct delayq_item item;
            MUST(delayq_take(queue, &item) == 0);
            if (producers > 0)
                sleep_for(DELAYQ_US(100)); /* The job, during which producers take the lock. */
            int64_t before = monotonic_now();
            ways[way].end(item.id);
            ways[way].total += monotonic_now() - before;
        }
    }
    for (int way = 0; way < COUNT_OF(ways); way++)
        print_time(ways[way].name, ways[way].total / rounds);
    return 0;
}
