/* A libcuda that says how old it is, and with LAB_CUDA_ORDER which GPUs it shows. No kernel ever runs on it.
   That variable has a digit for each GPU, fastest first: the last of its UUID, of which the rest is 0. */
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, NO_DEVICE = 100 };

static unsigned char shown[16];
static int count;

int cuInit(unsigned flags) {
    const char *order = getenv("LAB_CUDA_ORDER"), *visible = getenv("CUDA_VISIBLE_DEVICES");
    for (count = 0; order && visible && *visible; visible++)
        if (*visible != ',' && *visible - '0' < strlen(order)) shown[count++] = order[*visible - '0'] - '0';
    return count ? SUCCESS : NO_DEVICE;
}
int cuDeviceGetCount(int *out) { *out = count; return SUCCESS; }
int cuDeviceGet(int *out, int ordinal) { *out = ordinal; return SUCCESS; }
int cuDeviceGetUuid(char out[16], int device) { memset(out, 0, 16); out[15] = shown[device]; return SUCCESS; }
int cuDriverGetVersion(int *version) { *version = VERSION; return SUCCESS; }

int cuGetProcAddress(const char *name, void **found, int version, unsigned long flags) {
    *found = !strcmp(name, "cuInit") ? (void *)cuInit
           : !strcmp(name, "cuDriverGetVersion") ? (void *)cuDriverGetVersion
           : !strcmp(name, "cuGetProcAddress") ? (void *)cuGetProcAddress : 0;
    return SUCCESS;
}
