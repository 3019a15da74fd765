/*
 * Two customers share two workers. One floods its queue, yet the other's jobs and an urgent one run
 * at once. Then the first is dropped while its jobs are running.
 */
#include "pool.h"

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct customer {
    struct tenant tenant; /* First, so that a pointer to it points to the customer too. */
    const char *name;
    atomic_int ran;
    int dropped;
};

static void check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
}

static void run_job(const struct delayq_item *item, void *tenant)
{
    struct customer *customer = tenant;
    printf("%s: job %d\n", customer->name, (int)(intptr_t)item->data);
    usleep(10000);
    customer->ran++;
}

static void drop_job(const struct delayq_item *item, void *tenant)
{
    (void)item; /* A real job would be freed or saved here. */
    struct customer *customer = tenant;
    customer->dropped++;
}

static void free_customer(struct tenant *tenant)
{
    struct customer *customer = (struct customer *)tenant;
    printf("%s: gone, %d ran, %d dropped\n", customer->name, customer->ran, customer->dropped);
    delayq_destroy(tenant->queue);
    free(customer);
}

static struct tenant *new_customer(const char *name)
{
    struct customer *customer = malloc(sizeof(*customer));
    if (!customer)
        err(1, "malloc");
    *customer = (struct customer){.tenant = {.run = run_job, .gone = free_customer}, .name = name};
    check(delayq_create(&customer->tenant.queue, NULL), "delayq_create");
    return &customer->tenant;
}

static void submit(struct tenant *tenant, int jobs)
{
    for (intptr_t job = 1; job <= jobs; job++)
        check(delayq_offer(tenant->queue, 0, (void *)job, NULL), "delayq_offer");
}

int main(void)
{
    struct tenant *urgent = new_customer("urgent");
    struct tenant *noisy = new_customer("noisy");
    struct tenant *quiet = new_customer("quiet");
    struct pool pool;
    pool_start(&pool, urgent, 2);
    check(pool_add(&pool, noisy), "pool_add");
    check(pool_add(&pool, quiet), "pool_add");

    submit(noisy, 10000);
    submit(quiet, 3);
    usleep(15000);
    submit(urgent, 1);
    usleep(50000);

    pool_drop(noisy, drop_job);
    pool_drop(quiet, drop_job);
    pool_finish(&pool);
    return 0;
}
