/* The input is a tuning file. A sound one is also loaded, as if a described device had written it,
 * and its choices are planned. */
#include "cl/gemm/tuning/tuning.h"

#include "cl/gemm/tuning/space.h"
#include "described.h"
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#define HEADER PTL_CL_TUNING_MAGIC " 1\n"

static int file;
static char device_lines[DESCRIBED_DEVICES][PTL_CL_TUNING_LINE_SIZE];

int LLVMFuzzerInitialize(const int *count, char **const *arguments)
{
    (void)count, (void)arguments;
    file = memfd_create("tuning", MFD_CLOEXEC);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    REQUIRE(file >= 0 && setenv("PORTILE_TUNING_FILE", path, 1) == 0);
    for (int i = 0; i < DESCRIBED_DEVICES; i++)
        ptl_cl_write_device_line(described_device(i), device_lines[i]);
    return 0;
}

static void keep_entry(void *entry, const ptl_cl_line *line)
{
    if (line->kind == PTL_CL_LINE_PRODUCT)
        *(ptl_cl_tuned *)entry = line->entry;
}

/* `portile tune` rewrites the file, so what was read must survive being written. */
static void require_round_trip(const ptl_cl_tuned *entry)
{
    char line[PTL_CL_TUNING_LINE_SIZE];
    ptl_cl_format_tuned(entry, line);
    char text[2 * PTL_CL_TUNING_LINE_SIZE];
    const int bytes = snprintf(text, sizeof text, HEADER "device\n%s\nend", line);
    ptl_cl_tuned again = {0};
    REQUIRE(ptl_cl_parse_tuning(text, (size_t)bytes, keep_entry, &again) == PORTILE_OK);
    REQUIRE(ptl_cl_compare_classes(&again.products, &entry->products) == 0);
    REQUIRE(ptl_cl_same_tile(&again.choice.tile, &entry->choice.tile));
    REQUIRE(again.choice.slices == entry->choice.slices);
    REQUIRE(strcmp(again.workload, entry->workload) == 0);
}

typedef struct tally {
    int lines, products;
} tally;

static void copy_line(void *user, const ptl_cl_line *line)
{
    tally *seen = user;
    REQUIRE(line->number == ++seen->lines + 1 && line->length < PTL_CL_TUNING_LINE_SIZE);
    if (line->kind == PTL_CL_LINE_PRODUCT) {
        seen->products++;
        require_round_trip(&line->entry);
    }
    if (line->kind != PTL_CL_LINE_DEVICE)
        REQUIRE(dprintf(file, "%.*s\n", (int)line->length, line->text) > 0);
}

static ptl_matrix packed(portile_dtype dtype, int64_t rows, int64_t cols, bool is_column_major)
{
    static const ptl_memory memory = {.bytes = INT64_MAX};
    return (ptl_matrix){.memory = &memory,
                        .dtype = dtype,
                        .row_stride = is_column_major ? 1 : cols,
                        .col_stride = is_column_major ? rows : 1,
                        .batch_strides = {rows * cols},
                        .head_group = 1};
}

static void plan_dense_member(const ptl_cl_device *device, const ptl_cl_class *products)
{
    int64_t sizes[4];
    for (int i = 0; i < 4; i++)
        sizes[i] = ptl_max((int64_t)(products->sizes[i] % (1 << 18)), 1);
    ptl_gemm product = {.batch_rank = 1,
                        .batch_count = ptl_min(sizes[0], 1024),
                        .m = sizes[1],
                        .n = sizes[2],
                        .k = sizes[3],
                        .beta = (float)products->has_beta,
                        .precision = (portile_precision)products->precision};
    product.batch_shape[0] = product.batch_count;
    const portile_dtype dtype = (portile_dtype)products->dtype;
    product.a = packed(dtype, product.m, product.k, products->a_is_column_major);
    product.b = packed(dtype, product.k, product.n, products->b_is_column_major);
    product.c = packed((portile_dtype)products->c_dtype, product.m, product.n, false);
    require_sound_plan(device, &product);
}

static void load(ptl_cl_device *device, int products)
{
    ptl_cl_load_tuning(device);
    const ptl_cl_tuning *tuning = &device->tuning;
    REQUIRE(tuning->count <= (size_t)products);
    for (size_t i = 0; i < tuning->count; i++) {
        const ptl_cl_tuned *entry = &tuning->entries[i];
        REQUIRE(ptl_cl_find_tuned(tuning, &entry->products) == entry);
        REQUIRE(entry->choice.tile.rate > 0);
        plan_dense_member(device, &entry->products);
    }
    free(tuning->entries);
    device->tuning = (ptl_cl_tuning){0};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int index = (int)(size % DESCRIBED_DEVICES);
    REQUIRE(ftruncate(file, 0) == 0 && lseek(file, 0, SEEK_SET) == 0);
    REQUIRE(dprintf(file, HEADER "%s\n", device_lines[index]) > 0);
    tally seen = {0};
    ptl_enter("fuzz");
    if (ptl_cl_parse_tuning((const char *)data, size, copy_line, &seen) != PORTILE_OK)
        REQUIRE(seen.lines == 0 && *ptl_error_sentence());
    REQUIRE(dprintf(file, "end\n") > 0);
    if (seen.products > 0)
        load(described_device(index), seen.products);
    return 0;
}
