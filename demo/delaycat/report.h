/* Writes the --stats report to standard error. */
#ifndef DELAYCAT_REPORT_H
#define DELAYCAT_REPORT_H

#include "list.h"

/* The keys of `lateness` are nanoseconds, one for each line printed. It sorts them. */
void report(const char *backend, uint64_t wakeups, uint64_t rearms, struct list *lateness);

#endif
