/* Threads, locks and drivers don't survive a fork; this is how their owners find out. */
#ifndef PTL_FORK_H
#define PTL_FORK_H

/* A number, never 0, that changes in each child forked after the first call. It costs one load. */
unsigned ptl_fork_generation(void);

#endif
