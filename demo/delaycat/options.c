/* The command line. */
#include "options.h"

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_USAGE 2

const char *const backend_names[] = {"auto", "io_uring", "epoll", "take"};

static const char help[] =
    "Usage: delaycat [OPTION]... [FILE]\n"
    "Print the TEXT of each `DELAY TEXT` line when it is due, or replay a log.\n"
    "\n"
    "DELAY is in seconds, or has a unit: ns, us, ms, s, m, h or d, as in 0.5 or 10ms.\n"
    "A file's delays count from when it is loaded, a pipe's from each line's arrival.\n"
    "With no FILE, or with -, read standard input.\n"
    "\n"
    "  --replay        print a log's lines at the pace of their times: the first\n"
    "                  ISO 8601 date and time in each, or seconds since 1970\n"
    "  --replay=FORMAT find the times by a strptime format, such as '%b %d %T'\n"
    "  --backend NAME  auto (the default), io_uring, epoll or take\n"
    "  --workers N     threads for --backend take, 1 (the default) to 1024\n"
    "  --speed X       divide every delay by X\n"
    "  --from-start    count a pipe's delays from when delaycat starts\n"
    "  --stats         write counts and lateness to standard error at the end\n"
    "  --help          show this text\n"
    "  --version       show the version\n";

static int parse_backend(const char *text)
{
    for (int backend = 0; backend <= BACKEND_TAKE; backend++)
        if (strcmp(text, backend_names[backend]) == 0)
            return backend;
    errx(EXIT_USAGE, "--backend must be auto, io_uring, epoll or take, not '%s'", text);
}

static int parse_workers(const char *text)
{
    char *end;
    long workers = strtol(text, &end, 10);
    if (*end || workers < 1 || workers > MOST_WORKERS)
        errx(EXIT_USAGE, "--workers must be from 1 to %d, not '%s'", MOST_WORKERS, text);
    return (int)workers;
}

static long double parse_speed(const char *text)
{
    char *end;
    long double speed = strtold(text, &end);
    if (*end || !isfinite(speed) || speed <= 0)
        errx(EXIT_USAGE, "--speed must be a number above 0, not '%s'", text);
    return speed;
}

static const struct format *parse_format(const char *text)
{
    static struct format format;
    if (!text)
        return NULL;
    const char *error = format_compile(&format, text);
    if (error)
        errx(EXIT_USAGE, "--replay='%s': %s", text, error);
    return &format;
}

static _Noreturn void exit_after_printing(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "write error");
    exit(EXIT_SUCCESS);
}

struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"backend", required_argument, NULL, 'b'},
        {"workers", required_argument, NULL, 'w'},
        {"speed", required_argument, NULL, 'x'},
        {"from-start", no_argument, NULL, 'f'},
        {"stats", no_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {"replay", optional_argument, NULL, 'r'},
        {0},
    };
    struct options options = {.backend = DELAYQ_BACKEND_AUTO, .workers = 1, .speed = 1};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'b':
            options.backend = parse_backend(optarg);
            break;
        case 'w':
            options.workers = parse_workers(optarg);
            break;
        case 'x':
            options.speed = parse_speed(optarg);
            break;
        case 'f':
            options.from_start = true;
            break;
        case 'r':
            options.replay = true;
            options.format = parse_format(optarg);
            break;
        case 's':
            options.stats = true;
            break;
        case 'h':
            fputs(help, stdout);
            exit_after_printing();
        case 'v':
            printf("delaycat %s\n", delayq_version());
            exit_after_printing();
        default:
            errx(EXIT_USAGE, "see delaycat --help");
        }
    }
    if (options.replay && !options.format && optind < argc && strchr(argv[optind], '%') &&
        access(argv[optind], F_OK) != 0)
        errx(EXIT_USAGE, "no such file. To give a FORMAT, write --replay='%s'", argv[optind]);
    if (argc - optind > 1)
        errx(EXIT_USAGE, "give one FILE at most");
    if (options.workers > 1 && options.backend != BACKEND_TAKE)
        errx(EXIT_USAGE, "--workers needs --backend take");
    options.path = optind < argc ? argv[optind] : "-";
    return options;
}
