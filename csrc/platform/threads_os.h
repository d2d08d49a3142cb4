/* The five things that team.c needs from the operating system. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef _WIN32
#include <windows.h>

typedef HANDLE os_thread;
typedef DWORD os_result;
#define OS_CALL WINAPI

static bool start_thread(os_thread *thread, os_result(OS_CALL *run)(void *), void *argument) {
    return (*thread = CreateThread(NULL, 0, run, argument, 0, NULL)) != NULL;
}

static void join_thread(os_thread thread) {
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

static void yield_thread(void) { SwitchToThread(); }

static double steady_seconds(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&per_second);
    return (double)ticks.QuadPart / (double)per_second.QuadPart;
}

static size_t usable_cpus(void) {
    DWORD_PTR process = 0, system;
    GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
    size_t count = 0;
    for (; process; process &= process - 1) count++;
    return count ? count : 1;
}

#else
#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

typedef pthread_t os_thread;
typedef void *os_result;
#define OS_CALL

static bool start_thread(os_thread *thread, os_result (*run)(void *), void *argument) {
    return pthread_create(thread, NULL, run, argument) == 0;
}

static void join_thread(os_thread thread) { pthread_join(thread, NULL); }
static void yield_thread(void) { sched_yield(); }

static double steady_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static size_t usable_cpus(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (size_t)CPU_COUNT(&allowed);
#endif
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}
#endif
