/* A matrix times a few vectors on a GPU, where a GEMM's tiles would be nearly empty. */
#ifndef PTL_CL_GEMM_VECTOR_H
#define PTL_CL_GEMM_VECTOR_H

#include "cl/runtime/call.h"
#include "cl/runtime/spec.h"

enum { PTL_CL_MOST_VECTORS = 4, PTL_CL_VECTOR_ITEMS = 256 };

typedef struct ptl_cl_vector_config {
    portile_dtype dtype;
    bool b_k_major;
    int vectors, items;
    bool is_fused; /* see epilogue.cl */
} ptl_cl_vector_config;

ptl_cl_spec ptl_cl_vector_spec(const ptl_cl_hardware *hardware, const ptl_cl_vector_config *config);

/* Queues nothing if the product is better left to the GEMM's tiles, if a tile is forced or tuned
 * for it, or if the driver rejects the kernel. */
portile_status ptl_cl_try_vectors(ptl_cl_call *call, const ptl_gemm *given, bool *has_run);

#endif
