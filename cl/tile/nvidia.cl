/* What NVIDIA's units share. */
#pragma once

#include "cl/tile/ptx.cl"

#define LANE ((uint)get_local_id(0) % 32)
#define WARP ((uint)get_local_id(0) / 32)

/* The byte offset of a 16-byte chunk in lines of `line_chunks`. Chunks trade places within a line,
 * so that eight lines read together lie in different banks. The map is linear under XOR, and is
 * the one that Hopper's TMA and wgmma know as a swizzle. */
INLINE uint swizzled(uint line_chunks, uint line, uint chunk)
{
    const uint spread = line_chunks < 8 ? line_chunks : 8;
    return (line * line_chunks + (chunk ^ (line * spread / 8 % spread))) * 16;
}
