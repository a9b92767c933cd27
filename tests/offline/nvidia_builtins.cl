/* The OpenCL built-ins that the GPU kernels use, for Clang's NVPTX target, which has no library of
 * them. With these the kernels can be assembled, though not run, without NVIDIA's driver. */

#define get_local_id(axis) ((size_t)(uint)__nvvm_read_ptx_sreg_tid_x())
#define get_local_size(axis) ((size_t)(uint)__nvvm_read_ptx_sreg_ntid_x())
#define get_group_id(axis) ((size_t)(uint)__nvvm_read_ptx_sreg_ctaid_x())
#define get_num_groups(axis) ((size_t)(uint)__nvvm_read_ptx_sreg_nctaid_x())
#define get_global_id(axis) \
    (get_group_id(0) * (uint)__nvvm_read_ptx_sreg_ntid_x() + get_local_id(0))
#define barrier(fence) __syncthreads()

#define min(a, b) __builtin_elementwise_min(a, b)
#define max(a, b) __builtin_elementwise_max(a, b)
#define fmax(a, b) __builtin_elementwise_max(a, b)
#define fmin(a, b) __builtin_elementwise_min(a, b)
#define fabs(x) __builtin_elementwise_abs(x)
#define clamp(x, low, high) min(max(x, low), high)
#define popcount(x) __builtin_popcount(x)
#define clz(x) __builtin_clz(x)
#define atomic_xchg(to, x) __sync_swap(to, x)
#define atomic_add(to, x) __sync_fetch_and_add(to, x)
#define atomic_max(to, x) __sync_fetch_and_umax(to, x)
#define atomic_min(to, x) __sync_fetch_and_min(to, x)
#define atomic_or(to, x) __sync_fetch_and_or(to, x)
#define any(x) (__builtin_reduce_or(x) < 0)
#define all(x) (__builtin_reduce_and(x) < 0)
#define sqrt(x) __builtin_elementwise_sqrt(x)
#define native_sqrt(x) __nvvm_sqrt_approx_f(x)
#define rsqrt(x) __nvvm_rsqrt_approx_f(x)
#define isnan(x) ((x) != (x))
#define isfinite(x) (fabs(x) < INFINITY)
#define select(otherwise, chosen, where) ((where) ? (chosen) : (otherwise))
#define fma(a, b, c) __builtin_fmaf(a, b, c)
#define exp2(x) power_of_2(x)
#define exp(x) exp2((x) * M_LOG2E_F)
#define log(x) (__nvvm_lg2_approx_f(x) * M_LN2_F)
#define tanh(x) (1 - __nvvm_div_approx_f(2, exp(2 * (x)) + 1))
#define convert_uint4(x) __builtin_convertvector(x, uint4)
#define convert_uint16(x) __builtin_convertvector(x, uint16)
#define convert_ushort4(x) __builtin_convertvector(x, ushort4)

static inline __attribute__((overloadable)) float power_of_2(float x)
{
    return __nvvm_ex2_approx_f(x);
}

static inline __attribute__((overloadable)) float4 power_of_2(float4 x)
{
    return (float4)(exp2(x.x), exp2(x.y), exp2(x.z), exp2(x.w));
}

typedef _Float16 two_halves __attribute__((ext_vector_type(2)));
#define vload_half2(index, from) \
    __builtin_convertvector(__builtin_astype(*(const ushort2 *)(from), two_halves), float2)
#define vstore_half2_rte(x, index, to) \
    (*(ushort2 *)(to) = as_ushort2(__builtin_convertvector(x, two_halves)))

typedef _Float16 four_halves __attribute__((ext_vector_type(4)));
#define vload_half(index, from) __builtin_load_halff((from) + (index))
#define vload_half4(index, from) \
    __builtin_convertvector(__builtin_astype(*(const ushort4 *)(from), four_halves), float4)
#define vstore_half4_rte(x, index, to) \
    (*(ushort4 *)(to) = as_ushort4(__builtin_convertvector(x, four_halves)))

/* One element at a time, as the address of a private array has no wider alignment. */
#define LOAD_AND_STORE(type, count)                                                         \
    static inline __attribute__((overloadable)) type##count load_##count(const type *from)  \
    {                                                                                       \
        type##count x;                                                                      \
        _Pragma("unroll")                                                                   \
        for (int i = 0; i < (count); i++)                                                   \
            x[i] = from[i];                                                                 \
        return x;                                                                           \
    }                                                                                       \
    static inline __attribute__((overloadable)) void store_##count(type##count x, type *to) \
    {                                                                                       \
        _Pragma("unroll")                                                                   \
        for (int i = 0; i < (count); i++)                                                   \
            to[i] = x[i];                                                                   \
    }

LOAD_AND_STORE(float, 2)
LOAD_AND_STORE(float, 4)
LOAD_AND_STORE(uint, 8)
LOAD_AND_STORE(float, 16)

#define vload2(index, from) load_2((from) + 2 * (index))
#define vload4(index, from) load_4((from) + 4 * (index))
#define vload8(index, from) load_8((from) + 8 * (index))
#define vload16(index, from) load_16((from) + 16 * (index))
#define vstore2(x, index, to) store_2(x, (to) + 2 * (index))
#define vstore4(x, index, to) store_4(x, (to) + 4 * (index))
#define vstore16(x, index, to) store_16(x, (to) + 16 * (index))
