/* The servers that read when a socket is ready: on their own epoll, and on delayq_loop. */
#include "server.h"

#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

static void echo(struct server *server, struct connection *connection)
{
    MUST(recv(connection->fd, connection->message, MESSAGE_SIZE, MSG_DONTWAIT) == MESSAGE_SIZE);
    postpone(server, connection);
    if (needs_timeout(server, connection, BY_KERNEL)) {
        struct itimerspec idle = {.it_value = timespec_of(IDLE_TIME)};
        MUST(timerfd_settime(connection->timerfd, 0, &idle, NULL) == 0);
    }
    MUST(send(connection->fd, connection->message, MESSAGE_SIZE, 0) == MESSAGE_SIZE);
    server->open -= connection->message[0] == LAST;
}

void serve_on_epoll(struct server *server)
{
    int epoll = epoll_create1(0);
    if (server->queue)
        add_to_epoll(epoll, delayq_fd(server->queue), NULL);
    for (int i = 0; i < CONNECTIONS; i++) {
        struct connection *connection = &server->connections[i];
        add_to_epoll(epoll, connection->fd, connection);
        if (server->timeouts == BY_KERNEL) {
            connection->timerfd = timerfd_create(CLOCK_MONOTONIC, 0);
            add_to_epoll(epoll, connection->timerfd, connection);
        }
    }
    while (server->open > 0) {
        struct epoll_event events[256];
        int count = epoll_wait(epoll, events, COUNT_OF(events), -1);
        server->now = 0;
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                echo(server, events[i].data.ptr);
            else
                answer_queue(server);
        }
    }
    for (int i = 0; server->timeouts == BY_KERNEL && i < CONNECTIONS; i++)
        close(server->connections[i].timerfd);
    close(epoll);
}

static struct server *watched;

static void on_ready(int fd, uint32_t events, void *connection)
{
    (void)fd, (void)events;
    echo(watched, connection);
}

static void serve_on_loop(struct server *server, enum delayq_backend backend)
{
    delayq_loop *loop = new_loop(server->queue, backend, on_timeout);
    watched = server;
    for (int i = 0; i < CONNECTIONS; i++) {
        struct connection *connection = &server->connections[i];
        MUST(delayq_loop_watch(loop, connection->fd, POLLIN, on_ready, connection) == 0);
    }
    while (server->open > 0)
        MUST(delayq_loop_step(loop, DELAYQ_NEVER) >= 0);
    delayq_loop_destroy(loop);
}

void serve_on_epoll_loop(struct server *server)
{
    serve_on_loop(server, DELAYQ_BACKEND_EPOLL);
}

void serve_on_uring_loop(struct server *server)
{
    serve_on_loop(server, DELAYQ_BACKEND_URING);
}
