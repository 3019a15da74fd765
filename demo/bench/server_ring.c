/* The server on its own io_uring ring. A connection always has one recv or send under way. */
#include "server.h"

#include <liburing.h>

static struct io_uring ring;

/* It leaves room for a linked request, which must be submitted together with this one. */
static struct io_uring_sqe *new_request(void)
{
    if (io_uring_sq_space_left(&ring) < 2)
        MUST(io_uring_submit(&ring) > 0);
    return io_uring_get_sqe(&ring);
}

static void poll_queue(struct server *server)
{
    struct io_uring_sqe *request = new_request();
    io_uring_prep_poll_add(request, delayq_fd(server->queue), POLLIN);
    io_uring_sqe_set_data(request, server);
}

static void start_recv(struct server *server, struct connection *connection)
{
    static struct __kernel_timespec idle = {.tv_sec = IDLE_TIME / DELAYQ_SEC(1)};
    struct io_uring_sqe *request = new_request();
    io_uring_prep_recv(request, connection->fd, connection->message, MESSAGE_SIZE, 0);
    io_uring_sqe_set_data(request, connection);
    connection->sending = false;
    if (!needs_timeout(server, connection, BY_KERNEL))
        return;
    request->flags |= IOSQE_IO_LINK;
    request = io_uring_get_sqe(&ring);
    io_uring_prep_link_timeout(request, &idle, 0);
    io_uring_sqe_set_data(request, NULL);
}

static void start_send(struct connection *connection)
{
    struct io_uring_sqe *request = new_request();
    io_uring_prep_send(request, connection->fd, connection->message, MESSAGE_SIZE, 0);
    io_uring_sqe_set_data(request, connection);
    connection->sending = true;
}

static void on_transfer(struct server *server, struct connection *connection, int count)
{
    MUST(count == MESSAGE_SIZE);
    if (!connection->sending) {
        postpone(server, connection);
        start_send(connection);
    } else if (connection->message[0] == LAST) {
        server->open--;
    } else {
        start_recv(server, connection);
    }
}

void serve_on_ring(struct server *server)
{
    struct io_uring_params sizes = {.flags = IORING_SETUP_CQSIZE, .cq_entries = 16384};
    if (io_uring_queue_init_params(256, &ring, &sizes) < 0)
        unavailable("io_uring");
    if (server->queue)
        poll_queue(server);
    for (int i = 0; i < CONNECTIONS; i++)
        start_recv(server, &server->connections[i]);
    while (server->open > 0) {
        int result = io_uring_submit_and_wait(&ring, 1);
        MUST(result >= 0 || result == -EINTR);
        server->now = 0;
        struct io_uring_cqe *completion;
        while (io_uring_peek_cqe(&ring, &completion) == 0) {
            void *source = io_uring_cqe_get_data(completion);
            if (source == server) {
                answer_queue(server);
                poll_queue(server);
            } else if (source) {
                on_transfer(server, source, completion->res);
            }
            io_uring_cqe_seen(&ring, completion);
        }
    }
    io_uring_queue_exit(&ring);
}
