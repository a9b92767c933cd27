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

static inline void store_four(float4 x, float *to)
{
    to[0] = x.x;
    to[1] = x.y;
    to[2] = x.z;
    to[3] = x.w;
}

#define vstore4(x, index, to) store_four(x, (to) + 4 * (index))
