/* All of a network's memory ahead of time, and how much that will be. */
#include "../setup/setup.h"

cmlp_status cmlp_reserve(cmlp_network *net, const cmlp_usage *usage) {
    if (!net) return CMLP_BAD_ARGUMENT;
    const cmlp_usage wanted = usage ? *usage : (cmlp_usage){0};
    if (wanted.nonzeros > (HAS_SPARSE ? INT32_MAX : 0) || (wanted.rows && !HAS_BATCHES))
        return CMLP_BAD_ARGUMENT;
    if (HAS_REPLAY && net->config.replay) TRY(cmlp_reserve_replay(net, &wanted));
    TRY(cmlp_make_room(&net->config.host, &net->feature_names, wanted.name_bytes));
    if (!wanted.never_assigns)
        TRY(cmlp_make_room(&net->config.host, &net->assigning,
                           (uint64_t)net->parameters * (sizeof(double) + net->reals.bytes)));
    TRY(cmlp_reserve_workspace(net, net->workspace, &wanted));
    net->usage = wanted, net->is_reserved = true;
    return CMLP_OK;
}

/* An allocator that adds up what it is asked for, and gets that from another. */
typedef struct {
    cmlp_host source;
    size_t bytes;
} meter;

static void *allocate_metered(size_t bytes, void *state) {
    meter *m = state;
    m->bytes += bytes;
    return cmlp_allocate(&m->source, bytes);
}

static void release_metered(void *memory, void *state) {
    cmlp_release(&((meter *)state)->source, memory);
}

cmlp_status cmlp_arena_size(const cmlp_config *config, const cmlp_usage *usage, size_t workspaces,
                            size_t *bytes) {
    if (!config || !bytes) return CMLP_BAD_ARGUMENT;
    meter m = {config->host, 0};
    cmlp_config metered = *config;
    metered.host.allocate = allocate_metered, metered.host.release = release_metered;
    metered.host.state = &m;
    cmlp_network *trial;
    TRY(cmlp_create(&metered, &trial));
    cmlp_status status = cmlp_reserve(trial, usage);
    while (!status && workspaces--) {
        cmlp_workspace *workspace;
        status = cmlp_create_workspace(trial, &workspace);
        cmlp_destroy_workspace(workspace);
    }
    cmlp_destroy(trial);
    if (!status) *bytes = m.bytes;
    return status;
}
