/* Kernels run in the default floating-point mode. A caller that flushes subnormals or rounds
 * another way would otherwise get results that depend on which thread took which tile. */
#ifndef PTL_CPU_FLOAT_MODE_H
#define PTL_CPU_FLOAT_MODE_H

#ifdef __x86_64__

#include <xmmintrin.h>

/* fegetenv also saves the x87 state, which takes longer than a small add. */
typedef unsigned ptl_cpu_float_mode;

enum { PTL_CPU_MXCSR_DEFAULT = 0x1f80, PTL_CPU_MXCSR_CONTROLS = 0xffc0 };

static inline void ptl_cpu_enter_float_mode(ptl_cpu_float_mode *saved)
{
    *saved = _mm_getcsr();
    if ((*saved & PTL_CPU_MXCSR_CONTROLS) != PTL_CPU_MXCSR_DEFAULT)
        _mm_setcsr(PTL_CPU_MXCSR_DEFAULT);
}

static inline void ptl_cpu_leave_float_mode(const ptl_cpu_float_mode *saved)
{
    if ((*saved & PTL_CPU_MXCSR_CONTROLS) != PTL_CPU_MXCSR_DEFAULT)
        _mm_setcsr(*saved);
}

#else

#include <fenv.h>

typedef fenv_t ptl_cpu_float_mode;

static inline void ptl_cpu_enter_float_mode(ptl_cpu_float_mode *saved)
{
    (void)fegetenv(saved);
    (void)fesetenv(FE_DFL_ENV);
}

static inline void ptl_cpu_leave_float_mode(const ptl_cpu_float_mode *saved)
{
    (void)fesetenv(saved);
}

#endif

#endif
