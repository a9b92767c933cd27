/* The input is a layout's sizes and mask. Whatever is made from an accepted one must list just the
 * mask's blocks: its patterns, the OpenCL tables, and a product on "cpu". */
#include "cl/gemm/sparse_tables.h"
#include "described.h"
#include "fuzz.h"
#include "src/handles.h"
#include "watcher.h"

enum { LARGEST_MASK = 4096, PRODUCT_ELEMENTS = 1 << 16 };

typedef struct mask {
    int64_t heads, rows, cols, size;
    int32_t indices[LARGEST_MASK]; /* of each block, or -1 */
} mask;

static portile_device *device;
static int32_t *uploaded;

/* An empty mask may have billions of lines. Under this cap that is a refusal. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

static cl_mem keep_table(cl_context context, cl_mem_flags flags, size_t bytes, void *data,
                         cl_int *error)
{
    (void)context, (void)flags;
    REQUIRE(bytes > 0 && (uploaded = malloc(bytes)));
    memcpy(uploaded, data, bytes);
    *error = CL_SUCCESS;
    return NULL;
}

int LLVMFuzzerInitialize(const int *count, char **const *arguments)
{
    (void)count, (void)arguments;
    device = open_watched_device("");
    ptl_cl.CreateBuffer = keep_table;
    return 0;
}

static int32_t index_at(const mask *m, bool by_row, int64_t head, int64_t line, int64_t position)
{
    const int64_t row = by_row ? line : position;
    const int64_t col = by_row ? position : line;
    return row < m->rows && col < m->cols ? m->indices[(head * m->rows + row) * m->cols + col] : -1;
}

static void check_pattern(const mask *m, bool by_row, const ptl_pattern *pattern, int64_t head)
{
    int32_t next = pattern->starts[0];
    int64_t longest = 0;
    for (int64_t line = 0; line < pattern->heads * pattern->lines; line++) {
        for (int position = 0; position < (by_row ? m->cols : m->rows); position++) {
            const int32_t index =
                index_at(m, by_row, head + line / pattern->lines, line % pattern->lines, position);
            if (index < 0)
                continue;
            const ptl_block block = pattern->blocks[next++];
            REQUIRE(block.position == position && block.index == index);
        }
        REQUIRE(pattern->starts[line + 1] == next);
        longest = ptl_max(longest, next - pattern->starts[line]);
    }
    REQUIRE(pattern->count == next - pattern->starts[0] && pattern->longest_line == longest);
}

/* Reads the tables as cl/gemm/sparse_tables.h describes them. */
static void check_tables(fuzz_input *input, const mask *m, bool by_row, ptl_pattern *pattern)
{
    const int block = pattern->block;
    ptl_cl_grouping grouping = {1 << fuzz_below(input, 5), block, 0};
    if (block >= 16)
        grouping.window = 16 << fuzz_below(input, 3);
    grouping.job_entries = fuzz_below(input, 5);
    ptl_cl_tables *tables = NULL;
    REQUIRE(ptl_cl_measure_tables(pattern, grouping, &tables) == PORTILE_OK);
    REQUIRE(ptl_cl_upload_tables(described_device(0), pattern, tables) == PORTILE_OK);
    const int cells = (int)ptl_max(grouping.window / block, 1);
    const int ints = 1 + grouping.lines * cells;
    const int32_t *entries = uploaded + 4 * tables->table.jobs;
    int64_t found = 0;
    for (const int32_t *job = uploaded; job < entries; job += 4) {
        REQUIRE(job[3] <= tables->longest_job && job[2] + job[3] <= tables->entries);
        for (int64_t number = job[2]; number < job[2] + job[3]; number++) {
            const int32_t *entry = entries + number * ints;
            const int64_t first = (int64_t)entry[0] * grouping.window / block;
            REQUIRE(number == job[2] || entry[0] > entry[-ints]);
            for (int i = 0; i < ints - 1; i++) {
                REQUIRE(entry[1 + i] ==
                        index_at(m, by_row, job[0], job[1] + i / cells, first + i % cells));
                found += entry[1 + i] >= 0;
            }
        }
    }
    REQUIRE(found == pattern->count * ptl_max(block / grouping.window, 1));
    free(uploaded);
}

/* A view with one value for each index of one axis. */
static portile_tensor numbered(const int64_t shape[4], int axis)
{
    static float numbers[PRODUCT_ELEMENTS];
    for (int64_t i = 0; i < shape[axis]; i++)
        numbers[i] = (float)(i % 5 + 1);
    portile_tensor x;
    REQUIRE(portile_tensor_create(device, PORTILE_F32, 1, &shape[axis], numbers, &x) == PORTILE_OK);
    int64_t strides[4] = {0};
    strides[axis] = 1;
    REQUIRE(portile_tensor_view(x.buffer, PORTILE_F32, 0, 4, shape, strides, &x) == PORTILE_OK);
    return x;
}

static void check_product(const mask *m, bool by_row, const portile_layout *layout, int64_t block)
{
    const int64_t lines = by_row ? m->rows : m->cols;
    const int64_t positions = by_row ? m->cols : m->rows;
    const portile_tensor a = numbered((int64_t[]){1, portile_layout_nnz(layout), block, block}, 1);
    const portile_tensor b = numbered((int64_t[]){1, 1, positions * block, 1}, 2);
    static float sums[PRODUCT_ELEMENTS];
    portile_tensor out;
    REQUIRE(portile_tensor_create(device, PORTILE_F32, 4,
                                  (int64_t[]){1, m->heads, lines * block, 1}, NULL,
                                  &out) == PORTILE_OK);
    portile_blocksparse_matmul_options options = PORTILE_BLOCKSPARSE_MATMUL_OPTIONS_INIT;
    options.trans_a = !by_row;
    REQUIRE(portile_blocksparse_matmul(device, layout, PORTILE_DSD, &a, &b, &out, &options) ==
            PORTILE_OK);
    REQUIRE(portile_tensor_read(&out, sums, portile_buffer_size(out.buffer)) == PORTILE_OK);
    for (int64_t line = 0; line < m->heads * lines; line++) {
        int64_t sum = 0;
        for (int64_t k = 0; k < positions * block; k++)
            sum +=
                (index_at(m, by_row, line / lines, line % lines, k / block) % 5 + 1) * (k % 5 + 1);
        REQUIRE(sums[line * block] == (float)sum && sums[(line + 1) * block - 1] == (float)sum);
    }
    portile_buffer_release(a.buffer);
    portile_buffer_release(b.buffer);
    portile_buffer_release(out.buffer);
}

static void check_layout(fuzz_input *input, const mask *m, portile_layout *layout, int block)
{
    ptl_head_patterns *heads = NULL;
    REQUIRE(ptl_layout_heads(layout, &heads) == PORTILE_OK);
    const bool by_row = fuzz_below(input, 2);
    ptl_pattern *pattern = by_row ? &layout->by_row : &layout->by_col;
    check_pattern(m, by_row, pattern, 0);
    for (int64_t head = 0; head < m->heads; head++)
        check_pattern(m, by_row, by_row ? &heads[head].by_row : &heads[head].by_col, head);
    if (pattern->count > 0)
        check_tables(input, m, by_row, pattern);
    watched = (watch){.may_run = true, .planner = fuzz_below(input, DESCRIBED_DEVICES)};
    if (m->size * block * block <= 8 * PRODUCT_ELEMENTS)
        check_product(m, by_row, layout, block);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input input = {data, size};
    static mask m;
    m.heads = fuzz_number(&input);
    m.rows = fuzz_number(&input);
    m.cols = fuzz_number(&input);
    const int choice = fuzz_byte(&input);
    const int block = choice < 250 ? 8 << choice % 5 : (int)fuzz_number(&input);
    fuzz_input later = {input.data, input.left};

    /* A mask that is too large to make is left NULL, and so must be refused. */
    const double cells = (double)m.heads * (double)m.rows * (double)m.cols;
    m.size = cells > 0 && cells <= LARGEST_MASK ? (int64_t)cells : 0;
    uint8_t *stored = m.size > 0 ? malloc((size_t)m.size) : NULL;
    bool is_valid = m.heads >= 0 && m.rows >= 0 && m.cols >= 0 && cells <= LARGEST_MASK &&
                    block >= 8 && block <= 128 && (block & (block - 1)) == 0;
    int32_t count = 0;
    for (int64_t i = 0; stored && i < m.size; i++) {
        const int byte = input.left > 0 ? input.data[(size_t)i / 7 % input.left] : 0x7f;
        stored[i] = byte == 0xff ? 2 : byte >> i % 7 & 1;
        is_valid &= stored[i] <= 1;
        m.indices[i] = stored[i] ? count++ : -1;
    }

    portile_layout *layout = NULL;
    const portile_status status =
        portile_layout_create(device, stored, m.heads, m.rows, m.cols, block, &layout);
    free(stored);
    if (status != PORTILE_OK) {
        REQUIRE(!layout && *portile_last_error() && (!is_valid || m.size == 0));
        return 0;
    }
    REQUIRE(is_valid && portile_layout_nnz(layout) == count);
    if (m.size > 0)
        check_layout(&later, &m, layout, block);
    portile_layout_release(layout);
    return 0;
}
