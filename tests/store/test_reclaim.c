/* Memory goes back by itself, but not what is reserved or what waves keep needing. */
#include "store/slot.h"

#include "blocks.h"
#include "model/audit.h"
#include "sanitizers.h"
#include "support/check.h"

#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define BURST 600000
#define BURST_BYTES (BURST * sizeof(struct slot))
/* What a queue may keep of any burst. */
#define LITTLE (6 * MIB)
#define DONTNEED_LOCKED 24

static struct host {
    time_t second;
    bool locked; /* As by mlockall. */
    size_t given_back;
} host;

int __real_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (clock != CLOCK_MONOTONIC_COARSE)
        return __real_clock_gettime(clock, time);
    *time = (struct timespec){.tv_sec = host.second};
    return 0;
}

int __real_madvise(void *at, size_t size, int advice);
int __wrap_madvise(void *at, size_t size, int advice)
{
    if (advice != MADV_DONTNEED && advice != DONTNEED_LOCKED)
        return __real_madvise(at, size, advice);
    if (host.locked && advice == MADV_DONTNEED) {
        errno = EINVAL;
        return -1;
    }
    assert_equal(advice, host.locked ? DONTNEED_LOCKED : MADV_DONTNEED);
    host.given_back += size;
    return __real_madvise(at, size, MADV_DONTNEED);
}

static void start(uint32_t flags)
{
    if (getpagesize() != 4096)
        skip_because("the shares are for pages of 4 KiB");
    if (__tsan_acquire)
        skip_because("these have one thread, and are slow under ThreadSanitizer");
    host = (struct host){.second = 1000};
    REMAKE_MANUAL(.flags = flags);
}

/* Call it last, as a page that the audit has read counts as resident. */
static void assert_keeps(size_t least, size_t most)
{
    assert_in_range(stats().bytes, least, most);
    /* Under a sanitizer, the room to spare is resident too. */
    assert_in_range(resident_bytes(), least, dq_is_sanitized() ? most + BURST_BYTES / 2 : most);
    const char *failure = audit_queue(queue, (size_t)stats().pending, (size_t)stats().held);
    if (failure)
        fail_msg("%s", failure);
}

static delayq_id ids[BURST];

static void fill(int count)
{
    for (int i = 0; i < count; i++)
        ids[i] = offer_at(i - count, 1);
}

static void drain(void)
{
    struct delayq_item items[64];
    while (delayq_poll(queue, items, COUNT_OF(items)) > 0)
        continue;
}

/* Returns the bytes that went back. */
static size_t wave(int count)
{
    size_t before = host.given_back;
    fill(count);
    drain();
    return host.given_back - before;
}

/* One item at a time. Returns the bytes that went back. */
static size_t trickle(void)
{
    size_t total = 0;
    for (int i = 0; i < 500; i++) {
        host.given_back = 0;
        offer_at(0, 1);
        assert_delivers(1);
        assert_in_range(host.given_back, 0, MIB);
        total += host.given_back;
    }
    return total;
}

enum way_out {
    DELIVERY = 1,
    REMOVAL,
    DONE,
    CLEAR,
    LOCKED
};

TEST_VARIANT(a_burst_goes_back_in_small_steps, by_delivery, DELIVERY)
TEST_VARIANT(a_burst_goes_back_in_small_steps, by_random_removal, REMOVAL)
TEST_VARIANT(a_burst_goes_back_in_small_steps, by_done, DONE)
TEST_VARIANT(a_burst_goes_back_in_small_steps, by_clear, CLEAR)
TEST_VARIANT(a_burst_goes_back_in_small_steps, from_locked_pages, LOCKED)
static void a_burst_goes_back_in_small_steps(void)
{
    start(variant == DONE ? DELAYQ_HOLD : 0);
    host.locked = variant == LOCKED;
    fill(BURST);
    delayq_id last = offer_at(1, 2);
    assert_true(stats().bytes > BURST_BYTES);
    if (variant == DONE)
        drain();
    if (variant == CLEAR) {
        assert_equal(delayq_clear(queue, NULL, NULL), BURST + 1);
        last = offer_at(1, 2);
    }
    uint64_t seed = 1;
    for (uint32_t left = variant == CLEAR ? 0 : BURST; left > 0; left--) {
        uint32_t chosen = random_below(&seed, left);
        host.given_back = 0;
        if (variant == REMOVAL)
            assert_ok(delayq_remove(queue, ids[chosen], NULL));
        else if (variant == DONE)
            assert_ok(delayq_done(queue, ids[chosen]));
        else
            assert_equal(poll_one(), 1);
        assert_in_range(host.given_back, 0, MIB / 4);
        ids[chosen] = ids[left - 1];
    }
    assert_keeps(1, LITTLE);
    assert_equal(deadline_of(last), 1);
}

TEST(long_lived_items_keep_only_the_memory_around_them)
{
    start(0);
    for (int i = 0; i < BURST; i++)
        offer_at(i % 20000 == 0, i + 1);
    drain();
    assert_keeps(1, LITTLE + 2 * MIB);
    advance(1);
    for (int i = 0; i < BURST; i += 20000)
        assert_equal(poll_one(), i + 1);
}

static void repeat_number_two(const struct delayq_item *item, void *arg)
{
    (void)arg;
    if (number_of(item) == 2)
        assert_ok(delayq_repeat(queue, item, BURST, NULL));
}

TEST(items_that_repeat_drift_to_low_slots)
{
    start(0);
    uint64_t seed = 1;
    for (int i = 0; i < BURST; i++)
        offer_at(random_below(&seed, BURST), i % 100 == 0 ? 2 : 1);
    for (int step = 0; step < 300; step++) {
        advance(BURST / 100);
        assert_true(delayq_dispatch(queue, SIZE_MAX, repeat_number_two, NULL) > 0);
    }
    assert_equal(delayq_size(queue), BURST / 100);
    assert_in_range(stats().bytes, 1, LITTLE);
    delayq_trim(queue);
    assert_in_range(stats().bytes, 1, BURST_BYTES / 25);
}

TEST(a_modest_queue_gives_nothing_back)
{
    start(0);
    assert_equal(wave(100000), 0);
    host.second += 60;
    assert_equal(trickle(), 0);
}

TEST_TWICE(reserved_room_stays_until_a_trim, reserved_first, reserved_after_a_burst)
{
    start(0);
    if (variant == 2)
        wave(BURST);
    assert_ok(delayq_reserve(queue, BURST / 2));
    assert_ok(delayq_reserve(queue, 1));
    assert_true(stats().bytes > BURST_BYTES / 2);
    host.second += 60;
    assert_equal(wave(BURST / 2), 0);
    for (int i = 0; i < 3; i++)
        wave(BURST);
    host.second += 60;
    trickle();
    assert_keeps(BURST_BYTES / 2, BURST_BYTES / 2 + MIB);
    delayq_trim(queue);
    wave(BURST);
    assert_keeps(0, LITTLE);
}

TEST(waves_keep_their_memory_until_they_stop)
{
    start(0);
    assert_true(wave(BURST) > BURST_BYTES - LITTLE);
    for (int i = 0; i < 5; i++) {
        host.second++;
        assert_in_range(wave(BURST) + trickle(), 0, MIB / 16);
    }
    host.second += 60;
    assert_true(trickle() > BURST_BYTES - LITTLE);
    assert_keeps(1, LITTLE);
}

static void offer_and_remove(void)
{
    assert_ok(delayq_remove(queue, offer_at(2, 1), NULL));
}

static void reschedule(void)
{
    assert_ok(delayq_reschedule_at(queue, ids[0], 2));
}

static void offer(void)
{
    offer_at(2, 1);
}

static void poll_in_vain(void)
{
    assert_equal(poll_one(), 0);
}

static void peek(void)
{
    assert_ok(delayq_peek(queue, &(struct delayq_item){0}));
}

static void remove_all(int count)
{
    for (int i = 0; i < count; i++)
        assert_ok(delayq_remove(queue, ids[i], NULL));
}

TEST_VARIANT(what_waves_kept_goes_back_in_calls_that, offer_and_remove, 0)
TEST_VARIANT(what_waves_kept_goes_back_in_calls_that, reschedule, 1)
TEST_VARIANT(what_waves_kept_goes_back_in_calls_that, offer, 2)
TEST_VARIANT(what_waves_kept_goes_back_in_calls_that, poll_in_vain, 3)
TEST_VARIANT(what_waves_kept_goes_back_in_calls_that, peek, 4)
static void what_waves_kept_goes_back_in_calls_that(void)
{
    static void (*const calls[])(void) = {offer_and_remove, reschedule, offer, poll_in_vain, peek};
    start(DELAYQ_SINGLE_THREAD);
    delayq_id lasting = offer_at(1, 1);
    for (int i = 0; i < 2; i++) {
        fill(BURST);
        remove_all(BURST);
    }
    assert_true(stats().bytes > BURST_BYTES - MIB);
    ids[0] = lasting;
    host.second += 60;
    for (int i = 0; i < 1000; i++) {
        host.given_back = 0;
        calls[variant]();
        assert_in_range(host.given_back, 0, MIB);
    }
    assert_keeps(1, LITTLE);
}

TEST(a_last_wave_that_is_removed_much_later_goes_back)
{
    start(0);
    wave(BURST);
    fill(BURST);
    host.second += 60;
    remove_all(BURST);
    assert_keeps(1, LITTLE);
}

TEST(a_wave_may_take_long_to_rise)
{
    start(0);
    wave(BURST);
    for (int i = 0; i < 4; i++, host.second += 2)
        fill(BURST / 4);
    drain();
    assert_true(stats().bytes > BURST_BYTES - MIB);
}

TEST(smaller_waves_keep_less)
{
    start(0);
    wave(BURST);
    wave(BURST);
    for (int i = 0; i < 6; i++, host.second++)
        wave(BURST / 4);
    assert_keeps(BURST_BYTES / 4, BURST_BYTES * 2 / 3);
}

TEST_TWICE(bursts_that_are_far_apart_all_go_back, whole, with_deliveries_meanwhile)
{
    start(0);
    for (int i = 0; i < 3; i++) {
        host.second += 60;
        for (int part = 0; part < 20; part++) {
            for (int j = 0; j < BURST / 20; j++)
                offer_at(j >= BURST / 20 - 2000 ? 0 : i + 1, 1);
            if (variant == 2)
                drain();
        }
        advance(1);
        drain();
        assert_in_range(stats().bytes, 1, LITTLE + 2 * MIB);
    }
    assert_keeps(1, LITTLE + 2 * MIB);
}

/* Under mlockall the kernel fills an extension at once, and `ulimit -v` counts all of it. */
TEST(a_large_queue_asks_for_little_more_than_it_needs)
{
    start(0);
    requests = (struct requests){0};
    fill(BURST);
    assert_in_range(requests.longest_extension, !dq_is_sanitized(), 3 * MIB);
}
