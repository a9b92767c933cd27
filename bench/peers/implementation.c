#include "implementation.h"

const implementation *const implementations[IMPLEMENTATION_COUNT] = {
    &implementation_portile, &implementation_cublas,      &implementation_clblast,
    &implementation_cblas,   &implementation_bare_kernel,
};

job job_of(const work *task, const op_pattern *blocks)
{
    return (job){.task = *task, .call = work_call(task, blocks)};
}

int64_t job_offset(const job *current, int which, int64_t set)
{
    return set * current->set_stride[which];
}

int64_t job_byte_offset(const job *current, int which, int64_t set)
{
    return job_offset(current, which, set) * portile_dtype_size(current->call.tensors[which].dtype);
}
