/* Makes a unit from one instruction set's vectors. elements.h lists what to define first. */
#ifndef PTL_CPU_UNITS_VECTOR_INSTALL_H
#define PTL_CPU_UNITS_VECTOR_INSTALL_H

#include "cpu/units/vector/elements.h"

#include "cpu/units/vector/activation.h"
#include "cpu/units/vector/arithmetic.h"
#include "cpu/units/vector/attention.h"
#include "cpu/units/vector/attention_backward.h"
#include "cpu/units/vector/in_place.h"
#include "cpu/units/vector/layer.h"
#include "cpu/units/vector/multiply.h"
#include "cpu/units/vector/pack.h"
#include "cpu/units/vector/rows.h"
#include "cpu/units/vector/store.h"
#include "cpu/units/vector/taylor.h"

static void install_vector_unit(const char *name, ptl_cpu_unit *unit)
{
    unit->tile = (ptl_cpu_tile){.unit = name, .m = 48, .k = 256, .mr = MR, .nr = NR};
    unit->multiply = multiply;
    unit->multiply_sparse_a = multiply_sparse_a;
    unit->multiply_in_place = multiply_in_place;
    unit->row_times_rows = row_times_rows;
    unit->row_times_columns = row_times_columns;
    unit->pack = pack;
    unit->pack_panels = pack_panels;
    unit->pack_pairs = pack_pairs;
    unit->move = move;
    unit->move_uncached = move_uncached;
    unit->activate = activate;
    unit->epilogue = epilogue;
    unit->add = add;
    unit->mul = mul;
    unit->rows = &row_functions;
    unit->layer = &layer_kernels;
    unit->attention = attention_kernels(name);
    unit->gradients = gradient_kernels();
    unit->taylor = &taylor_kernels;
}

#endif
