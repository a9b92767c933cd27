/* Turning on Hopper's instructions in a driver's binary. */
#include "cl/runtime/ptx_patch.h"
#include "tests/support.h"

#include <stdlib.h>

#define MARKED "\t//sm_90a wgmma.fence;\n\t// kept\n\t//sm_90a wgmma.wait;"
#define UNMARKED "\t         wgmma.fence;\n\t// kept\n\t         wgmma.wait;"

typedef struct binary {
    const char *data;
    size_t bytes;
} binary;

/* Without the literal's own NUL, which a binary needn't have. */
#define BINARY(literal) {literal, sizeof(literal) - 1}

static const struct {
    binary given, expected;
} accepted[] = {
    {BINARY(".version 8.5\n.target sm_90\n" MARKED),
     BINARY(".version 8.5\n.target sm_90a\n" UNMARKED)},
    {BINARY(".target sm_90, texmode_independent\n" MARKED "\0"),
     BINARY(".target sm_90a, texmode_independent\n" UNMARKED "\0")},
    {BINARY(".target sm_90a\n" MARKED), BINARY(".target sm_90a\n" UNMARKED)},
    /* Only the kernel that trades registers gets their count, and only once. */
    {BINARY(".target sm_90\n.entry a(x)\n{}\n.entry b(y)\n{//sm_90a setmaxnreg;}"),
     BINARY(".target sm_90a\n.entry a(x)\n{}\n.entry b(y)\n.maxnreg 168\n{         setmaxnreg;}")},
    {BINARY(".target sm_90\n.entry b(y)\n.maxnreg 128\n{//sm_90a setmaxnreg;}"),
     BINARY(".target sm_90a\n.entry b(y)\n.maxnreg 128\n{         setmaxnreg;}")},
};

static const binary refused[] = {
    BINARY(""),
    BINARY("\177ELF\2\1\0\0\0\0sm_90\0"),
    BINARY(".target sm_80\n" MARKED),
    BINARY(".target sm_100\n" MARKED),
    BINARY(".target sm_900\n" MARKED),
    BINARY(".target sm_90f\n" MARKED),
    BINARY(".target sm_90\n\tret;\n"),
    BINARY(".target sm_90"),
};

static void assert_patch(binary given, portile_status status, binary expected)
{
    unsigned char *data = malloc(given.bytes ? given.bytes : 1);
    ck_assert_ptr_nonnull(data);
    memcpy(data, given.data, given.bytes);
    size_t bytes = given.bytes;
    ck_assert_int_eq(ptl_cl_patch_ptx(&data, &bytes, 168), status);
    ck_assert_uint_eq(bytes, expected.bytes);
    ck_assert_mem_eq(data, expected.data, bytes);
    free(data);
}

LOOP_TEST(target_becomes_sm_90a_and_marks_go, COUNT(accepted))
{
    assert_patch(accepted[_i].given, PORTILE_OK, accepted[_i].expected);
}

LOOP_TEST(foreign_or_comment_free_binary_is_refused_untouched, COUNT(refused))
{
    assert_patch(refused[_i], PORTILE_UNSUPPORTED, refused[_i]);
    assert_says(portile_last_error(), "not PTX for sm_90");
}
