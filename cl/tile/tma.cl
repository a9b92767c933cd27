/* Hopper's TMA, which moves boxes of a matrix between global and local memory, and the
 * barriers that it reports to. */
#pragma once

#include "cl/tile/wgmma.cl"

INLINE void init_barrier(uint barrier_address, uint arrivals)
{
    __asm__ volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier_address), "r"(arrivals)
                     : "memory");
}

INLINE void arrive(uint barrier_address)
{
    __asm__ volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier_address) : "memory");
}

INLINE void arrive_expecting(uint barrier_address, uint bytes)
{
    __asm__ volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier_address), "r"(bytes)
        : "memory");
}

/* Under the self-test a wait gives up, so that a copy which never arrives is a wrong result that
 * the test sees, not a hang. */
INLINE void await_phase(uint barrier_address, uint phase)
{
#if ON_TRIAL
    __asm__ volatile("{\n.reg .pred done;\n.reg .u64 now, end;\n"
                     "mov.u64 end, %%clock64;\nadd.u64 end, end, 50000000;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                     "mov.u64 now, %%clock64;\nsetp.gt.or.u64 done, now, end, done;\n"
                     "@!done bra again;\n}" ::"r"(barrier_address),
                     "r"(phase)
                     : "memory");
#else
    __asm__ volatile("{\n.reg .pred done;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                     "@!done bra again;\n}" ::"r"(barrier_address),
                     "r"(phase)
                     : "memory");
#endif
}

INLINE void load_bytes(uint to, const __global uchar *from, uint bytes, uint barrier_address)
{
    __asm__ volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to),
        "l"((ulong)from), "r"(bytes), "r"(barrier_address)
        : "memory");
}

/* A map has no address of its own. Two extra axes, with strides of 16 bytes and 256 MiB from
 * address 0, carry the matrix's address as coordinates. So one map serves every buffer, batch and
 * block of its shape, and stays right when a buffer is freed or moved. The price is that a box must
 * start inside its matrix: for one that lies wholly outside, TMA touches address 0. */
#define FINE_SHIFT 4
#define COARSE_SHIFT 28
#define FINE_STEPS (1 << (COARSE_SHIFT - FINE_SHIFT))
#define ADDRESS_AS_COORDINATES(matrix)                       \
    "r"((uint)((ulong)(matrix) >> FINE_SHIFT) % FINE_STEPS), \
        "r"((uint)((ulong)(matrix) >> COARSE_SHIFT))

#define SET_FIELD(name, value) SM_90A "tensormap.replace.tile." name " [%0], " value ";\n"
#define SET_32(name, value) SET_FIELD(name ".global.b1024.b32", value)
#define SET_64(name, value) SET_FIELD(name ".global.b1024.b64", value)

INLINE void write_map(__global ulong *map, uint length, uint lines, long line_stride,
                      uint box_length, uint box_lines)
{
    for (int i = 0; i < PTL_CL_MAP_BYTES / 8; i++)
        map[i] = 0;
    /* clang-format off */
    __asm__ volatile(SET_32("rank", "3") SET_32("elemtype", "1") /* four axes of 16-bit elements */
        SET_32("global_dim", "0, %1") SET_32("box_dim", "0, %4") SET_32("element_stride", "0, 1")
        SET_32("global_dim", "1, %2") SET_32("box_dim", "1, %5") SET_32("element_stride", "1, 1")
        SET_32("global_dim", "2, %6") SET_32("box_dim", "2, 1") SET_32("element_stride", "2, 1")
        SET_32("global_dim", "3, %7") SET_32("box_dim", "3, 1") SET_32("element_stride", "3, 1")
        SET_64("global_stride", "0, %3") SET_64("global_stride", "1, %8")
        SET_64("global_stride", "2, %9")
        :: "l"((ulong)map), "r"(length), "r"(lines), "l"(2 * line_stride), "r"(box_length),
           "r"(box_lines), "r"(FINE_STEPS), "r"(1 << 30), "l"(1L << FINE_SHIFT), "l"(1L << COARSE_SHIFT)
        : "memory");
    /* clang-format on */
    if (box_length == 64)
        __asm__ volatile(SET_32("swizzle_mode", "3")::"l"((ulong)map) : "memory");
    else if (box_length == 32)
        __asm__ volatile(SET_32("swizzle_mode", "2")::"l"((ulong)map) : "memory");
    else
        __asm__ volatile(SET_32("swizzle_mode", "1")::"l"((ulong)map) : "memory");
    __asm__ volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}

/* A multiprocessor may have cached what the map's slot held before, and no earlier launch is sure
 * to have reached it. So each warp acquires a map before its first copy, in every launch. Without
 * the empty group, ptxas lets that copy start before the fence is done. */
INLINE void acquire_map(ulong map)
{
    __asm__ volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;\n"
                     "cp.async.bulk.commit_group;\n"
                     "cp.async.bulk.wait_group.read 0;" ::"l"(map)
                     : "memory");
}

/* `at` is (place in the line, line). What lies outside the matrix arrives as zeros. */
INLINE void load_box(uint to, ulong map, const __global void *matrix, int2 at, uint barrier_address)
{
    __asm__ volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                     "[%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
                     "l"(map), "r"(at.x), "r"(at.y), ADDRESS_AS_COORDINATES(matrix),
                     "r"(barrier_address)
                     : "memory");
}

/* What lies outside the matrix is dropped, but a line's end is rounded up to 16 bytes. */
INLINE void store_box(uint from, ulong map, __global void *matrix, int2 at)
{
    __asm__ volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0];" ::"r"(
            from),
        "l"(map), "r"(at.x), "r"(at.y), ADDRESS_AS_COORDINATES(matrix)
        : "memory");
}

/* A place in a pipeline of STAGES stages. */
typedef struct cursor {
    uint stage, phase;
} cursor;

INLINE void advance_among(cursor *c, uint stages)
{
    if (++c->stage == stages) {
        c->stage = 0;
        c->phase ^= 1;
    }
}

#define advance(c) advance_among(c, STAGES)

/* The next number from the counter that leads the buffer of maps. A launch draws `count` times, and
 * the counter wraps to 0 with the last, ready for the next launch. */
INLINE uint draw_from(__global ulong *counter, uint count)
{
    uint drawn;
    __asm__ volatile("atom.global.inc.u32 %0, [%1], %2;"
                     : "=r"(drawn)
                     : "l"((ulong)counter), "r"(count - 1));
    return drawn;
}
