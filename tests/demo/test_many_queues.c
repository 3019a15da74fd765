/* The example of many queues under one pool. Its workers only take notes, which the tests check. */
#include "many_queues/pool.h"
#include "support/check.h"
#include "support/process.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>

static struct pool pool;
static struct tenant *urgent;

static struct notes {
    atomic_int waiting; /* Workers in epoll_wait. */
    atomic_int wakeups;
    atomic_long sleeps; /* In epoll_wait, which sleeps again if it is woken for nothing. */
    atomic_int started;
    atomic_int ended;
    atomic_int allowed; /* A job ends only once its place in `order` is below this. */
    atomic_int released;
    atomic_int refused;
    atomic_int gone;
    atomic_bool keep_events; /* A worker stalls with its event in hand. */
    char order[32];          /* Each job's data is a letter. */
} notes;

static long own_sleeps(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

int __real_epoll_wait(int epoll, struct epoll_event *events, int max, int timeout);

int __wrap_epoll_wait(int epoll, struct epoll_event *events, int max, int timeout)
{
    long before = own_sleeps();
    notes.waiting++;
    int count = __real_epoll_wait(epoll, events, max, timeout);
    notes.waiting--;
    notes.sleeps += own_sleeps() - before;
    notes.wakeups += count > 0;
    while (count > 0 && notes.keep_events)
        sleep_for(DELAYQ_US(100));
    return count;
}

static void run_job(const struct delayq_item *item, void *tenant)
{
    (void)tenant;
    int place = notes.started++;
    if (place < COUNT_OF(notes.order) - 1)
        notes.order[place] = (char)number_of(item);
    while (place >= notes.allowed)
        sleep_for(DELAYQ_US(100));
    notes.ended++;
}

static void release_job(const struct delayq_item *item, void *tenant)
{
    (void)item, (void)tenant;
    notes.released++;
}

static void free_tenant(struct tenant *tenant)
{
    delayq_destroy(tenant->queue);
    free(tenant);
    notes.gone++;
}

static struct tenant *new_tenant(delayq_item_fn *run)
{
    struct tenant *tenant = malloc(sizeof(*tenant));
    if (!tenant)
        abort();
    *tenant = (struct tenant){.run = run, .gone = free_tenant};
    assert_ok(delayq_create(&tenant->queue, NULL));
    return tenant;
}

static struct tenant *add_tenant(delayq_item_fn *run)
{
    struct tenant *tenant = new_tenant(run);
    assert_ok(pool_add(&pool, tenant));
    return tenant;
}

static void start(int workers, int allowed)
{
    notes = (struct notes){.allowed = allowed};
    urgent = new_tenant(run_job);
    pool_start(&pool, urgent, workers);
    AWAIT(notes.waiting == workers);
}

/* Returns once the kernel has the queue on its list, unless a worker was quicker. */
static void submit(struct tenant *tenant, const char *jobs)
{
    int started = notes.started;
    for (; *jobs; jobs++)
        assert_ok(delayq_offer(tenant->queue, 0, data_of(*jobs), NULL));
    AWAIT(notes.started > started || is_readable(delayq_fd(tenant->queue), 0));
}

static void run_all(int jobs)
{
    notes.allowed = jobs;
    AWAIT(notes.ended == jobs);
}

static void finish(struct tenant *first, struct tenant *second)
{
    pool_drop(first, release_job);
    pool_drop(second, release_job);
    pool_finish(&pool);
    assert_equal(notes.gone, 3);
}

TEST(an_item_wakes_one_worker)
{
    start(4, INT32_MAX);
    struct tenant *tenants[] = {add_tenant(run_job), add_tenant(run_job), urgent};
    for (int job = 1; job <= 150; job++) {
        assert_ok(delayq_offer(tenants[job % 3]->queue, DELAYQ_US(200), NULL, NULL));
        AWAIT(notes.ended == job && notes.waiting == 4);
    }
    assert_equal(notes.wakeups, 150);
    assert_in_range(notes.sleeps, 0, 200);
    finish(tenants[0], tenants[1]);
}

TEST_TWICE(one_queue_can_use_every_worker, of_a_tenant, urgent)
{
    start(4, 0);
    struct tenant *busy = add_tenant(run_job);
    struct tenant *idle = add_tenant(run_job);
    struct tenant *chosen = variant == 1 ? busy : urgent;
    int64_t deadline = delayq_now(chosen->queue) + DELAYQ_MS(5);
    for (int i = 0; i < 4; i++)
        assert_ok(delayq_offer_at(chosen->queue, deadline, NULL, NULL));
    AWAIT(notes.started == 4);
    run_all(4);
    finish(busy, idle);
}

/* Keeps the only worker in an urgent job, "-", while two tenants fill their queues. */
static void start_with_backlog(struct tenant **noisy, struct tenant **quiet)
{
    start(1, 0);
    *noisy = add_tenant(run_job);
    *quiet = add_tenant(run_job);
    submit(urgent, "-");
    AWAIT(notes.started == 1);
    submit(*noisy, "abcdef");
    submit(*quiet, "123");
}

TEST(tenants_take_turns)
{
    struct tenant *noisy;
    struct tenant *quiet;
    start_with_backlog(&noisy, &quiet);
    run_all(10);
    assert_string_equal(notes.order, "-a1b2c3def");
    finish(noisy, quiet);
}

TEST(urgent_items_go_ahead_of_a_backlog_and_cost_no_tenant_its_turn)
{
    struct tenant *noisy;
    struct tenant *quiet;
    start_with_backlog(&noisy, &quiet);
    notes.allowed = 1;
    AWAIT(notes.started == 2);
    submit(urgent, "XYZ");
    int wakeups = notes.wakeups;
    notes.allowed = 4;
    AWAIT(notes.started == 5);
    assert_equal(notes.wakeups, wakeups); /* They did not wait for a round of the tenants. */
    run_all(13);
    assert_string_equal(notes.order, "-aXYZ1b2c3def");
    finish(noisy, quiet);
}

TEST(an_urgent_item_goes_first_even_if_a_tenant_woke_the_worker)
{
    start(1, INT32_MAX);
    struct tenant *first = add_tenant(run_job);
    struct tenant *idle = add_tenant(run_job);
    notes.keep_events = true;
    submit(first, "a");
    AWAIT(notes.wakeups == 1);
    submit(urgent, "X");
    notes.keep_events = false;
    run_all(2);
    assert_string_equal(notes.order, "Xa");
    finish(first, idle);
}

static void run_and_retry(const struct delayq_item *item, void *arg)
{
    struct tenant *tenant = arg;
    run_job(item, tenant);
    notes.refused += delayq_offer(tenant->queue, 0, item->data, NULL) == -ESHUTDOWN;
}

TEST(a_dropped_tenant_stays_until_its_running_items_end)
{
    start(2, 0);
    struct tenant *dropped = add_tenant(run_and_retry);
    submit(dropped, "a");
    AWAIT(notes.started == 1 && notes.waiting == 1);
    assert_ok(delayq_offer(dropped->queue, DELAYQ_SEC(3600), NULL, NULL));
    pool_drop(dropped, release_job);
    assert_equal(notes.released, 1);
    AWAIT(notes.wakeups >= 2 && notes.waiting == 1);
    assert_equal(notes.gone, 0);
    run_all(1);
    AWAIT(notes.gone == 1);
    assert_equal(notes.refused, 1);
    pool_finish(&pool);
}

TEST(a_dropped_tenant_stays_while_a_worker_has_its_event)
{
    start(2, INT32_MAX);
    struct tenant *dropped = add_tenant(run_job);
    notes.keep_events = true;
    submit(dropped, "abc");
    AWAIT(notes.wakeups == 1);
    pool_drop(dropped, release_job);
    assert_equal(notes.gone, 0);
    notes.keep_events = false;
    pool_finish(&pool);
    assert_equal(notes.gone, 2);
    assert_equal(notes.released, 3);
    assert_equal(notes.started, 0);
}

static void drop_own_tenant(const struct delayq_item *item, void *tenant)
{
    run_job(item, tenant);
    pool_drop(tenant, release_job);
}

TEST(an_item_may_drop_its_own_tenant)
{
    start(1, 0);
    submit(add_tenant(drop_own_tenant), "abc");
    run_all(1);
    pool_finish(&pool);
    assert_equal(notes.gone, 2);
    assert_equal(notes.released, 2);
}

#define PRODUCERS 3
#define TENANTS 100
#define JOBS 20

/* Each job offers itself again until that is refused, so each drop races with running ones. */
static void *add_and_drop(void *number)
{
    uint64_t seed = (uintptr_t)number;
    for (int i = 0; i < TENANTS; i++) {
        struct tenant *tenant = add_tenant(run_and_retry);
        for (int job = 0; job < JOBS; job++)
            assert_ok(delayq_offer(tenant->queue, 0, NULL, NULL));
        sleep_for(DELAYQ_US(random_below(&seed, 500)));
        pool_drop(tenant, release_job);
    }
    return NULL;
}

TEST(tenants_come_and_go_under_load_and_every_item_is_accounted_for)
{
    start(4, INT32_MAX);
    pthread_t producers[PRODUCERS];
    for (int i = 0; i < PRODUCERS; i++)
        producers[i] = start_thread(add_and_drop, data_of(i + 1));
    for (int i = 0; i < PRODUCERS; i++)
        join_thread(producers[i]);
    pool_finish(&pool);
    assert_equal(notes.gone, PRODUCERS * TENANTS + 1);
    assert_equal(notes.released + notes.refused, PRODUCERS * TENANTS * JOBS);
}

TEST(finishing_runs_the_urgent_items_that_are_left)
{
    start(3, INT32_MAX);
    assert_ok(delayq_offer(urgent->queue, DELAYQ_MS(20), data_of('X'), NULL));
    pool_finish(&pool);
    assert_string_equal(notes.order, "X");
}

TEST(a_tenant_that_gets_no_descriptor_is_left_to_the_caller)
{
    start(1, 0);
    struct tenant *tenant = new_tenant(run_job);
    struct rlimit limit;
    assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}));
    int result = pool_add(&pool, tenant);
    assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
    assert_equal(result, -EMFILE);
    pool_finish(&pool);
    assert_equal(notes.gone, 1);
    free_tenant(tenant);
}

/* Adds up the two numbers of a line such as "quiet: gone, 3 ran, 0 dropped". */
static long jobs_of(const char *log, const char *prefix)
{
    const char *line = strstr(log, prefix);
    if (!line)
        return -1;
    char *rest;
    long ran = strtol(line + strlen(prefix), &rest, 10);
    return ran + strtol(rest + strlen(" ran, "), NULL, 10);
}

TEST(the_program_accounts_for_every_job)
{
    struct process process = process_start("demo/many_queues");
    struct outcome outcome = process_finish(&process);
    assert_string_equal(outcome.err, "");
    assert_equal(outcome.status, 0);
    assert_equal(jobs_of(outcome.out, "noisy: gone, "), 10000);
    assert_equal(jobs_of(outcome.out, "quiet: gone, "), 3);
    assert_non_null(strstr(outcome.out, "urgent: gone, 1 ran, 0 dropped\n"));
}
