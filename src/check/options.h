/* The structs that start with their size, so that programs and libraries of any release meet. */
#ifndef PTL_OPTIONS_H
#define PTL_OPTIONS_H

#include "src/core/backend.h"

/* Lays the caller's struct over `options`, which holds the defaults and has `size` bytes. A struct
 * from a later release is accepted if it leaves the fields unknown here at 0. When a struct grows,
 * `first_size` stays its size in the first release that had it. */
portile_status ptl_read_sized(const char *name, const void *given, size_t given_size, void *options,
                              size_t size, size_t first_size);

/* The same for an operation's options. `given` may be NULL. */
#define PTL_READ_GROWN_OPTIONS(given, options, first_size)                                         \
    ((given)                                                                                       \
         ? ptl_read_sized("options", given, (given)->size, options, sizeof *(options), first_size) \
         : PORTILE_OK)
#define PTL_READ_OPTIONS(given, options) PTL_READ_GROWN_OPTIONS(given, options, sizeof *(options))

/* Fills the caller's struct as far as both releases know it. */
portile_status ptl_write_info(const portile_device_info *info, portile_device_info *given);

portile_status ptl_resolve_settings(const ptl_backend *backend, const portile_device_options *given,
                                    ptl_settings *settings);

#endif
