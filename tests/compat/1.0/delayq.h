/* <delayq.h> as release 1.0 had it, without its comments. It never changes. */
#ifndef DELAYQ_H
#define DELAYQ_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#define DELAYQ_US(n) ((n) * INT64_C(1000))
#define DELAYQ_MS(n) ((n) * INT64_C(1000000))
#define DELAYQ_SEC(n) ((n) * INT64_C(1000000000))
/* clang-format on */

#define DELAYQ_NEVER INT64_MAX

typedef struct delayq delayq;

typedef uint64_t delayq_id;

struct delayq_item {
    void *data;
    delayq_id id;
    int64_t deadline;
};

typedef void delayq_item_fn(const struct delayq_item *item, void *arg);

enum delayq_clock {
    DELAYQ_CLOCK_MONOTONIC,
    DELAYQ_CLOCK_BOOTTIME,
    DELAYQ_CLOCK_REALTIME,
    DELAYQ_CLOCK_MANUAL,
};

enum delayq_flags {
    DELAYQ_SINGLE_THREAD = 1 << 0,
    DELAYQ_LAZY_REARM = 1 << 1,
};

struct delayq_options {
    uint32_t flags;
    uint32_t clock;
    uint64_t capacity;
    int64_t slack;
    int64_t spin;
    uint64_t reserved[8];
};

int delayq_create(delayq **queue, const struct delayq_options *options);
void delayq_close(delayq *queue);
void delayq_destroy(delayq *queue);
int delayq_offer(delayq *queue, int64_t delay, void *data, delayq_id *id);
int delayq_offer_at(delayq *queue, int64_t deadline, void *data, delayq_id *id);
int64_t delayq_repeat(delayq *queue, const struct delayq_item *item, int64_t period, delayq_id *id);
int delayq_reschedule(delayq *queue, delayq_id id, int64_t delay);
int delayq_reschedule_at(delayq *queue, delayq_id id, int64_t deadline);
int delayq_remove(delayq *queue, delayq_id id, struct delayq_item *item);
size_t delayq_clear(delayq *queue, delayq_item_fn *release, void *arg);

struct delayq_token {
    int raised;
};

int delayq_take(delayq *queue, struct delayq_item *item);
int delayq_take_many(delayq *queue, struct delayq_item *items, size_t max, int64_t timeout,
                     struct delayq_token *token);
void delayq_interrupt(delayq *queue, struct delayq_token *token);
int delayq_fd(delayq *queue);
int delayq_poll(delayq *queue, struct delayq_item *items, size_t max);
int delayq_peek(delayq *queue, struct delayq_item *item);
int delayq_get(delayq *queue, delayq_id id, struct delayq_item *item);
size_t delayq_size(delayq *queue);
void delayq_foreach(delayq *queue, delayq_item_fn *visit, void *arg);

struct delayq_stats {
    uint64_t offered;
    uint64_t delivered;
    uint64_t removed;
    uint64_t pending;
    uint64_t waiting;
    uint64_t wakeups;
    uint64_t rearms;
    uint64_t bytes;
    uint64_t reserved[8];
};

void delayq_get_stats(delayq *queue, struct delayq_stats *stats);
void delayq_lock(delayq *queue);
void delayq_unlock(delayq *queue);
int delayq_reserve(delayq *queue, size_t count);
void delayq_trim(delayq *queue);
int64_t delayq_now(delayq *queue);
int delayq_advance(delayq *queue, int64_t elapsed);
const char *delayq_version(void);

#endif
