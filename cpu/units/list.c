/* The list of units, and the tests of whether this machine runs them. The tests live here because
 * a unit's own file is compiled with instructions that the machine may lack. */
#include "cpu/units/list.h"

#include "src/core/system.h"

#include <stdio.h>

/* NEON ranks with AVX2, so that one cap means about the same on both architectures. */
const char *const ptl_cpu_unit_names[] = {"scalar", "neon", "avx2", "avx512", "amx", NULL};

#ifdef PTL_CPU_HAS_AVX2
#include <cpuid.h>

typedef struct cpuid_leaf {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

/* All zero if the processor lacks the leaf. */
static cpuid_leaf read_leaf(unsigned number)
{
    cpuid_leaf leaf = {0};
    __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

/* Whether the system saves these registers when it switches threads. */
static bool system_saves(unsigned state)
{
    unsigned low = 0;
    unsigned high = 0;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return has_all(low, state);
}

static bool runs_avx2(void)
{
    enum { XMM_AND_YMM_STATE = 0x6 };
    return has_all(read_leaf(1).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) &&
           system_saves(XMM_AND_YMM_STATE) && has_all(read_leaf(7).ebx, bit_AVX2);
}
#endif

#ifdef PTL_CPU_HAS_AVX512
static bool runs_avx512(void)
{
    enum { MASK_AND_ZMM_STATE = 0xe0 };
    return has_all(read_leaf(7).ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
           system_saves(MASK_AND_ZMM_STATE);
}
#endif

#ifdef PTL_CPU_HAS_AMX
static bool runs_amx(void)
{
    enum { BF16_AND_TILES = 1 << 22 | 1 << 24, TILE_STATE = 3 << 17 };
    return has_all(read_leaf(7).edx, BF16_AND_TILES) && system_saves(TILE_STATE) &&
           ptl_permit_amx();
}
#endif

/* Each needs those before it. */
static const struct {
    const char *name;
    bool (*runs)(void); /* NULL: anywhere */
    void (*install)(ptl_cpu_unit *unit);
} built_units[] = {
    {"scalar", NULL, ptl_cpu_install_scalar},
#ifdef PTL_CPU_HAS_NEON
    {"neon", NULL, ptl_cpu_install_neon},
#endif
#ifdef PTL_CPU_HAS_AVX2
    {"avx2", runs_avx2, ptl_cpu_install_avx2},
#endif
#ifdef PTL_CPU_HAS_AVX512
    {"avx512", runs_avx512, ptl_cpu_install_avx512},
#endif
#ifdef PTL_CPU_HAS_AMX
    {"amx", runs_amx, ptl_cpu_install_amx},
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
