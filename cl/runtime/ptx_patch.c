/* The one unofficial step. NVIDIA's OpenCL compiler targets sm_90, where wgmma and
 * tensormap.replace are rejected: they need sm_90a. But its program binary is PTX text, which the
 * driver assembles again when it is loaded. So the kernels carry those instructions as marked
 * comments, and this changes the target and removes the marks. A unit built this way still has to
 * pass its self-test. */
#include "ptx_patch.h"

#include "src/core/report.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char target[] = ".target sm_90";
static const char mark[] = "//sm_90a "; /* SM_90A in tile/wgmma.cl */

static unsigned char *find(unsigned char *from, const unsigned char *end, const char *text)
{
    return memmem(from, (size_t)(end - from), text, strlen(text));
}

portile_status ptl_cl_patch_ptx(unsigned char **binary, size_t *bytes)
{
    unsigned char *text = realloc(*binary, *bytes + 1);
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
    return PORTILE_OK;
}
