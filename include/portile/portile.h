/* Portile: matrix kernels for attention-style work, on OpenCL devices and plain CPUs.
 *
 * Errors     A call that can fail returns a status, and portile_last_error() has its sentence.
 *            A refused call has written nothing. The library never aborts, exits or prints.
 * Lifetimes  Devices, buffers and layouts are reference-counted. Buffers and layouts keep their
 *            device alive, so handles may be released in any order, with work still queued.
 * Order      Calls run in order on their device. Reads, writes and portile_device_wait() block;
 *            on "cpu" every call has finished when it returns. On a queue that Portile made, an
 *            operation also waits if the caller has run far ahead of the device.
 * Threads    Any function may be called from any thread, and threads may share handles.
 * Fork       "cpu" keeps working in a forked child. Once the parent has used OpenCL, the child's
 *            OpenCL calls return PORTILE_DEVICE_LOST; its handles can still be released.
 * Constants  Each kind is an int32_t with named values, so later releases can add some.
 * Options    NULL means the defaults. Otherwise start from the struct's _INIT and assign fields.
 */
#ifndef PORTILE_PORTILE_H
#define PORTILE_PORTILE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* On Windows, define PORTILE_STATIC if you link the static library. */
#if defined(_WIN32) && !defined(PORTILE_STATIC)
#define PORTILE_API __declspec(dllimport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define PORTILE_API __attribute__((visibility("default")))
#else
#define PORTILE_API
#endif

#define PORTILE_VERSION_MAJOR 0
#define PORTILE_VERSION_MINOR 2
#define PORTILE_VERSION_PATCH 0

/* The version of the library that is loaded, as "major.minor.patch". */
PORTILE_API const char *portile_version(void);

/* ---- Statuses and notices ---- */

/* Later releases may add statuses: treat any other than PORTILE_OK as a failure. */
typedef int32_t portile_status;
enum {
    PORTILE_OK = 0,
    PORTILE_INVALID = 1,       /* an argument is wrong on any device */
    PORTILE_UNSUPPORTED = 2,   /* a valid request that this device or release can't serve */
    PORTILE_NO_DEVICE = 3,     /* no device has that name */
    PORTILE_OUT_OF_MEMORY = 4, /* on the host or the device; the device is still usable */
    PORTILE_DRIVER_ERROR = 5,  /* the driver failed; the device is still usable */
    PORTILE_DEVICE_LOST = 6    /* the device takes no more work; release it */
};

/* A static name such as "invalid argument". */
PORTILE_API const char *portile_status_name(portile_status status);

/* The sentence of this thread's latest failed call, or "". Valid until its next call. */
PORTILE_API const char *portile_last_error(void);

/* The kernel that this thread's latest operation ran, or "". Valid until its next call. The first
 * word is the unit ("avx2", "mma", ...), or "none" for an empty result; the rest is for people. */
PORTILE_API const char *portile_last_kernel(void);

typedef int32_t portile_log_level;
enum {
    PORTILE_LOG_WARNING = 1, /* something was passed over, such as a unit that failed its test */
    PORTILE_LOG_INFO = 2     /* routine events, such as compiling a kernel */
};

/* Called on the thread whose call caused the notice, one at a time. It must not call Portile. */
typedef void (*portile_log_callback)(void *user, portile_log_level level, const char *message);

/* Sets the process's log callback; NULL removes it. */
PORTILE_API void portile_set_log(portile_log_callback callback, void *user);

/* ---- Devices ---- */

typedef struct portile_device portile_device;

typedef int32_t portile_device_kind;
enum {
    PORTILE_DEVICE_CPU = 1, /* "cpu", or an OpenCL device that runs on the CPU */
    PORTILE_DEVICE_GPU = 2,
    PORTILE_DEVICE_OTHER = 3
};

typedef struct portile_device_info {
    uint32_t size;
    portile_device_kind kind;
    int64_t compute_units;    /* on "cpu", threads */
    int64_t memory_bytes;     /* the device's whole memory */
    int64_t max_buffer_bytes; /* the largest single buffer */
    char name[32];            /* "cpu" or "opencl:N" */
    char description[256];    /* the hardware's own name */
    char driver[256];         /* platform and driver version; "" on "cpu" */
    char units[128];          /* open devices only: usable units, plainest first, as "fma mma" */
} portile_device_info;

#define PORTILE_DEVICE_INFO_INIT {sizeof(portile_device_info), 0, 0, 0, 0, "", "", "", ""}

typedef struct portile_device_options {
    uint32_t size;
    int32_t threads;         /* "cpu" only. 0: $PORTILE_THREADS, else every CPU allowed */
    int64_t workspace_bytes; /* bound on scratch memory, at least 4 MiB. 0: 256 MiB */
    char kernels[64]; /* best units allowed, as "avx2" or "scalar,fma". "": $PORTILE_KERNELS */
} portile_device_options;

#define PORTILE_DEVICE_OPTIONS_INIT {sizeof(portile_device_options), 0, 0, ""}

/* Lists devices without opening them. Index 0 is always "cpu". */
PORTILE_API portile_status portile_device_count(int *count);
PORTILE_API portile_status portile_device_describe(int index, portile_device_info *info);

/* `name` is "cpu", "opencl:N", or part of a description or driver in any case (GPUs match first).
 * Such a part needs a letter and one more letter or digit, or three digits in a row.
 * NULL or "" means $PORTILE_DEVICE, else the best GPU that works, else "cpu".
 * Each call makes a new device, with its own queue, threads and work space. */
PORTILE_API portile_status portile_device_open(const char *name,
                                               const portile_device_options *options,
                                               portile_device **device);

PORTILE_API portile_status portile_device_get_info(const portile_device *device,
                                                   portile_device_info *info);

/* Blocks until all work queued on the device has finished. */
PORTILE_API portile_status portile_device_wait(portile_device *device);

/* A program's own threads, for "cpu" to use in place of starting more. Both functions are called
 * on the thread that calls an operation, one at a time for a device, and must not call Portile. */
typedef void (*portile_task)(void *context, int32_t index);
typedef struct portile_thread_pool {
    size_t size;
    void *user;
    /* How many threads the operation may use, counting the caller. It may differ each time. */
    int32_t (*count_threads)(void *user);
    /* Calls task(context, index) once for each index from 0 to count - 1, on any threads and in
     * any order, and returns when all have finished. No task waits for another. */
    void (*parallel_for)(void *user, int32_t count, portile_task task, void *context);
} portile_thread_pool;

#define PORTILE_THREAD_POOL_INIT {sizeof(portile_thread_pool), NULL, NULL, NULL}

/* "cpu" only. Copies `pool`; NULL goes back to the device's own threads, as a forked child does.
 * Once this returns, the device makes no more calls to the pool that it had before. */
PORTILE_API portile_status portile_device_set_thread_pool(portile_device *device,
                                                          const portile_thread_pool *pool);

/* Every retain and release accepts NULL. Retain returns its argument. */
PORTILE_API portile_device *portile_device_retain(portile_device *device);
PORTILE_API void portile_device_release(portile_device *device);

/* ---- Buffers ---- */

typedef struct portile_buffer portile_buffer;

/* Device memory whose contents are undefined until written. `bytes` may be 0. The device keeps some
 * released buffers for reuse, so creating one for each result costs little. */
PORTILE_API portile_status portile_buffer_create(portile_device *device, int64_t bytes,
                                                 portile_buffer **buffer);

/* The caller's memory, without a copy; "cpu" only. Portile never frees it, touches it only during
 * calls, and writes it only where it is an output. */
PORTILE_API portile_status portile_buffer_wrap(portile_device *device, void *data, int64_t bytes,
                                               portile_buffer **buffer);

/* Blocking byte copies, in order with the device's queued work. */
PORTILE_API portile_status portile_buffer_write(portile_buffer *buffer, int64_t byte_offset,
                                                const void *data, int64_t bytes);
PORTILE_API portile_status portile_buffer_read(portile_buffer *buffer, int64_t byte_offset,
                                               void *data, int64_t bytes);

/* 0 and NULL for a NULL buffer. The device is borrowed, not retained. */
PORTILE_API int64_t portile_buffer_size(const portile_buffer *buffer);
PORTILE_API portile_device *portile_buffer_device(const portile_buffer *buffer);

PORTILE_API portile_buffer *portile_buffer_retain(portile_buffer *buffer);
PORTILE_API void portile_buffer_release(portile_buffer *buffer);

/* ---- Tensors ---- */

#define PORTILE_MAX_RANK 8

typedef int32_t portile_dtype;
enum {
    PORTILE_F32 = 1,
    PORTILE_F16 = 2,
    PORTILE_BF16 = 3,
    PORTILE_I32 = 4, /* for tables; it carries no arithmetic */
    PORTILE_BOOL = 5 /* for masks: one byte, and true unless 0 */
};

/* Bytes in one element, and a name such as "bf16". 0 and "unknown" for any other value. */
PORTILE_API int portile_dtype_size(portile_dtype dtype);
PORTILE_API const char *portile_dtype_name(portile_dtype dtype);

/* A view of a buffer: element (i, j, ...) is at offset + i*strides[0] + j*strides[1] + ...
 * It is a plain value that holds no reference, and may be filled in by hand. */
typedef struct portile_tensor {
    portile_dtype dtype;
    int32_t rank;   /* 0 to PORTILE_MAX_RANK */
    int64_t offset; /* in elements */
    int64_t shape[PORTILE_MAX_RANK];
    int64_t strides[PORTILE_MAX_RANK]; /* in elements; negative and 0 are valid */
    portile_buffer *buffer;
} portile_tensor;

/* A row-major tensor in a new buffer, filled from `data` unless that is NULL.
 * The caller owns the buffer: finish with portile_tensor_release(). */
PORTILE_API portile_status portile_tensor_create(portile_device *device, portile_dtype dtype,
                                                 int rank, const int64_t *shape, const void *data,
                                                 portile_tensor *tensor);

/* Releases the tensor's buffer and sets that field to NULL. Call it once for each reference that
 * you own, not for each view. */
PORTILE_API void portile_tensor_release(portile_tensor *tensor);

/* A view of an existing buffer. NULL `strides` means row-major. */
PORTILE_API portile_status portile_tensor_view(portile_buffer *buffer, portile_dtype dtype,
                                               int64_t offset, int rank, const int64_t *shape,
                                               const int64_t *strides, portile_tensor *view);

/* Swaps two axes. Here and below, axis -1 is the last, and `view` may be `tensor` itself. */
PORTILE_API portile_status portile_tensor_transpose(const portile_tensor *tensor, int axis0,
                                                    int axis1, portile_tensor *view);

/* Keeps `count` indices of an axis: start, start + step, ... A negative step runs backwards. */
PORTILE_API portile_status portile_tensor_slice(const portile_tensor *tensor, int axis,
                                                int64_t start, int64_t count, int64_t step,
                                                portile_tensor *view);

/* The same elements, in row-major order, under another shape: heads split into groups, say. It
 * never copies, and so refuses to join axes that don't follow each other in memory. */
PORTILE_API portile_status portile_tensor_reshape(const portile_tensor *tensor, int rank,
                                                  const int64_t *shape, portile_tensor *view);

/* Blocking copies between any view and packed row-major host data of the view's type.
 * `bytes` must be that data's exact size. Only the view's own elements are written. */
PORTILE_API portile_status portile_tensor_write(const portile_tensor *tensor, const void *data,
                                                int64_t bytes);
PORTILE_API portile_status portile_tensor_read(const portile_tensor *tensor, void *data,
                                               int64_t bytes);

/* ---- Operations ----
 * Inputs broadcast to the output's shape by NumPy's rules. An output may neither overlap itself
 * nor share elements with an input, except where a function says so. */

/* A wait list and a completion event; see <portile/opencl.h>. Refused on "cpu". */
typedef struct portile_cl_events portile_cl_events;

typedef struct portile_elementwise_options {
    size_t size;
    const portile_cl_events *events;
} portile_elementwise_options;

#define PORTILE_ELEMENTWISE_OPTIONS_INIT {sizeof(portile_elementwise_options), NULL}

/* out = a + b, correctly rounded. All three share a type; `out` may be the same view as an input.
 */
PORTILE_API portile_status portile_add(portile_device *device, const portile_tensor *a,
                                       const portile_tensor *b, const portile_tensor *out,
                                       const portile_elementwise_options *options);

/* The same for out = a*b. */
PORTILE_API portile_status portile_mul(portile_device *device, const portile_tensor *a,
                                       const portile_tensor *b, const portile_tensor *out,
                                       const portile_elementwise_options *options);

/* The same two with a number for b, which is not rounded to the tensors' type. The result is
 * computed in f32 and then rounded to that type. */
PORTILE_API portile_status portile_add_number(portile_device *device, const portile_tensor *a,
                                              float b, const portile_tensor *out,
                                              const portile_elementwise_options *options);
PORTILE_API portile_status portile_mul_number(portile_device *device, const portile_tensor *a,
                                              float b, const portile_tensor *out,
                                              const portile_elementwise_options *options);

/* out = a, correctly rounded to out's type. An i32 or a bool is copied only to its own type. */
PORTILE_API portile_status portile_copy(portile_device *device, const portile_tensor *a,
                                        const portile_tensor *out,
                                        const portile_elementwise_options *options);

/* How f32 inputs may be multiplied. Sums are kept in f32 and rounded once, after scaling. */
typedef int32_t portile_precision;
enum {
    PORTILE_PRECISION_DEFAULT = 0, /* as accurate as IEEE, by any method */
    PORTILE_PRECISION_IEEE = 1,    /* plain multiply-add, summed in blocks */
    PORTILE_PRECISION_TF32 = 2     /* operands may be rounded to 11 significant bits */
};

typedef int32_t portile_activation;
enum {
    PORTILE_ACTIVATION_NONE = 0,
    PORTILE_ACTIVATION_RELU = 1,      /* max(x, 0), and NaN for NaN */
    PORTILE_ACTIVATION_GELU = 2,      /* x/2*(1 + erf(x/sqrt(2))) */
    PORTILE_ACTIVATION_GELU_TANH = 3, /* x/2*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x^3))) */
    PORTILE_ACTIVATION_SILU = 4       /* x/(1 + exp(-x)) */
};

typedef struct portile_matmul_options {
    size_t size;
    const portile_cl_events *events;
    float alpha; /* _INIT sets 1; 0 means 0 */
    float beta;  /* with 0, c is never read */
    portile_precision precision;
    int32_t reserved;           /* 0 */
    const portile_tensor *bias; /* NULL, or broadcasts to c and has any float type */
    portile_activation activation;
    int32_t also_reserved; /* 0 */
} portile_matmul_options;

#define PORTILE_MATMUL_OPTIONS_INIT \
    {sizeof(portile_matmul_options), NULL, 1.0f, 0.0f, 0, 0, NULL, 0, 0}

/* c = activation(alpha*a*b + bias) + beta*c, for a (..., M, K), b (..., K, N) and c (..., M, N). As
 * in NumPy, a 1-D `a` is a row and a 1-D `b` a column, and c lacks that axis. a and b share a type;
 * c has any. */
PORTILE_API portile_status portile_matmul(portile_device *device, const portile_tensor *a,
                                          const portile_tensor *b, const portile_tensor *c,
                                          const portile_matmul_options *options);

typedef struct portile_k_cross_mm_options {
    size_t size;
    const portile_cl_events *events;
    float beta; /* 1 adds to `out`, so that N can come in chunks; with 0 it is never read */
    portile_precision precision;
} portile_k_cross_mm_options;

#define PORTILE_K_CROSS_MM_OPTIONS_INIT {sizeof(portile_k_cross_mm_options), NULL, 0.0f, 0}

/* For k (..., N, d) and v (..., N, dv) of one type, `out` is f32 (..., d(d-1)/2, dv). Its row for
 * the pair i < j, pairs in row-major order, is 2 * sum_n k[n,i]*k[n,j]*v[n,:] + beta*out. */
PORTILE_API portile_status portile_k_cross_mm(portile_device *device, const portile_tensor *k,
                                              const portile_tensor *v, const portile_tensor *out,
                                              const portile_k_cross_mm_options *options);

/* The gradients of k_cross_mm, for d up to 256. d_out is f32. d_k and d_v have its batch axes and
 * any type, and either may be NULL. `beta` must be 0. */
PORTILE_API portile_status portile_k_cross_mm_backward(
    portile_device *device, const portile_tensor *k, const portile_tensor *v,
    const portile_tensor *d_out, const portile_tensor *d_k, const portile_tensor *d_v,
    const portile_k_cross_mm_options *options);

/* ---- Norms, rotary and take ---- */

typedef struct portile_norm_options {
    size_t size;
    const portile_cl_events *events;
    float eps;        /* finite, and not negative. Each _INIT sets its default; 0 means 0 */
    int32_t reserved; /* 0 */
} portile_norm_options;

#define PORTILE_RMS_NORM_OPTIONS_INIT {sizeof(portile_norm_options), NULL, 1e-6f, 0}
#define PORTILE_LAYER_NORM_OPTIONS_INIT {sizeof(portile_norm_options), NULL, 1e-5f, 0}

/* out = x / sqrt(mean(x*x) + eps) * weight, with the mean over the last axis. `weight` may be NULL.
 * Each tensor has any float type, and `out` may be the same view as `x`. */
PORTILE_API portile_status portile_rms_norm(portile_device *device, const portile_tensor *x,
                                            const portile_tensor *weight, const portile_tensor *out,
                                            const portile_norm_options *options);

/* The same for x less its mean, and then plus `bias`, which may be NULL too. */
PORTILE_API portile_status portile_layer_norm(portile_device *device, const portile_tensor *x,
                                              const portile_tensor *weight,
                                              const portile_tensor *bias, const portile_tensor *out,
                                              const portile_norm_options *options);

typedef struct portile_rotary_options {
    size_t size;
    const portile_cl_events *events;
    int32_t is_interleaved; /* non-zero: pair i is the values 2i and 2i + 1, and not i and i + r */
    int32_t reserved;       /* 0 */
} portile_rotary_options;

#define PORTILE_ROTARY_OPTIONS_INIT {sizeof(portile_rotary_options), NULL, 0, 0}

/* For `cos` and `sin` that broadcast to (..., r), turns each pair (a, b) of the first 2r values in
 * x's last axis into (a*cos - b*sin, b*cos + a*sin), and copies the rest. Each tensor has any float
 * type, and `out` may be the same view as `x`. */
PORTILE_API portile_status portile_rotary(portile_device *device, const portile_tensor *x,
                                          const portile_tensor *cos, const portile_tensor *sin,
                                          const portile_tensor *out,
                                          const portile_rotary_options *options);

/* The rows of `table` that the i32 `indices` name. `out` has the table's float type, and the shape
 * of `indices` followed by the table's axes after the first. An index that is negative or too large
 * gives NaN in its row, and never an access out of bounds. */
PORTILE_API portile_status portile_take(portile_device *device, const portile_tensor *table,
                                        const portile_tensor *indices, const portile_tensor *out,
                                        const portile_elementwise_options *options);

/* ---- Block-sparse products ---- */

/* Which blocks of a sparse matrix are stored. Immutable, and tied to one device. */
typedef struct portile_layout portile_layout;

/* `mask` is row-major (heads, block_rows, block_cols), 1 for a stored block and 0 for an absent
 * one, and is not kept. `block` is 8, 16, 32, 64 or 128. One head serves any number of heads. */
PORTILE_API portile_status portile_layout_create(portile_device *device, const uint8_t *mask,
                                                 int64_t heads, int64_t block_rows,
                                                 int64_t block_cols, int block,
                                                 portile_layout **layout);

/* The number of ones in the mask; 0 for a NULL layout. */
PORTILE_API int64_t portile_layout_nnz(const portile_layout *layout);

PORTILE_API portile_layout *portile_layout_retain(portile_layout *layout);
PORTILE_API void portile_layout_release(portile_layout *layout);

/* The letters are (c, a, b), and S marks the sparse one. */
typedef int32_t portile_blocksparse_mode;
enum { PORTILE_SDD = 1, PORTILE_DSD = 2, PORTILE_DDS = 3 };

typedef struct portile_blocksparse_matmul_options {
    size_t size;
    const portile_cl_events *events;
    float alpha; /* _INIT sets 1; 0 means 0 */
    float beta;  /* with 0, c is never read */
    portile_precision precision;
    int32_t trans_a; /* non-zero: a is stored K x M */
    int32_t trans_b; /* non-zero: b is stored N x K */
    int32_t trans_c; /* non-zero: c is stored N x M */
} portile_blocksparse_matmul_options;

#define PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT \
    {sizeof(portile_blocksparse_matmul_options), NULL, 1.0f, 0.0f, 0, 0, 0, 0}

/* c = alpha*a*b + beta*c. Dense tensors are (Z, H, rows, cols). The sparse one is
 * (Z, nnz, block, block), ordered by head, block row and block column, and the layout describes it
 * as stored. An input may have Z = 1, and a dense input any number of heads that divides H. */
PORTILE_API portile_status portile_blocksparse_matmul(
    portile_device *device, const portile_layout *layout, portile_blocksparse_mode mode,
    const portile_tensor *a, const portile_tensor *b, const portile_tensor *c,
    const portile_blocksparse_matmul_options *options);

/* The gradients of that product: d_a = alpha*d_c*b' + beta*d_a and d_b = alpha*a'*d_c + beta*d_b.
 * Pass the forward call's layout, mode and flags. Either gradient may be NULL. a, b and d_c share a
 * type. A gradient has its input's shape and any type, but must be f32 where it sums over the Z or
 * the heads that shared that input. */
PORTILE_API portile_status portile_blocksparse_matmul_backward(
    portile_device *device, const portile_layout *layout, portile_blocksparse_mode mode,
    const portile_tensor *a, const portile_tensor *b, const portile_tensor *d_c,
    const portile_tensor *d_a, const portile_tensor *d_b,
    const portile_blocksparse_matmul_options *options);

/* ---- Softmax ----
 * Row m, column n of `a` has the logit scale*a[m,n] + rel_logits[m, E-1-(m+query_offset)+n], where
 * an index outside 0 to E-1 adds nothing. The tensors of a call may differ in type. */

typedef struct portile_softmax_options {
    size_t size;
    const portile_cl_events *events;
    const portile_tensor *rel_logits; /* NULL, or broadcasts to (..., M, E) */
    int64_t query_offset;             /* the position of row 0, for decoding */
    float scale;                      /* finite. _INIT sets 1; 0 means 0 */
    int32_t is_causal;                /* non-zero: masks n > m + query_offset */
    int32_t zero_masked_rows; /* non-zero: a row that is all masked or -Inf gives 0, and not NaN */
    int32_t reserved;         /* 0 */
} portile_softmax_options;

#define PORTILE_SOFTMAX_OPTIONS_INIT {sizeof(portile_softmax_options), NULL, NULL, 0, 1.0f, 0, 0, 0}

/* Over each row of (..., M, N), or over a vector. `out` may be the same view as `a`. */
PORTILE_API portile_status portile_softmax(portile_device *device, const portile_tensor *a,
                                           const portile_tensor *out,
                                           const portile_softmax_options *options);

/* The gradients, from the forward call's `out` and options; it doesn't read rel_logits. `d_a` may
 * be the same view as `out` or `d_out`. `d_rel_logits` is NULL, or has any shape that rel_logits
 * may have. It is written whole, with the sum over the axes along which it broadcasts. */
PORTILE_API portile_status portile_softmax_backward(portile_device *device,
                                                    const portile_tensor *out,
                                                    const portile_tensor *d_out,
                                                    const portile_tensor *d_a,
                                                    const portile_tensor *d_rel_logits,
                                                    const portile_softmax_options *options);

/* The same two over each row's stored entries. The tensors are (Z, nnz, block, block), and an input
 * may have Z = 1. Relative logits are dense, and broadcast to (Z, H, M, E). */
PORTILE_API portile_status portile_blocksparse_softmax(portile_device *device,
                                                       const portile_layout *layout,
                                                       const portile_tensor *a,
                                                       const portile_tensor *out,
                                                       const portile_softmax_options *options);

PORTILE_API portile_status portile_blocksparse_softmax_backward(
    portile_device *device, const portile_layout *layout, const portile_tensor *out,
    const portile_tensor *d_out, const portile_tensor *d_a, const portile_tensor *d_rel_logits,
    const portile_softmax_options *options);

/* ---- Fused attention ----
 * Row m has the position p = m + query_offset. Tables are i32. Their entries are read on the
 * device, so a bad one gives NaN in the rows that it concerns, and never an access out of bounds.
 */

/* As a scale, stands for 1/sqrt(d). */
#define PORTILE_DEFAULT_SCALE (-3.402823466e+38f)

/* As a side of a window, sets no limit. */
#define PORTILE_UNBOUNDED INT64_MAX

typedef struct portile_attention_options {
    size_t size;
    const portile_cl_events *events;
    /* Each tensor may be NULL. */
    const portile_tensor *mask;  /* broadcasts to (Z, H, M, N). A bool keeps where it is true; a
                                    float is added to the logit, and -Inf masks */
    const portile_tensor *sinks; /* (H): one more logit in each row's denominator */
    /* (sequences): later keys don't exist, and a sequence's length less its queries is added to p
     */
    const portile_tensor *key_lengths;
    /* (sequences, pages in each), with key_lengths. k and v are (pages, Hkv, page size, width) */
    const portile_tensor *page_table;
    /* (sequences + 1): sequences are packed along the token axis, with Z = 1, and each one's keys
     * less its queries is added to p. query_starts needs key_starts, key_lengths or both. */
    const portile_tensor *query_starts, *key_starts;
    int64_t query_offset;
    int64_t window_left, window_right; /* keeps p - left <= n <= p + right; neither is negative */
    float scale;                       /* finite. _INIT sets PORTILE_DEFAULT_SCALE; 0 means 0 */
    float softcap;     /* if not 0, a logit becomes softcap*tanh(logit/softcap), before any mask */
    int32_t is_causal; /* non-zero: masks n > p */
    int32_t reserved;  /* 0 */
} portile_attention_options;

#define PORTILE_ATTENTION_OPTIONS_INIT  \
    {sizeof(portile_attention_options), \
     NULL,                              \
     NULL,                              \
     NULL,                              \
     NULL,                              \
     NULL,                              \
     NULL,                              \
     NULL,                              \
     0,                                 \
     PORTILE_UNBOUNDED,                 \
     PORTILE_UNBOUNDED,                 \
     PORTILE_DEFAULT_SCALE,             \
     0.0f,                              \
     0,                                 \
     0}

/* out = softmax(scale*q*k')*v, with no array of M x N. q (Z, H, M, d), k (Z, Hkv, N, d) and
 * v (Z, Hkv, N, dv) share a type, and any of them may have Z = 1. Head h reads head h/(H/Hkv). d
 * and dv are at most 576. `out` is (Z, H, M, dv), of any float type. `lse` is NULL or f32 (Z, H,
 * M): the natural log of each row's denominator. A row that sees no key gives 0, and a key that a
 * row can't see doesn't reach it, whatever that key holds. */
PORTILE_API portile_status portile_attention(portile_device *device, const portile_tensor *q,
                                             const portile_tensor *k, const portile_tensor *v,
                                             const portile_tensor *out, const portile_tensor *lse,
                                             const portile_attention_options *options);

/* The same within the blocks of a layout (H or 1, ceil(M/block), ceil(N/block)). It takes no table
 * of pages or starts. */
PORTILE_API portile_status portile_blocksparse_attention(
    portile_device *device, const portile_layout *layout, const portile_tensor *q,
    const portile_tensor *k, const portile_tensor *v, const portile_tensor *out,
    const portile_tensor *lse, const portile_attention_options *options);

/* The gradients, from the forward call's inputs, options, `out` and `lse`. Each of d_q, d_k and d_v
 * is NULL or has its input's shape and type, as d_out has out's shape and q's type. It is written
 * whole, with the sum over the heads and batch indices that share that input. `d_lse` is NULL or
 * like `lse`. A repeat gives the same bits. There is no gradient through a page table. */
PORTILE_API portile_status portile_attention_backward(
    portile_device *device, const portile_tensor *q, const portile_tensor *k,
    const portile_tensor *v, const portile_tensor *out, const portile_tensor *lse,
    const portile_tensor *d_out, const portile_tensor *d_lse, const portile_tensor *d_q,
    const portile_tensor *d_k, const portile_tensor *d_v, const portile_attention_options *options);

PORTILE_API portile_status portile_blocksparse_attention_backward(
    portile_device *device, const portile_layout *layout, const portile_tensor *q,
    const portile_tensor *k, const portile_tensor *v, const portile_tensor *out,
    const portile_tensor *lse, const portile_tensor *d_out, const portile_tensor *d_lse,
    const portile_tensor *d_q, const portile_tensor *d_k, const portile_tensor *d_v,
    const portile_attention_options *options);

/* Attention over two sets of keys together, from its results over each. The outs are (..., M, dv),
 * of any float types, and the lses f32 (..., M). A side whose lse is -Inf adds nothing. `lse` may
 * be NULL. `out` and `lse` may be the same views as a side's. */
PORTILE_API portile_status portile_merge_attention(
    portile_device *device, const portile_tensor *out_a, const portile_tensor *lse_a,
    const portile_tensor *out_b, const portile_tensor *lse_b, const portile_tensor *out,
    const portile_tensor *lse, const portile_elementwise_options *options);

/* ---- Taylor attention ---- */

typedef struct portile_taylor_attention_options {
    size_t size;
    const portile_cl_events *events;
    float scale;       /* _INIT sets PORTILE_DEFAULT_SCALE; 0 means 0 */
    int32_t is_causal; /* non-zero: query m sees the keys n <= m, and M must equal N */
    /* NULL, or f32 (..., (d+1)(d+2)/2, dv+1), which stands for all earlier keys and starts as
     * zeros. Every query sees it, and the call then adds its own keys to it. */
    const portile_tensor *state;
    const portile_tensor *key_mask; /* NULL, or bool (..., N); false keys don't exist */
} portile_taylor_attention_options;

#define PORTILE_TAYLOR_ATTENTION_OPTIONS_INIT \
    {sizeof(portile_taylor_attention_options), NULL, PORTILE_DEFAULT_SCALE, 0, NULL, NULL}

/* out[m,:] = sum_n w*v[n,:] / sum_n w, with w = 1 + s + s*s/2 and s = scale * q[m,:].k[n,:], in
 * time linear in M and N. q (..., M, d), k (..., N, d) and v (..., N, dv) share a type, and d is
 * at most 256. `out` is (..., M, dv), of any type. */
PORTILE_API portile_status
portile_taylor_attention(portile_device *device, const portile_tensor *q, const portile_tensor *k,
                         const portile_tensor *v, const portile_tensor *out,
                         const portile_taylor_attention_options *options);

/* The gradients of that call, from its options; `state` is as it was before, and is only read.
 * d_out has the inputs' type, and the gradients any. d_q has d_out's batch axes. d_k and d_v share
 * theirs, and are summed over an axis that they lack. */
PORTILE_API portile_status portile_taylor_attention_backward(
    portile_device *device, const portile_tensor *q, const portile_tensor *k,
    const portile_tensor *v, const portile_tensor *d_out, const portile_tensor *d_q,
    const portile_tensor *d_k, const portile_tensor *d_v,
    const portile_taylor_attention_options *options);

#ifdef __cplusplus
}
#endif

#endif
