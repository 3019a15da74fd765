/* handoff K: items of delay 0 each second, from K producers to K takers. */
#include "bench.h"

#define ITEMS 2000000
#define MOST_THREADS 16

static delayq *queue;
static int threads;

static void *produce(void *unused)
{
    for (int i = 0; i < ITEMS / threads; i++)
        MUST(delayq_offer(queue, 0, NULL, NULL) == 0);
    return unused;
}

static void *take_all(void *unused)
{
    struct delayq_item item;
    while (delayq_take(queue, &item) == 0)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    MUST(argc == 2);
    threads = number_in(argv[1]);
    MUST(threads <= MOST_THREADS && delayq_create(&queue, NULL) == 0);
    pthread_t takers[MOST_THREADS] = {0};
    pthread_t producers[MOST_THREADS] = {0};
    for (int i = 0; i < threads; i++)
        takers[i] = start_thread(take_all, NULL);
    int64_t begin = monotonic_now();
    for (int i = 0; i < threads; i++)
        producers[i] = start_thread(produce, NULL);
    for (int i = 0; i < threads; i++)
        pthread_join(producers[i], NULL);
    delayq_close(queue);
    for (int i = 0; i < threads; i++)
        pthread_join(takers[i], NULL);
    int64_t elapsed = monotonic_now() - begin;
    struct delayq_stats stats;
    delayq_get_stats(queue, &stats);
    MUST(stats.pending == 0);
    printf("rate %.0f\nwakeups %.0f\n", (double)stats.delivered * 1e9 / (double)elapsed,
           (double)stats.wakeups);
    return 0;
}
