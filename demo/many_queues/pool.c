/*
 * Each queue's descriptor is in one epoll set, with EPOLLONESHOT. So an event wakes one worker, and
 * no other hears of that queue until this one has taken an item and asked for the next turn.
 */
#include "pool.h"

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static void check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
}

/* A queue with more items due goes to the back of the kernel's list of ready descriptors. */
static int ask_for_turn(struct tenant *tenant, int operation)
{
    int fd = delayq_fd(tenant->queue);
    if (fd < 0)
        return fd;
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT, .data.ptr = tenant};
    return epoll_ctl(tenant->pool->epoll, operation, fd, &event) < 0 ? -errno : 0;
}

static struct tenant *wait_for_turn(struct pool *pool)
{
    struct epoll_event event;
    while (epoll_wait(pool->epoll, &event, 1, -1) < 0) {
        if (errno != EINTR)
            err(1, "epoll_wait");
    }
    return event.data.ptr;
}

/* The workers end once the urgent queue is finished. */
static void leave_pool(struct pool *pool)
{
    if (--pool->users == 0)
        delayq_close(pool->urgent->queue);
}

static void leave_tenant(struct tenant *tenant)
{
    struct pool *pool = tenant->pool;
    if (--tenant->users == 0) {
        tenant->gone(tenant);
        leave_pool(pool);
    }
}

static bool has_due_item(delayq *queue)
{
    struct delayq_item head;
    return delayq_peek(queue, &head) == 0 && head.deadline <= delayq_now(queue);
}

static void serve_tenant(struct tenant *tenant)
{
    struct delayq_item item;
    int taken = 0;
    if (!has_due_item(tenant->pool->urgent->queue))
        taken = delayq_poll(tenant->queue, &item, 1);
    if (taken == -ESHUTDOWN) {
        leave_tenant(tenant); /* For the epoll set, which will never report it again. */
        return;
    }
    check(taken, "delayq_poll");
    tenant->users++; /* First, as the next turn may be its last. */
    check(ask_for_turn(tenant, EPOLL_CTL_MOD), "epoll_ctl");
    if (taken == 1)
        tenant->run(&item, tenant);
    leave_tenant(tenant);
}

static void *work(void *arg)
{
    struct pool *pool = arg;
    struct tenant *urgent = pool->urgent;
    for (;;) {
        struct delayq_item item;
        int taken = delayq_poll(urgent->queue, &item, 1);
        if (taken == 0) {
            struct tenant *tenant = wait_for_turn(pool);
            if (tenant != urgent) {
                serve_tenant(tenant);
                continue;
            }
            taken = delayq_poll(urgent->queue, &item, 1);
            check(ask_for_turn(urgent, EPOLL_CTL_MOD), "epoll_ctl");
        }
        if (taken == -ESHUTDOWN)
            return NULL;
        check(taken, "delayq_poll");
        if (taken == 1)
            urgent->run(&item, urgent);
    }
}

void pool_start(struct pool *pool, struct tenant *urgent, int worker_count)
{
    *pool = (struct pool){.urgent = urgent, .users = 1, .worker_count = worker_count};
    pool->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (pool->epoll < 0)
        err(1, "epoll_create1");
    urgent->pool = pool;
    check(ask_for_turn(urgent, EPOLL_CTL_ADD), "watching the urgent queue");
    pool->workers = calloc((size_t)worker_count, sizeof(*pool->workers));
    if (!pool->workers)
        err(1, "calloc");
    for (int i = 0; i < worker_count; i++)
        check(-pthread_create(&pool->workers[i], NULL, work, pool), "pthread_create");
}

int pool_add(struct pool *pool, struct tenant *tenant)
{
    tenant->pool = pool;
    tenant->users = 2;
    pool->users++;
    int result = ask_for_turn(tenant, EPOLL_CTL_ADD);
    if (result < 0)
        leave_pool(pool);
    return result;
}

/*
 * EPOLL_CTL_DEL would not do, as a worker may have the tenant's event in hand. A finished queue is
 * readable, so it gets one last turn.
 */
void pool_drop(struct tenant *tenant, delayq_item_fn *release)
{
    delayq_close(tenant->queue);
    delayq_clear(tenant->queue, release, tenant);
    leave_tenant(tenant);
}

void pool_finish(struct pool *pool)
{
    leave_pool(pool);
    for (int i = 0; i < pool->worker_count; i++)
        check(-pthread_join(pool->workers[i], NULL), "pthread_join");
    free(pool->workers);
    close(pool->epoll);
    pool->urgent->gone(pool->urgent);
}
