/*
 * Runs the library under seccomp filters, each in a child that is stopped and continued all along:
 * filters that kill on any call that delayq(7) does not list, and one that hides 64-bit time.
 */
#include "support/loop.h"
#include "support/system_calls.h"

#if !__has_include(<linux/seccomp.h>)
TEST(the_library_needs_only_the_listed_calls)
{
    skip_because("the kernel's headers are missing, as with musl-gcc");
}
#else
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE "docs/man/delayq.7"
#define A_WHILE DELAYQ_MS(25)
#define A_CENTURY DELAYQ_SEC(INT64_C(100) * 365 * 86400)
#define NO_SECCOMP 77

/* Filters */

static struct sock_filter rules[256];
static unsigned short rule_count;

static void add_rule(struct sock_filter rule)
{
    assert_true(rule_count < COUNT_OF(rules));
    rules[rule_count++] = rule;
}

static void begin_filter(void)
{
    rule_count = 0;
    add_rule(
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
}

/* A call that this architecture lacks needs no rule. */
static void on_call(const char *name, uint32_t action)
{
    for (const struct system_call *call = system_calls; call->name; call++) {
        if (strcmp(call->name, name) == 0) {
            add_rule((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call->number, 0, 1));
            add_rule((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action));
        }
    }
}

/* Allows the calls in the page's entry whose heading starts with `heading`. */
static void allow(const char *heading)
{
    FILE *page = fopen(PAGE, "re");
    assert_non_null(page);
    bool in_section = false;
    bool in_entry = false;
    int found = 0;
    for (char line[256], name[64]; fgets(line, sizeof(line), page);) {
        if (strncmp(line, ".S", 2) == 0)
            in_section = strcmp(line, ".SS System calls\n") == 0;
        if (strcmp(line, ".TP\n") == 0 && fgets(line, sizeof(line), page)) {
            in_entry = in_section && strncmp(line, heading, strlen(heading)) == 0;
        } else if (strcmp(line, ".IP\n") == 0 || strcmp(line, ".PP\n") == 0) {
            in_entry = false;
        } else if (in_entry && sscanf(line, ".BR %63s", name) == 1) {
            on_call(name, SECCOMP_RET_ALLOW);
            found++;
        }
    }
    assert_ok(fclose(page));
    assert_true(found > 0);
}

static void allow_every_queue(void)
{
    begin_filter();
    on_call("exit_group", SECCOMP_RET_ALLOW); /* The only call that the child adds. */
    allow("Every queue");
    allow("The C library's allocator");
    allow("On 32-bit systems");
}

/* The child. It cannot print, nor start or end a thread, so it has helpers that wait for tasks. */

static int *failed_line; /* Shared with the parent. */
#define CHECK(condition) ((condition) ? (void)0 : (*failed_line = __LINE__, _exit(1)))

static struct helper {
    sem_t begin;
    sem_t end;
    int (*task)(void);
    int result;
} helpers[3];

static int pipe_ends[2];
static struct delayq_token token;
static delayq_loop *loop;
static delayq_id held;

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

static void *help(void *arg)
{
    for (struct helper *helper = arg; sem_post(&helper->end) == 0; helper->result = helper->task())
        wait_for(&helper->begin);
    return NULL;
}

static void begin(int helper, int (*task)(void))
{
    helpers[helper].task = task;
    sem_post(&helpers[helper].begin);
}

static int finish(int helper)
{
    wait_for(&helpers[helper].end);
    return helpers[helper].result;
}

/* On a futex, as the list has no call for sleeping. */
static void pause_a_while(void)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += A_WHILE;
    end.tv_sec += end.tv_nsec / 1000000000;
    end.tv_nsec %= 1000000000;
    sem_t never;
    sem_init(&never, 0, 0);
    while (sem_timedwait(&never, &end) < 0 && errno == EINTR)
        continue;
    sem_destroy(&never);
}

static _Noreturn void be_the_child(void (*use)(void))
{
    prctl(PR_SET_PDEATHSIG, (long)SIGKILL, 0L, 0L, 0L);
    prctl(PR_SET_TIMERSLACK, (long)DELAYQ_US(50), 0L, 0L,
          0L); /* The usual, whatever was inherited. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifdef M_ARENA_MAX
    mallopt(M_ARENA_MAX, 1); /* Further arenas are what makes glibc read files. */
#endif
    CHECK(pipe2(pipe_ends, O_NONBLOCK) == 0);
    for (int i = 0; i < COUNT_OF(helpers); i++) {
        sem_init(&helpers[i].begin, 0, 0);
        sem_init(&helpers[i].end, 0, 0);
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, help, &helpers[i]) == 0);
        finish(i);
    }
    struct sock_fprog filter = {rule_count, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) != 0)
        _exit(NO_SECCOMP);
    use();
    _exit(0);
}

/* The parent */

__attribute__((weak)) void __asan_init(void);
__attribute__((weak)) void __tsan_init(void);

/* Returns the signal that ended the child, or 0. `otherwise` is for calls that have no rule. */
static int run_filtered(void (*use)(void), uint32_t otherwise)
{
    if (__asan_init || __tsan_init)
        skip_because("a sanitizer makes system calls of its own");
    add_rule((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, otherwise));
    failed_line =
        mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(failed_line != MAP_FAILED);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        be_the_child(use);
    int status;
    int64_t give_up = monotonic() + 3 * PATIENCE;
    do {
        kill(child, SIGCONT);
        sleep_for(A_WHILE / 5);
        kill(child, monotonic() < give_up ? SIGSTOP : SIGKILL);
        assert_equal(waitpid(child, &status, WUNTRACED), child);
    } while (WIFSTOPPED(status));
    int line = *failed_line;
    munmap(failed_line, sizeof(int));
    if (WIFSIGNALED(status))
        return WTERMSIG(status);
    if (WEXITSTATUS(status) == NO_SECCOMP)
        skip_because("seccomp is not available, as under qemu-user");
    if (WEXITSTATUS(status) != 0)
        fail_msg("the child failed at line %d", line);
    return 0;
}

static void assert_needs_no_other_call(void (*use)(void))
{
    int ended_by = run_filtered(use, SECCOMP_RET_KILL_PROCESS);
    if (ended_by == SIGSYS)
        fail_msg("%s lacks a call, which `strace -f` will show", PAGE);
    assert_equal(ended_by, 0);
}

/* What the child does */

static void start_over(uint32_t clock, uint32_t flags, uint64_t capacity)
{
    delayq_destroy(queue);
    struct delayq_options options = {.flags = flags, .clock = clock, .capacity = capacity};
    CHECK(delayq_create(&queue, &options) == 0);
    token = (struct delayq_token){0};
}

static int take_within(int64_t timeout)
{
    struct delayq_item item;
    return delayq_take_many(queue, &item, 1, timeout, &token);
}

static int take(void)
{
    return take_within(DELAYQ_NEVER);
}

static int offer(void)
{
    return delayq_offer(queue, 0, NULL, NULL);
}

static int put(void)
{
    return delayq_put(queue, 0, NULL, NULL, PATIENCE, NULL);
}

static int cancel(void)
{
    return delayq_cancel(queue, held, NULL, PATIENCE, NULL);
}

static void grow_and_shrink(void)
{
    enum {
        MANY = 200000
    };
    struct delayq_item item;
    start_over(DELAYQ_CLOCK_MANUAL, DELAYQ_HOLD, 0);
    for (int i = 0; i < 2 * MANY; i++)
        CHECK(delayq_offer(queue, i % 1000, NULL, NULL) == 0);
    CHECK(delayq_advance(queue, 1000) == 0);
    delayq_foreach(queue, ignore_item, NULL);
    for (int i = 0; i < MANY; i++) {
        CHECK(delayq_poll(queue, &item, 1) == 1 && delayq_done(queue, item.id) == 0);
        CHECK(delayq_peek(queue, &item) == 0 && delayq_remove(queue, item.id, NULL) == 0);
    }
    CHECK(delayq_reserve(queue, MANY) == 0 && offer() == 0);
    delayq_trim(queue);
    CHECK(delayq_clear(queue, ignore_item, NULL) == 1);
}

static void change_and_look(void)
{
    struct delayq_item item;
    uint64_t lateness[DELAYQ_LATENESS_BUCKETS];
    start_over(DELAYQ_CLOCK_MONOTONIC, 0, 0);
    CHECK(delayq_offer_at(queue, DELAYQ_NEVER, NULL, &held) == 0);
    CHECK(delayq_reschedule(queue, held, A_CENTURY) == 0 && delayq_hasten(queue, held, 0) == 0);
    CHECK(delayq_get(queue, held, &item) == DELAYQ_PENDING);
    CHECK(delayq_dispatch(queue, 1, ignore_item, NULL) == 1);
    CHECK(delayq_repeat(queue, &item, A_CENTURY, NULL) == 0 && delayq_size(queue) == 1);
    delayq_get_lateness(queue, lateness);
}

static void contend(uint32_t flags)
{
    start_over(DELAYQ_CLOCK_MANUAL, flags, 0);
    CHECK(offer() == 0);
    while (stats().lock_wait == 0) {
        delayq_lock(queue);
        begin(0, take);
        begin(1, offer);
        begin(2, offer);
        pause_a_while();
        delayq_unlock(queue);
        CHECK(finish(0) == 1 && finish(1) == 0 && finish(2) == 0);
    }
}

static void use_without_waiting(void)
{
    grow_and_shrink();
    change_and_look();
    contend(0);
    contend(DELAYQ_PRIO_INHERIT);
    delayq_destroy(queue);
}

TEST(a_queue_that_waits_only_for_its_lock_needs_only_the_listed_calls)
{
    allow_every_queue();
    assert_needs_no_other_call(use_without_waiting);
}

/* Takers end by a deadline, a wake-up, a timeout, a token and a close. */
static void take_in_every_way(uint32_t clock)
{
    start_over(clock, 0, 0);
    for (int i = 0; i < COUNT_OF(helpers); i++)
        begin(i, take);
    CHECK(delayq_offer(queue, A_WHILE, NULL, NULL) == 0);
    CHECK(delayq_offer(queue, A_CENTURY, NULL, &held) == 0);
    pause_a_while();
    CHECK(clock != DELAYQ_CLOCK_MANUAL || delayq_advance(queue, A_WHILE) == 0);
    pause_a_while();
    CHECK(offer() == 0);
    while (stats().delivered < 2)
        pause_a_while();
    CHECK(take_within(A_WHILE) == -ETIMEDOUT);
    delayq_interrupt(queue, &token);
    CHECK(finish(0) + finish(1) + finish(2) == 2 - EINTR);
    token = (struct delayq_token){0};
    begin(0, take);
    pause_a_while();
    delayq_close(queue);
    CHECK(delayq_remove(queue, held, NULL) == 0 && finish(0) == -ESHUTDOWN);
}

static void put_and_cancel(uint32_t clock)
{
    struct delayq_item item;
    start_over(clock, DELAYQ_HOLD, 1);
    CHECK(delayq_offer(queue, 0, NULL, &held) == 0 && delayq_poll(queue, &item, 1) == 1);
    CHECK(delayq_put(queue, 0, NULL, NULL, A_WHILE, NULL) == -ETIMEDOUT);
    CHECK(delayq_cancel(queue, held, NULL, A_WHILE, NULL) == -EINPROGRESS);
    begin(0, put);
    begin(1, cancel);
    pause_a_while();
    int done = delayq_done(queue, held);
    CHECK(finish(0) == 0 && finish(1) == (done == 1 ? 0 : -ENOENT));
}

static void wait_without_a_timer(void)
{
    take_in_every_way(DELAYQ_CLOCK_MONOTONIC);
    take_in_every_way(DELAYQ_CLOCK_MANUAL);
    put_and_cancel(DELAYQ_CLOCK_MONOTONIC);
    put_and_cancel(DELAYQ_CLOCK_REALTIME);
    start_over(DELAYQ_CLOCK_MONOTONIC, 0, 0);
    CHECK(prctl(PR_SET_TIMERSLACK, (long)(4 * A_WHILE), 0L, 0L, 0L) == 0);
    CHECK(delayq_offer(queue, A_WHILE, NULL, NULL) == 0 && take() == 1);
}

TEST(takes_puts_and_cancels_need_only_the_listed_calls)
{
    allow_every_queue();
    allow("A call that waits");
    assert_needs_no_other_call(wait_without_a_timer);
}

/* This shows that the filter kills, and that the stops come in the middle of waits. */
TEST(a_waiter_is_killed_if_the_filter_lacks_restart_syscall)
{
    begin_filter();
    on_call("restart_syscall", SECCOMP_RET_KILL_PROCESS);
    assert_equal(run_filtered(wait_without_a_timer, SECCOMP_RET_ALLOW), SIGSYS);
}

static void wait_on_timers(void)
{
    take_in_every_way(DELAYQ_CLOCK_BOOTTIME);
    take_in_every_way(DELAYQ_CLOCK_REALTIME);
}

TEST(takes_on_other_clocks_need_only_the_listed_calls)
{
    allow_every_queue();
    allow("A call that waits");
    allow("A take on the boot clock");
    allow("The descriptor");
    assert_needs_no_other_call(wait_on_timers);
}

static void use_the_descriptor(void)
{
    close(STDIN_FILENO);
    start_over(DELAYQ_CLOCK_MONOTONIC, 0, 0);
    CHECK(delayq_fd(queue) >= 0 && delayq_offer(queue, A_WHILE, NULL, NULL) == 0);
    while (delayq_dispatch(queue, 1, ignore_item, NULL) == 0)
        pause_a_while();
    delayq_close(queue);
    delayq_destroy(queue);
}

TEST(the_descriptor_needs_only_the_listed_calls)
{
    allow_every_queue();
    allow("The descriptor");
    assert_needs_no_other_call(use_the_descriptor);
}

static void read_a_byte(int fd, uint32_t events, void *arg)
{
    (void)events, (void)arg;
    char byte;
    CHECK(read(fd, &byte, 1) == 1);
}

static int write_later(void)
{
    pause_a_while();
    return (int)write(pipe_ends[1], "x", 1);
}

static int stop_later(void)
{
    pause_a_while();
    delayq_loop_stop(loop);
    return 0;
}

static void use_a_loop(void)
{
    start_over(DELAYQ_CLOCK_MONOTONIC, 0, 0);
    CHECK(delayq_loop_create(&loop, queue, (enum delayq_backend)variant, ignore_item, NULL) == 0);
    CHECK(delayq_loop_watch(loop, pipe_ends[0], POLLOUT, read_a_byte, NULL) == 0);
    CHECK(delayq_loop_watch(loop, pipe_ends[0], POLLIN, read_a_byte, NULL) == 0);
    CHECK(step_for(loop, A_WHILE) == 0);
    CHECK(delayq_offer(queue, A_WHILE, NULL, NULL) == 0 && step_for(loop, PATIENCE) == 1);
    begin(0, write_later);
    CHECK(step_for(loop, PATIENCE) == 1 && finish(0) == 1);
    begin(0, stop_later);
    CHECK(delayq_loop_run(loop) == 0 && finish(0) == 0);
    CHECK(delayq_loop_unwatch(loop, pipe_ends[0]) == 0);
    delayq_close(queue);
    CHECK(delayq_loop_run(loop) == 0);
    delayq_loop_destroy(loop);
    delayq_destroy(queue);
}

TEST_VARIANT(a_loop_needs_only_the_listed_calls, by_default, DELAYQ_BACKEND_AUTO)
TEST_BACKENDS(a_loop_needs_only_the_listed_calls)
{
    require_backend();
    allow_every_queue();
    allow("The descriptor");
    allow("Every loop");
    if (variant != DELAYQ_BACKEND_URING)
        allow("A call that waits");
    allow(variant == DELAYQ_BACKEND_URING ? "A loop on io_uring" : "A loop on epoll");
    assert_needs_no_other_call(use_a_loop);
}

static int take_within_a_century(void)
{
    return take_within(A_CENTURY);
}

/* A taker that spins wakes thousands of times in this long. */
static void check_that_it_sleeps(int (*taker)(void))
{
    uint64_t before = stats().wakeups;
    begin(0, taker);
    do
        pause_a_while();
    while (stats().waiting == 0);
    pause_a_while();
    CHECK(stats().wakeups - before < 5);
    CHECK(offer() == 0 && finish(0) == 1);
}

static void wait_for_a_century(void)
{
    for (uint32_t clock = DELAYQ_CLOCK_MONOTONIC; clock <= DELAYQ_CLOCK_REALTIME; clock++) {
        start_over(clock, 0, 0);
        check_that_it_sleeps(take_within_a_century);
        CHECK(delayq_offer(queue, A_CENTURY, NULL, NULL) == 0);
        check_that_it_sleeps(take);
        check_that_it_sleeps(take_within_a_century);

        int fd = delayq_fd(queue);
        CHECK(fd >= 0 && !is_readable(fd, A_WHILE));
        CHECK(offer() == 0 && is_readable(fd, PATIENCE) && take() == 1);

        start_over(clock, 0, 0);
        CHECK(delayq_offer(queue, A_CENTURY, NULL, NULL) == 0);
        CHECK(delayq_loop_create(&loop, queue, (enum delayq_backend)variant, ignore_item, NULL) ==
              0);
        CHECK(step_for(loop, A_WHILE) == 0 && !is_readable(delayq_fd(queue), 0));
        CHECK(delayq_offer(queue, A_WHILE, NULL, NULL) == 0 && step_for(loop, A_CENTURY) == 1);
        delayq_loop_destroy(loop);
    }
}

/* As under Linux before 5.1, or a container's filter of that age. */
TEST_BACKENDS(a_century_is_slept_through_without_the_time64_calls)
{
    if (sizeof(long) > 4)
        skip_because("only 32-bit systems have the time64 calls");
    require_backend();
    begin_filter();
    for (const struct system_call *call = system_calls; call->name; call++)
        if (strstr(call->name, "time64"))
            on_call(call->name, SECCOMP_RET_ERRNO | ENOSYS);
    assert_true(rule_count > 1);
    assert_equal(run_filtered(wait_for_a_century, SECCOMP_RET_ALLOW), 0);
}
#endif
