#include "format.h"

#include "cl/gemm/units.h"
#include "src/core/report.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define WORKLOAD_KEY "for"
#define LARGEST_SIZE (UINT64_C(1) << 63)

enum { LARGEST_TILE_NUMBER = 65536 };

typedef struct span {
    const char *at;
    size_t length;
} span;

/* A product's line, as numbers. */
typedef struct record {
    ptl_cl_class products;
    uint64_t unit, tile[3], part[2], stages, occupancy, slices;
} record;

static const char *const forms[] = {[PTL_CL_DENSE] = "matmul",
                                    [PTL_CL_SPARSE_A] = "dsd",
                                    [PTL_CL_SPARSE_B] = "dds",
                                    [PTL_CL_SPARSE_C] = "sdd",
                                    [PTL_CL_PAIRS] = "k_cross_mm"};
static const char *const dtypes[] = {
    [PORTILE_F32] = "f32", [PORTILE_F16] = "f16", [PORTILE_BF16] = "bf16"};
static const char *const precisions[] = {[PORTILE_PRECISION_DEFAULT] = "default",
                                         [PORTILE_PRECISION_IEEE] = "ieee",
                                         [PORTILE_PRECISION_TF32] = "tf32"};
static const char *const orders[] = {"row-major", "column-major"};
static const char *const betas[] = {"zero", "nonzero"};

/* A value is one of `words`, or else `count` numbers joined by "x".
 *
 * Stored files lack any key that is added after version 1, so such a key needs a `fallback`: the
 * value that those files mean. It is left out of a line that has that value, so that older releases
 * can still use the line. */
typedef struct field {
    const char *key;
    size_t offset;
    int count;
    uint64_t largest;
    const char *const *words;
    const char *fallback; /* as it would be written; NULL if the key is required */
} field;

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define NUMBERS(name, member, numbers, limit) \
    .key = (name), .offset = offsetof(record, member), .count = (numbers), .largest = (limit)
#define WORD(name, member, list) NUMBERS(name, member, 1, COUNT_OF(list) - 1), .words = (list)

static const field fields[] = {
    {WORD("op", products.mode, forms)},
    {WORD("in", products.dtype, dtypes)},
    {WORD("out", products.c_dtype, dtypes)},
    {WORD("precision", products.precision, precisions)},
    {WORD("a", products.a_is_column_major, orders)},
    {WORD("b", products.b_is_column_major, orders)},
    {NUMBERS("align", products.vector_widths, 3, 8)},
    {WORD("beta", products.has_beta, betas)},
    {NUMBERS("size", products.sizes, 4, LARGEST_SIZE)},
    {NUMBERS("block", products.block, 1, 128)},
    {NUMBERS("stored", products.stored, 1, 16)},
    {WORD("unit", unit, ptl_cl_gemm_unit_names)},
    {NUMBERS("tile", tile, 3, LARGEST_TILE_NUMBER)},
    {NUMBERS("part", part, 2, LARGEST_TILE_NUMBER)},
    {NUMBERS("stages", stages, 1, LARGEST_TILE_NUMBER)},
    {NUMBERS("resident", occupancy, 1, LARGEST_TILE_NUMBER)},
    {NUMBERS("slices", slices, 1, PTL_CL_MAX_SLICES)},
};

static uint64_t *values_of(record *all, const field *one)
{
    return (uint64_t *)((char *)all + one->offset);
}

static bool equals(span text, const char *word)
{
    return strlen(word) == text.length && memcmp(text.at, word, text.length) == 0;
}

static bool take_prefix(span *rest, const char *prefix)
{
    const size_t length = strlen(prefix);
    if (rest->length < length || memcmp(rest->at, prefix, length) != 0)
        return false;
    *rest = (span){rest->at + length, rest->length - length};
    return true;
}

/* What comes before the separator, which is dropped; all that is left if there is none. */
static span take_until(span *rest, char separator)
{
    const char *found = memchr(rest->at, separator, rest->length);
    const span taken = {rest->at, found ? (size_t)(found - rest->at) : rest->length};
    const size_t used = taken.length + (found != NULL);
    *rest = (span){rest->at + used, rest->length - used};
    return taken;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static span trim(span text)
{
    while (text.length > 0 && is_blank(*text.at))
        text = (span){text.at + 1, text.length - 1};
    while (text.length > 0 && is_blank(text.at[text.length - 1]))
        text.length--;
    return text;
}

/* `rest` is trimmed, before and after. */
static span take_word(span *rest)
{
    span word = {rest->at, 0};
    while (word.length < rest->length && !is_blank(word.at[word.length]))
        word.length++;
    *rest = trim((span){word.at + word.length, rest->length - word.length});
    return word;
}

static bool take_number(span *rest, uint64_t largest, uint64_t *number)
{
    const char *start = rest->at;
    for (*number = 0; rest->length > 0 && *rest->at >= '0' && *rest->at <= '9'; rest->length--) {
        if (*number > largest / 10)
            return false;
        *number = *number * 10 + (uint64_t)(*rest->at++ - '0');
    }
    return rest->at > start && *number <= largest;
}

static bool read_numbers(span text, const field *one, uint64_t *values)
{
    for (int i = 0; i < one->count; i++) {
        if ((i > 0 && !take_prefix(&text, "x")) || !take_number(&text, one->largest, &values[i]))
            return false;
    }
    return text.length == 0;
}

static bool read_word(span text, const field *one, uint64_t *value)
{
    for (*value = 0; *value <= one->largest; ++*value) {
        if (one->words[*value] && equals(text, one->words[*value]))
            return true;
    }
    return false;
}

static ptl_cl_choice choice_of(const record *read)
{
    return (ptl_cl_choice){{.unit = ptl_cl_gemm_unit_names[read->unit],
                            .m = (int)read->tile[0],
                            .n = (int)read->tile[1],
                            .k = (int)read->tile[2],
                            .warp_m = (int)read->part[0],
                            .warp_n = (int)read->part[1],
                            .stages = (int)read->stages,
                            .occupancy = (int)read->occupancy},
                           (int)read->slices};
}

static portile_status damaged(int line, const char *subject, const char *fault)
{
    return ptl_fail(PORTILE_INVALID, "is damaged at line %d: %s %s", line, subject, fault);
}

static bool read_value(span text, const field *one, record *into)
{
    uint64_t *values = values_of(into, one);
    return one->words ? read_word(text, one, values) : read_numbers(text, one, values);
}

/* An unknown key or word may narrow the class in a way that this release can't honour, so such a
 * line stays PTL_CL_LINE_OTHER. */
static portile_status read_product(span rest, const field *known, size_t count, ptl_cl_line *line)
{
    record read = {0};
    bool is_given[COUNT_OF(fields)] = {false};
    bool is_later = false;
    while (rest.length > 0) {
        span value = take_word(&rest);
        const span key = take_until(&value, '=');
        if (key.length == 0 || value.length == 0)
            return damaged(line->number, "a word", "is not KEY=VALUE");
        size_t index = 0;
        while (index < count && !equals(key, known[index].key))
            index++;
        if (equals(key, WORKLOAD_KEY)) {
            (void)snprintf(line->entry.workload, sizeof line->entry.workload, "%.*s",
                           (int)value.length, value.at);
        } else if (index == count) {
            is_later = true;
        } else {
            const field *one = &known[index];
            if (is_given[index])
                return damaged(line->number, one->key, "is given twice");
            is_given[index] = true;
            const bool is_read = read_value(value, one, &read);
            if (!is_read && !one->words)
                return damaged(line->number, one->key, "has a bad value");
            is_later |= !is_read;
        }
    }
    if (is_later)
        return PORTILE_OK;
    for (const field *one = known; one < known + count; one++) {
        if (!is_given[one - known] &&
            !(one->fallback &&
              read_value((span){one->fallback, strlen(one->fallback)}, one, &read)))
            return damaged(line->number, one->key, "is missing");
    }
    line->kind = PTL_CL_LINE_PRODUCT;
    line->entry.products = read.products;
    line->entry.choice = choice_of(&read);
    return PORTILE_OK;
}

static portile_status read_line(span text, bool follows_device, ptl_cl_line *line)
{
    if (text.length >= PTL_CL_TUNING_LINE_SIZE)
        return damaged(line->number, "the line", "is too long");
    for (size_t i = 0; i < text.length; i++) {
        if ((unsigned char)text.at[i] < ' ' && text.at[i] != '\t')
            return damaged(line->number, "the line", "has a control character");
    }
    const span keyword = take_word(&text);
    if (equals(keyword, "device"))
        line->kind = PTL_CL_LINE_DEVICE;
    if (!equals(keyword, "product"))
        return PORTILE_OK;
    return follows_device ? read_product(text, fields, COUNT_OF(fields), line)
                          : damaged(line->number, "a product", "comes before any device");
}

static portile_status read_header(span text)
{
    uint64_t version = 0;
    if (!equals(take_word(&text), PTL_CL_TUNING_MAGIC))
        return ptl_fail(PORTILE_INVALID, "does not start with \"" PTL_CL_TUNING_MAGIC
                                         "\" in UTF-8, so it is not one of Portile's");
    if (take_number(&text, LARGEST_SIZE, &version) && version > PTL_CL_TUNING_VERSION)
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "has version %" PRIu64 ", and this release reads up to version %d", version,
                        PTL_CL_TUNING_VERSION);
    return version > 0 && text.length == 0 ? PORTILE_OK
                                           : damaged(1, "the version", "is not a number from 1");
}

static portile_status read_lines(span rest, ptl_cl_line_visitor visit, void *user)
{
    bool follows_device = false;
    bool has_ended = false;
    int number = 1;
    while (rest.length > 0) {
        const span text = trim(take_until(&rest, '\n'));
        ptl_cl_line line = {
            .kind = PTL_CL_LINE_OTHER, .number = ++number, .text = text.at, .length = text.length};
        if (has_ended && text.length > 0)
            return damaged(number, "text", "follows \"end\"");
        has_ended |= equals(text, "end");
        if (has_ended)
            continue;
        PTL_TRY(read_line(text, follows_device, &line));
        follows_device |= line.kind == PTL_CL_LINE_DEVICE;
        if (visit)
            visit(user, &line);
    }
    return has_ended ? PORTILE_OK : damaged(number, "the file", "stops without \"end\"");
}

portile_status ptl_cl_parse_tuning(const char *text, size_t bytes, ptl_cl_line_visitor visit,
                                   void *user)
{
    if (bytes == 0)
        return PORTILE_OK;
    if (bytes > PTL_CL_TUNING_MAX_BYTES)
        return ptl_fail(PORTILE_INVALID, "is larger than %d bytes", PTL_CL_TUNING_MAX_BYTES);
    span rest = {text, bytes};
    (void)take_prefix(&rest, BYTE_ORDER_MARK);
    PTL_TRY(read_header(trim(take_until(&rest, '\n'))));
    PTL_TRY(read_lines(rest, NULL, NULL));
    return visit ? read_lines(rest, visit, user) : PORTILE_OK;
}

bool ptl_cl_line_is(const ptl_cl_line *line, const char *text)
{
    return equals((span){line->text, line->length}, text);
}

/* Returns the new end of the text. */
static char *write_field(char *start, const field *one, const uint64_t *values)
{
    char *value = start + sprintf(start, " %s=", one->key);
    char *end = value + sprintf(value, "%s", one->words ? one->words[*values] : "");
    for (int i = 0; !one->words && i < one->count; i++)
        end += sprintf(end, "%s%" PRIu64, i > 0 ? "x" : "", values[i]);
    if (one->fallback && strcmp(value, one->fallback) == 0)
        end = start;
    *end = '\0';
    return end;
}

void ptl_cl_format_tuned(const ptl_cl_tuned *entry, char text[PTL_CL_TUNING_LINE_SIZE])
{
    const ptl_tile *tile = &entry->choice.tile;
    record all = {.products = entry->products,
                  .tile = {tile->m, tile->n, tile->k},
                  .part = {tile->warp_m, tile->warp_n},
                  .stages = tile->stages,
                  .occupancy = tile->occupancy,
                  .slices = entry->choice.slices};
    while (all.unit + 1 < PTL_CL_GEMM_UNITS &&
           strcmp(ptl_cl_gemm_unit_names[all.unit], tile->unit) != 0)
        all.unit++;
    /* Every value at its longest still leaves half of the line free. */
    char *to = text + sprintf(text, "product");
    for (const field *one = fields; one < fields + COUNT_OF(fields); one++)
        to = write_field(to, one, values_of(&all, one));
    if (*entry->workload)
        (void)sprintf(to, " " WORKLOAD_KEY "=%s", entry->workload);
}
