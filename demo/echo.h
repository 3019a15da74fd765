/* What the two echo servers share: a connection and its timeout, and how they start and stop. */
#ifndef DEMO_ECHO_H
#define DEMO_ECHO_H

#include <arpa/inet.h>
#include <delayq/timer.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* Out of descriptors, accept would fail in a tight loop, so the server stops trying this long. */
#define ACCEPT_PAUSE DELAYQ_MS(100)
/* The most timeouts to handle before the sockets get another turn. */
#define TIMEOUT_BATCH 1024

struct connection {
    struct delayq_timer idle; /* First, so that a pointer to it points to the connection too. */
    int fd;
    size_t sent; /* While this is less than `length`, the rest is sent and nothing more is read. */
    size_t length;
    char buffer[4096];
};

static inline void drop(struct connection *connection)
{
    delayq_timer_close(&connection->idle);
    close(connection->fd);
    free(connection);
}

/* Its timer is not yet started. On failure it closes `fd`, and returns NULL. */
static inline struct connection *new_connection(int fd, delayq *timers, delayq_timer_fn *on_idle,
                                                void *server)
{
    struct connection *connection = calloc(1, sizeof(*connection));
    if (!connection || delayq_timer_init(&connection->idle, timers, on_idle, server) < 0) {
        close(fd);
        free(connection);
        return NULL;
    }
    connection->fd = fd;
    return connection;
}

/* Exits on a negative errno value, as delayq and liburing return them. */
static inline int check(int result, const char *what)
{
    if (result < 0)
        errx(1, "%s: %s", what, strerror(-result));
    return result;
}

static inline int64_t parse_idle_time(int argc, char **argv)
{
    if (argc < 2)
        return DELAYQ_SEC(10);
    char *end;
    double milliseconds = strtod(argv[1], &end);
    if (argc > 2 || *end || !(milliseconds > 0))
        errx(2, "usage: %s [IDLE_MILLISECONDS]", argv[0]);
    return DELAYQ_MS(milliseconds);
}

/* Returns a descriptor that SIGINT and SIGTERM make readable. */
static inline int open_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (fd < 0 || sigprocmask(SIG_BLOCK, &signals, NULL) < 0)
        err(1, "signalfd");
    return fd;
}

/* Listens on a port that the kernel picks, and prints it. `flags` are socket(2)'s. */
static inline int listen_on_loopback(int flags)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        err(1, "listen");
    printf("listening on 127.0.0.1:%d\n", ntohs(address.sin_port));
    if (fflush(stdout) != 0)
        err(1, "stdout");
    return fd;
}

#endif
