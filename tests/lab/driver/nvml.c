/* The part of libnvidia-ml that the agent uses, over a state file, and STATE.extras: lines of `[GPU.]name number`. */
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7 };
enum { DRIVER_NOT_LOADED = 9, TIMEOUT = 10, GPU_IS_LOST = 15, VERSION_MISMATCH = 18, WRONG_STRUCTURE = 25, DEPRECATED = 26 };
enum { INSTANCES = 16 }; /* the handle of a card's MIG instance lies this far after the card's */

static struct gpu { char uuid[96], name[96]; unsigned utilization, used_mib, total_mib, celsius, watts; } gpus[32];
static struct { char name[48]; uint64_t value; } extras[64];
static unsigned count, extra_count;
static char driver[32], fault[32];

/* By a devices cgroup, which hides a GPU from the real driver too. */
static int is_denied(unsigned number) {
    char device[32];
    snprintf(device, sizeof device, "/dev/nvidia%u", number);
    return access(device, R_OK) && errno == EPERM;
}

static int load(void) {
    static double read_at = -1;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (now.tv_sec + now.tv_nsec / 1e9 - read_at > 0.05) {
        char path[512];
        snprintf(path, 500, "%s", getenv("LAB_GPU_STATE") ? getenv("LAB_GPU_STATE") : "/run/gpu/state");
        FILE *file = fopen(path, "r");
        if (!file || fscanf(file, "%31s %31s", driver, fault) != 2) return DRIVER_NOT_LOADED;
        count = 0;
        for (unsigned number = 0; number < 16; number++) {
            struct gpu *gpu = &gpus[count];
            if (fscanf(file, "%95s %u %u %u %u %u %*s %*s %95[^\n]", gpu->uuid, &gpu->utilization, &gpu->used_mib,
                       &gpu->total_mib, &gpu->celsius, &gpu->watts, gpu->name) != 7) break;
            count += !is_denied(number);
        }
        fclose(file);
        file = fopen(strcat(path, ".extras"), "r");
        for (extra_count = 0; file && extra_count < 64; extra_count++)
            if (fscanf(file, "%47s %lu", extras[extra_count].name, &extras[extra_count].value) != 2) break;
        if (file) fclose(file);
        read_at = now.tv_sec + now.tv_nsec / 1e9;
    }
    while (!strcmp(fault, "hang")) sleep(60);
    if (!strcmp(fault, "unloaded")) return DRIVER_NOT_LOADED;
    return strcmp(fault, "mismatch") ? SUCCESS : VERSION_MISMATCH;
}

static uint64_t extra(struct gpu *gpu, const char *name, uint64_t usual) {
    char own[64];
    if (extra_count) snprintf(own, sizeof own, "%d.%s", (int)(gpu - gpus) % INSTANCES, name);
    for (unsigned at = 0; at < extra_count; at++)
        if (!strcmp(extras[at].name, own) || !strcmp(extras[at].name, name)) return extras[at].value;
    return usual;
}

/* `error` is the answer to every call on that card. */
static int reach(struct gpu *gpu) {
    int status = load();
    return status ? status : extra(gpu, "lost", 0) ? GPU_IS_LOST : extra(gpu, "error", SUCCESS);
}

#define GET(what, parameters, statement) \
    int nvmlDeviceGet##what parameters { \
        int status = reach(gpu), is_instance = gpu >= gpus + INSTANCES; \
        gpu -= is_instance * INSTANCES; \
        statement; \
        return status; \
    }
/* What the header says will go. With `withdrawn`, it has. */
#define UNLESS_WITHDRAWN(answer) if (!status && extra(gpu, "withdrawn", 0)) status = answer
#define NUMBER(what, value) GET(what, (struct gpu *gpu, unsigned *out), *out = (value))
#define NUMBER_OF(what, value) GET(what, (struct gpu *gpu, int kind, unsigned *out), *out = (value))

#ifdef STUB /* the toolkit's, to link against */
int nvmlInitWithFlags(unsigned flags) { return DRIVER_NOT_LOADED; }
#else
int nvmlInitWithFlags(unsigned flags) { return load(); }
#endif
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int status) { return "simulated error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { snprintf(out, size, "%s", driver); return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *out) { int status = load(); *out = count; return status; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **out) {
    *out = &gpus[index % 16];
    return index < count ? reach(*out) : INVALID_ARGUMENT;
}

/* Under MIG, an instance is named after its card. `mig` is how many of the card's instances this user can see. */
enum { GPU_INSTANCE = 3, COMPUTE_INSTANCE = 0, INSTANCE_MIB = 4864, INSTANCE_USED_MIB = 100 };
int nvmlDeviceGetHandleByUUID(const char *uuid, struct gpu **out) {
    for (struct gpu *gpu = gpus; gpu < gpus + count; gpu++) {
        *out = gpu + (uuid[0] == 'M') * INSTANCES;
        if (!strcmp(gpu->uuid + 3, uuid + 3)) return reach(gpu);
    }
    return NOT_FOUND;
}
GET(DeviceHandleFromMigDeviceHandle, (struct gpu *gpu, struct gpu **out), *out = gpu)
GET(MigMode, (struct gpu *gpu, unsigned *now, unsigned *pending), *now = *pending = extra(gpu, "mig", 0) > 0)
GET(MigDeviceHandleByIndex, (struct gpu *gpu, unsigned index, struct gpu **out),
    *out = gpu + INSTANCES; if (!index || index > extra(gpu, "mig", 0)) status = NOT_FOUND)
NUMBER(MaxMigDeviceCount, 7)
NUMBER(GpuInstanceId, GPU_INSTANCE)
NUMBER(ComputeInstanceId, COMPUTE_INSTANCE)

GET(UUID, (struct gpu *gpu, char *out, unsigned size),
    snprintf(out, size, "%s%s", is_instance ? "MIG" : "GPU", gpu->uuid + 3))
GET(Name, (struct gpu *gpu, char *out, unsigned size), snprintf(out, size, "%s", gpu->name))
GET(UtilizationRates, (struct gpu *gpu, unsigned out[2]),
    out[0] = extra(gpu, "utilization", gpu->utilization); out[1] = out[0] / 2;
    if (!strcmp(fault, "unsupported") || is_instance || extra(gpu, "mig", 0)) status = NOT_SUPPORTED)
#define TOTAL ((uint64_t)(is_instance ? INSTANCE_MIB : gpu->total_mib) << 20)
#define ALLOCATED ((uint64_t)(is_instance ? INSTANCE_USED_MIB : gpu->used_mib) << 20)
#define RESERVED (extra(gpu, "reserved_mib", 0) << 20)
GET(MemoryInfo, (struct gpu *gpu, uint64_t out[3]), out[0] = TOTAL; out[2] = ALLOCATED + RESERVED; out[1] = out[0] - out[2])
GET(TotalEnergyConsumption, (struct gpu *gpu, uint64_t *out), *out = (time(0) % 10000000) * gpu->watts * 1000)
GET(TotalEccErrors, (struct gpu *gpu, int kind, int span, uint64_t *out), *out = extra(gpu, kind ? "ecc" : "ecc_corrected", 0))
GET(CurrentClocksThrottleReasons, (struct gpu *gpu, uint64_t *out),
    *out = extra(gpu, "throttle", 0); UNLESS_WITHDRAWN(DEPRECATED))
GET(RemappedRows, (struct gpu *gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed),
    *corrected = 1; *uncorrected = 0; *pending = extra(gpu, "remap_pending", 0); *failed = extra(gpu, "remap_failed", 0))
GET(NvLinkState, (struct gpu *gpu, unsigned link, unsigned *out), *out = 1; if (link > 1) status = INVALID_ARGUMENT)
GET(NvLinkErrorCounter, (struct gpu *gpu, unsigned link, int kind, uint64_t *out),
    *out = link || kind ? 0 : extra(gpu, "nvlink_errors", 0))
NUMBER(Index, gpu - gpus)
NUMBER(PowerUsage, gpu->watts * 1000)
NUMBER(EnforcedPowerLimit, 250000)
NUMBER(PowerManagementLimit, 250000)
NUMBER(CurrPcieLinkWidth, extra(gpu, "pcie_width", 16))
NUMBER(MaxPcieLinkWidth, 16)
NUMBER(CurrPcieLinkGeneration, 4)
NUMBER(PcieReplayCounter, extra(gpu, "pcie_replays", 0))
GET(Temperature, (struct gpu *gpu, int kind, unsigned *out), *out = gpu->celsius; UNLESS_WITHDRAWN(DEPRECATED))
GET(TemperatureThreshold, (struct gpu *gpu, int kind, unsigned *out), *out = kind ? 89 : 92; UNLESS_WITHDRAWN(NOT_SUPPORTED))
NUMBER_OF(ClockInfo, kind == 2 ? 1215 : 1410)
NUMBER_OF(PcieThroughput, 100 + kind)

struct field { uint32_t id, scope; int64_t moment, latency; int type, status; uint64_t value; };
enum { SLOWDOWN_TLIMIT = 194, UNSIGNED_LONG_LONG = 3, SIGNED_INT = 5 };
GET(FieldValues, (struct gpu *gpu, int length, struct field *out), for (; length--; out++) {
    out->type = out->id == SLOWDOWN_TLIMIT ? SIGNED_INT : UNSIGNED_LONG_LONG;
    out->value = out->id == SLOWDOWN_TLIMIT ? (uint32_t)-2 : out->id; /* a margin, and no temperature */
})

struct process { unsigned pid; uint64_t used; unsigned instance, compute_instance; };
static int processes(struct gpu *gpu, unsigned *length, struct process *out) {
    unsigned room = *length, pid = extra(gpu, "pid", 0);
    *length = pid ? 1 : 0;
    if (reach(gpu)) return reach(gpu);
    if (pid && !room) return INSUFFICIENT_SIZE;
    if (pid) *out = (struct process){pid, 256 << 20, -1, -1};
    return SUCCESS;
}
int nvmlDeviceGetComputeRunningProcesses_v2(struct gpu *gpu, unsigned *n, struct process *out) { return processes(gpu, n, out); }

#ifndef BEFORE_510
int nvmlDeviceGetComputeRunningProcesses_v3(struct gpu *gpu, unsigned *n, struct process *out) { return processes(gpu, n, out); }

GET(MemoryInfo_v2, (struct gpu *gpu, uint64_t out[5]),
    out[1] = TOTAL; out[2] = RESERVED; out[4] = ALLOCATED; out[3] = out[1] - out[2] - out[4];
    if ((uint32_t)out[0] != (2 << 24 | 40)) status = WRONG_STRUCTURE)
GET(CurrentClocksEventReasons, (struct gpu *gpu, uint64_t *out), *out = extra(gpu, "throttle", 0))
GET(TemperatureV, (struct gpu *gpu, int out[3]), out[2] = gpu->celsius)
GET(MarginTemperature, (struct gpu *gpu, int out[2]), out[1] = 87 - (int)gpu->celsius)

/* A sample holds the factor of its metrics: 10 for a whole card, and 1 for the job's instance of it. */
struct gpm_metric { unsigned id; int status; double value; char *names[3]; };
struct gpm_query { unsigned version, length; char *samples[2]; struct gpm_metric metrics[]; };
int nvmlGpmQueryDeviceSupport(struct gpu *gpu, unsigned out[2]) { out[1] = extra(gpu, "gpm", 0); return SUCCESS; }
int nvmlGpmSampleAlloc(void **out) { *out = malloc(1); return SUCCESS; }
int nvmlGpmSampleGet(struct gpu *gpu, char *sample) { *sample = 10; return reach(gpu); }
int nvmlGpmMigSampleGet(struct gpu *gpu, unsigned instance, char *sample) {
    *sample = 1;
    return gpu >= gpus + INSTANCES ? INVALID_ARGUMENT : instance == GPU_INSTANCE ? reach(gpu) : NO_PERMISSION;
}
int nvmlGpmMetricsGet(struct gpm_query *query) {
    for (unsigned at = 0; at < query->length; at++) query->metrics[at].value = query->metrics[at].id * *query->samples[1];
    return query->samples[0] == query->samples[1] ? INVALID_ARGUMENT : SUCCESS;
}
#endif

/* An event comes each time that a GPU's `xid` changes. Under MIG it may name an instance. */
static unsigned is_registered[16], reported[16];
struct event { struct gpu *gpu; uint64_t kind, xid; unsigned gpu_instance, compute_instance; };
int nvmlEventSetCreate(void **out) { *out = reported; return SUCCESS; }
int nvmlDeviceRegisterEvents(struct gpu *gpu, uint64_t kinds, void *set) {
    if (gpu >= gpus + INSTANCES) return INVALID_ARGUMENT;
    is_registered[gpu - gpus] = 1;
    return SUCCESS;
}
int nvmlEventSetWait_v2(void *set, struct event *out, unsigned milliseconds) {
    load();
    for (unsigned index = 0; index < count; index++) {
        unsigned xid = extra(&gpus[index], "xid", 0);
        if (!is_registered[index] || !xid || xid == reported[index]) continue;
        *out = (struct event){&gpus[index], 8, reported[index] = xid, extra(&gpus[index], "xid_gpu_instance", -1),
                              extra(&gpus[index], "xid_compute_instance", -1)};
        return SUCCESS;
    }
    return TIMEOUT;
}
