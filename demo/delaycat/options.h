/* The command line. */
#ifndef DELAYCAT_OPTIONS_H
#define DELAYCAT_OPTIONS_H

#include "format.h"

#include <delayq/loop.h>
#include <stdbool.h>

/* The values before it are enum delayq_backend's. */
#define BACKEND_TAKE (DELAYQ_BACKEND_EPOLL + 1)
#define MOST_WORKERS 1024

extern const char *const backend_names[];

struct options {
    int backend;
    int workers;
    long double speed;
    bool from_start;
    bool stats;
    bool replay;
    const struct format *format; /* NULL if --replay has none. */
    const char *path;
};

/* Exits after --help, --version or a mistake. */
struct options parse_options(int argc, char **argv);

#endif
