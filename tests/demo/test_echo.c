/* The two echo servers, as their clients see them. */
#include "support/loop.h"
#include "support/process.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define CAP_IPC_LOCK 14 /* musl has no <linux/capability.h>. */
#define CROWD 5000
#define NO_TIMEOUT DELAYQ_SEC(3600)
#define ACCEPT_PAUSE DELAYQ_MS(100)

struct client {
    int fd;
    int64_t heard; /* The server has had news of it at this time or later. */
    int64_t ping_began;
    int64_t ping_ended;
};

static struct process server;
static uint16_t port;
static int64_t idle_time;
static struct client clients[CROWD];
static int client_count;

static const char *program(void)
{
    if (variant == DELAYQ_BACKEND_EPOLL)
        return "demo/echo_epoll";
    require_backend();
    return getenv("TINY_RING") ? "tests/echo_counted_ring" : "demo/echo_uring";
}

static void hang_up(struct client *client)
{
    if (client->fd >= 0)
        close(client->fd);
    client->fd = -1;
}

/* Returns false if it exits without listening. */
static bool try_start_server(const char *command, int64_t idle)
{
    while (client_count > 0)
        hang_up(&clients[--client_count]);
    server = process_start(command);
    idle_time = idle;
    struct pollfd output = {.fd = server.out, .events = POLLIN};
    if (poll(&output, 1, PATIENCE / DELAYQ_MS(1)) == 1 && !(output.revents & POLLIN))
        return false;
    const char *address = strstr(read_line(server.out), "127.0.0.1:");
    assert_non_null(address);
    port = address ? (uint16_t)strtol(strchr(address, ':') + 1, NULL, 10) : 0;
    return true;
}

static void start_server(int64_t idle)
{
    char command[64];
    snprintf(command, sizeof(command), "%s %d", program(), (int)(idle / DELAYQ_MS(1)));
    if (!try_start_server(command, idle))
        fail_msg("%s", process_finish(&server).err);
}

/* Clients are still connected, so a sanitizer sees whether their memory is freed. */
static const char *stop_server(void)
{
    assert_ok(kill(server.pid, SIGTERM));
    struct outcome outcome = process_finish(&server);
    if (outcome.status != 0)
        fail_msg("status %d: %s", outcome.status, outcome.err);
    return outcome.err;
}

static struct client *add_client(void)
{
    struct client *client = &clients[client_count++];
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    client->heard = monotonic();
    client->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_ok(connect(client->fd, (struct sockaddr *)&address, sizeof(address)));
    return client;
}

/* A failure to send shows in `is_answered`. */
static void ping(struct client *client)
{
    client->ping_began = monotonic();
    send(client->fd, "x", 1, 0);
    client->ping_ended = monotonic();
}

/* Only a ping that this test was too slow to send may go unanswered. */
static bool is_answered(struct client *client)
{
    char byte;
    assert_true(is_readable(client->fd, PATIENCE));
    if (recv(client->fd, &byte, 1, 0) != 1) {
        assert_true(client->ping_ended - client->heard > idle_time * 3 / 4);
        return false;
    }
    assert_equal(byte, 'x');
    client->heard = client->ping_began;
    return true;
}

static bool is_served(struct client *client)
{
    ping(client);
    return is_answered(client);
}

static void ping_first(int count)
{
    for (int i = 0; i < count; i++)
        ping(&clients[i]);
}

static bool are_answered(int count)
{
    for (int i = 0; i < count; i++)
        if (!is_answered(&clients[i]))
            return false;
    return true;
}

/* A trial returns false if this machine was too slow to decide it, and then gets more time. */
static void decide(bool (*trial)(void), int64_t idle)
{
    for (bool decided = false; !decided; idle *= 2) {
        assert_true(idle < 2 * PATIENCE);
        start_server(idle);
        decided = trial();
        assert_string_equal(stop_server(), "");
    }
}

/* Returns how many of the clients in `silent` the server closes within `span`. */
static int count_closed(int silent, int64_t span)
{
    int closed = 0;
    for (int64_t end = monotonic() + span; monotonic() < end;) {
        struct epoll_event event;
        if (epoll_wait(silent, &event, 1, 10) != 1)
            continue;
        struct client *client = event.data.ptr;
        char byte;
        assert_true(monotonic() - client->heard >= idle_time);
        assert_equal(recv(client->fd, &byte, 1, 0), 0);
        hang_up(client);
        closed++;
    }
    return closed;
}

/* The first half of the crowd is active, and the second silent. */
static bool try_crowd(void)
{
    for (int i = 1; i <= CROWD; i++) {
        add_client();
        /* Waits for the server now and then, so that its backlog does not overflow. */
        if (i % 100 == 0 && !is_served(&clients[i - 1]))
            return false;
    }
    int64_t all_open = monotonic();
    if (all_open - clients[0].heard >= idle_time)
        return false;
    int silent = epoll_create1(EPOLL_CLOEXEC);
    for (int i = CROWD / 2; i < CROWD; i++) {
        struct epoll_event event = {EPOLLIN, {.ptr = &clients[i]}};
        assert_ok(epoll_ctl(silent, EPOLL_CTL_ADD, clients[i].fd, &event));
    }
    bool alive;
    for (int closed = 0;; closed += count_closed(silent, idle_time / 5)) {
        assert_true(monotonic() < all_open + idle_time + PATIENCE);
        ping_first(CROWD / 2);
        alive = are_answered(CROWD / 2);
        if (!alive || closed == CROWD / 2)
            break;
    }
    close(silent);
    return alive;
}

TEST_BACKENDS(exactly_the_silent_half_of_5000_is_closed_and_none_early)
{
    struct rlimit limit;
    assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < CROWD + 100)
        skip_because("the hard limit on descriptors is too low");
    limit.rlim_cur = CROWD + 100;
    assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
    decide(try_crowd, DELAYQ_SEC(1));
}

/*
 * The server wakes to find every timeout due, and more than a batch of pings. An older client
 * makes the timer fire before all but the `early` pings come, so that the server sees it first.
 */
static bool try_stall_after(int early)
{
    const int count = 100;
    for (int i = 0; i < count; i++) {
        if (!is_served(add_client()))
            return false;
        if (i == 0)
            sleep_for(idle_time * 3 / 4);
    }
    assert_ok(kill(server.pid, SIGSTOP));
    for (int i = 1; i <= early; i++)
        ping(&clients[i]);
    sleep_for(idle_time / 3);
    hang_up(&clients[0]);
    clients[0] = clients[--client_count];
    ping(&clients[0]);
    for (int i = early + 1; i < client_count; i++)
        ping(&clients[i]);
    sleep_for(idle_time * 2 / 3);
    assert_ok(kill(server.pid, SIGCONT));
    if (!are_answered(client_count))
        return false;
    /* Those that were spared still time out. */
    for (int i = 0; i < client_count; i++) {
        assert_true(is_readable(clients[i].fd, idle_time + PATIENCE));
        assert_true(monotonic() - clients[i].heard >= idle_time);
    }
    return true;
}

static bool try_stall(void)
{
    return try_stall_after(0);
}

TEST_BACKENDS(a_stalled_server_spares_clients_that_spoke_in_time)
{
    decide(try_stall, DELAYQ_MS(150));
}

/* In whichever order the kernel completes them, the ring is full when it comes to the timer. */
static bool try_overflow(void)
{
    return try_stall_after(50);
}

TEST(timeouts_go_on_after_an_overflow_has_ended_the_multishot_poll)
{
    variant = DELAYQ_BACKEND_URING;
    require_backend();
    assert_ok(setenv("TINY_RING", "1", 1));
    decide(try_overflow, DELAYQ_MS(150));
    assert_ok(unsetenv("TINY_RING"));
}

TEST_BACKENDS(out_of_descriptors_it_serves_on_and_accepts_again_later)
{
    const int limit = 32;
    int64_t start = monotonic();
    start_server(NO_TIMEOUT);
    assert_ok(
        prlimit(server.pid, RLIMIT_NOFILE, &(struct rlimit){(rlim_t)limit, (rlim_t)limit}, NULL));
    for (int i = 0; i < 2 * limit; i++)
        add_client();
    int refusals = 0;
    for (; refusals < 2; refusals++)
        assert_non_null(strstr(read_line(server.err), ": accept: "));
    assert_true(is_served(&clients[0]));
    for (int i = 0; i < client_count - 1; i++)
        hang_up(&clients[i]);
    assert_true(is_served(&clients[client_count - 1]));
    for (const char *text = stop_server(); *text; text++)
        refusals += *text == '\n';
    assert_true(refusals <= 1 + (monotonic() - start) / ACCEPT_PAUSE);
}

/* The stream's byte at `offset`. A prime period shows up lost or repeated buffers. */
static char stream_byte(size_t offset)
{
    return (char)(offset % 127);
}

/* Sends without reading, until the connection fails or is blocked for `span`. Returns how much. */
static size_t flood(struct client *client, int64_t span)
{
    static char stream[127 * 512];
    for (size_t i = 0; i < sizeof(stream); i++)
        stream[i] = stream_byte(i);
    size_t sent = 0;
    struct pollfd room = {.fd = client->fd, .events = POLLOUT};
    while (poll(&room, 1, (int)(span / DELAYQ_MS(1))) == 1) {
        size_t offset = sent % sizeof(stream);
        ssize_t count = send(client->fd, stream + offset, sizeof(stream) - offset, MSG_DONTWAIT);
        if (count < 0 && errno != EAGAIN)
            break;
        sent += count > 0 ? (size_t)count : 0;
        assert_true(sent < 1U << 30);
    }
    return sent;
}

static int64_t server_cpu_time(void)
{
    clockid_t clock;
    struct timespec used;
    assert_ok(clock_getcpuclockid(server.pid, &clock));
    assert_ok(clock_gettime(clock, &used));
    return DELAYQ_SEC(used.tv_sec) + used.tv_nsec;
}

static void await_sleeping_server(void)
{
    int64_t end = monotonic() + PATIENCE;
    int64_t before;
    do {
        assert_true(monotonic() < end);
        before = server_cpu_time();
        sleep_for(DELAYQ_MS(50));
    } while (server_cpu_time() - before > DELAYQ_MS(1));
}

TEST_BACKENDS(a_peer_that_pauses_reading_holds_up_nobody_and_loses_nothing)
{
    start_server(NO_TIMEOUT);
    struct client *hog = add_client();
    size_t sent = flood(hog, DELAYQ_MS(50));
    await_sleeping_server();
    assert_true(is_served(add_client()));
    for (size_t received = 0; received < sent;) {
        static char echo[1 << 16];
        assert_true(is_readable(hog->fd, PATIENCE));
        ssize_t count = recv(hog->fd, echo, sizeof(echo), 0);
        assert_true(count > 0);
        for (ssize_t i = 0; i < count; i++)
            if (echo[i] != stream_byte(received++))
                fail_msg("byte %zu is wrong", received);
    }
    await_sleeping_server();
    assert_string_equal(stop_server(), "");
}

static bool try_hog(void)
{
    struct client *hog = add_client();
    flood(hog, PATIENCE);
    assert_equal(send(hog->fd, "x", 1, MSG_DONTWAIT), -1);
    assert_equal(errno, EPIPE);
    assert_true(monotonic() - hog->heard >= idle_time);
    return is_served(add_client());
}

TEST_BACKENDS(a_peer_that_never_reads_is_closed)
{
    decide(try_hog, DELAYQ_MS(100));
}

TEST_BACKENDS(an_idle_time_that_would_overflow_means_never)
{
    char command[64];
    snprintf(command, sizeof(command), "%s 9223372036855", program());
    assert_true(try_start_server(command, DELAYQ_NEVER));
    struct client *client = add_client();
    assert_true(is_served(client));
    assert_false(is_readable(client->fd, DELAYQ_MS(50)));
    assert_string_equal(stop_server(), "");
}

TEST_BACKENDS(a_bad_idle_time_is_refused)
{
    const char *arguments[] = {"0", "-1", "1s", "nan", "1 2"};
    for (int i = 0; i < COUNT_OF(arguments); i++) {
        char command[64];
        snprintf(command, sizeof(command), "%s %s", program(), arguments[i]);
        server = process_start(command);
        assert_non_null(strstr(read_line(server.err), "usage"));
        assert_equal(process_finish(&server).status, 2);
    }
}

/* The limit covers all of a user's rings, and the kernel frees a closed one a little later. */
static bool start_server_within_limit(void)
{
    struct rlimit before;
    assert_ok(getrlimit(RLIMIT_MEMLOCK, &before));
    struct rlimit limit = {before.rlim_max < 65536 ? before.rlim_max : 65536, before.rlim_max};
    for (int64_t end = monotonic() + PATIENCE / 4; monotonic() < end; sleep_for(DELAYQ_MS(100))) {
        assert_ok(setrlimit(RLIMIT_MEMLOCK, &limit));
        bool started = try_start_server("tests/echo_counted_ring 3600000", NO_TIMEOUT);
        assert_ok(setrlimit(RLIMIT_MEMLOCK, &before));
        if (started)
            return true;
        assert_non_null(strstr(process_finish(&server).err, strerror(ENOMEM)));
    }
    return false;
}

TEST(the_ring_fits_in_64_kib_of_locked_memory_without_privilege)
{
    variant = DELAYQ_BACKEND_URING;
    require_backend();
    /* Root is exempt from the limit, unless the programs that it starts lack this capability. */
    bool root = geteuid() == 0;
    if (root && prctl(PR_CAPBSET_DROP, (long)CAP_IPC_LOCK, 0L, 0L, 0L) < 0)
        skip_because("root cannot give up CAP_IPC_LOCK");
    bool started = start_server_within_limit();
    if (!started && !root)
        skip_because("this user's other rings may have taken the 64 KiB");
    assert_true(started);
    for (int i = 0; i < 100; i++)
        assert_true(is_served(add_client()));
    assert_string_equal(stop_server(), "");
}
