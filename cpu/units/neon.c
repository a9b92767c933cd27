/* The unit for AArch64, whose baseline has all that it uses. */
#include "cpu/units/unit.h"

#include <arm_neon.h>

typedef float32x4_t vector;

/* 5 x 4 vectors of accumulators, four of b and five of a take 29 of the 32 registers. */
enum { LANES = 4, MR = 5, NR_VECTORS = 4 };

static inline vector splat(float value)
{
    return vdupq_n_f32(value);
}

static inline vector multiply_add(vector a, vector b, vector sum)
{
    return vfmaq_f32(sum, a, b);
}

static inline vector larger(vector a, vector b)
{
    return vmaxq_f32(a, b);
}

/* Memory is read and written as bytes, which may alias any type at any alignment. */
PTL_SPECIALISED vector load(portile_dtype dtype, const void *from)
{
    if (dtype == PORTILE_F32)
        return vreinterpretq_f32_u8(vld1q_u8(from));
    const uint8x8_t halves = vld1_u8(from);
    if (dtype == PORTILE_F16)
        return vcvt_f32_f16(vreinterpret_f16_u8(halves));
    return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(halves), 16));
}

static inline vector with_quiet_nans(vector values)
{
    const vector quiet = vreinterpretq_f32_u32(vdupq_n_u32(PTL_CPU_QUIET_NAN));
    return vbslq_f32(vceqq_f32(values, values), values, quiet);
}

static inline uint16x4_t narrow_bf16(vector values)
{
    const uint32x4_t bits = vreinterpretq_u32_f32(values);
    const uint32x4_t is_odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    return vaddhn_u32(bits, vaddq_u32(is_odd, vdupq_n_u32(0x7fff)));
}

/* Arm's cores notice a long run of stores and stream it by themselves. */
PTL_SPECIALISED void put(portile_dtype dtype, void *to, vector values, bool stream)
{
    (void)stream;
    if (dtype == PORTILE_F32)
        vst1q_u8(to, vreinterpretq_u8_f32(values));
    else if (dtype == PORTILE_F16)
        vst1_u8(to, vreinterpret_u8_f16(vcvt_f16_f32(values)));
    else
        vst1_u8(to, vreinterpret_u8_u16(narrow_bf16(values)));
}

static inline void end_streaming(void)
{
}

static inline vector read_part(const void *from, int bytes)
{
    vector raw = splat(0);
    ptl_cpu_copy_few(&raw, from, bytes);
    return raw;
}

static inline void write_part(void *to, vector raw, int bytes)
{
    ptl_cpu_copy_few(to, &raw, bytes);
}

static inline float sum_of_lanes(vector lanes)
{
    return vaddvq_f32(lanes);
}

static inline void put_four_sums(float *to, const vector four[4])
{
    vst1q_f32(to, vpaddq_f32(vpaddq_f32(four[0], four[1]), vpaddq_f32(four[2], four[3])));
}

PTL_SPECIALISED void transpose(vector square[LANES])
{
    const vector low02 = vzip1q_f32(square[0], square[2]);
    const vector high02 = vzip2q_f32(square[0], square[2]);
    const vector low13 = vzip1q_f32(square[1], square[3]);
    const vector high13 = vzip2q_f32(square[1], square[3]);
    square[0] = vzip1q_f32(low02, low13);
    square[1] = vzip2q_f32(low02, low13);
    square[2] = vzip1q_f32(high02, high13);
    square[3] = vzip2q_f32(high02, high13);
}

#include "cpu/units/vector/install.h"

void ptl_cpu_install_neon(ptl_cpu_unit *unit)
{
    install_vector_unit("neon", unit);
    unit->tile.m = 40; /* whole strips, and whole vectors */
}
