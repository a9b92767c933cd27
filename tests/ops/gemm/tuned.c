#include "tuned.h"

#include "cl/runtime/device.h"
#include "family.h"
#include "src/handles.h"

#include <stdio.h>

enum { LONGEST_SUM = 20000, MOST_PAIRS = 20000 };

static const gemm_kind operations[] = {[PTL_CL_DENSE] = MATMUL,
                                       [PTL_CL_SPARSE_A] = DSD,
                                       [PTL_CL_SPARSE_B] = DDS,
                                       [PTL_CL_SPARSE_C] = SDD,
                                       [PTL_CL_PAIRS] = K_CROSS_MM};

static sweep_form alignment_of(uint64_t width, portile_dtype dtype)
{
    const uint64_t bytes = width * (uint64_t)portile_dtype_size(dtype);
    if (bytes >= 8)
        return bytes >= 16 ? ALIGN_16 : ALIGN_8;
    return bytes == 4 ? ALIGN_4 : ALIGN_2;
}

static int64_t at_most(uint64_t size, int64_t limit)
{
    return size < (uint64_t)limit ? (int64_t)size : limit;
}

static void fit_sizes(gemm_case *spec)
{
    if (spec->operation == K_CROSS_MM) {
        const int64_t pairs = spec->m;
        spec->m = 2;
        while (spec->m * (spec->m + 1) / 2 <= pairs)
            spec->m++;
    }
    int64_t *const sizes[] = {&spec->m, &spec->n, &spec->k};
    static const gemm_kind leaves_free[] = {DDS, DSD, SDD};
    for (int axis = 0; spec->block && axis < SWEEP_COUNT(sizes); axis++)
        if (spec->operation != leaves_free[axis])
            *sizes[axis] = ptl_ceil_div(*sizes[axis], spec->block) * spec->block;
}

/* In a case, `trans_a` and `trans_b` ask for the opposite of the class's order. */
static void run_case(sweep_context *context, const ptl_cl_tuned *entry, gemm_case spec)
{
    const ptl_cl_class *products = &entry->products;
    const uint64_t *widths = products->vector_widths;
    const gemm_family family = {.tile = entry->choice.tile,
                                .dtype = (portile_dtype)products->dtype,
                                .alignment =
                                    alignment_of(widths[0] < widths[1] ? widths[0] : widths[1],
                                                 (portile_dtype)products->dtype)};
    spec.operation = operations[products->mode];
    spec.c_dtype = spec.operation == K_CROSS_MM ? F32 : (portile_dtype)products->c_dtype;
    spec.precision = (portile_precision)products->precision;
    spec.c = alignment_of(widths[2], spec.c_dtype);
    if (products->has_beta)
        spec.scale = (gemm_scale)SCALE(1, 2);
    if (!spec.forced.splits)
        spec.forced.splits = (int)ptl_max(entry->choice.slices, 1);
    spec.trans_a ^= spec.operation != K_CROSS_MM && products->a_is_column_major;
    spec.trans_b ^= products->b_is_column_major != 0;
    if (spec.operation == MATMUL || spec.operation == K_CROSS_MM) {
        spec.a = spec.trans_a ? TRANSPOSED : PACKED;
        spec.b = spec.trans_b ? TRANSPOSED : PACKED;
        spec.trans_a = spec.trans_b = false;
    } else {
        spec.block = (int)ptl_max((int64_t)products->block, 8);
    }
    fit_sizes(&spec);
    gemm_run_in_family(context, &family, &spec);
}

void sweep_check_entry(const sweep_request *request, portile_device *device,
                       const ptl_cl_tuned *entry, bool is_thorough)
{
    const ptl_tile *tile = &entry->choice.tile;
    const bool is_further_form = gemm_is_further_form(tile);
    sweep_context context = {.request = request,
                             .group = "tuned",
                             .kind =
                                 is_further_form ? SPLITTING_UNIT : sweep_kind_of_unit(tile->unit),
                             .device = device,
                             .info = device->info};
    (void)snprintf(context.unit, sizeof context.unit, "%.*s",
                   (int)strcspn(tile->unit, is_further_form ? "-" : ""), tile->unit);
    (void)snprintf(context.variant, sizeof context.variant, "%s, tuned", tile->unit);
    /* Rows of a multiple of 8 keep most cases on the very kernel that the class gets. */
    const int past_the_stages = (tile->stages + 1) * tile->k + 3;
    const gemm_case quick[] = {
        {"ragged", MNK(tile->m + 3, tile->n + 8, past_the_stages), .values = INTEGERS},
        {"one tile", MNK(tile->m, tile->n, tile->k), .mask = FULL},
        {"small", MNK(3, 8, 7), .mask = FULL},
    };
    for (int i = 0; i < SWEEP_COUNT(quick); i++)
        run_case(&context, entry, quick[i]);
    if (!is_thorough)
        return;
    const gemm_case cases[] = {
        {"several tiles", MNK(2 * tile->m + 3, 2 * tile->n, 2 * tile->k), .batch = SHAPE(1, 2)},
        {"NaN and Inf", MNK(tile->m - 1, tile->n - 8, tile->k + 1), .values = NON_FINITE},
        {"a long sum", MNK(9, 16, at_most(entry->products.sizes[3], LONGEST_SUM)), .mask = FULL},
        {"transposed", MNK(tile->m + 1, tile->n + 1, past_the_stages), .trans_a = true,
         .trans_b = true, .forced.splits = 2},
    };
    for (int i = 0; i < SWEEP_COUNT(cases); i++)
        run_case(&context, entry, cases[i]);
    if (entry->products.mode == PTL_CL_PAIRS)
        run_case(
            &context, entry,
            (gemm_case){"as many pairs", MNK(at_most(entry->products.sizes[1], MOST_PAIRS), 8, 9)});
}

/* The variant's own device has a unit cap, which no tuning was made under. */
void sweep_tuned(sweep_context *context)
{
    portile_device *device = NULL;
    if (sweep_is_host(context))
        return;
    if (!sweep_succeeded(context, portile_device_open(context->info.name, NULL, &device))) {
        sweep_report(context, "opening the device", false);
        return;
    }
    const ptl_cl_tuning *tuning = &((const ptl_cl_device *)device->state)->tuning;
    for (size_t i = 0; i < tuning->count; i++)
        if (sweep_owns(context, (int)i))
            sweep_check_entry(context->request, device, &tuning->entries[i], true);
    portile_device_release(device);
}
