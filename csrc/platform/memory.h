/* Memory from a host's allocator: zeroed, and aligned to a cache line. */
#pragma once

#include "../cmlp.h"

#ifdef CMLP_NO_MALLOC
#define HAS_MALLOC false
#else
#define HAS_MALLOC true
#endif

/* NULL on failure. */
void *cmlp_allocate(const cmlp_host *host, uint64_t bytes);
void cmlp_release(const cmlp_host *host, void *memory);

/* A block that only ever grows, and keeps its content. */
typedef struct {
    void *at;
    size_t room; /* in bytes */
} kept_block;

cmlp_status cmlp_make_room(const cmlp_host *host, kept_block *block, uint64_t bytes);
