/* Turns the input's bytes into choices. */
#include "choices.h"

#include "support/random.h"

static struct input {
    const uint8_t *bytes;
    size_t size;
    bool makes_up;
    uint64_t seed;
} input;

void choices_reset(const uint8_t *bytes, size_t size)
{
    input = (struct input){.bytes = bytes, .size = size};
}

bool has_bytes_left(void)
{
    return input.size > 0;
}

void make_up_bytes(bool on)
{
    if (on)
        input.seed += (uint64_t)next_byte();
    input.makes_up = on;
}

int next_byte(void)
{
    if (input.makes_up)
        return (int)random_below(&input.seed, 256);
    if (input.size == 0)
        return 0;
    input.size--;
    return *input.bytes++;
}

/* Mostly small, so that ties are common. */
int64_t next_delay(void)
{
    static const int64_t rare[] = {
        INT64_MIN,     INT64_MIN + 1, -DELAYQ_MS(70), -DELAYQ_US(4), DELAYQ_US(1), DELAYQ_MS(5),
        DELAYQ_SEC(1), INT64_MAX / 2, INT64_MAX - 1,  INT64_MAX,     INT64_MAX,
    };
    int byte = next_byte();
    return byte < 245 ? byte - 20 : rare[byte - 245];
}

static int next_below(int bound)
{
    int high = next_byte();
    return (high << 8 | next_byte()) % bound;
}

struct record *next_record(void)
{
    static struct record nothing = {.state = GONE};
    int byte = next_byte();
    if (byte >= 160 && list.held_count > 0)
        return list.held[next_below(list.held_count)];
    if (byte >= 16 && list.count > 0)
        return list.pending[byte < 56 ? 0 : next_below(list.count)];
    if (byte >= 2 && list.record_count > 0)
        return &list.records[list.record_count - 1 -
                             (byte % 2 ? next_below(list.record_count) : 0)];
    return &nothing;
}
