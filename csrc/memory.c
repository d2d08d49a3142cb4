/* Aligned memory from the host's allocator, or else from calloc, whose pages cost nothing until
 * used. */
#define _DEFAULT_SOURCE /* for madvise */
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "network.h"

#define CACHE_LINE 64
#define HUGE_PAGE ((size_t)2 << 20)

static size_t round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

/* Huge pages spare sparse rows a TLB miss each, and spread a matrix evenly over the L2 cache. */
static bool wants_huge_pages(const cmlp_host *host, uint64_t bytes) {
#ifdef MADV_HUGEPAGE
    return !host->allocate && bytes >= HUGE_PAGE / 4;
#else
    return (void)host, (void)bytes, false;
#endif
}

void *cmlp_allocate(const cmlp_host *host, uint64_t bytes) {
    if (bytes > SIZE_MAX / 2) return NULL;
    size_t alignment = wants_huge_pages(host, bytes) ? HUGE_PAGE : CACHE_LINE;
    size_t usable = round_up((size_t)bytes, alignment), total = sizeof(void *) + alignment + usable;
    char *block = host->allocate ? host->allocate(total, host->state) : calloc(1, total);
    if (!block) return NULL;

    /* The block's own address is kept just before the aligned one. */
    uintptr_t address = (uintptr_t)block;
    char *aligned = block + (round_up(address + sizeof block, alignment) - address);
    memcpy(aligned - sizeof block, &block, sizeof block);
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE) madvise(aligned, usable, MADV_HUGEPAGE);
#endif
    return host->allocate ? memset(aligned, 0, (size_t)bytes) : aligned;
}

void cmlp_release(const cmlp_host *host, void *memory) {
    if (!memory) return;
    void *block;
    memcpy(&block, (char *)memory - sizeof block, sizeof block);
    if (!host->allocate)
        free(block);
    else if (host->release)
        host->release(block, host->state);
}
