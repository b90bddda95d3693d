/* The part of libnvidia-ml that the agent uses. Every call reads the state file afresh. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, DRIVER_NOT_LOADED = 9, VERSION_MISMATCH = 18 };

static struct gpu { char uuid[64]; unsigned utilization, used_mib, total_mib, celsius, watts; } gpus[16];
static unsigned count;
static char fault[32];

static int load(void) {
    const char *path = getenv("LAB_GPU_STATE");
    FILE *file = fopen(path ? path : "/run/gpu/state", "r");
    if (!file || fscanf(file, "%*s %31s", fault) != 1) return DRIVER_NOT_LOADED;
    for (count = 0; count < 16; count++) {
        struct gpu *gpu = &gpus[count];
        if (fscanf(file, "%63s %u %u %u %u %u %*[^\n]", gpu->uuid, &gpu->utilization, &gpu->used_mib,
                   &gpu->total_mib, &gpu->celsius, &gpu->watts) != 6) break;
    }
    fclose(file);
    while (!strcmp(fault, "hang")) sleep(60);
    return strcmp(fault, "mismatch") ? SUCCESS : VERSION_MISMATCH;
}

/* What a GPU in MIG mode answers for its utilisation. */
static int load_if_supported(void) {
    int status = load();
    return status || strcmp(fault, "unsupported") ? status : NOT_SUPPORTED;
}

int nvmlInitWithFlags(unsigned flags) { return load(); }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int status) { return "simulated error"; }

int nvmlDeviceGetCount_v2(unsigned *out) { int status = load(); *out = count; return status; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **out) {
    *out = &gpus[index % 16];
    return index < count ? SUCCESS : INVALID_ARGUMENT;
}
int nvmlDeviceGetUUID(struct gpu *gpu, char *out, unsigned size) {
    snprintf(out, size, "%s", gpu->uuid);
    return SUCCESS;
}
int nvmlDeviceGetUtilizationRates(struct gpu *gpu, unsigned out[2]) {
    int status = load_if_supported();
    out[0] = gpu->utilization, out[1] = 0;
    return status;
}
int nvmlDeviceGetMemoryInfo(struct gpu *gpu, uint64_t out[3]) {
    int status = load();
    out[0] = (uint64_t)gpu->total_mib << 20, out[2] = (uint64_t)gpu->used_mib << 20, out[1] = out[0] - out[2];
    return status;
}
int nvmlDeviceGetTemperature(struct gpu *gpu, int sensor, unsigned *out) {
    int status = load();
    *out = gpu->celsius;
    return status;
}
int nvmlDeviceGetPowerUsage(struct gpu *gpu, unsigned *out) {
    int status = load();
    *out = gpu->watts * 1000;
    return status;
}
