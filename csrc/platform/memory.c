/* Zeroed, aligned memory: from the host's allocator, or else from calloc or, for large blocks on
 * Linux, in huge pages. The byte before a block says how far into its allocation it starts, and is
 * 0 for huge pages. */
#define _DEFAULT_SOURCE /* for madvise */
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "../base/basics.h"
#include "cpu.h"
#include "memory.h"

/* A cache line, so that no vector straddles two. Without vectors, memory may be scarce. */
#define ALIGNMENT (BASELINE_VECTOR_BYTES ? 64 : 8)

/* The first multiple of `unit` after `start`. */
static unsigned char *next_boundary(unsigned char *start, size_t unit) {
    return start + (unit - (uintptr_t)start % unit);
}

#if defined(MADV_HUGEPAGE) && !defined(CMLP_NO_MALLOC)
/* Huge pages spare sparse rows a TLB miss each. One is resident as a whole or not at all, so a
 * block gets only as many as it fills, and ordinary pages for the rest. */
#define HUGE_PAGE ((size_t)2 << 20)

/* Kept before the block. */
typedef struct {
    void *start;
    size_t bytes;
} mapping;

static void *mapping_of(unsigned char *block) { return block - 2 * sizeof(mapping); }

static void *map_huge_pages(size_t bytes) {
    mapping whole = {.bytes = HUGE_PAGE + bytes};
    whole.start = mmap(NULL, whole.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (whole.start == MAP_FAILED) return NULL;
    unsigned char *block = next_boundary(whole.start, HUGE_PAGE);
    madvise(whole.start, whole.bytes, MADV_NOHUGEPAGE); /* where they are the system's default */
    madvise(block, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    memcpy(mapping_of(block), &whole, sizeof whole);
    return block;
}

static void unmap_huge_pages(unsigned char *block) {
    const mapping *whole = mapping_of(block);
    munmap(whole->start, whole->bytes);
}
#endif

void *cmlp_allocate(const cmlp_host *host, uint64_t bytes) {
    if (bytes > SIZE_MAX / 2) return NULL;
#ifdef HUGE_PAGE
    if (!host->allocate && bytes >= HUGE_PAGE) return map_huge_pages((size_t)bytes);
#endif
    size_t total = ALIGNMENT + round_up((size_t)bytes, ALIGNMENT);
    unsigned char *start = host->allocate ? host->allocate(total, host->state)
                           : HAS_MALLOC   ? calloc(1, total)
                                          : NULL;
    if (!start) return NULL;
    unsigned char *block = next_boundary(start, ALIGNMENT);
    block[-1] = (unsigned char)(block - start);
    return host->allocate ? memset(block, 0, (size_t)bytes) : block;
}

void cmlp_release(const cmlp_host *host, void *memory) {
    unsigned char *block = memory;
    if (!block) return;
#ifdef HUGE_PAGE
    if (!block[-1]) {
        unmap_huge_pages(block);
        return;
    }
#endif
    if (HAS_MALLOC && !host->allocate)
        free(block - block[-1]);
    else if (host->release)
        host->release(block - block[-1], host->state);
}

cmlp_status cmlp_make_room(const cmlp_host *host, kept_block *block, uint64_t bytes) {
    if (bytes <= block->room) return CMLP_OK;
    void *roomier = cmlp_allocate(host, bytes);
    if (!roomier) return CMLP_OUT_OF_MEMORY;
    if (block->at) memcpy(roomier, block->at, block->room);
    cmlp_release(host, block->at);
    *block = (kept_block){roomier, (size_t)bytes};
    return CMLP_OK;
}
