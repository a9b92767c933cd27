/* Requests and replies on their way between two processes of this program. */
#ifndef BENCH_TUNE_WIRE_H
#define BENCH_TUNE_WIRE_H

#include "bench/system/system.h"
#include "executor.h"

/* Each is false if the other side has gone. */
bool send_request(channel link, const request *asked);
bool receive_request(channel link, request *asked);
bool send_reply(channel link, question answered, const reply *answer);
bool receive_reply(channel link, reply *answer);

#endif
