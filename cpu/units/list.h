#ifndef PTL_CPU_UNITS_LIST_H
#define PTL_CPU_UNITS_LIST_H

#include "cpu/units/unit.h"

/* Every unit of any architecture, plainest first, ending in NULL. */
extern const char *const ptl_cpu_unit_names[];

/* Fills `unit` with the best that runs here, up to `cap` unless that is NULL, and `names` with the
 * usable ones. */
void ptl_cpu_choose_unit(const char *cap, ptl_cpu_unit *unit, char *names, size_t names_size);

#endif
