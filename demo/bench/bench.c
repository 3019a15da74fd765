/* What the benchmark's programs share. */
#include "bench.h"

#include <sched.h>
#include <string.h>
#include <sys/resource.h>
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

void print_time(const char *name, int64_t time)
{
    printf("%s %.3f\n", name, (double)time / 1e3);
}

void unavailable(const char *what)
{
    errx(77, "not available: %s", what);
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
    MUST(delayq_create(&queue, flags ? &(struct delayq_options){.flags = flags} : NULL) == 0);
    return queue;
}

delayq_loop *new_loop(delayq *queue, enum delayq_backend backend, delayq_item_fn *on_due)
{
    delayq_loop *loop;
    int result = delayq_loop_create(&loop, queue, backend, on_due, NULL);
    if (result < 0 && backend == DELAYQ_BACKEND_URING)
        unavailable("io_uring");
    MUST(result == 0);
    return loop;
}

void add_to_epoll(int epoll, int fd, void *data)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = data};
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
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

void allow_descriptors(int count)
{
    struct rlimit limit;
    MUST(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = (rlim_t)count + 64;
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0)
        unavailable("enough descriptors (see ulimit -Hn)");
}

static cpu_set_t allowed;

int count_cores(void)
{
    if (CPU_COUNT(&allowed) == 0)
        MUST(sched_getaffinity(0, sizeof(allowed), &allowed) == 0);
    return CPU_COUNT(&allowed);
}

void pin_to_core(int index)
{
    if (index >= count_cores())
        unavailable("a second core");
    size_t core = 0;
    while (!CPU_ISSET(core, &allowed) || index-- > 0)
        core++;
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    CPU_SET(core, &chosen);
    MUST(sched_setaffinity(0, sizeof(chosen), &chosen) == 0);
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

int64_t percentile(int64_t *samples, int count, double percent)
{
    MUST(count > 0);
    qsort(samples, (size_t)count, sizeof(*samples), compare);
    return samples[(int)((count - 1) * percent / 100)];
}

void ignore_item(const struct delayq_item *item, void *arg)
{
    (void)item, (void)arg;
}
