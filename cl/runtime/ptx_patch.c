/* The one unofficial step. NVIDIA's OpenCL compiler targets sm_90, where wgmma and
 * tensormap.replace are rejected: they need sm_90a. But its program binary is PTX text, which the
 * driver assembles again when it is loaded. So the kernels carry those instructions as marked
 * comments, and this changes the target and removes the marks. A unit built this way still has to
 * pass its self-test. */
#include "ptx_patch.h"

#include "src/core/report.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIRECTIVE_SIZE = 32 };

static const char target[] = ".target sm_90";
static const char mark[] = "//sm_90a "; /* SM_90A in tile/wgmma.cl */

static unsigned char *find(unsigned char *from, const unsigned char *end, const char *text)
{
    const ptrdiff_t length = (ptrdiff_t)strlen(text);
    for (; end - from >= length; from++) {
        if (*from == (unsigned char)*text && memcmp(from, text, (size_t)length) == 0)
            return from;
    }
    return NULL;
}

/* The assembler ignores setmaxnreg in a kernel that doesn't fix its count of registers. */
static void fix_registers(unsigned char *text, size_t *bytes, int registers)
{
    const unsigned char *end = text + *bytes, *trade = find(text, end, "setmaxnreg");
    unsigned char *entry = NULL;
    for (unsigned char *at = text; trade && (at = find(at, trade, ".entry ")); at++)
        entry = at;
    unsigned char *place = entry ? find(entry, trade, ")") : NULL;
    if (!place || find(place, trade, ".maxnreg"))
        return;
    place++;
    char directive[DIRECTIVE_SIZE];
    const size_t length = (size_t)snprintf(directive, sizeof directive, "\n.maxnreg %d", registers);
    memmove(place + length, place, (size_t)(end - place));
    memcpy(place, directive, length);
    *bytes += length;
}

portile_status ptl_cl_patch_ptx(unsigned char **binary, size_t *bytes, int registers)
{
    unsigned char *text = realloc(*binary, *bytes + 1 + DIRECTIVE_SIZE);
    if (!text)
        return ptl_fail(PORTILE_OUT_OF_MEMORY, "no host memory for a program's binary");
    *binary = text;
    const unsigned char *end = text + *bytes;
    unsigned char *suffix = find(text, end, target);
    if (suffix)
        suffix += strlen(target);
    if (!suffix || !find(suffix, end, mark) || (isalnum(*suffix) && *suffix != 'a'))
        return ptl_fail(PORTILE_UNSUPPORTED,
                        "the driver's binary is not PTX for sm_90 with its comments kept");

    for (unsigned char *at = find(suffix, end, mark); at; at = find(at, end, mark))
        memset(at, ' ', strlen(mark));
    if (*suffix != 'a') {
        memmove(suffix + 1, suffix, (size_t)(end - suffix));
        *suffix = 'a';
        ++*bytes;
    }
    fix_registers(text, bytes, registers);
    return PORTILE_OK;
}
