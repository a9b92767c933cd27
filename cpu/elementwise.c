/* copy, add and mul. The last axis and one other span a matrix, which is cut into tiles; the rest
 * count matrices. */
#include "cpu/operations.h"
#include "src/core/report.h"

#include <stdlib.h>

enum {
    DIRECT_TILE_ELEMENTS = 16384,
    /* Staged tiles are small enough for the stack and the L1 cache. A large transposition takes
     * larger ones from the work space, as it needs long runs of memory on both sides. */
    SMALL_TILE_SIDE = 64,
    LARGE_TILE_SIDE = 256,
    LARGE_TRANSPOSITION_ELEMENTS = 1 << 21,
    /* Staged rows of a multiple of this length would crowd into few cache sets, and are padded. */
    CROWDING_BYTES = 256,
    ELEMENTS_PER_WORKER = 65536, /* fewer don't repay waking a thread */
    UNCACHED_MIN_COLS = 2048,    /* the ragged ends of shorter rows defeat streaming */
};

/* The floats that hold one staged tile, with its padding. */
#define ROOM_FLOATS(side) ((side) * (side) / CROWDING_BYTES * (CROWDING_BYTES + PTL_CPU_LINE_BYTES))

typedef struct tile {
    ptl_cpu_view a, b, out;
    int rows, cols;
    float *rooms[2]; /* for staging */
} tile;

typedef struct tiling tiling;

typedef struct kernel {
    const char *name;
    void (*run)(const tiling *tiles, const tile *part);
    bool is_staged;
} kernel;

struct tiling {
    const ptl_elementwise *problem;
    const ptl_cpu_unit *unit;
    const kernel *kernel;
    ptl_cpu_arithmetic_fn *combine; /* unless it is a copy */
    int row_axis;                   /* -1 if the rank is 1 */
    int64_t tile_shape[PORTILE_MAX_RANK];
    int64_t tile_counts[PORTILE_MAX_RANK];
    bool bypass_cache;
    float *workspace; /* two rooms for each worker, if tiles are large */
};

static const ptl_cpu_scale unscaled = {.alpha = 1, .beta = 0};

static void combine_directly(const tiling *tiles, const tile *part)
{
    tiles->combine(&part->a, &part->b, &part->out, part->rows, part->cols, tiles->bypass_cache);
}

static ptl_cpu_view staged_in(void *room, portile_dtype dtype, int cols)
{
    const int size = ptl_dtype_size(dtype);
    const int padding = cols * size % CROWDING_BYTES == 0 ? PTL_CPU_LINE_BYTES / size : 0;
    return (ptl_cpu_view){room, dtype, cols + padding, 1};
}

/* An input itself if it runs along the rows or repeats, and otherwise a copy in `room`. */
static ptl_cpu_view along_rows(const tiling *tiles, const tile *part, ptl_cpu_view input,
                               void *room)
{
    if (input.col_stride == 0 || input.col_stride == 1)
        return input;
    const ptl_cpu_view staged = staged_in(room, input.dtype, part->cols);
    tiles->unit->move(&input, &staged, part->rows, part->cols);
    return staged;
}

static void combine_staged(const tiling *tiles, const tile *part)
{
    const ptl_cpu_view a = along_rows(tiles, part, part->a, part->rooms[0]);
    const ptl_cpu_view b = along_rows(tiles, part, part->b, part->rooms[1]);
    if (part->out.col_stride == 1) {
        tiles->combine(&a, &b, &part->out, part->rows, part->cols, tiles->bypass_cache);
        return;
    }
    const ptl_cpu_view results = staged_in(part->rooms[0], part->out.dtype, part->cols);
    tiles->combine(&a, &b, &results, part->rows, part->cols, false);
    tiles->unit->move(&results, &part->out, part->rows, part->cols);
}

static void convert(const tiling *tiles, const tile *part)
{
    float *values = part->rooms[0];
    const int64_t stride = staged_in(values, PORTILE_F32, part->cols).row_stride;
    tiles->unit->pack(&part->a, part->rows, part->cols, values, stride);
    tiles->unit->epilogue(values, stride, part->rows, part->cols, unscaled, &part->out);
}

static void move_to_out(const tiling *tiles, const tile *part, const ptl_cpu_view *from)
{
    if (tiles->bypass_cache && from->col_stride == 1 && part->out.col_stride == 1)
        tiles->unit->move_uncached(from, &part->out, part->rows, part->cols);
    else
        tiles->unit->move(from, &part->out, part->rows, part->cols);
}

static void move_directly(const tiling *tiles, const tile *part)
{
    move_to_out(tiles, part, &part->a);
}

/* Rows far apart may share a cache set, so each side is walked along its own lines. */
static void move_transposed(const tiling *tiles, const tile *part)
{
    const ptl_cpu_view staged = along_rows(tiles, part, part->a, part->rooms[0]);
    move_to_out(tiles, part, &staged);
}

/* 0 for an axis that is missing or of length 1, whose stride could be anything. */
static int64_t stride_along(const ptl_elementwise *problem, const ptl_array *array, int axis)
{
    return axis >= 0 && problem->shape[axis] > 1 ? array->strides[axis] : 0;
}

static bool runs_or_repeats(const ptl_elementwise *problem, const ptl_array *array)
{
    const int64_t stride = stride_along(problem, array, problem->rank - 1);
    return stride == 0 || stride == 1;
}

/* The axis along which `array` is more closely packed than along the last, or -1. */
static int transposed_axis(const ptl_elementwise *problem, const ptl_array *array)
{
    int found = -1;
    int64_t smallest = llabs(stride_along(problem, array, problem->rank - 1));
    for (int axis = 0; axis < problem->rank - 1; axis++) {
        const int64_t stride = llabs(stride_along(problem, array, axis));
        if (stride != 0 && stride < smallest) {
            smallest = stride;
            found = axis;
        }
    }
    return found;
}

static const kernel *choose_kernel(const ptl_elementwise *problem)
{
    static const kernel direct[] = {
        [PTL_ADD] = {"add", combine_directly, false}, [PTL_MUL] = {"mul", combine_directly, false}};
    static const kernel staged[] = {[PTL_ADD] = {"add strided", combine_staged, true},
                                    [PTL_MUL] = {"mul strided", combine_staged, true}};
    static const kernel conversion = {"copy converting", convert, true};
    static const kernel direct_move = {"copy", move_directly, false};
    static const kernel transposition = {"copy transposing", move_transposed, true};

    if (problem->kind != PTL_COPY) {
        const bool out_runs = problem->out.strides[problem->rank - 1] == 1;
        const bool inputs_run =
            runs_or_repeats(problem, &problem->a) && runs_or_repeats(problem, &problem->b);
        return out_runs && inputs_run ? &direct[problem->kind] : &staged[problem->kind];
    }
    if (problem->a.dtype != problem->out.dtype)
        return &conversion;
    return transposed_axis(problem, &problem->a) < 0 ? &direct_move : &transposition;
}

/* Returns whether the tiles are large. */
static bool choose_tile_shape(tiling *tiles, int64_t all_elements)
{
    const ptl_elementwise *problem = tiles->problem;
    const int last = problem->rank - 1;
    int across = transposed_axis(problem, &problem->a);
    if (across < 0)
        across = transposed_axis(problem, &problem->b);
    tiles->row_axis = across >= 0 ? across : last - 1;

    const bool is_large = across >= 0 && all_elements >= LARGE_TRANSPOSITION_ELEMENTS;
    const int side = is_large ? LARGE_TILE_SIDE : SMALL_TILE_SIDE;
    const int elements = tiles->kernel->is_staged ? side * side : DIRECT_TILE_ELEMENTS;
    const int64_t cols =
        across < 0 ? elements : ptl_max(side, (elements / problem->shape[across]) & -side);
    for (int axis = 0; axis < last; axis++)
        tiles->tile_shape[axis] = 1;
    tiles->tile_shape[last] = ptl_min(problem->shape[last], cols);
    if (tiles->row_axis >= 0)
        tiles->tile_shape[tiles->row_axis] = elements / tiles->tile_shape[last];
    return is_large;
}

static ptl_cpu_view view_at(const tiling *tiles, const ptl_array *array, const int64_t *corner)
{
    const ptl_elementwise *problem = tiles->problem;
    int64_t offset = array->offset;
    for (int axis = 0; axis < problem->rank; axis++)
        offset += corner[axis] * array->strides[axis];
    return (ptl_cpu_view){(char *)array->memory->handle + offset * ptl_dtype_size(array->dtype),
                          array->dtype, stride_along(problem, array, tiles->row_axis),
                          stride_along(problem, array, problem->rank - 1)};
}

static void run_tiles(const void *context, int worker, int64_t first, int64_t end)
{
    const tiling *tiles = context;
    _Alignas(PTL_CPU_LINE_BYTES) float small_rooms[2][ROOM_FLOATS(SMALL_TILE_SIDE)];
    tile part = {.rows = 1, .rooms = {small_rooms[0], small_rooms[1]}};
    for (int64_t i = 0; tiles->workspace && i < 2; i++)
        part.rooms[i] = tiles->workspace + (2 * (int64_t)worker + i) * ROOM_FLOATS(LARGE_TILE_SIDE);
    const ptl_elementwise *problem = tiles->problem;
    for (int64_t task = first; task < end; task++) {
        int64_t corner[PORTILE_MAX_RANK] = {0};
        int64_t rest = task;
        for (int axis = problem->rank - 1; axis >= 0; axis--) {
            corner[axis] = rest % tiles->tile_counts[axis] * tiles->tile_shape[axis];
            rest /= tiles->tile_counts[axis];
            const int length =
                (int)ptl_min(tiles->tile_shape[axis], problem->shape[axis] - corner[axis]);
            if (axis == problem->rank - 1)
                part.cols = length;
            else if (axis == tiles->row_axis)
                part.rows = length;
        }
        part.a = view_at(tiles, &problem->a, corner);
        part.b = problem->b.memory ? view_at(tiles, &problem->b, corner)
                                   : (ptl_cpu_view){(char *)&problem->number, PORTILE_F32, 0, 0};
        part.out = view_at(tiles, &problem->out, corner);
        tiles->kernel->run(tiles, &part);
    }
}

static bool starts_with_out(const ptl_elementwise *problem, const ptl_array *input)
{
    const int64_t size = ptl_dtype_size(input->dtype);
    return input->memory && input->memory->origin + input->offset * size ==
                                problem->out.memory->origin + problem->out.offset * size;
}

/* Whether each row of each of out's tiles starts on a cache line. */
static bool has_aligned_rows(const ptl_elementwise *problem)
{
    const ptl_array *out = &problem->out;
    const int64_t size = ptl_dtype_size(out->dtype);
    uint64_t starts = out->memory->origin + out->offset * size;
    for (int axis = 0; axis < problem->rank - 1; axis++)
        starts |= (uint64_t)(stride_along(problem, out, axis) * size);
    return starts % PTL_CPU_LINE_BYTES == 0;
}

static bool should_bypass_cache(const tiling *tiles, int64_t elements)
{
    const ptl_elementwise *problem = tiles->problem;
    if (elements < PTL_CPU_UNCACHED_BYTES / ptl_dtype_size(problem->out.dtype))
        return false;
    /* Work in place has just read each line that it writes, so it gains nothing. */
    if (problem->kind != PTL_COPY &&
        (starts_with_out(problem, &problem->a) || starts_with_out(problem, &problem->b)))
        return false;
    const int64_t cols = tiles->tile_shape[problem->rank - 1];
    return cols >= UNCACHED_MIN_COLS || (cols % SMALL_TILE_SIDE == 0 && has_aligned_rows(problem));
}

static portile_status run_in_workspace(ptl_cpu_device *device, tiling *tiles, ptl_cpu_job *job)
{
    const int64_t share_bytes = 2 * sizeof(float) * ROOM_FLOATS(LARGE_TILE_SIDE);
    job->workers = (int)ptl_min(job->workers, device->workspace_limit / share_bytes);
    ptl_cpu_device_lock(device);
    const portile_status status =
        ptl_cpu_device_workspace(device, job->workers * share_bytes, &tiles->workspace);
    if (status == PORTILE_OK)
        ptl_cpu_pool_run(&device->pool, job);
    ptl_cpu_device_unlock(device);
    return status;
}

portile_status ptl_cpu_elementwise(void *state, const ptl_elementwise *problem,
                                   const portile_cl_events *events)
{
    (void)events;
    ptl_cpu_device *device = state;
    int64_t elements = 1;
    for (int axis = 0; axis < problem->rank; axis++)
        elements *= problem->shape[axis];
    tiling tiles = {.problem = problem, .unit = &device->unit, .kernel = choose_kernel(problem)};
    tiles.combine = problem->kind == PTL_MUL ? device->unit.mul : device->unit.add;
    const bool has_large_tiles = choose_tile_shape(&tiles, elements);
    tiles.bypass_cache = should_bypass_cache(&tiles, elements);

    ptl_cpu_job job = {.run = run_tiles, .context = &tiles, .tasks = 1};
    for (int axis = 0; axis < problem->rank; axis++) {
        tiles.tile_counts[axis] = ptl_ceil_div(problem->shape[axis], tiles.tile_shape[axis]);
        job.tasks *= tiles.tile_counts[axis];
    }
    job.workers =
        (int)ptl_max(1, ptl_min(ptl_cpu_device_threads(device), elements / ELEMENTS_PER_WORKER));

    ptl_note_kernel(device->unit.tile.unit, tiles.kernel->name);
    if (has_large_tiles)
        return run_in_workspace(device, &tiles, &job);
    if (job.workers > 1)
        ptl_cpu_device_lock(device);
    ptl_cpu_pool_run(&device->pool, &job);
    if (job.workers > 1)
        ptl_cpu_device_unlock(device);
    return PORTILE_OK;
}
