/* How many CPUs' worth of time a container may use. It still sees every CPU of its machine, and
 * threads beyond the quota only make the kernel pause them all. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define NO_QUOTA SIZE_MAX

#ifndef __linux__
static size_t cpu_quota(void) { return NO_QUOTA; }
#else
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifndef SYSTEM_ROOT
#define SYSTEM_ROOT "" /* tests put /proc and /sys elsewhere */
#endif
#define OWN_GROUPS SYSTEM_ROOT "/proc/self/cgroup"
#define V2_MOUNT SYSTEM_ROOT "/sys/fs/cgroup"
#define V1_MOUNT V2_MOUNT "/cpu"
#define LONGEST_TEXT 4096

/* Empty if the file cannot be read. */
static char *read_text(const char *path, char *text, size_t size) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, size - 1);
    if (descriptor >= 0) close(descriptor);
    text[length > 0 ? length : 0] = 0;
    return text;
}

/* The first or the last number in one of a group's files, or 0. */
static long long read_setting(const char *mount, const char *group, const char *file, bool last) {
    char path[LONGEST_TEXT], text[64];
    if (snprintf(path, sizeof path, "%s%s/%s", mount, group, file) >= LONGEST_TEXT) return 0;
    const char *space = strchr(read_text(path, text, sizeof text), ' ');
    return strtoll(last && space ? space : text, NULL, 10);
}

/* A group may run for `quota` microseconds in each `period`. No limit is "max" or -1. */
static size_t quota_of_group(const char *group, bool v2) {
    const char *mount = v2 ? V2_MOUNT : V1_MOUNT;
    long long quota = read_setting(mount, group, v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    if (quota <= 0) return NO_QUOTA;
    long long period = read_setting(mount, group, v2 ? "cpu.max" : "cpu.cfs_period_us", true);
    return period > 0 ? (size_t)((quota - 1) / period + 1) : NO_QUOTA;
}

/* The tightest quota from a group up to the mount. That also serves a container which is told its
 * group's full path, but has that group mounted as the root. */
static size_t quota_of_ancestors(char *group, bool v2) {
    size_t least = NO_QUOTA;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = 0;
        size_t quota = quota_of_group(group, v2);
        if (quota < least) least = quota;
    }
    return least;
}

static bool lists_cpu(char *controllers) {
    char *rest, *name = strtok_r(controllers, ",", &rest);
    while (name && strcmp(name, "cpu") != 0) name = strtok_r(NULL, ",", &rest);
    return name;
}

/* Each line is "number:controllers:group". Version 2 names no controllers, and has the CPU's only
 * if version 1 does not. */
static size_t read_cpu_quota(void) {
    char text[LONGEST_TEXT], *rest, *v2_group = NULL;
    read_text(OWN_GROUPS, text, sizeof text);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *before = strchr(line, ':'), *after = before ? strchr(before + 1, ':') : NULL;
        if (!after) continue;
        *after = 0;
        if (after == before + 1) v2_group = after + 1;
        if (lists_cpu(before + 1)) return quota_of_ancestors(after + 1, false);
    }
    return v2_group ? quota_of_ancestors(v2_group, true) : NO_QUOTA;
}

/* Rounded up. A quota can change while a program runs, so it is read anew, but once a second. */
static size_t cpu_quota(void) {
    static atomic_size_t quota, second_of_reading;
    size_t now = (size_t)time(NULL);
    if (atomic_load(&second_of_reading) != now || !atomic_load(&quota)) {
        atomic_store(&quota, read_cpu_quota());
        atomic_store(&second_of_reading, now);
    }
    return atomic_load(&quota);
}
#endif
