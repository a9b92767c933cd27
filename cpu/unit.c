/* The list of units, and the tests of whether this machine runs them. The tests live here because
 * a unit's own file is compiled with instructions that the machine may lack. */
#include "cpu/unit.h"

#include <stdio.h>

const char *const ptl_cpu_unit_names[] = {"scalar", "avx2", NULL};

#ifdef PTL_CPU_HAS_AVX2
#include <cpuid.h>

static bool runs_avx2(void)
{
    enum { FEATURES = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C, XMM_AND_YMM_STATE = 6 };
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & FEATURES) != FEATURES)
        return false;
    /* The system must also save the wide registers when it switches threads. */
    __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    if ((eax & XMM_AND_YMM_STATE) != XMM_AND_YMM_STATE)
        return false;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_AVX2);
}
#endif

static const struct {
    const char *name;
    bool (*runs)(void); /* NULL: anywhere */
    void (*install)(ptl_cpu_unit *unit);
} built_units[] = {
    {"scalar", NULL, ptl_cpu_install_scalar},
#ifdef PTL_CPU_HAS_AVX2
    {"avx2", runs_avx2, ptl_cpu_install_avx2},
#endif
};

/* A cap may name a unit that isn't built, so the order comes from the full list. */
static int rank_of(const char *name)
{
    int rank = 0;
    while (ptl_cpu_unit_names[rank] && strcmp(ptl_cpu_unit_names[rank], name) != 0)
        rank++;
    return rank;
}

void ptl_cpu_choose_unit(const char *cap, ptl_cpu_unit *unit, char *names, size_t names_size)
{
    names[0] = '\0';
    for (size_t i = 0; i < sizeof built_units / sizeof *built_units; i++) {
        const char *name = built_units[i].name;
        if (cap && rank_of(name) > rank_of(cap))
            break;
        if (built_units[i].runs && !built_units[i].runs())
            break;
        built_units[i].install(unit);
        const size_t used = strlen(names);
        (void)snprintf(names + used, names_size - used, "%s%s", used ? " " : "", name);
    }
}
