/* What the benchmark's programs share. */
#include "bench.h"

#include <string.h>
#include <unistd.h>

int find_name(const char *name, const void *rows, int count, size_t row_size)
{
    for (int i = 0; i < count; i++) {
        const char *const *row = (const void *)((const char *)rows + (size_t)i * row_size);
        if (strcmp(name, *row) == 0)
            return i;
    }
    errx(EXIT_FAILURE, "unknown name: %s", name);
}

int number_in(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);
    MUST(!*end && number > 0 && number <= 100000000);
    return (int)number;
}

void sleep_for(int64_t span)
{
    struct timespec left = timespec_of(span);
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

void *allocate(int count, size_t size)
{
    void *block = calloc((size_t)count, size);
    MUST(block);
    return block;
}

delayq *new_queue(uint32_t flags)
{
    delayq *queue;
    MUST(delayq_create(&queue, &(struct delayq_options){.flags = flags}) == 0);
    return queue;
}

/* Small stacks, as some programs start thousands. */
pthread_t start_thread(void *(*run)(void *), void *arg)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    MUST(pthread_attr_setstacksize(&attributes, (size_t)256 * 1024) == 0);
    MUST(pthread_create(&thread, &attributes, run, arg) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

void start_idle_thread(void)
{
    start_thread(idle, NULL);
}

static int compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

int64_t percentile(int64_t *samples, int count, int percent)
{
    MUST(count > 0);
    qsort(samples, (size_t)count, sizeof(*samples), compare);
    return samples[(int64_t)(count - 1) * percent / 100];
}

void ignore_item(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
}
