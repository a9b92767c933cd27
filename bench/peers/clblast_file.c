/* A build without Jansson has json_missing.c in place of this. */
#include "clblast_file.h"

#include "bench/cli/cli.h"
#include "bench/harness/output/json_load.h"
#include "bench/harness/output/text.h"
#include "bench/system/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_SIZE = 1024, LARGEST_THRESHOLD = 1000000 };

/* The tuners write numbers as strings too, except in the list of results. */
static const char *get_text(const char *path, json_t *root, const char *key)
{
    const char *text = json_string_value(json_object_get(root, key));
    if (!text)
        complain("%s has no string \"%s\", so it isn't from one of CLBlast's tuners", path, key);
    return text;
}

static bool refuse(const char *path, const char *key, const char *text, const char *reason)
{
    char shown[64];
    text_copy_printable(shown, sizeof shown, text);
    complain("%s has \"%s\" in \"%s\", but %s", path, shown, key, reason);
    return false;
}

/* A tuner with several stages numbers them. */
static bool read_kernel(json_t *root, clblast_file *file)
{
    static const char *const kernels[][2] = {{"xgemm_[0-9]*", "Xgemm"},
                                             {"xgemm_direct_[0-9]*", "XgemmDirect"},
                                             {"copy", "Copy"},
                                             {"pad", "Pad"},
                                             {"transpose", "Transpose"},
                                             {"padtranspose", "Padtranspose"},
                                             {"gemm_routine", "GemmRoutine"}};
    const char *family = get_text(file->path, root, "kernel_family");
    if (!family)
        return false;
    for (size_t i = 0; i < COUNT_OF(kernels); i++)
        if (matches_glob(kernels[i][0], family))
            file->kernel = kernels[i][1];
    return file->kernel ||
           refuse(file->path, "kernel_family", family, "that is no part of CLBlast's GEMM");
}

static bool read_precision(json_t *root, clblast_file *file)
{
    const char *bits = get_text(file->path, root, "precision");
    if (!bits)
        return false;
    file->dtype = strcmp(bits, "16") == 0 ? PORTILE_F16 : PORTILE_F32;
    return file->dtype == PORTILE_F16 || strcmp(bits, "32") == 0 ||
           refuse(file->path, "precision", bits, "only 32 and 16 are timed");
}

/* CLBlast checks no value, and divides by its sizes. */
static bool is_possible(const char *name, size_t value)
{
    static const char *const switches[] = {"GEMMK",   "STR[MN]",  "S[AB]",
                                           "PAD[AB]", "*TRA_PAD", "TRA_SHUFFLE"};
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (matches_glob(switches[i], name))
            return value <= 1;
    if (strcmp(name, CLBLAST_THRESHOLD) == 0)
        return value <= LARGEST_THRESHOLD;
    return value > 0 && value <= LARGEST_SIZE && (value & (value - 1)) == 0;
}

/* Words such as "MWG=128". */
static bool read_parameters(json_t *root, clblast_file *file)
{
    static const char key[] = "best_parameters";
    const char *text = get_text(file->path, root, key);
    if (!text)
        return false;
    for (; *text; file->count++) {
        if (file->count == CLBLAST_MOST_PARAMETERS)
            return refuse(file->path, key, text, "no kernel has so many parameters");
        char *name = file->names[file->count];
        char digits[10];
        int length = 0;
        if (sscanf(text, " %31[A-Z_]=%9[0-9] %n", name, digits, &length) != 2)
            return refuse(file->path, key, text, "each word must be NAME=NUMBER");
        file->values[file->count] = strtoul(digits, NULL, 10);
        char word[48];
        SET_TEXT(word, "%s=%s", name, digits);
        if (!is_possible(name, file->values[file->count]))
            return refuse(file->path, key, word, "the tuner never gives that value");
        text += length;
    }
    return true;
}

/* "best_time" is rounded to a hundredth of a millisecond, at which a GPU's stages would tie. */
static double find_cost(json_t *root)
{
    static const char *const sides[] = {"arg_m", "arg_n", "arg_k"};
    double cost = INFINITY;
    json_t *results = json_object_get(root, "results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *time = json_object_get(json_array_get(results, i), "time");
        if (json_is_number(time))
            cost = fmin(cost, json_number_value(time));
    }
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const char *text = json_string_value(json_object_get(root, sides[i]));
        int64_t side;
        if (text && read_count(&text, INT32_MAX, &side))
            cost /= (double)side;
    }
    return cost;
}

bool read_clblast_file(const char *path, clblast_file *file)
{
    *file = (clblast_file){.path = path};
    json_t *root = load_json(path);
    if (!root)
        return false;
    const char *device =
        read_kernel(root, file) && read_precision(root, file) && read_parameters(root, file)
            ? get_text(path, root, "device")
            : NULL;
    if (device)
        text_copy_printable(file->device, sizeof file->device, device);
    file->cost = find_cost(root);
    json_decref(root);
    return device != NULL;
}
