#include "cl/attention/arguments.h"
#include "cl/attention/attention.h"
#include "cl/attention/backward/config.h"
#include "cl/attention/spec.h"
#include "programs.h"

#define BF16 .dtype = PORTILE_BF16, .out_dtype = PORTILE_BF16, .vector_width = 8
#define F16 .dtype = PORTILE_F16, .out_dtype = PORTILE_F16, .vector_width = 8
#define F32 .dtype = PORTILE_F32, .out_dtype = PORTILE_F32, .vector_width = 8
#define WIDE(d) .width = (d), .cols = (d)

static const struct {
    const char *name;
    ptl_cl_attention_traits traits;
    bool has_backward;
} kinds[] = {
    {"32", {F16, WIDE(32)}, false},
    {"64", {BF16, WIDE(64)}, true},
    {"80", {BF16, WIDE(80)}, true},
    {"96", {F16, WIDE(96)}, false},
    {"128", {BF16, WIDE(128)}, true},
    {"128", {F16, WIDE(128)}, false},
    {"192", {BF16, WIDE(192)}, false},
    {"192_128", {BF16, .width = 192, .cols = 128}, false},
    {"256", {BF16, WIDE(256)}, true},
    {"64_bool", {BF16, WIDE(64), .mask_dtype = PORTILE_BOOL}, false},
    {"128_bool", {BF16, WIDE(128), .mask_dtype = PORTILE_BOOL}, false},
    {"128_added",
     {F16, WIDE(128), .mask_dtype = PORTILE_F32, .logits = PTL_CL_SCALED_LOGITS},
     true},
    {"64_capped", {BF16, WIDE(64), .logits = PTL_CL_CAPPED_LOGITS}, true},
    {"256_capped", {BF16, WIDE(256), .logits = PTL_CL_CAPPED_LOGITS}, false},
    {"128_paged", {BF16, WIDE(128), .is_paged = true}, false},
    {"128_unaligned", {.dtype = PORTILE_BF16, .out_dtype = PORTILE_F32, WIDE(127)}, true},
    {"128_block64", {BF16, WIDE(128), .block = 64}, false},
    {"256_block64", {BF16, WIDE(256), .block = 64}, false},
    {"64_block16", {F16, WIDE(64), .block = 16}, true},
    {"128_decode", {BF16, WIDE(128), .has_few_rows = true}, false},
    {"256_decode_paged", {F16, WIDE(256), .has_few_rows = true, .is_paged = true}, false},
    {"64", {F32, WIDE(64)}, false},
    {"128", {F32, WIDE(128)}, true},
    {"128_bool", {F32, WIDE(128), .mask_dtype = PORTILE_BOOL}, false},
    {"128_block32", {F32, WIDE(128), .block = 32}, false},
    {"576_decode_paged", {BF16, WIDE(576), .has_few_rows = true, .is_paged = true}, false},
};

static void add_backward(const op_target *target, const int64_t local_bytes[PTL_CL_UNITS],
                         ptl_cl_attention_traits traits, const char *kind)
{
    const ptl_cl_hardware *hardware = &target->hardware;
    const ptl_cl_limits limits = {hardware->max_items, target->has_mma, false};
    traits.out_dtype = traits.dtype;
    for (int for_keys = 0; for_keys < 2; for_keys++) {
        const ptl_cl_attention_config config =
            ptl_cl_backward_config_for(hardware, local_bytes, &limits, &traits, for_keys);
        char name[64];
        (void)snprintf(name, sizeof name, "%s_gradient_%s_%s_%s", ptl_cl_unit_names[config.unit],
                       for_keys ? "keys" : "queries", kind, portile_dtype_name(traits.dtype));
        target->add(target, ptl_cl_backward_spec(hardware, &config, &traits, for_keys), name);
    }
}

/* Each kind on the chip's best unit, and on Hopper with mma too. */
void attention_programs(const op_target *target)
{
    const ptl_cl_hardware *hardware = &target->hardware;
    int64_t local_bytes[PTL_CL_UNITS];
    for (int unit = 0; unit < PTL_CL_UNITS; unit++)
        local_bytes[unit] = ptl_cl_unit_local_bytes(hardware, unit);
    for (size_t i = 0; i < 2 * sizeof kinds / sizeof *kinds; i++) {
        ptl_cl_attention_traits traits = kinds[i / 2].traits;
        traits.suits_tma = i % 2;
        const ptl_cl_limits limits = {hardware->max_items, target->has_mma, false};
        const ptl_cl_attention_config config =
            ptl_cl_attention_config_for(hardware, local_bytes, &limits, &traits);
        char name[64];
        (void)snprintf(name, sizeof name, "%s_attention_%s_%s", ptl_cl_unit_names[config.unit],
                       kinds[i / 2].name, portile_dtype_name(traits.dtype));
        target->add(target, ptl_cl_attention_spec(hardware, &config, &traits), name);
        if (kinds[i / 2].has_backward)
            add_backward(target, local_bytes, traits, kinds[i / 2].name);
    }
    target->add(target, ptl_cl_combine_spec(false), "base_attention_combine");
    target->add(target, ptl_cl_backward_rows_spec(false), "base_gradient_rows");
    target->add(target, ptl_cl_merge_spec, "base_attention_merge");
}
