/* Taking turns with a peer in another process, which passes the number of an open socket in
 * $PORTILE_BENCH_TURNS. bench/pytorch/turns.py is the other side. */
#ifndef BENCH_TURNS_H
#define BENCH_TURNS_H

#include <stdbool.h>
#include <stdint.h>

bool turns_are_taken(void);

/* Sends these as one line, and blocks until the peer sends a byte or goes away. */
void turns_hand_over(const char *workload, int rounds_done, int rounds, int64_t compute_units);

#endif
