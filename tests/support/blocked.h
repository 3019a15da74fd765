/* Puts and cancels that wait, each on a thread of its own. */
#ifndef TESTS_BLOCKED_H
#define TESTS_BLOCKED_H

#include "check.h"

#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct blocked {
    int (*call)(struct blocked *);
    int64_t timeout; /* 0 stands for DELAYQ_NEVER. */
    struct delayq_token *token;
    struct delayq_item item; /* The call's arguments, and what it gives back. */
    pthread_t thread;
    atomic_long task;
    int result;
    atomic_bool done;
};

static inline void *run_blocked(void *arg)
{
    struct blocked *blocked = arg;
    blocked->task = syscall(SYS_gettid);
    blocked->result = blocked->call(blocked);
    blocked->done = true;
    return NULL;
}

/* The statistics count only blocked takers, so this asks the kernel. */
static inline bool is_asleep(long task)
{
    char path[64];
    char line[128] = "";
    snprintf(path, sizeof(path), "/proc/self/task/%ld/stat", task);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool asleep = fgets(line, sizeof(line), file) && strstr(line, ") S ");
    fclose(file);
    return asleep;
}

/* Returns once the call is asleep or done. */
static inline void start_blocked(struct blocked *blocked, int (*call)(struct blocked *))
{
    blocked->call = call;
    blocked->timeout = blocked->timeout ? blocked->timeout : DELAYQ_NEVER;
    blocked->thread = start_thread(run_blocked, blocked);
    AWAIT(blocked->done || is_asleep(blocked->task));
}

static inline int join_blocked(struct blocked *blocked)
{
    join_thread(blocked->thread);
    return blocked->result;
}

#endif
