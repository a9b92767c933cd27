/* Fused attention as the benchmark runs it. */
#ifndef BENCH_ATTENTION_H
#define BENCH_ATTENTION_H

#include "work.h"

extern const operation fused_attention, padded_attention, sparse_attention;
extern const operation decoding, paged_decoding;
extern const operation attention_backward, sparse_attention_backward;

#endif
