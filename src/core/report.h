/* What the library tells its caller: the last error, the last kernel and log notices. */
#ifndef PTL_REPORT_H
#define PTL_REPORT_H

#include "system.h"

#include <portile/portile.h>

#define PTL_PRINTF(position) __attribute__((format(PTL_PRINTF_STYLE, position, (position) + 1)))

/* Returns from the calling function if `call` fails. */
#define PTL_TRY(call)                        \
    do {                                     \
        const portile_status tried = (call); \
        if (tried != PORTILE_OK)             \
            return tried;                    \
    } while (0)

/* Names the public function that this thread's errors start with. `function` is static. */
void ptl_enter(const char *function);

PTL_PRINTF(1) void ptl_set_error(const char *format, ...);

/* Sets this thread's last error to "function: sentence", and evaluates to `status`. */
#define ptl_fail(status, ...) (ptl_set_error(__VA_ARGS__), (status))

/* This thread's last error without the function's name. */
const char *ptl_error_sentence(void);

PTL_PRINTF(2) void ptl_log(portile_log_level level, const char *format, ...);

#define PTL_KERNEL_NAME_SIZE 96

/* Records this thread's last kernel as "unit detail", copying both without formatting. */
void ptl_note_kernel(const char *unit, const char *detail);

#endif
