/*
 * server tcp|pairs COUNT SERVER...: each echo server's CPU for a message, with timeouts and
 * without, from COUNT pairs of passes. They take turns on the same connections, and this thread is
 * the client.
 */
#include "server.h"

#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#define BATCH 64
#define MOST_PAIRS 99
#define TUNED (DELAYQ_SINGLE_THREAD | DELAYQ_LAZY_REARM)

static const struct variant {
    const char *name;
    void (*serve)(struct server *server);
    enum timeouts timeouts;
    uint32_t flags;
} variants[] = {
    {"epoll-tuned", serve_on_epoll, BY_CACHED_TIME, TUNED},
    {"epoll-default", serve_on_epoll, BY_DELAY, 0},
    {"epoll-kernel", serve_on_epoll, BY_KERNEL, 0},
    {"ring-tuned", serve_on_ring, BY_CACHED_TIME, TUNED},
    {"ring-default", serve_on_ring, BY_DELAY, 0},
    {"ring-kernel", serve_on_ring, BY_KERNEL, 0},
    {"loop-epoll", serve_on_epoll_loop, BY_DELAY, 0},
    {"loop-io_uring", serve_on_uring_loop, BY_DELAY, 0},
};

static struct connection connections[CONNECTIONS];
static int clients[CONNECTIONS];

static void connect_by_tcp(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    MUST(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
    MUST(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    for (int i = 0; i < CONNECTIONS; i++) {
        clients[i] = socket(AF_INET, SOCK_STREAM, 0);
        MUST(connect(clients[i], (struct sockaddr *)&address, size) == 0);
        connections[i].fd = accept(listener, NULL, NULL);
        /* So that closing leaves no port in TIME_WAIT. */
        struct linger reset = {.l_onoff = 1};
        MUST(setsockopt(connections[i].fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) == 0);
    }
    close(listener);
}

static void connect_by_pairs(void)
{
    for (int i = 0; i < CONNECTIONS; i++) {
        int pair[2];
        MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
        clients[i] = pair[0];
        connections[i].fd = pair[1];
    }
}

static void *serve(void *chosen)
{
    const struct variant *variant = chosen;
    struct server server = {connections, CONNECTIONS, variant->timeouts, NULL, 0};
    if (variant->timeouts != BY_KERNEL)
        server.queue = new_queue(variant->flags);
    for (int i = 0; server.queue && i < CONNECTIONS; i++)
        MUST(delayq_offer(server.queue, IDLE_TIME, &connections[i], &connections[i].timeout) == 0);
    variant->serve(&server);
    delayq_destroy(server.queue);
    return NULL;
}

/* Every connection sends one message, and gets it back. */
static void speak_in_turn(enum kind kind)
{
    for (int from = 0; from < CONNECTIONS; from += BATCH) {
        int to = from + BATCH < CONNECTIONS ? from + BATCH : CONNECTIONS;
        char message[MESSAGE_SIZE] = {(char)kind};
        for (int i = from; i < to; i++)
            MUST(send(clients[i], message, MESSAGE_SIZE, 0) == MESSAGE_SIZE);
        for (int i = from; i < to; i++)
            MUST(recv(clients[i], message, MESSAGE_SIZE, 0) == MESSAGE_SIZE);
    }
}

static int64_t time_pass(const struct variant *variant, clockid_t clock, enum kind kind)
{
    /* A linked timeout is set in one pass, and cancelled in the next. */
    if (variant->timeouts == BY_KERNEL && variant->serve == serve_on_ring)
        speak_in_turn(kind);
    int64_t begin = read_clock(clock);
    speak_in_turn(kind);
    return read_clock(clock) - begin;
}

static void time_server(const struct variant *variant, int pairs)
{
    int64_t bare[MOST_PAIRS];
    int64_t whole[MOST_PAIRS];
    int64_t millionths[MOST_PAIRS];
    pthread_t thread = start_thread(serve, (void *)variant);
    clockid_t clock;
    MUST(pairs <= MOST_PAIRS && pthread_getcpuclockid(thread, &clock) == 0);
    speak_in_turn(POSTPONING);
    for (int i = 0; i < pairs; i++) {
        bare[i] = time_pass(variant, clock, BARE);
        whole[i] = time_pass(variant, clock, POSTPONING);
        millionths[i] = whole[i] * 1000000 / bare[i];
    }
    speak_in_turn(LAST);
    pthread_join(thread, NULL);
    printf("%s.ratio %.4f\n", variant->name, (double)percentile(millionths, pairs, 50) / 1e6);
    printf("%s.bare %.0f\n", variant->name, (double)percentile(bare, pairs, 50) / CONNECTIONS);
    printf("%s.whole %.0f\n", variant->name, (double)percentile(whole, pairs, 50) / CONNECTIONS);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*connect)(void);
    } transports[] = {{"tcp", connect_by_tcp}, {"pairs", connect_by_pairs}};
    MUST(argc > 3);
    allow_descriptors(3 * CONNECTIONS);
    /* On one core, and with no preemption by a thread that wakes, a batch arrives whole. */
    pin_to_core(0);
    MUST(pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0}) == 0);
    transports[FIND(argv[1], transports)].connect();
    for (int arg = 3; arg < argc; arg++)
        time_server(&variants[FIND(argv[arg], variants)], number_in(argv[2]));
    return 0;
}
