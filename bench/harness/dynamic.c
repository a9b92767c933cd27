#include "dynamic.h"

#include <dlfcn.h>
#include <string.h>

void *dynamic_open(const char *file)
{
    return dlopen(file, RTLD_NOW | RTLD_LOCAL);
}

bool dynamic_bind(void *library, const char *symbol, void *function)
{
    void *address = library ? dlsym(library, symbol) : NULL;
    memcpy(function, &address, sizeof address);
    return address != NULL;
}
