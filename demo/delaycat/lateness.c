/* Counts how late lines were, in the same memory however many there are. */
#include "lateness.h"

#define FIRST_STEP 100

void lateness_add(struct lateness *lateness, int64_t time)
{
    if (lateness->lines++ == 0 || time > lateness->max)
        lateness->max = time;
    if (time < 0) {
        lateness->early++;
        return;
    }
    int row = 0;
    for (time /= FIRST_STEP; time >= LATENESS_COLUMNS; time /= 10)
        row++;
    lateness->counts[row][time]++;
}

uint64_t lateness_count_below(const struct lateness *lateness, int64_t time)
{
    uint64_t count = lateness->early;
    int64_t step = 1;
    for (int row = 0; row < LATENESS_ROWS; row++, step *= 10)
        for (int column = 0; column < LATENESS_COLUMNS; column++)
            count += column * step < time / FIRST_STEP ? lateness->counts[row][column] : 0;
    return count;
}

int64_t lateness_percentile(const struct lateness *lateness, uint64_t percent)
{
    uint64_t rank = (lateness->lines * percent + 99) / 100;
    uint64_t count = lateness->early;
    uint64_t step = FIRST_STEP;
    for (int row = 0; row < LATENESS_ROWS; row++, step *= 10) {
        for (uint64_t column = 0; column < LATENESS_COLUMNS; column++) {
            count += lateness->counts[row][column];
            uint64_t end = (column + 1) * step - 1;
            if (count >= rank)
                return end < (uint64_t)lateness->max ? (int64_t)end : lateness->max;
        }
    }
    return lateness->max;
}
