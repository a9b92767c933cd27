#include "turns.h"

#include "bench/system/system.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* -1 if there is none. */
static int find_socket(void)
{
    const char *text = getenv("PORTILE_BENCH_TURNS");
    int64_t number = 0;
    return text && read_count(&text, INT_MAX, &number) && !*text ? (int)number : -1;
}

bool turns_are_taken(void)
{
    return find_socket() >= 0;
}

void turns_hand_over(const char *workload, int rounds_done, int rounds, int64_t compute_units)
{
    const int peer = find_socket();
    char line[256];
    SET_TEXT(line, "%s %d %d %lld\n", workload, rounds_done, rounds, (long long)compute_units);
    const channel link = {peer, peer};
    if (peer >= 0 && channel_send(link, line, strlen(line)))
        (void)channel_receive(link, line, 1);
}
