/*
 * An echo server on its own io_uring ring, which closes connections that move no bytes for a while.
 * Each connection has a timer, and their queue is one multishot poll on the ring.
 *
 * A connection always has one recv or send under way, and the kernel may use its buffer until that
 * completes. So a timeout only cancels the request, and only a completion frees the connection.
 * That also spares a peer that spoke in time while this process was stopped: its recv has
 * succeeded.
 *
 * Build: cc echo_uring.c $(pkg-config --cflags --libs delayq liburing)
 * Usage: echo_uring [IDLE_MILLISECONDS]
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "echo.h"

#include <liburing.h>
#include <poll.h>
#include <stdbool.h>

#define RING_ENTRIES 256

struct server {
    delayq *queue;
    struct delayq_timer accept_pause;
    int64_t idle_time;
    struct io_uring ring;
    size_t requests; /* Under way. */
    bool stopping;
    int listener; /* The address of each of these three stands for it, as a request's data. */
    int signals;
    int timer;
};

static struct io_uring_sqe *new_request(struct server *server)
{
    struct io_uring_sqe *request;
    while (!(request = io_uring_get_sqe(&server->ring)))
        check(io_uring_submit(&server->ring), "io_uring_submit");
    server->requests++;
    return request;
}

static void watch_signals(struct server *server)
{
    struct io_uring_sqe *request = new_request(server);
    io_uring_prep_poll_add(request, server->signals, POLLIN);
    io_uring_sqe_set_data(request, &server->signals);
}

static void watch_timer(struct server *server)
{
    struct io_uring_sqe *request = new_request(server);
    io_uring_prep_poll_multishot(request, server->timer, POLLIN);
    io_uring_sqe_set_data(request, &server->timer);
}

static void start_accept(struct server *server)
{
    if (server->stopping)
        return;
    struct io_uring_sqe *request = new_request(server);
    io_uring_prep_accept(request, server->listener, NULL, NULL, SOCK_CLOEXEC);
    io_uring_sqe_set_data(request, &server->listener);
}

static void start_cancel(struct server *server, void *data)
{
    struct io_uring_sqe *request = new_request(server);
    io_uring_prep_cancel(request, data, 0);
    io_uring_sqe_set_data(request, NULL);
}

static void start_transfer(struct server *server, struct connection *connection)
{
    if (delayq_timer_start(&connection->idle, server->idle_time, 0) < 0) {
        drop(connection);
        return;
    }
    struct io_uring_sqe *request = new_request(server);
    if (connection->sent < connection->length)
        io_uring_prep_send(request, connection->fd, connection->buffer + connection->sent,
                           connection->length - connection->sent, MSG_NOSIGNAL);
    else
        io_uring_prep_recv(request, connection->fd, connection->buffer, sizeof(connection->buffer),
                           0);
    io_uring_sqe_set_data(request, connection);
}

static void on_transfer(struct server *server, struct connection *connection, int count)
{
    if (count <= 0) {
        drop(connection);
        return;
    }
    if (connection->sent < connection->length) {
        connection->sent += (size_t)count;
    } else {
        connection->sent = 0;
        connection->length = (size_t)count;
    }
    start_transfer(server, connection);
}

static void on_idle(struct delayq_timer *timer, void *server)
{
    start_cancel(server, (struct connection *)timer);
}

static void admit(struct server *server, int fd)
{
    struct connection *connection = new_connection(fd, server->queue, on_idle, server);
    if (connection)
        start_transfer(server, connection);
}

static void on_accept(struct server *server, int result)
{
    if (result >= 0)
        admit(server, result);
    if (result >= 0 || result == -ECONNABORTED || server->stopping) {
        start_accept(server);
        return;
    }
    warnx("accept: %s", strerror(-result));
    check(delayq_timer_start(&server->accept_pause, ACCEPT_PAUSE, 0), "delayq_timer_start");
}

static void resume_accepting(struct delayq_timer *timer, void *server)
{
    (void)timer;
    start_accept(server);
}

/* The kernel may end a multishot poll, as when completions overflow. Then `more` is false. */
static void on_timer(struct server *server, int result, bool more)
{
    if (result != -ECANCELED)
        check(result, "poll");
    int count = delayq_dispatch(server->queue, TIMEOUT_BATCH, NULL, NULL);
    if (count == -ESHUTDOWN) {
        if (more)
            start_cancel(server, &server->timer);
        return;
    }
    check(count, "delayq_dispatch");
    if (!more)
        watch_timer(server);
}

static void cancel_transfer(const struct delayq_item *item, void *server)
{
    start_cancel(server, item->data);
}

/* Ends every request. A closed queue starts no timer, and once empty it gives -ESHUTDOWN. */
static void on_signal(struct server *server, int result)
{
    check(result, "poll");
    server->stopping = true;
    start_cancel(server, &server->listener);
    delayq_timer_close(&server->accept_pause);
    delayq_close(server->queue);
    delayq_clear(server->queue, cancel_transfer, server);
}

static void serve(struct server *server)
{
    while (server->requests > 0) {
        struct io_uring_cqe *completion;
        if (io_uring_peek_cqe(&server->ring, &completion) < 0) {
            int error = io_uring_submit_and_wait(&server->ring, 1);
            if (error != -EINTR && error != -EBUSY) /* -EBUSY: reap completions first. */
                check(error, "io_uring_submit_and_wait");
            continue;
        }
        void *source = io_uring_cqe_get_data(completion);
        int result = completion->res;
        bool more = completion->flags & IORING_CQE_F_MORE;
        io_uring_cqe_seen(&server->ring, completion);
        if (!more)
            server->requests--;
        if (source == &server->timer)
            on_timer(server, result, more);
        else if (source == &server->signals)
            on_signal(server, result);
        else if (source == &server->listener)
            on_accept(server, result);
        else if (source)
            on_transfer(server, source, result);
    }
}

/*
 * Asks for ample room, as older kernels refuse submissions while completions overflow. Some kernels
 * count a ring against `ulimit -l`, which may be 64 KiB, so it settles for the largest that fits.
 */
static void open_ring(struct io_uring *ring)
{
    int error = -ENOMEM;
    for (unsigned room = 65536; error == -ENOMEM && room >= RING_ENTRIES; room /= 2) {
        struct io_uring_params sizes = {.flags = IORING_SETUP_CQSIZE, .cq_entries = room};
        error = io_uring_queue_init_params(RING_ENTRIES, ring, &sizes);
    }
    check(error, "io_uring_queue_init");
}

int main(int argc, char **argv)
{
    struct server server = {.idle_time = parse_idle_time(argc, argv)};
    check(delayq_create_timers(&server.queue, NULL), "delayq_create_timers");
    check(delayq_timer_init(&server.accept_pause, server.queue, resume_accepting, &server),
          "delayq_timer_init");
    open_ring(&server.ring);
    server.timer = check(delayq_fd(server.queue), "delayq_fd");
    server.signals = open_stop_signals();
    server.listener = listen_on_loopback(0);
    watch_timer(&server);
    watch_signals(&server);
    start_accept(&server);

    serve(&server);

    io_uring_queue_exit(&server.ring);
    close(server.listener);
    close(server.signals);
    delayq_destroy(server.queue);
    return 0;
}
