/*
 * cost WORKLOAD SIZE PEER...: runs one cell on each peer in turn. cost-bare is the same program
 * without connections.
 */
#include "cost.h"

#include "../../tests/support/random.h"

#define OPERATIONS (1 << 19)

static const char *const workloads[] = {
    "cancel-random", "cancel-oldest", "postpone", "few-timeouts", "random-timeouts",   "expire",
    "hold",          "descending",    "equal",    "cache",        "descending-future",
};

static const struct {
    const char *name;
    double (*run)(const struct cell *cell);
    uint32_t flags;
    bool by_delay;
} peers[] = {
    {"no-options", run_delayq, 0, true},
    {"thread-safe", run_delayq, DELAYQ_LAZY_REARM, false},
    {"tuned", run_delayq, DELAYQ_SINGLE_THREAD | DELAYQ_LAZY_REARM, false},
    {"wheel", run_wheel, 0, false},
    {"libev", run_libev, 0, false},
    {"libuv", run_libuv, 0, false},
};

/* The steps are short enough that every deadline stays in the past. */
static struct hold_step *plan_hold(int size)
{
    struct hold_step *steps = allocate(size + OPERATIONS, sizeof(*steps));
    uint32_t longest = (uint32_t)(PAST / 4 / (1 + OPERATIONS / size));
    uint64_t seed = 1;
    delayq *queue = new_queue(0);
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

int main(int argc, char **argv)
{
    MUST(argc > 3);
    struct cell cell = {.workload = (enum workload)FIND(argv[1], workloads),
                        .size = number_in(argv[2]),
                        .operations = OPERATIONS};
    struct hold_step *hold = cell.workload == HOLD ? plan_hold(cell.size) : NULL;
    cell.hold = hold;
    if (cell.workload == DESCENDING_FUTURE)
        cell.operations /= 16;
    start_idle_thread();
    for (int arg = 3; arg < argc; arg++) {
        int peer = FIND(argv[arg], peers);
        cell.flags = peers[peer].flags;
        cell.by_delay = peers[peer].by_delay;
        printf("%s %.2f\n", argv[arg], peers[peer].run(&cell));
    }
    free(hold);
    return 0;
}
