/* Writes the --stats report to standard error. */
#ifndef DELAYCAT_REPORT_H
#define DELAYCAT_REPORT_H

#include "lateness.h"

void report(const char *backend, uint64_t wakeups, uint64_t rearms,
            const struct lateness *lateness);

#endif
