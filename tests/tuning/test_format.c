/* The tuning file's text, in memory. */
/* The source, so that a test can give its reader and writer other keys. */
#include "cl/gemm/tuning/format.c" /* NOLINT(bugprone-suspicious-include) */
#include "files.h"

#include <stdlib.h>

typedef struct parsed {
    portile_status status;
    int devices, count;
    ptl_cl_tuned entries[3];
} parsed;

static void collect(void *user, const ptl_cl_line *line)
{
    parsed *all = user;
    all->devices += line->kind == PTL_CL_LINE_DEVICE;
    if (line->kind != PTL_CL_LINE_PRODUCT)
        return;
    ck_assert_int_lt(all->count, COUNT(all->entries));
    all->entries[all->count++] = line->entry;
}

/* From a copy with no terminator, so that a sanitizer sees any read past the end. */
static parsed parse_bytes(const char *text, size_t bytes)
{
    char *copy = malloc(bytes);
    ck_assert_ptr_nonnull(copy);
    memcpy(copy, text, bytes);
    parsed all = {0};
    all.status = ptl_cl_parse_tuning(copy, bytes, collect, &all);
    free(copy);
    ck_assert_msg(all.status == PORTILE_OK || all.devices + all.count == 0, "half of it was taken");
    return all;
}

static parsed parse(file_text given)
{
    return parse_bytes(given.text, strlen(given.text));
}

/* Each entry, written again, must be a whole line of the sample. */
static void assert_reads_as_sample(file_text given)
{
    const parsed all = parse(given);
    ck_assert_msg(all.status == PORTILE_OK, "%s", ptl_error_sentence());
    ck_assert_int_eq(all.devices, 2);
    ck_assert_int_eq(all.count, 3);
    const file_text sample = read_sample();
    for (int i = 0; i < all.count; i++) {
        char line[PTL_CL_TUNING_LINE_SIZE];
        ptl_cl_format_tuned(&all.entries[i], line);
        const char *found = strstr(sample.text, line);
        ck_assert_msg(found && found[strlen(line)] == '\n', "%s", line);
    }
}

TEST(version_1_keeps_its_meaning)
{
    assert_reads_as_sample(read_sample());
    const ptl_cl_tuned entry = parse(read_sample()).entries[1];
    const ptl_cl_class expected = {.sizes = {3, 4096, 2048, 1024},
                                   .mode = PTL_CL_SPARSE_A,
                                   .dtype = PORTILE_BF16,
                                   .c_dtype = PORTILE_F16,
                                   .precision = PORTILE_PRECISION_TF32,
                                   .a_is_column_major = true,
                                   .vector_widths = {8, 4, 2},
                                   .has_beta = true,
                                   .block = 64,
                                   .stored = 4};
    ck_assert_int_eq(ptl_cl_compare_classes(&entry.products, &expected), 0);
    const ptl_tile *tile = &entry.choice.tile;
    ck_assert_str_eq(tile->unit, "wgmma");
    ck_assert(tile->m == 128 && tile->n == 256 && tile->k == 64 && tile->warp_m == 64 &&
              tile->warp_n == 256 && tile->stages == 3 && tile->occupancy == 1);
}

TEST(an_editor_changes_nothing)
{
    const file_text sample = read_sample();
    file_text windows = {"\xef\xbb\xbf"};
    char *to = windows.text + strlen(windows.text);
    for (const char *c = sample.text; *c; c++) {
        if (*c == '\n')
            *to++ = '\r';
        *to++ = *c;
    }
    assert_reads_as_sample(windows);
    assert_reads_as_sample(edited(sample, "end\n", "end"));
    assert_reads_as_sample(edited(sample, "end\n", "end \n\n"));
    assert_reads_as_sample(edited(sample, "product op=dsd in=bf16", "  product in=bf16\t op=dsd"));
}

static const struct {
    const char *old, *replacement, *reason;
} damage[] = {
    {"portile-tuning", "{\"schema\":", "not one of Portile's"},
    {"tuning 1", "tuning 2", "has version 2"},
    {"tuning 1", "tuning 0", "line 1: the version"},
    {"device Some CPU", "# Some CPU", "line 5: a product comes before any device"},
    {"Some GPU", "Some\033GPU", "line 7: the line has a control character"},
    {"tile=128x256x64", "tile=128x256", "line 8: tile has a bad value"},
    {"tile=128x256x64", "tile=-128x256x64", "line 8: tile has a bad value"},
    {"tile=128x256x64", "tile=4294967424x256x64", "line 8: tile has a bad value"},
    {"size=3x", "size=18446744073709551619x", "line 8: size has a bad value"},
    {"slices=12", "slices=257", "line 9: slices has a bad value"},
    {"slices=12", "slices=12 slices=1", "line 9: slices is given twice"},
    {"slices=12", "slices 12", "line 9: a word is not KEY=VALUE"},
    {" slices=12", "", "line 9: slices is missing"},
    {"end\n", "end\nmore\n", "line 11: text follows"},
};

LOOP_TEST(damage_is_named_and_nothing_is_taken, COUNT(damage))
{
    ck_assert_int_ne(parse(edited(read_sample(), damage[_i].old, damage[_i].replacement)).status,
                     PORTILE_OK);
    ck_assert_msg(strstr(ptl_error_sentence(), damage[_i].reason), "%s", ptl_error_sentence());
}

TEST(a_file_cut_anywhere_is_refused)
{
    const file_text sample = read_sample();
    for (size_t bytes = 1; bytes < strlen(sample.text) - 1; bytes++)
        ck_assert_int_ne(parse_bytes(sample.text, bytes).status, PORTILE_OK);
}

LOOP_TEST(a_later_word_costs_only_its_line, 2)
{
    static const char *const later[] = {"unit=warp-drive", "unit=wgmma mask=causal"};
    const parsed all = parse(edited(read_sample(), "unit=wgmma", later[_i]));
    ck_assert_int_eq(all.status, PORTILE_OK);
    ck_assert_int_eq(all.count, 2);
    ck_assert_str_eq(all.entries[1].workload, "kcross");
}

LOOP_TEST(a_key_with_a_fallback_may_be_left_out, 3)
{
    static const field keys[] = {{NUMBERS("slices", slices, 1, 256), .fallback = "7"},
                                 {WORD("beta", products.has_beta, betas), .fallback = "nonzero"}};
    static const struct {
        const char *text;
        uint64_t slices, has_beta;
    } lines[] = {{"", 7, 1}, {" slices=3", 3, 1}, {" beta=zero", 7, 0}};
    const char *text = lines[_i].text;
    ptl_cl_line line = {.kind = PTL_CL_LINE_OTHER};
    ck_assert_int_eq(read_product(trim((span){text, strlen(text)}), keys, 2, &line), PORTILE_OK);
    ck_assert_int_eq(line.kind, PTL_CL_LINE_PRODUCT);
    ck_assert_int_eq(line.entry.choice.slices, lines[_i].slices);
    ck_assert_int_eq(line.entry.products.has_beta, lines[_i].has_beta);
    char written[64];
    write_field(write_field(written, &keys[0], &lines[_i].slices), &keys[1], &lines[_i].has_beta);
    ck_assert_str_eq(written, text);
}
