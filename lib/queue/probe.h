/* Static probes for tracers. Each is one no-op instruction, or nothing without <sys/sdt.h>. */
#ifndef DQ_PROBE_H
#define DQ_PROBE_H

#if __has_include(<sys/sdt.h>)
#define SDT_USE_VARIADIC
#include <sys/sdt.h>
#define PROBE(name, ...) STAP_PROBEV(delayq, name, __VA_ARGS__)
#else
#define PROBE(name, ...) ((void)0)
#endif

#endif
