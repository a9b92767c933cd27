/* Private hooks for tests and tuning. Only the static library has them. */
#ifndef PTL_HOOKS_H
#define PTL_HOOKS_H

#include "src/core/tile.h"

#include <portile/portile.h>

#define PTL_MAX_TILES 48

/* The tiles that the device chooses among, under its unit cap and forced configuration. */
int ptl_list_tiles(portile_device *device, ptl_tile tiles[PTL_MAX_TILES]);

/* Replaces the device's overrides. */
void ptl_force(portile_device *device, const ptl_forced *forced);

/* Replaces the bound on the device's pool of buffers, before any other thread uses the device. */
void ptl_limit_pool(portile_device *device, int64_t bytes);

#endif
