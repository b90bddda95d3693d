/* A libcuda that can do one thing: say how old it is. No kernel ever runs on it. */
#include <string.h>

enum { SUCCESS = 0, NO_DEVICE = 100 };

int cuInit(unsigned flags) { return NO_DEVICE; }
int cuDriverGetVersion(int *version) { *version = VERSION; return SUCCESS; }

int cuGetProcAddress(const char *name, void **found, int version, unsigned long flags) {
    *found = !strcmp(name, "cuInit") ? (void *)cuInit
           : !strcmp(name, "cuDriverGetVersion") ? (void *)cuDriverGetVersion
           : !strcmp(name, "cuGetProcAddress") ? (void *)cuGetProcAddress : 0;
    return SUCCESS;
}
