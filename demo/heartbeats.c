/*
 * Workers send each connection's heartbeats, while the main thread closes and frees connections.
 *
 * The main thread owns the connections, and a worker only borrows one: see "Freeing the data" in
 * delayq_done(3). So a connection needs no lock or reference count.
 */
#include <delayq.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define WORKERS 3
#define OPEN_AT_ONCE 8
#define CONNECTIONS 200
#define PERIOD DELAYQ_MS(2)

struct connection {
    int fd;
    int peer; /* The other end, which would be on another machine. */
    delayq_id heartbeat;
    long sent;
};

struct totals {
    long busy; /* Connections that a worker had when their turn came to be closed. */
    long sent;
    long received;
};

static int check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
    return result;
}

static void *send_heartbeats(void *queue)
{
    struct delayq_item item;
    while (delayq_take(queue, &item) == 0) { /* Its only failure is -ESHUTDOWN. */
        struct connection *connection = item.data;
        usleep(500); /* A slow network. */
        if (send(connection->fd, "!", 1, MSG_NOSIGNAL) == 1)
            connection->sent++;
        else if (errno != EAGAIN) /* A peer that is behind misses a heartbeat. */
            err(1, "send");
        delayq_repeat(queue, &item, PERIOD, NULL); /* Fails, as it should, once cancelled. */
        delayq_done(queue, item.id); /* Whatever this returns, `connection` may be gone. */
    }
    return NULL;
}

static struct connection *open_connection(delayq *queue)
{
    int ends[2];
    struct connection *connection = malloc(sizeof(*connection));
    if (!connection || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        err(1, "cannot open a connection");
    *connection = (struct connection){.fd = ends[0], .peer = ends[1]};
    check(delayq_offer(queue, PERIOD, connection, &connection->heartbeat), "delayq_offer");
    return connection;
}

static void close_connection(delayq *queue, struct connection *connection, struct totals *totals)
{
    struct delayq_item item;
    totals->busy += delayq_get(queue, connection->heartbeat, &item) > DELAYQ_PENDING;

    /* After 0 or -ENOENT, no worker has the connection, and none will get it again. */
    int error = delayq_cancel(queue, connection->heartbeat, NULL, DELAYQ_NEVER, NULL);
    if (error != -ENOENT)
        check(error, "delayq_cancel");

    char beats[256];
    for (ssize_t count; (count = recv(connection->peer, beats, sizeof(beats), 0)) > 0;)
        totals->received += count;
    totals->sent += connection->sent;
    close(connection->fd);
    close(connection->peer);
    free(connection);
}

int main(void)
{
    delayq *queue;
    check(delayq_create(&queue, &(struct delayq_options){.flags = DELAYQ_HOLD}), "delayq_create");
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        check(-pthread_create(&workers[i], NULL, send_heartbeats, queue), "pthread_create");

    /* About once a millisecond, the oldest connection closes and a new one opens. */
    struct connection *connections[CONNECTIONS];
    struct totals totals = {0};
    for (int i = 0; i < CONNECTIONS + OPEN_AT_ONCE; i++) {
        if (i >= OPEN_AT_ONCE)
            close_connection(queue, connections[i - OPEN_AT_ONCE], &totals);
        if (i < CONNECTIONS)
            connections[i] = open_connection(queue);
        usleep(1000);
    }

    delayq_close(queue);
    for (int i = 0; i < WORKERS; i++)
        check(-pthread_join(workers[i], NULL), "pthread_join");
    delayq_destroy(queue);
    printf("%d connections closed, %ld of them during a heartbeat\n", CONNECTIONS, totals.busy);
    printf("%ld heartbeats sent, %ld received\n", totals.sent, totals.received);
    return 0;
}
