/* What posix.c asks of linux.c or macos.c. */
#ifndef BENCH_SYSTEM_POSIX_H
#define BENCH_SYSTEM_POSIX_H

#include "system.h"

#include <sys/types.h>

/* The child gets the second of two connected sockets. Returns -1 with errno set if it fails. */
pid_t start_process(const int ends[2], child_task task, const void *options);

/* As "Debian GNU/Linux 12 (bookworm)". False if it is unknown. */
bool name_release(char *text, size_t size);

#endif
