/* Goes before the main loop, as only a kernel can declare the local memory that imitation.cl needs.
 */

#define begin_tile(...)          \
    __local meeting_place place; \
    begin_tile(__VA_ARGS__)

#undef multiply_step
#define multiply_step(...) multiply_step(__VA_ARGS__, &place)

/* These speak to AMD's compiler alone. */
#undef UNIT_ATTRIBUTES
