#include "scaling.h"

#include "cl/runtime/program.h"
#include "cl/sources.h"

enum {
    PADDING = 64,
    /* The error that scaling.cl allows fits the bound only of a longer sum. */
    LEAST_TERMS = 512
};

static int64_t padded(int64_t size)
{
    return ptl_ceil_div(size, PADDING) * PADDING;
}

/* A copy keeps its operand's order. Returns the elements of one matrix. */
static int64_t lay_out(const ptl_cl_matrix *x, int64_t outers, int64_t terms, ptl_cl_matrix *copy)
{
    copy->inner_major = x->inner_major;
    copy->outer_stride = x->inner_major ? terms : 1;
    copy->inner_stride = x->inner_major ? 1 : padded(outers);
    return copy->batch_strides[0] = padded(outers) * terms;
}

/* With its outer axis as the rows. */
static ptl_matrix view_of(const ptl_cl_device *device, const ptl_gemm *gemm,
                          const ptl_cl_matrix *copy)
{
    ptl_matrix view = {.memory = &device->workspace,
                       .dtype = PORTILE_F16,
                       .offset = copy->offset,
                       .row_stride = copy->outer_stride,
                       .col_stride = copy->inner_stride,
                       .head_group = 1};
    int64_t stride = copy->batch_strides[0];
    for (int axis = gemm->batch_rank - 1; axis >= 0; axis--) {
        view.batch_strides[axis] = stride;
        stride *= gemm->batch_shape[axis];
    }
    return view;
}

bool ptl_cl_may_be_scaled(const ptl_gemm *gemm)
{
    return gemm->a.dtype == PORTILE_F32 && gemm->c.dtype == PORTILE_F32 && gemm->k >= LEAST_TERMS &&
           gemm->precision != PORTILE_PRECISION_IEEE && ptl_cl_mode_of(gemm) == PTL_CL_DENSE &&
           !gemm->col_group;
}

bool ptl_cl_describe_scaled(const ptl_cl_device *device, const ptl_cl_problem *problem,
                            ptl_cl_scaled_gemm *scaled)
{
    const ptl_gemm *gemm = &problem->gemm;
    const int parts = ptl_cl_allows_tf32(gemm) ? 1 : 2;
    /* The second GEMM reads the first's result from c, and an activation must not see beta*c. */
    if (parts > 1 && (!gemm->c.memory->readable || (gemm->activation && gemm->beta != 0)))
        return false;
    const double bytes = 2.0 * parts * (double)gemm->batch_count * (double)padded(gemm->k) *
                         (double)(padded(gemm->m) + padded(gemm->n));
    if (bytes > (double)ptl_min(device->workspace_limit, INT32_MAX))
        return false;
    scaled->parts = parts;
    scaled->bytes = (int64_t)bytes;
    ptl_cl_scaling *s = &scaled->arguments;
    *s = (ptl_cl_scaling){.gemm = problem->arguments, .padded_k = padded(gemm->k)};
    s->copies[1].offset =
        gemm->batch_count * lay_out(&s->gemm.a, gemm->m, parts * s->padded_k, &s->copies[0]);
    (void)lay_out(&s->gemm.b, gemm->n, parts * s->padded_k, &s->copies[1]);
    for (int side = 0; side < 2; side++)
        s->blocks[side] = gemm->batch_count * ptl_ceil_div(gemm->k, PTL_CL_SCALING_TERMS) *
                          ptl_ceil_div(side ? gemm->n : gemm->m, PTL_CL_SCALING_LINES);

    /* With two parts, the first GEMM takes both small products, and the second adds the large one.
     */
    ptl_gemm *first = &scaled->products[0];
    *first = *gemm;
    first->k = parts * s->padded_k;
    first->a = view_of(device, gemm, &s->copies[0]);
    const ptl_matrix b = view_of(device, gemm, &s->copies[1]);
    first->b = ptl_matrix_transposed(&b);
    if (parts == 1)
        return true;
    ptl_gemm *second = &scaled->products[1];
    *second = *first;
    second->k = s->padded_k;
    second->b.offset += s->padded_k * second->b.row_stride;
    /* The activation must see the whole sum, so what is in c then comes in as a bias. */
    first->activation = PORTILE_ACTIVATION_NONE;
    second->bias = gemm->activation ? gemm->c : (ptl_matrix){0};
    second->beta = gemm->activation ? 0 : 1;
    return true;
}

ptl_cl_spec ptl_cl_scaling_spec(int parts)
{
    ptl_cl_spec spec = {.root = &ptl_cl_gemm_scaling_root,
                        .kernels = {"measure", "copy", "judge"},
                        .items = PTL_CL_SCALING_ITEMS};
    ptl_cl_define(&spec, "NARROW_ORDINALS", true);
    ptl_cl_define(&spec, "PARTS", parts);
    return spec;
}

portile_status ptl_cl_launch_scaling(ptl_cl_call *call, const ptl_cl_program *program,
                                     const ptl_gemm *gemm, ptl_cl_scaling *arguments)
{
    const ptl_cl_device *device = call->device;
    const ptl_cl_launch judge = {.kernel = program->kernels[2],
                                 .arguments = arguments,
                                 .argument_bytes = sizeof *arguments,
                                 .buffers = {device->verdicts.handle},
                                 .buffer_count = 1,
                                 .groups = 1,
                                 .items = 1};
    ptl_cl_launch pass = {.kernel = program->kernels[0],
                          .arguments = arguments,
                          .argument_bytes = sizeof *arguments,
                          .buffers = {gemm->a.memory->handle, gemm->b.memory->handle,
                                      device->verdicts.handle, device->workspace.handle},
                          .buffer_count = 3,
                          .groups = arguments->blocks[0] + arguments->blocks[1],
                          .items = PTL_CL_SCALING_ITEMS,
                          .group_cost =
                              PTL_CL_SCALING_LINES * PTL_CL_SCALING_TERMS * 6 * PTL_CL_BYTE_COST};
    PTL_TRY(ptl_cl_enqueue(call, &judge));
    PTL_TRY(ptl_cl_enqueue(call, &pass));
    pass.kernel = program->kernels[1];
    pass.buffer_count = 4;
    PTL_TRY(ptl_cl_enqueue(call, &pass));
    arguments->has_copied = true;
    return ptl_cl_enqueue(call, &judge);
}
