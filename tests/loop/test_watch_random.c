/* Under seeded random use, each turn calls exactly the watches that poll(2) finds ready. */
#include "support/loop.h"

#include <sys/socket.h>
#include <unistd.h>

enum {
    SOCKETS = 6
};

static struct socket {
    int fd;
    int peer;
    uint32_t events; /* 0 if it is not watched. */
    uint32_t heard;
} sockets[SOCKETS];
static delayq_loop *loop;
static uint64_t seed;

static void hear(int fd, uint32_t events, void *arg)
{
    struct socket *socket = arg;
    assert_true(fd == socket->fd && socket->heard == 0);
    socket->heard = events;
}

static void open_socket(struct socket *socket, int type)
{
    int pair[2];
    assert_ok(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | type, 0, pair));
    *socket = (struct socket){.fd = pair[0], .peer = pair[1]};
}

static void unwatch(struct socket *socket)
{
    assert_equal(delayq_loop_unwatch(loop, socket->fd), socket->events ? 0 : -ENOENT);
    socket->events = 0;
}

/* The number goes to a new socket with no unwatch, while a copy may keep the old one open. */
static void replace_socket(struct socket *socket)
{
    static int copy = -1;
    struct socket old = *socket;
    close(copy);
    copy = random_below(&seed, 2) ? dup(old.fd) : -1;
    open_socket(socket, SOCK_NONBLOCK);
    assert_equal(dup2(socket->fd, old.fd), old.fd);
    close(socket->fd);
    close(old.peer);
    socket->fd = old.fd;
    socket->events = old.events ? old.events : POLLIN;
    assert_ok(delayq_loop_watch(loop, socket->fd, socket->events, hear, socket));
}

static void close_socket(struct socket *socket)
{
    unwatch(socket);
    close(socket->fd);
    close(socket->peer);
}

static void act_on(struct socket *socket)
{
    static const uint32_t choices[] = {POLLIN, POLLOUT, POLLIN | POLLOUT};
    static char bytes[1 << 16];
    uint32_t action = random_below(&seed, 21);
    int either_end = random_below(&seed, 2) ? socket->fd : socket->peer;
    if (action < 4) {
        socket->events = choices[random_below(&seed, COUNT_OF(choices))];
        assert_ok(delayq_loop_watch(loop, socket->fd, socket->events, hear, socket));
    } else if (action < 8) {
        send(socket->peer, bytes, 1, MSG_DONTWAIT);
    } else if (action < 10) {
        while (send(socket->fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
            continue;
    } else if (action < 17) {
        while (recv(either_end, bytes, sizeof(bytes), MSG_DONTWAIT) > 0)
            continue;
    } else if (action < 18) {
        shutdown(either_end, SHUT_WR);
    } else if (action < 19) {
        unwatch(socket);
    } else if (action < 20) {
        replace_socket(socket);
    } else {
        close_socket(socket);
        open_socket(socket, random_below(&seed, 2) ? SOCK_NONBLOCK : 0);
    }
}

static void check_turn(void)
{
    int ran = delayq_loop_step(loop, 0);
    for (struct socket *socket = sockets; socket < sockets + SOCKETS; socket++) {
        struct pollfd truth = {socket->events ? socket->fd : -1, (short)socket->events, 0};
        ran -= poll(&truth, 1, 0);
        assert_equal(socket->heard, truth.revents);
        socket->heard = 0;
    }
    assert_equal(ran, 0);
}

TEST_BACKENDS(a_turn_agrees_with_poll)
{
    seed = 1;
    loop = make_loop(ignore_item, NULL);
    for (int i = 0; i < SOCKETS; i++)
        open_socket(&sockets[i], SOCK_NONBLOCK);
    for (int turn = 0; turn < 3000 * effort(); turn++) {
        for (uint32_t actions = random_below(&seed, 8); actions > 0; actions--)
            act_on(&sockets[random_below(&seed, SOCKETS)]);
        check_turn();
    }
    for (int i = 0; i < SOCKETS; i++)
        close_socket(&sockets[i]);
    delayq_loop_destroy(loop);
}
