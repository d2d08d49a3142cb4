/* Memory from a host's allocator: zeroed, and aligned to a cache line. */
#pragma once

#include "../cmlp.h"

/* NULL on failure. */
void *cmlp_allocate(const cmlp_host *host, uint64_t bytes);
void cmlp_release(const cmlp_host *host, void *memory);
