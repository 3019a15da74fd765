/* Runs calls on a queue and on a sorted list side by side, in virtual time. */
#include "model.h"

#include "audit.h"
#include "support/random.h"
#include "support/virtual.h"

#include <string.h>

#define MOST_ITEMS 1500
#define EXPECT(condition)                                                                          \
    (model.failure = model.failure || (condition) ? model.failure : #condition)

static struct model {
    const uint8_t *bytes;
    size_t size;
    uint64_t filler; /* Seeds the arguments of a burst, which one byte asks for. */
    bool in_burst;
    const char *failure;

    delayq *queue;
    struct delayq_options options;
    int64_t manual_now;
    bool closed;
    int depth;
    bool readiness_is_stale; /* By a read, or a step back, that no short poll has followed. */
    delayq_id departed;
    uintptr_t offers;
    int count;
} model;
static struct delayq_item sorted[MOST_ITEMS];

static int next_byte(void)
{
    if (model.in_burst)
        return (int)random_below(&model.filler, 256);
    if (model.size == 0)
        return 0;
    model.size--;
    return *model.bytes++;
}

static int64_t now(void)
{
    if (model.options.clock == DELAYQ_CLOCK_MANUAL)
        return model.manual_now;
    bool offset = model.options.clock != DELAYQ_CLOCK_MONOTONIC;
    return virtual_now(offset ? CLOCK_REALTIME : CLOCK_MONOTONIC);
}

/* A clock is never negative, so only the top can overflow. */
static int64_t after(int64_t delay)
{
    return delay > INT64_MAX - now() ? INT64_MAX : now() + delay;
}

/* Mostly small, so that ties are common. */
static int64_t next_delay(void)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MIN + 1, INT64_MAX / 2,    INT64_MAX - 1,
                                       INT64_MAX, INT64_MAX,     DELAYQ_SEC(1) - 1};
    int byte = next_byte();
    return byte < 249 ? byte - 20 : extremes[byte - 249];
}

/* An index into the list, or -1 for an id that names nothing. It favours the head. */
static int next_index(void)
{
    int byte = next_byte();
    if (model.count == 0 || byte < 8)
        return -1;
    return byte < 48 ? 0 : (byte << 8 | next_byte()) % model.count;
}

static delayq_id id_at(int index)
{
    return index < 0 ? model.departed : sorted[index].id;
}

static void insert(struct delayq_item item)
{
    int at = model.count++;
    for (; at > 0 && sorted[at - 1].deadline > item.deadline; at--)
        sorted[at] = sorted[at - 1];
    sorted[at] = item;
}

static struct delayq_item extract(int index)
{
    struct delayq_item item = sorted[index];
    memmove(&sorted[index], &sorted[index + 1], (size_t)(--model.count - index) * sizeof(item));
    return item;
}

static bool are_same(struct delayq_item a, struct delayq_item b)
{
    return a.id == b.id && a.data == b.data && a.deadline == b.deadline;
}

static int64_t head(void)
{
    return model.count > 0 ? sorted[0].deadline : DELAYQ_NEVER;
}

static bool is_finished(void)
{
    return model.closed && head() == DELAYQ_NEVER;
}

static void offer(void)
{
    int64_t delay = next_delay();
    bool absolute = next_byte() % 2;
    struct delayq_item item = {(void *)++model.offers, 0, after(delay)};
    if (absolute && (delay < -20 || delay > DELAYQ_SEC(1)))
        item.deadline = delay;
    int result = absolute ? delayq_offer_at(model.queue, item.deadline, item.data, &item.id)
                          : delayq_offer(model.queue, delay, item.data, &item.id);
    bool full = model.count == (int)model.options.capacity;
    EXPECT(result == (model.closed ? -ESHUTDOWN : full ? -ENOSPC : 0));
    EXPECT(result < 0 ? item.id == 0 : item.id != 0 && item.id != model.departed);
    if (result == 0 && !full)
        insert(item);
}

static void reschedule(void)
{
    int index = next_index();
    int64_t delay = next_delay();
    int result = next_byte() % 2 ? delayq_reschedule_at(model.queue, id_at(index), after(delay))
                                 : delayq_reschedule(model.queue, id_at(index), delay);
    EXPECT(result == (index < 0 ? -ENOENT : model.closed ? -ESHUTDOWN : 0));
    if (result == 0 && index >= 0) {
        struct delayq_item item = extract(index);
        item.deadline = after(delay);
        insert(item);
    }
}

static void remove_one(void)
{
    int index = next_index();
    struct delayq_item item = {0};
    EXPECT(delayq_remove(model.queue, id_at(index), &item) == (index < 0 ? -ENOENT : 0));
    if (index >= 0) {
        EXPECT(are_same(item, extract(index)));
        model.departed = item.id;
    }
}

static void consume(void)
{
    struct delayq_item items[40];
    int byte = next_byte();
    bool polls = byte % 3 != 0;
    int max = byte < 128 ? 1 : 1 + byte % 40;
    int expected = is_finished() ? -ESHUTDOWN : 0;
    int result = polls ? delayq_poll(model.queue, items, (size_t)max)
                       : delayq_take_many(model.queue, items, (size_t)max, 0, NULL);
    for (; expected < max && head() <= now(); expected++) {
        model.departed = sorted[0].id;
        struct delayq_item due = extract(0);
        EXPECT(expected < result && are_same(items[expected], due));
    }
    EXPECT(result == (expected == 0 && !polls ? -ETIMEDOUT : expected));
    if (polls && result < max) {
        model.readiness_is_stale = false;
        EXPECT(!kernel.readable || is_finished() || model.depth > 0);
    }
}

static void look(void)
{
    int index = next_index();
    struct delayq_item item = {0};
    EXPECT(delayq_get(model.queue, id_at(index), &item) == (index < 0 ? -ENOENT : 0));
    EXPECT(index < 0 || are_same(item, sorted[index]));
    EXPECT(delayq_peek(model.queue, &item) == (model.count > 0 ? 0 : -ENOENT));
    EXPECT(model.count == 0 || are_same(item, sorted[0]));
    if (model.count > 0)
        EXPECT(second_deadline(model.queue) ==
               (model.count > 1 ? sorted[1].deadline : DELAYQ_NEVER));
}

static void pass_time(void)
{
    int64_t delay = next_delay();
    if (model.options.clock == DELAYQ_CLOCK_MANUAL) {
        EXPECT(delayq_advance(model.queue, delay) == (delay < 0 ? -EINVAL : 0));
        if (delay >= 0)
            model.manual_now = after(delay) == DELAYQ_NEVER ? DELAYQ_NEVER - 1 : after(delay);
    } else if (delay >= 0 && delay < DELAYQ_SEC(1)) {
        virtual_move(delay % 32);
    } else if (delay < 0 && delay >= -20 && model.options.clock == DELAYQ_CLOCK_REALTIME) {
        virtual_step(delay * 10);
        model.readiness_is_stale = true;
    }
}

static void read_descriptor(void)
{
    EXPECT(delayq_fd(model.queue) >= 0);
    if (kernel.readable)
        model.readiness_is_stale = true;
    kernel.readable = false;
}

static void lock_or_unlock(void)
{
    bool locks = model.depth == 0 || next_byte() < 32;
    (locks ? delayq_lock : delayq_unlock)(model.queue);
    model.depth += locks ? 1 : -1;
}

static void something_rare(void)
{
    int byte = next_byte();
    size_t room = (size_t)next_byte() * 8;
    if (byte < 100) {
        delayq_trim(model.queue);
    } else if (byte < 200) {
        EXPECT(delayq_reserve(model.queue, room) == (room > model.options.capacity ? -ENOSPC : 0));
    } else if (byte < 240) {
        EXPECT(delayq_clear(model.queue, NULL, NULL) == (size_t)model.count);
        model.count = 0;
    } else {
        delayq_close(model.queue);
        model.closed = true;
    }
}

/* Enough changes in a row to grow the tree and to fill the dirty list. */
static void burst(void)
{
    void (*const changes[])(void) = {offer, offer, reschedule, remove_one, consume};
    int byte = next_byte();
    model.in_burst = true;
    for (int i = 0; i < byte * 2; i++)
        changes[byte % 5]();
    model.in_burst = false;
}

static void check_timer(void)
{
    int64_t wake = is_finished() ? 0 : on_grid(head(), model.options.slack);
    if (sizeof(time_t) < sizeof(int64_t) && wake > DELAYQ_SEC(INT32_MAX) && wake != DELAYQ_NEVER &&
        model.options.clock != DELAYQ_CLOCK_MANUAL)
        wake = DELAYQ_SEC(INT32_MAX);
    bool manual = model.options.clock == DELAYQ_CLOCK_MANUAL;
    if (wake <= now())
        EXPECT(kernel.readable);
    else if (model.options.flags & DELAYQ_LAZY_REARM)
        EXPECT(manual || kernel.readable || kernel.expiry <= wake);
    else
        EXPECT(!kernel.readable && kernel.expiry == (manual ? DELAYQ_NEVER : wake));
}

static void check_everything(void)
{
    /* These two look inside, as any call could settle the queue and so hide a fault. */
    if (kernel.timer_exists && model.depth == 0 && !model.readiness_is_stale)
        check_timer();
    if (!model.failure)
        model.failure = audit_queue(model.queue, (size_t)model.count, 0);
    EXPECT(delayq_size(model.queue) == (size_t)model.count);
    EXPECT(delayq_now(model.queue) == now());
}

static void start(void)
{
    static const int64_t slacks[] = {0, 0, 0, 0, 1, 7, 64, INT64_MAX};
    int byte = next_byte();
    model.options.flags = (uint32_t)byte % 4;
    model.options.clock = (uint32_t)byte / 4 % 4;
    model.options.slack = slacks[byte / 16 % 8];
    model.options.capacity = byte < 128 ? MOST_ITEMS : 1 + (uint64_t)next_byte();
    virtual_reset();
    EXPECT(delayq_create(&model.queue, &model.options) == 0);
    /* Ids wrap within the first few hundred offers. */
    make_ids_wrap_after(model.queue, (uint64_t)next_byte());
    if (next_byte() % 4 != 0)
        read_descriptor();
}

const char *run_against_model(const uint8_t *bytes, size_t size)
{
    void (*const calls[])(void) = {
        offer,      offer,   offer,           reschedule,     reschedule, remove_one,
        remove_one, consume, consume,         consume,        look,       pass_time,
        pass_time,  burst,   read_descriptor, something_rare,
    };
    model = (struct model){.bytes = bytes, .size = size, .filler = size};
    start();
    while (model.size > 0 && !model.failure) {
        int byte = next_byte();
        (byte >= (model.depth > 0 ? 192 : 248) ? lock_or_unlock : calls[byte % 16])();
        check_everything();
    }
    for (; model.depth > 0; model.depth--)
        delayq_unlock(model.queue);
    delayq_destroy(model.queue);
    return model.failure;
}
