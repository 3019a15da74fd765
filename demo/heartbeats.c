/*
 * Workers send each connection's heartbeats, while the main thread closes and frees connections.
 *
 * Closing a timer waits for its function, so a connection needs no lock or reference count.
 */
#include <delayq/timer.h>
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
    struct delayq_timer heartbeat;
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

static void send_heartbeat(struct delayq_timer *timer, void *arg)
{
    (void)timer;
    struct connection *connection = arg;
    usleep(500); /* A slow network. */
    if (send(connection->fd, "!", 1, MSG_NOSIGNAL) == 1)
        connection->sent++;
    else if (errno != EAGAIN) /* A peer that is behind misses a heartbeat. */
        err(1, "send");
}

static void *work(void *queue)
{
    check(delayq_run_timers(queue, NULL), "delayq_run_timers");
    return NULL;
}

static struct connection *open_connection(delayq *queue)
{
    int ends[2];
    struct connection *connection = malloc(sizeof(*connection));
    if (!connection || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        err(1, "cannot open a connection");
    *connection = (struct connection){.fd = ends[0], .peer = ends[1]};
    check(delayq_timer_init(&connection->heartbeat, queue, send_heartbeat, connection),
          "delayq_timer_init");
    check(delayq_timer_start(&connection->heartbeat, PERIOD, PERIOD), "delayq_timer_start");
    return connection;
}

static void close_connection(struct connection *connection, struct totals *totals)
{
    /* After this no worker has the connection, and none will get it again. */
    int state = check(delayq_timer_close(&connection->heartbeat), "delayq_timer_close");
    totals->busy += (state & DELAYQ_TIMER_RUNNING) != 0;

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
    check(delayq_create_timers(&queue, NULL), "delayq_create_timers");
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        check(-pthread_create(&workers[i], NULL, work, queue), "pthread_create");

    /* About once a millisecond, the oldest connection closes and a new one opens. */
    struct connection *connections[CONNECTIONS];
    struct totals totals = {0};
    for (int i = 0; i < CONNECTIONS + OPEN_AT_ONCE; i++) {
        if (i >= OPEN_AT_ONCE)
            close_connection(connections[i - OPEN_AT_ONCE], &totals);
        if (i < CONNECTIONS)
            connections[i] = open_connection(queue);
        usleep(1000);
    }

    delayq_close(queue); /* No timer is left, so the workers end. */
    for (int i = 0; i < WORKERS; i++)
        check(-pthread_join(workers[i], NULL), "pthread_join");
    delayq_destroy(queue);
    printf("%d connections closed, %ld of them during a heartbeat\n", CONNECTIONS, totals.busy);
    printf("%ld heartbeats sent, %ld received\n", totals.sent, totals.received);
    return 0;
}
