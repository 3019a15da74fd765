/*
 * One pool of workers for many queues. Tenants take turns, an item at a time, and an urgent queue
 * goes ahead of them all. docs/guide/many-queues.md explains it.
 */
#ifndef POOL_H
#define POOL_H

#include <delayq.h>
#include <pthread.h>
#include <stdatomic.h>

/* Whatever has a queue of its own: a customer, say, or a thread. Set the first three fields. */
struct tenant {
    delayq *queue;
    delayq_item_fn *run;                 /* Gets the tenant as `arg`, in several workers at once. */
    void (*gone)(struct tenant *tenant); /* The pool's last use of it: destroy its queue here. */
    struct pool *pool;
    atomic_int users; /* Its owner, the epoll set, and each worker that is serving it. */
};

struct pool {
    int epoll;
    struct tenant *urgent;
    atomic_int users; /* Its owner, and each tenant that is not gone. */
    int worker_count;
    pthread_t *workers;
};

/* Starts one or more workers, or ends the program with a message. */
void pool_start(struct pool *pool, struct tenant *urgent, int worker_count);

/* Returns 0, or a negative errno value and leaves the tenant to the caller. */
int pool_add(struct pool *pool, struct tenant *tenant);

/*
 * Passes the tenant's pending items to `release`, and does not wait for those that are running:
 * `gone` follows the last of them. From this call on, only they may use the tenant.
 */
void pool_drop(struct tenant *tenant, delayq_item_fn *release);

/* Waits until every tenant is gone and the urgent items have run. Then the urgent one goes too. */
void pool_finish(struct pool *pool);

#endif
