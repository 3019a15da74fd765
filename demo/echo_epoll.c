/*
 * An echo server on its own epoll loop, which closes connections that move no bytes for a while.
 * Each connection has a timer, and their queue is one descriptor in the loop.
 *
 * Usage: echo_epoll [IDLE_MILLISECONDS]
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "echo.h"

#include <stdbool.h>
#include <sys/epoll.h>

#define BATCH 64

struct server {
    delayq *queue;
    struct delayq_timer accept_pause;
    int64_t idle_time;
    int epoll;
    int listener; /* The address of each of these two stands for it in epoll. */
    int signals;
};

static int watch(struct server *server, int operation, int fd, uint32_t events, void *data)
{
    struct epoll_event event = {events, {.ptr = data}};
    return epoll_ctl(server->epoll, operation, fd, &event) < 0 ? -errno : 0;
}

/* Fails with -EAGAIN if it could move no bytes, or with what has ended the connection. */
static int echo(struct server *server, struct connection *connection)
{
    bool was_blocked = connection->sent < connection->length;
    if (!was_blocked) {
        ssize_t count = recv(connection->fd, connection->buffer, sizeof(connection->buffer), 0);
        if (count <= 0)
            return count < 0 ? -errno : -ENOTCONN;
        connection->sent = 0;
        connection->length = (size_t)count;
    }
    ssize_t count = send(connection->fd, connection->buffer + connection->sent,
                         connection->length - connection->sent, MSG_NOSIGNAL);
    if (count >= 0)
        connection->sent += (size_t)count;
    else if (errno != EAGAIN || was_blocked)
        return -errno;
    bool blocked = connection->sent < connection->length;
    int error = delayq_timer_start(&connection->idle, server->idle_time, 0);
    if (error < 0 || blocked == was_blocked)
        return error;
    return watch(server, EPOLL_CTL_MOD, connection->fd, blocked ? EPOLLOUT : EPOLLIN, connection);
}

static void on_idle(struct delayq_timer *timer, void *server)
{
    struct connection *connection = (struct connection *)timer;
    /* One more try: it may have spoken in time, while this process was busy or stopped. */
    if (echo(server, connection) < 0)
        drop(connection);
}

static void admit(struct server *server, int fd)
{
    struct connection *connection = new_connection(fd, server->queue, on_idle, server);
    if (connection && (delayq_timer_start(&connection->idle, server->idle_time, 0) < 0 ||
                       watch(server, EPOLL_CTL_ADD, fd, EPOLLIN, connection) < 0))
        drop(connection);
}

static void watch_listener(struct server *server, int operation, uint32_t events)
{
    check(watch(server, operation, server->listener, events, &server->listener), "epoll_ctl");
}

static void on_listener(struct server *server)
{
    int fd = accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        admit(server, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        warn("accept");
        watch_listener(server, EPOLL_CTL_MOD, 0);
        check(delayq_timer_start(&server->accept_pause, ACCEPT_PAUSE, 0), "delayq_timer_start");
    }
}

static void on_connection(struct server *server, struct connection *connection)
{
    int error = echo(server, connection);
    if (error < 0 && error != -EAGAIN)
        drop(connection);
}

static void resume_accepting(struct delayq_timer *timer, void *server)
{
    (void)timer;
    watch_listener(server, EPOLL_CTL_MOD, EPOLLIN);
}

static void serve(struct server *server)
{
    for (;;) {
        struct epoll_event events[BATCH];
        int count = epoll_wait(server->epoll, events, BATCH, -1);
        if (count < 0 && errno != EINTR)
            err(1, "epoll_wait");
        bool due = false;
        for (int i = 0; i < count; i++) {
            void *source = events[i].data.ptr;
            if (source == &server->signals)
                return;
            if (source == server->queue)
                due = true;
            else if (source == &server->listener)
                on_listener(server);
            else
                on_connection(server, source);
        }
        /* Last, as it frees connections that `events` may point to. */
        if (due)
            check(delayq_dispatch(server->queue, TIMEOUT_BATCH, NULL, NULL), "delayq_dispatch");
    }
}

static void release(const struct delayq_item *item, void *arg)
{
    (void)arg;
    drop(item->data);
}

int main(int argc, char **argv)
{
    struct server server = {.idle_time = parse_idle_time(argc, argv)};
    check(delayq_create_timers(&server.queue, NULL), "delayq_create_timers");
    check(delayq_timer_init(&server.accept_pause, server.queue, resume_accepting, &server),
          "delayq_timer_init");
    int timer = check(delayq_fd(server.queue), "delayq_fd");
    server.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (server.epoll < 0)
        err(1, "epoll_create1");
    server.signals = open_stop_signals();
    server.listener = listen_on_loopback(SOCK_NONBLOCK);
    check(watch(&server, EPOLL_CTL_ADD, timer, EPOLLIN, server.queue), "epoll_ctl");
    check(watch(&server, EPOLL_CTL_ADD, server.signals, EPOLLIN, &server.signals), "epoll_ctl");
    watch_listener(&server, EPOLL_CTL_ADD, EPOLLIN);

    serve(&server);

    close(server.epoll);
    close(server.listener);
    close(server.signals);
    delayq_timer_close(&server.accept_pause);
    delayq_clear(server.queue, release, NULL); /* Every connection has a started timer. */
    delayq_destroy(server.queue);
    return 0;
}
