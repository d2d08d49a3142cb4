/* Workspaces from the outside. Their scratch memory is laid out in engine/scratch.h. */
#include "../platform/sanitizer.h"
#include "network.h"

cmlp_status cmlp_reserve_workspace(const cmlp_network *net, cmlp_workspace *workspace,
                                   const cmlp_usage *usage) {
    if (usage->rows > SIZE_MAX / sizeof(int64_t)) return CMLP_OUT_OF_MEMORY;
    TRY(cmlp_make_room(&workspace->host, &workspace->order, usage->rows * sizeof(int64_t)));
    return net->engine->reserve_all(net, workspace, usage);
}

cmlp_status cmlp_create_workspace(const cmlp_network *net, cmlp_workspace **workspace) {
    if (!(*workspace = cmlp_allocate(&net->config.host, sizeof **workspace)))
        return CMLP_OUT_OF_MEMORY;
    **workspace = (cmlp_workspace){.network = net, .host = net->config.host};
    const cmlp_status status =
        net->is_reserved ? cmlp_reserve_workspace(net, *workspace, &net->usage) : CMLP_OK;
    if (status) cmlp_destroy_workspace(*workspace), *workspace = NULL;
    return status;
}

void cmlp_release_scratch(cmlp_workspace *workspace) {
    allow_access(workspace->memory, workspace->memory_bytes);
    cmlp_release(&workspace->host, workspace->memory);
}

void cmlp_destroy_workspace(cmlp_workspace *workspace) {
    if (!workspace) return;
    cmlp_host host = workspace->host;
    cmlp_release_scratch(workspace);
    cmlp_release(&host, workspace->order.at);
    cmlp_release(&host, workspace);
}

void cmlp_set_interrupt(const cmlp_network *net, cmlp_workspace *workspace,
                        bool (*stop)(void *state), void *state) {
    if (!workspace) workspace = net->workspace;
    workspace->stop = stop;
    workspace->stop_state = state;
}

cmlp_fault cmlp_last_fault(const cmlp_network *net, const cmlp_workspace *workspace) {
    return (workspace ? workspace : net->workspace)->fault;
}
