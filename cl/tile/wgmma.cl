/* Hopper's warp-group matrix instructions. A group of four warps sums 64 rows of outputs, and
 * each warp holds 16 of those rows as mma would. */
#pragma once

#include "cl/tile/nvidia.cl"

/* The driver's compiler rejects these, so they pass through it as comments: see ptx_patch.c. */
#define SM_90A "//sm_90a "

#define GROUP_ITEM ((uint)get_local_id(0) % 128)

/* A whole warp group lowers or raises its count of registers, within the work-group's total. */
#define KEEP_REGISTERS(count) \
    __asm__ volatile(SM_90A "setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count))
#define TAKE_REGISTERS(count) \
    __asm__ volatile(SM_90A "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count))

/* An instruction names each of its accumulators, which are half as many as its columns. */
#define NAMES_16 "%0,%1,%2,%3,%4,%5,%6,%7"
#define NAMES_32 NAMES_16 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_64 \
    NAMES_32     \
    ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_80 NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define NAMES_96 NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define NAMES_128 NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_192                                                                \
    NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79" \
              ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define NAMES_256                                                                  \
    NAMES_192                                                                      \
    ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
    ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define BIND_8(s) "+f"((s)[0]), "+f"((s)[1]), "+f"((s)[2]), "+f"((s)[3])
#define BIND_16(s) BIND_8(s), BIND_8((s) + 4)
#define BIND_32(s) BIND_16(s), BIND_16((s) + 8)
#define BIND_64(s) BIND_32(s), BIND_32((s) + 16)
#define BIND_80(s) BIND_64(s), BIND_16((s) + 32)
#define BIND_96(s) BIND_64(s), BIND_32((s) + 32)
#define BIND_128(s) BIND_64(s), BIND_64((s) + 32)
#define BIND_192(s) BIND_128(s), BIND_64((s) + 64)
#define BIND_256(s) BIND_128(s), BIND_128((s) + 64)

#if DTYPE == PTL_CL_F16
#define DEPTH_AND_TYPES "k16.f32.f16.f16"
#elif DTYPE == PTL_CL_BF16
#define DEPTH_AND_TYPES "k16.f32.bf16.bf16"
#endif

#define JOIN(a, b) a##b
#define TEXT(x) #x
#define BIND_ACCUMULATORS(n, acc) JOIN(BIND_, n)(acc)
#define WGMMA(n, depth_and_types) \
    SM_90A "wgmma.mma_async.sync.aligned.m64n" TEXT(n) depth_and_types " {" JOIN(NAMES_, n) "}, "

/* Describes swizzled lines of `line_bytes` in local memory. Where the lines run along the outer
 * axis, that axis comes in strips of one line's length, `strip_bytes` apart. */
INLINE ulong describe_strips(uint address, uint line_bytes, uint strip_bytes)
{
    const uint mode = line_bytes == 128 ? 1 : line_bytes == 64 ? 2 : 3;
    const uint eight_lines = 8 * line_bytes;
    return as_ulong(
        (uint2)(address / 16 + (strip_bytes / 16 << 16), eight_lines / 16 | mode << 30));
}

/* With strips of 64 lines. */
INLINE ulong describe_panel(uint address, uint line_bytes)
{
    return describe_strips(address, line_bytes, 64 * line_bytes);
}

/* Between changing registers and a wgmma that uses them. */
INLINE void open_multiplies(void)
{
    __asm__ volatile(SM_90A "wgmma.fence.sync.aligned;" ::: "memory");
}

INLINE void close_multiplies(void)
{
    __asm__ volatile(SM_90A "wgmma.commit_group.sync.aligned;" ::: "memory");
}

INLINE void await_all_but_last_multiplies(void)
{
    __asm__ volatile(SM_90A "wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

INLINE void await_all_multiplies(void)
{
    __asm__ volatile(SM_90A "wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/* Keeps the compiler from moving any use of the accumulators across this point. */
INLINE void pin_registers(float *acc, int count)
{
    UNROLL
    for (int i = 0; i < count; i++)
        __asm__ volatile("" : "+f"(acc[i]));
}

/* The reverse of load_matrices(). */
INLINE void store_matrices(shared_address address, const uint *words)
{
    __asm__ volatile(
        "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address),
        "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
        : "memory");
}

/* Between writing local memory and the barrier after which wgmma or TMA reads it. */
INLINE void publish_local_writes(void)
{
    __asm__ volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* A barrier that also tells whether the condition holds for any of the group's work-items. */
INLINE bool any_in_group(bool condition)
{
    uint holds = condition;
    __asm__ volatile("{\n.reg .pred holds;\nsetp.ne.b32 holds, %0, 0;\n"
                     "bar.red.or.pred holds, 0, holds;\nselp.b32 %0, 1, 0, holds;\n}"
                     : "+r"(holds)::"memory");
    return holds;
}

INLINE bool any_in_warp(bool condition)
{
    uint holds = condition;
    __asm__ volatile("{\n.reg .pred holds;\nsetp.ne.b32 holds, %0, 0;\n"
                     "vote.sync.any.pred holds, holds, -1;\nselp.b32 %0, 1, 0, holds;\n}"
                     : "+r"(holds));
    return holds;
}

/* The first lane's value. The assembler then knows that it is uniform, and keeps it in the
 * registers that wgmma takes its descriptions from. */
INLINE uint warp_uniform(uint value)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
    return value;
}
