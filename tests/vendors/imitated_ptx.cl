/* Stands in for cl/tile/ptx.cl, after the PTX manual's descriptions. */
#define INCLUDED_cl_tile_ptx

typedef ulong shared_address;
#define SHARED(pointer) ((shared_address)(size_t)(pointer))

/* Lane 8m + r has the address of row r of matrix m, and each four lanes get a row between them. */
INLINE uint4 gather_matrices(LANE_OF_WAVE, bool transposes)
{
    ushort8 elements;
    for (int e = 0; e < 8; e++) {
        const uint line = lane / 4, along = lane % 4 * 2 + e % 2;
        const ulong row = wave->offers[e / 2 * 8 + (transposes ? along : line)];
        elements[e] = row % 16 ? 0xffff : ((const __global ushort *)row)[transposes ? line : along];
    }
    return as_uint4(elements);
}

INLINE uint4 imitate_ldmatrix(shared_address address, bool transposes)
{
    OWN_WAVE->offers[OWN_LANE] = address;
    MEET();
    const uint4 words = gather_matrices(OWN_WAVE, OWN_LANE, transposes);
    MEET();
    return words;
}

#define load_matrices(address) imitate_ldmatrix(address, false)
#define load_transposed_matrices(address) imitate_ldmatrix(address, true)

INLINE void offer(LANE_OF_WAVE, int dtype, uint4 a, uint2 b)
{
    const uint group = lane / 4, pair = lane % 4 * 2;
    const float16 values = decode(dtype, as_ushort16((uint8)(a, b, b)));
    for (int e = 0; e < 8; e++)
        LEFT(group + e / 2 % 2 * 8, e / 4 * 8 + pair + e % 2) = values[e];
    for (int e = 0; e < 4; e++)
        wave->right[group][e / 2 * 8 + pair + e % 2] = values[8 + e];
}

INLINE void add_sums(LANE_OF_WAVE, float *acc)
{
    const uint group = lane / 4, pair = lane % 4 * 2;
    for (int e = 0; e < 2; e++) {
        const float16 column = column_of_product(wave, pair + e, 16);
        acc[e] += column[group];
        acc[2 + e] += column[group + 8];
    }
}

INLINE void multiply_16x8(int dtype, float *acc, uint4 a, uint2 b)
{
    offer(OWN_WAVE, OWN_LANE, dtype, a, b);
    MEET();
    add_sums(OWN_WAVE, OWN_LANE, acc);
    MEET();
}

#define from_lane exchange
#define from_other_lane(value, bits) as_float(exchange(as_uint(value), OWN_LANE ^ (bits)))

/* A misaligned access would fault, and here moves NaNs. */
INLINE void move_bytes(ulong to, ulong from, int bytes, int valid)
{
    NO_UNROLL
    for (int i = 0; i < bytes; i++)
        ((__global uchar *)to)[i] = (to | from) % bytes ? 0xff
                                    : i < valid         ? ((const __global uchar *)from)[i]
                                                        : 0;
}

#define copy_async(to, from, bytes, valid) move_bytes(to, (ulong)(from), bytes, valid)
#define commit_copies()
#define AWAIT_COPIES(groups_left)
#define prefetch_line(address)

#define IN_GLOBAL 0
#define IN_GLOBAL_ONCE 1
#define IN_LOCAL 2

INLINE uint4 load_if(int is_wanted, int space, int bytes, ulong address)
{
    uint4 words = 0;
    if (is_wanted)
        move_bytes((ulong)&words, address, bytes, bytes);
    return words;
}

INLINE void store_if(int is_wanted, int space, int bytes, ulong address, uint4 words)
{
    if (is_wanted || MAKES(IGNORES_PREDICATES))
        move_bytes(address, (ulong)&words, bytes, bytes);
}

#define load_chunk(address) load_if(true, IN_LOCAL, 16, address)
#define store_chunk(address, words) store_if(true, IN_LOCAL, 16, address, words)

INLINE uint pack_pair(int dtype, float low, float high)
{
    return as_uint(convert_ushort4(to_bits(dtype, (float4)(low, high, 0, 0))).lo);
}

INLINE float2 unpack_pair(int dtype, uint word)
{
    return to_floats(dtype, (uint4)(word & 0xffff, word >> 16, 0, 0)).lo;
}

INLINE void multiply_in_bf16(uint x, uint y, uint *parts)
{
    const float2 exact = unpack_pair(PTL_CL_BF16, x) * unpack_pair(PTL_CL_BF16, y);
    parts[0] = pack_pair(PTL_CL_BF16, exact.x, exact.y);
    const float2 rest = exact - unpack_pair(PTL_CL_BF16, parts[0]);
    parts[1] = pack_pair(PTL_CL_BF16, rest.x, rest.y);
}

INLINE float flushed(float x)
{
    return fabs(x) < FLT_MIN ? 0 : x;
}

#define quick_exp2(x) flushed(exp2(x))
#define quick_reciprocal(x) flushed(1 / (x))
#define min_or_nan(x, y) ((x) > (y) ? (y) : (x))
#define multiply_ftz(x, y) flushed(flushed(x) * flushed(y))

INLINE uint pick_bytes(uint low, uint high, uint choices)
{
    const uint4 digits = (uint4)choices >> (uint4)(0, 4, 8, 12);
    return as_uint(shuffle(as_uchar8((uint2)(low, high)), convert_uchar4(digits & 7)));
}
