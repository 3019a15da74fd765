/* cost WORKLOAD SIZE PEER...: runs one cell on each peer in turn. */
#include "cost.h"

#include "support/random.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define OPERATIONS (1 << 20)

static const char *const workloads[] = {
    "cancel-random", "cancel-oldest", "postpone", "few-timeouts", "random-timeouts",   "expire",
    "hold",          "descending",    "equal",    "cache",        "descending-future",
};

static const struct {
    const char *name;
    double (*run)(const struct cell *cell);
    uint32_t flags;
    bool batched;
    bool by_delay;
} peers[] = {
    {"delayq", run_delayq, DELAYQ_SINGLE_THREAD | DELAYQ_LAZY_REARM, false, false},
    {"thread-safe", run_delayq, DELAYQ_LAZY_REARM, false, false},
    {"default", run_delayq, 0, false, false},
    {"batched", run_delayq, 0, true, false},
    {"by-delay", run_delayq, DELAYQ_SINGLE_THREAD | DELAYQ_LAZY_REARM, false, true},
    {"libev", run_libev, 0, false, false},
    {"libuv", run_libuv, 0, false, false},
    {"libevent", run_libevent, 0, false, false},
};

/* The steps are short enough that every deadline stays in the past. */
static struct hold_step *plan_hold(int size)
{
    struct hold_step *steps = allocate(size + OPERATIONS, sizeof(*steps));
    uint32_t longest = (uint32_t)(PAST / 4 / (1 + OPERATIONS / size));
    uint64_t seed = 1;
    delayq *queue;
    MUST(delayq_create(&queue, NULL) == 0);
    for (int i = 0; i < size + OPERATIONS; i++) {
        struct delayq_item head = {.data = (void *)(intptr_t)i, .deadline = -PAST};
        MUST(i < size || delayq_poll(queue, &head, 1) == 1);
        steps[i].item = (int)(intptr_t)head.data;
        steps[i].deadline = head.deadline + random_below(&seed, longest);
        MUST(delayq_offer_at(queue, steps[i].deadline, head.data, NULL) == 0);
    }
    delayq_destroy(queue);
    return steps;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    MUST(argc > 3);
    struct cell cell = {.size = number_in(argv[2]), .operations = OPERATIONS};
    while (strcmp(argv[1], workloads[cell.workload]) != 0)
        MUST(++cell.workload < COUNT_OF(workloads));
    struct hold_step *hold = cell.workload == HOLD ? plan_hold(cell.size) : NULL;
    cell.hold = hold;
    if (cell.workload == DESCENDING_FUTURE)
        cell.operations /= 16;
    /* glibc's mutex skips its atomic instructions in a process with one thread. */
    pthread_t second;
    MUST(pthread_create(&second, NULL, idle, NULL) == 0);
    for (int arg = 3; arg < argc; arg++) {
        int peer = 0;
        while (strcmp(argv[arg], peers[peer].name) != 0)
            MUST(++peer < COUNT_OF(peers));
        cell.flags = peers[peer].flags;
        cell.batched = peers[peer].batched;
        cell.by_delay = peers[peer].by_delay;
        printf("%s %.2f\n", argv[arg], peers[peer].run(&cell));
    }
    free(hold);
    return 0;
}
