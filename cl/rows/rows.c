#include "rows.h"

#include "cl/runtime/matrices.h"
#include "cl/runtime/program.h"

_Static_assert(PTL_CL_ROWS_OUT == PTL_ROWS_OUT, "the kernels' constants must match the host's");

enum {
    NVIDIA_LEAST_ITEMS = 128,
    SECTOR_ITEMS = 4, /* whose quads fill a cache sector */
    CPU_BAND_ROWS = 256,
    CPU_BAND_ELEMENTS = 16384
};

/* At most, a column reads three f32 and writes one, or twice that as a pair. */
#define COL_COST (24 * PTL_CL_BYTE_COST)

ptl_cl_spec ptl_cl_complete_row_spec(const ptl_cl_hardware *hardware, const ptl_cl_limits *limits,
                                     const ptl_cl_row_traits *traits, ptl_cl_spec spec)
{
    while (spec.items > (traits->is_cpu_loop ? 1 : limits->max_items))
        spec.items /= 2;
    ptl_cl_define(&spec, "USES_PTX", limits->allows_ptx);
    ptl_cl_define(&spec, "GROUP_ITEMS", spec.items);
    if (!traits->is_cpu_loop)
        ptl_cl_define(&spec, "WIDTH", traits->width);
    /* Constant types save a GPU registers and branches. A CPU device compiles too slowly. */
    ptl_cl_define(&spec, "FIXED_KIND",
                  hardware->info.kind == PORTILE_DEVICE_CPU ? 0 : traits->kind);
    return spec;
}

typedef struct choice {
    const ptl_cl_hardware *hardware;
    const ptl_cl_row_traits *traits;
    ptl_cl_row_spec_fn *spec_of;
} choice;

static portile_status choose(void *context, const ptl_cl_limits *limits, ptl_cl_spec *spec)
{
    const choice *chosen = context;
    if (limits->max_items > 0)
        *spec = chosen->spec_of(chosen->hardware, limits, chosen->traits);
    return PORTILE_OK;
}

portile_status ptl_cl_prepare_rows(ptl_cl_device *device, const ptl_rows *rows, bool flag,
                                   int64_t lengths, ptl_cl_row_spec_fn *spec_of, ptl_cl_rows *p,
                                   size_t argument_bytes, ptl_cl_row_launch *prepared)
{
    *p = (ptl_cl_rows){.batch = ptl_cl_describe_batch(&rows->batch),
                       .rows = rows->rows,
                       .cols = rows->cols,
                       .kind = flag ? PTL_CL_KIND_FLAG : 0};
    ptl_cl_launch launch = {
        .arguments = p, .argument_bytes = argument_bytes, .buffer_count = PTL_ROWS_TENSORS};
    cl_mem stand_in = rows->tensors[PTL_ROWS_OUT].memory->handle;
    bool is_aligned = true;
    for (int i = 0; i < PTL_ROWS_TENSORS; i++) {
        const ptl_matrix *x = &rows->tensors[i];
        launch.buffers[i] = x->memory ? x->memory->handle : stand_in;
        p->tensors[i] = ptl_cl_describe_rows(&rows->batch, x, rows->cols | lengths);
        if (x->memory && ptl_dtype_is_float(x->dtype)) {
            p->dtypes[i] = x->dtype;
            p->kind |= x->dtype << 2 * i;
            is_aligned &= p->tensors[i].vector_width >= 4;
        }
    }
    const ptl_cl_row_traits traits = {p->kind, is_aligned ? 4 : 1,
                                      ptl_cl_uses_cpu_configuration(device), rows->cols};
    choice chosen = {&device->hardware, &traits, spec_of};
    ptl_cl_program *program = NULL;
    PTL_TRY(ptl_cl_choose_programs(device, choose, &chosen, 1, &program));
    launch.kernel = program->kernels[0];
    launch.items = program->spec.items;
    *prepared = (ptl_cl_row_launch){p, traits, launch};
    return PORTILE_OK;
}

void ptl_cl_size_teams(ptl_cl_row_launch *prepared, int item_cols)
{
    ptl_cl_rows *p = prepared->p;
    const int64_t pieces = p->cols / prepared->traits.width;
    const int64_t wanted = ptl_max(ptl_ceil_div(p->cols, item_cols), ptl_min(pieces, SECTOR_ITEMS));
    while (1 << p->team_shift < ptl_min(wanted, prepared->launch.items))
        p->team_shift++;
}

portile_status ptl_cl_enqueue_teams(ptl_cl_call *call, const ptl_cl_row_launch *prepared)
{
    ptl_cl_rows *p = prepared->p;
    p->bands = ptl_ceil_div(p->rows, p->band_rows);
    p->slices = ptl_ceil_div(p->cols, p->slice_cols);
    p->teams = p->bands * p->slices;
    for (int axis = 0; axis < p->batch.rank; axis++)
        p->teams *= p->batch.shape[axis];
    ptl_cl_launch launch = prepared->launch;
    if (call->device->hardware.nvidia_capability)
        launch.items = (int)ptl_min(launch.items, ptl_max(1 << p->team_shift, NVIDIA_LEAST_ITEMS));
    const int group_teams = launch.items >> p->team_shift;
    launch.groups = ptl_ceil_div(p->teams, group_teams);
    launch.group_cost =
        COL_COST * group_teams * p->band_rows * (double)ptl_min(p->slice_cols, p->cols);
    return ptl_cl_enqueue_groups(call, launch, &p->first_group);
}

portile_status ptl_cl_enqueue_places(ptl_cl_call *call, ptl_cl_row_launch *prepared)
{
    ptl_cl_rows *p = prepared->p;
    const int width = prepared->traits.width;
    ptl_cl_size_teams(prepared, width);
    p->band_rows = PTL_CL_ROWS_IN_FLIGHT;
    p->slice_cols = width << p->team_shift;
    if (prepared->traits.is_cpu_loop) {
        p->band_rows = (int)ptl_max(1, ptl_min(CPU_BAND_ELEMENTS / p->cols, CPU_BAND_ROWS));
        p->slice_cols = p->cols;
    }
    return ptl_cl_enqueue_teams(call, prepared);
}
