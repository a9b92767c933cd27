/* llvmpipe, Mesa's software GPU, silently ends all of a work-item's loops once they have made
 * 65,535 turns between them. unit_fma.cl takes fewer turns there, and longer sums are refused. */
#ifndef PTL_CL_LLVMPIPE_H
#define PTL_CL_LLVMPIPE_H

#include "src/core/tile.h"

#include <stdbool.h>

/* 16 terms take six turns. */
enum { PTL_CL_LLVMPIPE_TERMS = 102400 };

/* The same for a row of softmax or its relative logits, and for Taylor attention's width. */
enum { PTL_CL_LLVMPIPE_ROW = 1 << 19, PTL_CL_LLVMPIPE_WIDTH = 64 };

/* The terms that a row of Taylor attention can take one by one. A strip of a state counts as some.
 * At the greatest width, the forward pass runs out of turns between 16,384 and 24,576. */
enum { PTL_CL_LLVMPIPE_TAYLOR_TERMS = 8192, PTL_CL_LLVMPIPE_STRIP_TERMS = 2560 };

/* Fused attention takes one step of keys in a task there, so that many need much work space. */
enum { PTL_CL_LLVMPIPE_KEYS = 32768 };

/* Its backward pass takes one for each head and sequence that share a gradient. A term of their
 * products takes about 50 turns. */
enum { PTL_CL_LLVMPIPE_GRADIENT_TERMS = 1024, PTL_CL_LLVMPIPE_SPLITS = 256 };

/* And for the terms of a shared d_rel_logits in one work-item. */
enum { PTL_CL_LLVMPIPE_SHARERS = 8192 };

/* A shorter step takes more turns, and a larger warp tile takes minutes to compile. */
static inline bool ptl_cl_suits_llvmpipe(const ptl_tile *tile)
{
    return tile->k >= 16 && tile->warp_m * tile->warp_n <= 32;
}

#endif
