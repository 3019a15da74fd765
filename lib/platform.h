/* What the sources ask of the C library, so that they need no flags. Each includes this first. */
#ifndef DQ_PLATFORM_H
#define DQ_PLATFORM_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

/* -DDELAYQ_URING=0 leaves out the loop's io_uring backend, and so liburing. */
#ifndef DELAYQ_URING
#define DELAYQ_URING 1
#endif

#endif
